"""Online softmax and the mask, on WGMMA accumulators. A row is spread over four threads."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import cutlass
import cutlass.cute as cute
from cutlass import Constexpr, Float32, Int32

from cutecamp_kernels.fused_attention.config import AttentionConfig

ROWS = 2
"""Rows of an accumulator in which one thread has values."""
_LOWEST = -3e38  # Finite, so that no difference of maxima is ∞ − ∞.
_HEADROOM = 8.0  # A stale maximum may let a weight grow to 2⁸, which FP16 holds with ease.
_HUGE = 2.0**16


def by_row(acc: cute.Tensor) -> cute.Tensor:
    """A thread's accumulator values as (row, column). They come in pairs, row about."""
    layout = cute.make_layout((ROWS, (2, cute.size(acc) // 4)), stride=(2, (1, 4)))
    return cute.make_tensor(acc.iterator, layout)


@cute.jit
def mask(scores: cute.Tensor, visible: tuple[Int32, Int32]) -> None:
    """Keep the first `visible[row]` columns of each of this thread's rows, and hide the rest."""
    rows = by_row(scores)
    for row in cutlass.range_constexpr(ROWS):
        limit = visible[row] - cute.arch.lane_idx() % 4 * 2
        for i in cutlass.range_constexpr(cute.size(rows, mode=[1])):
            rows[row, i] = rows[row, i] if i // 2 * 8 + i % 2 < limit else -Float32.inf


@dataclass(frozen=True)
class OnlineSoftmax:
    """The running state of a thread's two rows, in registers."""

    config: Constexpr[AttentionConfig]
    maximum: cute.Tensor
    total: cute.Tensor
    """The sum of this thread's own weights. The four threads of a row add up only at the end."""
    factor: cute.Tensor
    """By how much the latest `update` shrank all earlier weights."""

    @classmethod
    def create(cls, config: AttentionConfig) -> "OnlineSoftmax":
        maximum, total, factor = (cute.make_rmem_tensor(ROWS, Float32) for _ in range(3))
        maximum.fill(_LOWEST)
        total.fill(0.0)
        factor.fill(1.0)
        return cls(config, maximum, total, factor)

    @cute.jit
    def update(self, scores: cute.Tensor) -> None:
        """Turn a block of raw scores into weights, exp((score − maximum) / √head size), in place."""
        rows = by_row(scores)
        scale = math.log2(math.e) / math.sqrt(self.config.head_size)
        offset = cute.make_rmem_tensor(ROWS, Float32)
        for row in cutlass.range_constexpr(ROWS):
            old = self.maximum[row]
            new = cute.arch.fmax(old, _across_row(cute.arch.fmax, _fold(cute.arch.fmax, rows, row)))
            if cutlass.const_expr(self.config.lazy_rescale):
                new = new if new - old > _HEADROOM / scale else old
            self.maximum[row] = new
            self.factor[row] = cute.math.exp2((old - new) * scale, fastmath=True)
            offset[row] = new * scale

        # One FMA scales a score and subtracts the offset. But a huge offset is rounded by so much
        # that the weights could overflow, so then subtract first.
        if cutlass.const_expr(self.config.guard):
            if cute.arch.vote_any_sync(cute.arch.fmax(abs(offset[0]), abs(offset[1])) > _HUGE):
                for row in cutlass.range_constexpr(ROWS):
                    rows[row, None].store(rows[row, None].load() - self.maximum[row])
                offset.fill(0.0)

        for row in cutlass.range_constexpr(ROWS):
            exponents = rows[row, None].load() * scale - offset[row]
            rows[row, None].store(cute.math.exp2(exponents, fastmath=True))
            self.total[row] = self.total[row] * self.factor[row] + _fold(_add, rows, row)
        if cutlass.const_expr(self.config.pin):
            _finish_here(self.total[0] + self.total[1])

    @cute.jit
    def rescale(self, out: cute.Tensor) -> None:
        """Bring `out`, a sum over the blocks before the latest `update`, to the new maximum."""
        if cutlass.const_expr(not self.config.lazy_rescale):
            _scale_rows(out, self.factor)
        elif cute.arch.vote_any_sync((self.factor[0] < 1.0) | (self.factor[1] < 1.0)):
            _scale_rows(out, self.factor)

    def normalize(self, out: cute.Tensor) -> None:
        """Divide each row by the sum of its weights."""
        totals = [_across_row(_add, self.total[row]) for row in range(ROWS)]
        _scale_rows(out, [cute.arch.rcp_approx(total) for total in totals])


Combine = Callable[[Float32, Float32], Float32]


def _finish_here(total: Float32) -> None:
    """Keep the caller's next wait behind the arithmetic that `total` depends on.

    To `ptxas` a wait for a WGMMA is unrelated to the exponentials, and it moves the wait ahead of
    them, which undoes the overlap. It moves no wait across a branch. This one is never taken.
    """
    cute.arch.inline_ptx("trap;", predicate=cute.arch.vote_any_sync(total < 0.0))


def _add(a: Float32, b: Float32) -> Float32:
    return a + b


def _fold(combine: Combine, rows: cute.Tensor, row: int) -> Float32:
    """Reduce this thread's part of a row in two chains, so that neither waits on every step."""
    chains = [rows[row, 0], rows[row, 1]]
    for i in range(2, cute.size(rows, mode=[1])):
        chains[i % 2] = combine(chains[i % 2], rows[row, i])
    return combine(*chains)


def _across_row(combine: Combine, value: Float32) -> Float32:
    for distance in (1, 2):
        value = combine(value, cute.arch.shuffle_sync_bfly(value, distance))
    return value


def _scale_rows(acc: cute.Tensor, factors: cute.Tensor | list[Float32]) -> None:
    rows = by_row(acc)
    for row in range(ROWS):
        rows[row, None].store(rows[row, None].load() * factors[row])
