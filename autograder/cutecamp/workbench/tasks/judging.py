"""A user's tensors in the grader's guard bands, and the grader's comparison of what comes back."""

from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import TreeSpec, keystr, tree_flatten_with_path, tree_unflatten

from cutecamp.checks import compare
from cutecamp.checks.operands import Array, Call, Guarded, Operand
from cutecamp.workbench.tasks import cases, loading
from cutecamp.workbench.tasks.cases import BITS, Case
from cutecamp.worker import job
from cutecamp.worker.tasks.tensors import Arguments, Buffer

TOLERANCES = {
    torch.float64: 1e-10,
    torch.float32: 1e-4,
    torch.float16: 2.0**-8,
    torch.bfloat16: 2.0**-5,
    torch.float8_e4m3fn: 2.0**-3,
    torch.float8_e5m2: 2.0**-2,
}
"""Four steps of a 16-bit type, and one of an 8-bit type. Other types must match exactly."""
_NEARLY_ZERO = 1e-4
_ONLY_NOISE = (
    "if the result is meant to be this small, a fault in the kernel. But if the true answer is 0, "
    "both are only rounding, and no relative tolerance can pass them. Only then state an absolute "
    'one, with `WORKBENCH = {"atol": …}`.'
)
_HUGE = 2**13
"""A mask fills in a value at least this large, such as -1e4 or -1e9."""
_BESIDE_A_MASK = " Or it is plainly wrong, and close only beside the output's largest values."
_EXACT = "int32"
"""A type for which `compare` allows no rounding of its own, so that `slack` is the tolerance."""


class Held(Guarded):
    """A tensor of any type. `want` is what it must hold afterwards, unless it is only read."""

    def __init__(self, name: str, given: torch.Tensor | None, want: torch.Tensor | None) -> None:
        like = want if given is None else given
        assert like is not None
        self.dtype, self.rank = like.dtype, like.ndim
        self.finite_instead = ""
        """In words, where the last `values` were finite and the reference's are not."""
        strides = None if given is None else given.stride()
        operand = Operand(name, tuple(like.shape) or (1,), _EXACT, "out", strides)
        super().__init__(operand, np.random.default_rng(0))
        if given is not None:
            self.operand = replace(operand, role="in" if want is None else "inout")
            self.offset += cases.misalignment(given)
        self.poison = _poison(like.dtype, want)
        self.storage = np.full(self.storage.size, self.poison, f"i{like.itemsize}")
        if given is not None:
            self.inside(self.storage)[...] = _bits(given)
        if want is not None:
            self.expected = self._expect(_numbers(want).reshape(operand.shape))

    def values(self, storage: Array) -> Array:
        """A NaN or an infinity where the reference has the same counts as 0, as it does there."""
        bits = self.inside(storage).copy()
        got: Array = _numbers(torch.from_numpy(bits).view(self.dtype)).numpy()
        odd, there = self._odd_values, got[self._odd]
        unwritten = (bits[self._odd] == self.poison) & (self.dtype.itemsize > 1)
        same = (there == odd) | (np.isnan(there) & np.isnan(odd) & ~unwritten)
        self.finite_instead = ""
        if (finite := np.flatnonzero(np.isfinite(there))).size:
            name, first = self.operand.name, finite[0]
            self.finite_instead = (
                f"`reference` has a NaN or an infinity in {finite.size:,} of the {got.size:,} "
                f"elements of `{name}` where the kernel has none: "
                f"{name}{np.argwhere(self._odd)[first].tolist()} is {there[first]:.5g} and should "
                f"be {odd[first]}. If `reference` is not meant to, mend it or the inputs."
            )
        if odd.size:
            got[self._odd] = np.where(same, 0, np.nan)
        return got

    def buffer(self) -> Buffer:
        sent = self.message() | {"dtype": str(self.dtype).removeprefix("torch.")}
        if not self.rank:
            sent |= {"shape": (), "strides": ()}
        return Buffer.receive(sent, loading.device)

    def _expect(self, want: torch.Tensor) -> compare.Expected:
        odd = ~want.isfinite()
        self._odd, self._odd_values = odd.cpu().numpy(), want[odd].cpu().numpy()
        want, slack, masked = want.masked_fill(odd, 0), None, False
        rtol, atol = (loading.options.get(name) for name in ("rtol", "atol"))
        if self.dtype in TOLERANCES:
            rtol = TOLERANCES[self.dtype] if rtol is None else rtol
            fills = _fills(want)
            masked = bool(fills.any())
            if atol is None:
                limits = torch.finfo(self.dtype)
                atol = rtol * _typical(want, fills) + limits.smallest_normal * limits.eps
            slack = (rtol * want.abs() + atol).cpu().numpy()
        wanted = want.cpu().numpy()

        def explain(got: Array, index: tuple[int, ...]) -> str | None:
            sizes = abs(got[index]), abs(wanted[index]), np.abs(got - wanted).max()
            return _ONLY_NOISE if slack is not None and max(sizes) < _NEARLY_ZERO else None

        return compare.Expected(
            wanted,
            slack,
            explain,
            if_not_finite=(
                "Or `reference` has a NaN or an infinity there, and the kernel has something else. "
                if self._odd_values.size
                else ""
            )
            + "Each input is surrounded with NaNs, and each output starts as NaNs. So a load went "
            "out of bounds, an output was read before it was written, or a value overflowed.",
            if_slightly_off=(
                "lost precision, in the kernel or in `reference`: a 16-bit sum, TF32 in `tl.dot`, "
                "or a fast approximation. If you mean it, allow more than the present "
                f'{rtol or 0:.2g} with `WORKBENCH = {{"rtol": …}}`.'
                f"{_BESIDE_A_MASK * masked}"
            ),
        )


@dataclass(frozen=True)
class Nested(Arguments):
    """`items` is flat, and `values` has the lists and dictionaries that the case had."""

    structure: TreeSpec

    @property
    def values(self) -> list[Any]:
        return list(tree_unflatten(super().values, self.structure))

    def copy(self) -> "Nested":
        return replace(self, items=super().copy().items)


class Problem(Call):
    """A case, with the outputs that the reference gives it."""

    def __init__(self, case: Case) -> None:
        self.solved = solved = case.solve(loading.device)
        given = [*case.inputs, *solved.outputs]
        names = cases.names(job.answer.kernel, len(given))
        leaves, self._structure = tree_flatten_with_path(given, cases.is_shape)
        numbers = count()
        self._plain = [value for _, value in leaves]
        self._held: dict[int, Held] = {}
        for n, ((first, *rest), value) in enumerate(leaves):
            if not isinstance(value, torch.Tensor):
                continue
            position, number = first.idx, next(numbers)  # type: ignore[attr-defined]
            name = names[position] + keystr(tuple(rest))
            if not value.numel():
                self._plain[n] = cases.placed(value, loading.device)
            elif position >= len(case.inputs):
                self._held[n] = Held(name, None, value)
            else:
                self._held[n] = Held(name, value, solved.changed.get(number))
        self.tensors = list(self._held.values())

    def inputs(self) -> list[Any]:
        return []  # The reference has run already.

    def arguments(self) -> Arguments:
        items = (
            self._held[n].buffer() if n in self._held else x for n, x in enumerate(self._plain)
        )
        return Nested(tuple(items), self._structure)

    def judge(self, runs: Any) -> None:
        try:
            compare.judge(self, self.expected, runs)
        except compare.Mismatch as mismatch:
            for held in self._held.values():
                if held.finite_instead and f"`{held.operand.name}` are NaN" in str(mismatch):
                    mismatch.args = (
                        "\n".join([held.finite_instead, *str(mismatch).split("\n")[1:]]),
                    )
            raise

    def expected(self) -> dict[str, compare.Expected]:
        written = (held for held in self._held.values() if held.operand.role != "in")
        return {held.operand.name: held.expected for held in written}


def _fills(want: torch.Tensor) -> torch.Tensor:
    """Where a mask may have put its huge value, which says nothing of the others' size."""
    sizes = want.abs()
    return sizes >= (0.99 * sizes.max()).clamp(min=_HUGE)


def _typical(want: torch.Tensor, fills: torch.Tensor) -> torch.Tensor:
    """The size of each row's values, or of the whole tensor's if that is more.

    A sum that cancels to nearly 0 keeps the error of its terms.
    """
    sizes = want.abs().masked_fill_(fills | (want == 0), torch.nan)
    rows = sizes.nanmedian(-1, keepdim=True).values
    return torch.fmax(rows, rows.nanmedian()).nan_to_num(0)


def _numbers(tensor: torch.Tensor) -> torch.Tensor:
    """In a type that NumPy has, and in which a difference does not wrap round."""
    tensor = tensor.detach()
    if tensor.dtype in TOLERANCES:
        return tensor.to(torch.float64 if tensor.itemsize == 8 else torch.float32, copy=True)
    if tensor.dtype == torch.bool or tensor.is_floating_point():
        tensor = tensor.view(torch.uint8)
    return tensor.to(torch.int64, copy=True)


def _bits(tensor: torch.Tensor) -> Array:
    return tensor.detach().view(BITS[tensor.itemsize]).cpu().numpy()


def _poison(dtype: torch.dtype, want: torch.Tensor | None) -> int:
    """A NaN in every floating-point type, and another for inputs than for outputs."""
    if want is None:
        return -1
    if dtype.itemsize > 1:
        return int(2 ** (8 * dtype.itemsize - 1) - 0x53)
    if dtype in TOLERANCES:
        return 0x7F
    uses = np.bincount(_bits(want).ravel().view(np.uint8), minlength=256)
    return 2 + int(uses[2:127].argmin())  # A byte that the right answer hardly holds.
