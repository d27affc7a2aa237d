"""The FP8 GEMM's cases and reference, and a reading of its K loop that needs no GPU."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from cutecamp.checks.compare import Expected
from cutecamp.checks.mainloop import InspectedBuild
from cutecamp.checks.operands import Array, Case, Operand

E4M3, E5M2 = "float8_e4m3fn", "float8_e5m2"
SLACK = 2**-8
"""Of a typical element. Over 16,384 positive products, promotion after every 128 errs by 2⁻¹¹ of
one, and no promotion by more than 2⁻³."""
PROMOTE = (
    "the tensor cores' accumulator drops small terms. Start it afresh for each K block, and add "
    "it to a total with FP32 arithmetic."
)

_MMA = r"wgmma\.mma_async"
_ADD = r"(add|fma)\S*\.f32"
_EPILOGUE = r"stmatrix|cvt\S*\.b?f16"


def fp8_case(
    label: str,
    size: tuple[int, int, int],
    suspect: str = "",
    types: tuple[str, str, str] = (E4M3, E4M3, "float16"),
    scales: tuple[float, float] = (0.75, 0.375),
    positive: Generator | None = None,
) -> Case:
    """Given `positive`, the inputs are drawn from it between 0 and 1."""
    m, n, k = size

    def matrix(name: str, rows: int, dtype: str) -> Operand:
        values = positive.random((rows, k), np.float32) if positive else None
        return Operand(name, (rows, k), dtype, alignment=16, values=values)

    arguments = (
        matrix("mA", m, types[0]),
        matrix("mB", n, types[1]),
        Operand("mScaleA", (1,), "float32", values=np.array(scales[:1])),
        Operand("mScaleB", (1,), "float32", values=np.array(scales[1:])),
        Operand("mD", (m, n), types[2], "out", alignment=16),
    )
    return Case(f"{label} (M = {m}, N = {n}, K = {k})", arguments, suspect)


def cases(rng: Generator, on_gpu: bool) -> Iterator[Case]:
    m, n, k = (16 * int(count) for count in 8 * rng.integers(2, 5, 3) + rng.integers(1, 8, 3))
    first, second = map(float, rng.uniform(0.2, 0.8, 2))
    yield fp8_case(
        "one K block",
        (256, 192, 128),
        "each part takes its own columns of B, and goes to its own columns of the total. Its "
        "first WGMMA must overwrite the partial sum, and the other three add to it.",
        scales=(first, second),
    )
    yield fp8_case("a long sum of positive terms", (64, 192, 16384), PROMOTE, positive=rng)
    yield fp8_case("ragged", (m + 3, n + 8, k), "the last K block is short, and still counts.")
    yield fp8_case("one row", (1, 8, 16), "a block whose tile lies outside D must still work.")
    yield fp8_case(
        "many waves",
        (1800 + m, 1800 + n, k),
        "each tile needs a cleared total, and `step` carries on from tile to tile.",
    )
    yield fp8_case(
        "E5M2 times E4M3, to BF16",
        (m, n, k),
        "the WGMMA must be made with both A's type and B's.",
        (E5M2, E4M3, "bfloat16"),
    )


def reference(a: Array, b: Array, scale_a: Array, scale_b: Array) -> dict[str, Expected]:
    """Products of FP8 numbers are exact in FP32, whose sums are far finer than the slack."""
    first, second = float(scale_a[0]), float(scale_b[0])
    want = a @ b.T
    want *= first * second
    typical = max(_rms(want), first * second * np.sqrt(a.shape[1]) * _rms(a) * _rms(b))

    def explain(got: Array, index: tuple[int, ...]) -> str | None:
        part = index[0], slice(index[1], index[1] + 8)
        factors = {
            "neither scale is applied.": 1 / (first * second),
            "A's scale is missing.": 1 / first,
            "B's scale is missing.": 1 / second,
            "the scales must multiply, not divide.": (first * second) ** -2,
        }
        for why, factor in factors.items():
            if np.allclose(got[part], factor * want[part], 2**-6, SLACK * typical * factor):
                return why
        short = a.min() >= 0 and np.all((got < want) & (got > want / 2))
        return f"every sum falls short: {PROMOTE}" if short else None

    return {"mD": Expected(want, SLACK * typical, explain, if_slightly_off=PROMOTE)}


def _rms(x: Array) -> float:
    return float(np.sqrt(np.mean(np.square(x[:256]), dtype=np.float64)))


@dataclass(frozen=True, kw_only=True)
class PromotingBuild(InspectedBuild):
    """Also follows the branches of the PTX: to the rehearsal, a sum is a sum however it is made."""

    def _fault(self, kernels: list[Mapping[str, Any]]) -> str | None:
        if fault := super()._fault(kernels):
            return fault
        if not _leads(kernels[0]["ptx"], _ADD, _MMA, without=_EPILOGUE):
            return f"The K loop has no FP32 additions, so nothing is promoted, and {PROMOTE}"
        return None


def _leads(ptx: str, start: str, goal: str, without: str) -> bool:
    """Is there a path from an instruction like `start` to one like `goal`, avoiding `without`?"""
    lines = [line.strip() for line in re.sub(r"//.*", "", ptx).splitlines()]
    labels = {line[:-1]: at for at, line in enumerate(lines) if re.fullmatch(r"\$\w+:", line)}
    waiting = [at + 1 for at, line in enumerate(lines) if re.search(start, line)]
    seen = {len(lines)}
    while waiting:
        if (at := waiting.pop()) in seen or re.search(without, lines[at]):
            continue
        seen.add(at)
        if re.search(goal, lines[at]):
            return True
        if branch := re.search(r"\bbra\S*\s+(\$\w+)", lines[at]):
            waiting.append(labels[branch[1]])
        if lines[at].startswith("@") or not (branch or lines[at] == "ret;"):
            waiting.append(at + 1)
    return False
