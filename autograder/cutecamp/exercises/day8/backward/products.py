"""The five products of the backward pass, and the views of shared memory that they take."""

from dataclasses import dataclass, replace
from typing import Any

from cutecamp.rehearsal.findings import Slip


@dataclass(frozen=True)
class View:
    """A matrix in shared memory, known only by how it was made."""

    text: str
    """Such as "own_rows(sK)"."""
    buffer: tuple[str, int]
    """The array, and its stage."""
    flipped: bool = False

    def through(self, call: str) -> "View":
        return replace(
            self, text=f"{call}({self.text})", flipped=self.flipped != (call == "transposed")
        )


@dataclass(frozen=True)
class Staged:
    """An array of shared memory, whose last index picks a stage."""

    name: str

    def __getitem__(self, index: tuple[Any, ...]) -> View:
        _, middle, stage = index
        text = self.name if middle is None else f"sRows[None, {int(middle)}, stage]"
        return View(text, (self.name, int(stage)))


_PRODUCTS = {
    "Sᵀ": ("K·Qᵀ", ["own_rows(sK)"], "sQ"),
    "dPᵀ": ("V·dOᵀ", ["own_rows(sV)"], "sdO"),
    "dV": ("Pᵀ·dO", ["Pᵀ"], "transposed(sdO)"),
    "dK": ("dSᵀ·Q", ["dSᵀ", "own_rows(sdS)"], "transposed(sQ)"),
    "dQ": ("dS·K", ["piece_of(transposed(sdS))", "transposed(sdS)"], "piece_of(transposed(sK))"),
}
"""For each result: its formula, what A may be, and what B must be."""
_ADVICE = {
    "sK": "A consumer multiplies only its own 64 keys: use `consumer.own_rows`.",
    "transposed(sK)": "A consumer makes only half of dQ's columns: use `consumer.piece_of`.",
    "sdO": "`issue` gives A·Bᵀ, so B's columns are what is summed over. Here that is the queries.",
}
_ADVICE |= {"sV": _ADVICE["sK"], "sQ": _ADVICE["sdO"]}


def product_of(a: str, b: str) -> str:
    """The name of A·Bᵀ, or else a `Slip` that says what is nearest to it."""
    for name, (_, lefts, right) in _PRODUCTS.items():
        if a in lefts and b == right:
            return name
    unknown = f"A = `{a}` and B = `{b}` make none of the five products."
    for name, (formula, lefts, right) in _PRODUCTS.items():
        if a in lefts and not (a == "own_rows(sdS)" and "sK" in b):
            advice = _ADVICE.get(b, "") if b in right else ""
            raise Slip(f"{unknown} With this A, {name} = {formula} needs B = `{right}`. {advice}")
    for name, (formula, lefts, right) in _PRODUCTS.items():
        if b == right:
            advice = _ADVICE.get(a, "") if a in lefts[0] else ""
            raise Slip(
                f"{unknown} With this B, {name} = {formula} needs A = `{lefts[0]}`. {advice}"
            )
    formulas = ", ".join(f"{name} = {formula}" for name, (formula, *_) in _PRODUCTS.items())
    raise Slip(f"{unknown} `issue` gives A·Bᵀ, and the five are {formulas}.")
