"""The pictures that labs 1.3 and 2.1 ask for, taken from the DSL's own atoms and TiledMMAs.

Each function of `PUZZLES` has the name of one that the learner writes. It takes that function and
its arguments, and gives the ownership that results. Given None, it asks the DSL instead.
"""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import cutlass.cute as cute
from cutlass import Float8E4M3FN, Float16, Float32
from cutlass.cute.nvgpu import OperandMajorMode, warp, warpgroup

from cutecamp_tools.figures.day1 import ownership_figures
from cutecamp_tools.models import ownership
from cutecamp_tools.models.ownership import Operand, Ownership, Side, traced

if TYPE_CHECKING:
    from matplotlib.figure import Figure

T = TypeVar("T")
Answer: TypeAlias = Callable[..., Any] | None
Plain: TypeAlias = int | tuple[Any, Any]
"""A size, or a layout's shape and stride."""


def tiled_mma(warps: Plain, tile: tuple[Plain, Plain, Plain] | None = None) -> cute.TiledMma:
    """FP16 m16n8k16 atoms, with `warps` as the atom layout and `tile` as the permutation."""
    op = warp.MmaF16BF16Op(Float16, Float32, (16, 8, 16))
    return cute.make_tiled_mma(op, _layout(warps), tuple(map(_layout, tile)) if tile else None)


def draw(name: str, *arguments: Any, thread: int | None = None) -> "Figure":
    """What the lab's function `name` must describe, given these arguments."""
    if name not in PUZZLES:
        raise ValueError(f"There is no picture for `{name}`. There are: {', '.join(PUZZLES)}.")
    title = f"{name}({', '.join(map(repr, arguments))})"
    return ownership_figures.draw({title: traced(lambda: PUZZLES[name](None, *arguments))}, thread)


def _layout(plain: Plain) -> cute.Layout:
    shape, stride = (plain, 1) if isinstance(plain, int) else plain
    return cute.make_layout(shape, stride=stride)


def _returned(result: Any, kind: type[T], noun: str) -> T:
    if not isinstance(result, kind):
        raise TypeError(f"The function must return {noun}, and returned `{result!r}`.")
    return result


def _like(right: Ownership, layout: Any) -> Ownership:
    return ownership.of_tv(_returned(layout, cute.Layout, "a layout"), right.shape, right.axes)


def _mma_operand(operand: Operand, answer: Answer, bits: int) -> Ownership:
    ops = {
        32: partial(warp.MmaTF32Op, (16, 8, 8)),
        16: partial(warp.MmaF16BF16Op, Float16, Float32, (16, 8, 16)),
        8: partial(warp.MmaFP8Op, Float8E4M3FN, Float32, (16, 8, 32)),
    }
    if bits not in ops:
        raise ValueError(f"An element has 8, 16 or 32 bits, not {bits}.")
    right = ownership.of_mma(cute.make_mma_atom(ops[bits]()), operand)
    return _like(right, answer(bits)) if answer else right


def _ldmatrix(side: Side, answer: Answer, matrices: int, transpose: bool = False) -> Ownership:
    if answer:
        layout = answer(matrices) if side == "src" else answer(matrices, transpose)
        return ownership.of_matrices(_returned(layout, cute.Layout, "a layout"), matrices)
    atom = cute.make_copy_atom(warp.LdMatrix8x8x16bOp(transpose, matrices), Float16)
    return ownership.of_copy(atom, side)


def _wgmma_accumulator(answer: Answer, n: int) -> Ownership:
    source, major = warpgroup.OperandSource.SMEM, OperandMajorMode.K
    op = warpgroup.MmaF16BF16Op(Float16, Float32, (64, n, 16), source, major, major)
    right = ownership.of_mma(cute.make_mma_atom(op), "C")
    return _like(right, answer(n)) if answer else right


def _picture(warps: Plain, tile: tuple[Plain, Plain, Plain] | None, answer: Answer) -> Ownership:
    right = tiled_mma(warps, tile)
    made = _returned(answer(right.op), cute.TiledMma, "a TiledMMA") if answer else right
    return ownership.of_mma(made, "C")


def _partition(
    answer: Answer,
    operand: Operand,
    shape: tuple[int, int],
    warps: Plain,
    tile: tuple[Plain, Plain, Plain],
) -> Ownership:
    mma = tiled_mma(warps, tile)
    if answer is None:
        return ownership.of_mma(mma, operand, shape)
    parts = (cute.make_mma_atom(mma.op), mma.thr_layout_vmnk, mma.permutation_mnk)

    def share(tensor: cute.Tensor, thread: int) -> cute.Tensor:
        return _returned(answer(operand, tensor, *parts, thread), cute.Tensor, "a tensor")

    return ownership.of_partition(share, mma.size, shape, ownership.of_mma(mma, operand).axes)


PUZZLES: dict[str, Callable[..., Ownership]] = {
    "layout_a": partial(_mma_operand, "A"),
    "layout_b": partial(_mma_operand, "B"),
    "source_layout": partial(_ldmatrix, "src"),
    "destination_layout": partial(_ldmatrix, "dst"),
    "accumulator_layout": _wgmma_accumulator,
    "picture_1": partial(_picture, ((1, 4, 1), (0, 1, 0)), None),
    "picture_2": partial(_picture, ((2, 3, 1), (3, 1, 0)), None),
    "picture_3": partial(_picture, ((1, 2, 1), (0, 1, 0)), (32, 32, 16)),
    "picture_4": partial(_picture, ((1, 2, 1), (0, 1, 0)), (16, ((8, 2, 2), (1, 16, 8)), 16)),
    "picture_5": partial(_picture, ((1, 1, 1), (0, 0, 0)), (16, ((2, 4, 4), (1, 8, 2)), 16)),
    "partition": _partition,
}
