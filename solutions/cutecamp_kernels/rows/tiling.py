"""How a group of threads shares a row: its loads, its stores and its reductions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cutlass
import cutlass.cute as cute
from cutlass import Constexpr, Float32, Int32
from cutlass.cute import TensorSSA
from cutlass.memory import SmemAllocator

WARP = 32
_SMALLEST_BLOCK = 128

Combine = Callable[[Float32, Float32], Float32]


@dataclass(frozen=True)
class RowConfig:
    """`threads` take a *span* of a row at a time. Neighbours take neighbouring vectors."""

    threads: int
    """A power of two."""
    vectors: int
    """Loads that each thread has in flight."""
    width: int
    """Elements in a vector. It divides the row's length."""
    whole: bool = False
    """No row is longer than a span, so a thread's part of it fits in registers."""

    @property
    def span(self) -> int:
        return self.threads * self.vectors * self.width

    @property
    def rows(self) -> int:
        """Groups in a block. Each has a row of its own."""
        return _SMALLEST_BLOCK // self.threads if self.threads <= WARP else 1

    @property
    def block(self) -> tuple[int, int, int]:
        return self.threads, self.rows, 1

    def registers(self, dtype: type[cutlass.Numeric]) -> cute.Tensor:
        """For this thread's part of a span: (width, vector)."""
        return cute.make_rmem_tensor((self.width, self.vectors), dtype)

    def column(self, start: Int32, vector: int) -> Int32:
        """Where one of this thread's vectors begins, in the span that begins at `start`."""
        return start + (vector * self.threads + cute.arch.thread_idx()[0]) * self.width

    def vector_at(self, gRow: cute.Tensor, column: Int32) -> cute.Tensor:
        return cute.make_tensor(gRow.iterator + cute.assume(column, divby=self.width), self.width)


@cute.jit
def load(
    config: Constexpr[RowConfig],
    gRow: cute.Tensor,
    start: Int32,
    end: Int32,
    rX: cute.Tensor,
    padding: Constexpr[float] = 0.0,
) -> None:
    """Fill `rX` from the span at `start`, with `padding` from column `end` on."""
    rX.fill(padding)
    for v in cutlass.range_constexpr(config.vectors):
        column = config.column(start, v)
        if column < end:
            cute.autovec_copy(config.vector_at(gRow, column), rX[None, v])


@cute.jit
def store(
    config: Constexpr[RowConfig], gRow: cute.Tensor, start: Int32, end: Int32, values: TensorSSA
) -> None:
    rX = config.registers(gRow.element_type)
    rX.store(values.to(gRow.element_type))
    for v in cutlass.range_constexpr(config.vectors):
        column = config.column(start, v)
        if column < end:
            cute.autovec_copy(rX[None, v], config.vector_at(gRow, column))


@cute.jit
def prefetch(config: Constexpr[RowConfig], gRow: cute.Tensor, end: Int32) -> None:
    """Start the row's first span on its way to L2. That takes no registers."""
    for v in cutlass.range_constexpr(config.vectors):
        column = config.column(Int32(0), v)
        if column < end:
            address = config.vector_at(gRow, column).iterator.toint()
            cute.arch.inline_ptx("prefetch.global.L2 [{$r0}];", read_only_args=[address])


def widened(rX: cute.Tensor) -> TensorSSA:
    return rX.load().to(Float32)


def total(values: TensorSSA) -> Float32:
    return Float32(values.reduce(cute.ReductionOp.ADD, 0.0, 0))


def across_group(config: RowConfig, combine: Combine, values: Sequence[Float32]) -> list[Float32]:
    """Each value, combined over the group's threads. Every thread of the block must call this."""
    values = [_across_lanes(combine, value, min(config.threads, WARP)) for value in values]
    if (warps := config.threads // WARP) < 2:
        return values
    sValues = SmemAllocator().allocate_tensor(Float32, cute.make_layout((warps, len(values))))
    lane = cute.arch.lane_idx()
    for i, value in enumerate(values):
        sValues[cute.arch.thread_idx()[0] // WARP, i] = value  # Every lane writes the same.
    cute.arch.sync_threads()
    values = [_across_lanes(combine, sValues[lane % warps, i], warps) for i in range(len(values))]
    cute.arch.sync_threads()  # The next row writes here again.
    return values


def _across_lanes(combine: Combine, value: Float32, lanes: int) -> Float32:
    while lanes := lanes // 2:
        value = combine(value, cute.arch.shuffle_sync_bfly(value, lanes))
    return value
