"""Online softmax and the mask, on WGMMA accumulators. A row is spread over four threads."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import cutlass
import cutlass.cute as cute
from cutlass import Boolean, Constexpr, Float32, Float64, Int32

from cutecamp_kernels.fused_attention.config import AttentionConfig

ROWS = 2
"""Rows of an accumulator in which one thread has values."""
_LOWEST = -3e38  # Finite, so that no difference of maxima is ∞ − ∞.
_TINY = 2.0**-100
_HEADROOM = 8.0  # A stale maximum may let a weight grow to 2⁸, which FP16 holds with ease.
_MOST = 2.0**14  # Of a thread's weights in one block together. FP16 holds each of them.
_HUGE = 2.0**16  # Up to here, FP32 rounds an offset by at most 2⁻⁹.


def by_row(acc: cute.Tensor) -> cute.Tensor:
    """A thread's accumulator values as (row, column). They come in pairs, row about."""
    layout = cute.make_layout((ROWS, (2, cute.size(acc) // 4)), stride=(2, (1, 4)))
    return cute.make_tensor(acc.iterator, layout)


def column_of(i: int) -> int:
    """Where a row's value `i` lies, for the first of the row's four threads."""
    return i // 2 * 8 + i % 2


@cute.jit
def mask(scores: cute.Tensor, visible: tuple[Int32, Int32]) -> None:
    """Keep the first `visible[row]` columns of each of this thread's rows, and hide the rest."""
    rows = by_row(scores)
    for row in cutlass.range_constexpr(ROWS):
        limit = visible[row] - cute.arch.lane_idx() % 4 * 2
        for i in cutlass.range_constexpr(cute.size(rows, mode=[1])):
            rows[row, i] = rows[row, i] if column_of(i) < limit else -Float32.inf


@cute.jit
def mask_front(scores: cute.Tensor, hidden: tuple[Int32, Int32]) -> None:
    """Hide the first `hidden[row]` columns of each of this thread's rows."""
    rows = by_row(scores)
    for row in cutlass.range_constexpr(ROWS):
        limit = hidden[row] - cute.arch.lane_idx() % 4 * 2
        for i in cutlass.range_constexpr(cute.size(rows, mode=[1])):
            rows[row, i] = -Float32.inf if column_of(i) < limit else rows[row, i]


@dataclass(frozen=True)
class OnlineSoftmax:
    """The running state of a thread's two rows, in registers.

    Any number will do for a row's maximum, so long as no weight overflows and not all underflow.
    With `lazy_rescale` it is left alone until some score of the warp's exceeds it by a lot.
    """

    config: Constexpr[AttentionConfig]
    maximum: cute.Tensor
    total: cute.Tensor
    """The sum of this thread's own weights. The four threads of a row add up only at the end."""
    factor: cute.Tensor
    """By how much the latest `update` shrank all earlier weights."""
    offset: cute.Tensor
    """What is subtracted from a scaled score."""
    limit: cute.Tensor
    """A score above this calls for a new maximum."""

    @classmethod
    def create(cls, config: AttentionConfig) -> "OnlineSoftmax":
        def rows_of(value: float) -> cute.Tensor:
            tensor = cute.make_rmem_tensor(ROWS, Float32)
            tensor.fill(value)
            return tensor

        return cls(config, *map(rows_of, (_LOWEST, 0.0, 1.0, 0.0, -math.inf)))

    @property
    def scale(self) -> float:
        """exp(x / √head size) is exp2(x · scale), and exp2 is one instruction."""
        if self.config.scale is not None:
            return math.log2(math.e) * float(self.config.scale)
        return math.log2(math.e) / math.sqrt(self.config.head_size)

    @cute.jit
    def update(self, scores: cute.Tensor) -> None:
        """Turn raw scores into weights, exp((score − maximum) / √head size), in place."""
        rows = by_row(scores)
        largest = _fold(cute.arch.fmax, rows, 0), _fold(cute.arch.fmax, rows, 1)
        self.factor.fill(1.0)
        if self._in_any_row(largest[0] > self.limit[0], largest[1] > self.limit[1]):
            self._raise_maximum(rows, largest)
        for row in cutlass.range_constexpr(ROWS):
            exponents = rows[row, None].load() * self.scale - self.offset[row]
            rows[row, None].store(cute.math.exp2(exponents, fastmath=True))
            self.total[row] += _fold(_add, rows, row)
        # At head size 64 the product is too short to hide all this, and the early wait is faster.
        if cutlass.const_expr(self.config.head_size == 128):
            _finish_here(self.total[0] + self.total[1])

    @cute.jit
    def attempt(self, scores: cute.Tensor, weights: cute.Tensor) -> tuple[Float32, Float32]:
        """Make FP32 `weights` with the old maximum. Returns each row's sum, for `accept`."""
        rows, results = by_row(scores), by_row(weights)
        for row in cutlass.range_constexpr(ROWS):
            exponents = rows[row, None].load() * self.scale - self.offset[row]
            results[row, None].store(cute.math.exp2(exponents, fastmath=True))
        sums = _fold(_add, results, 0), _fold(_add, results, 1)
        if cutlass.const_expr(self.config.overlap):
            _finish_here(sums[0] + sums[1])
        return sums

    @cute.jit
    def accept(self, sums: tuple[Float32, Float32]) -> Boolean:
        """Add an attempt to the totals, or refuse it for the whole warp, which must then `update`.

        No weight is negative, so a small sum vouches for every one of them. Nor can a row's weights
        be too small: the old maximum is one of its scores, and that one's weight was 1.
        """
        no_offset = self.limit[0] == -math.inf  # No key has been seen yet, or the maximum is huge.
        failed = cute.arch.vote_any_sync((cute.arch.fmax(*sums) > _MOST) | no_offset)
        for row in cutlass.range_constexpr(ROWS):
            self.total[row] += Float32(0.0) if failed else sums[row]
        return ~failed

    @cute.jit
    def rescale(self, out: cute.Tensor) -> None:
        """Bring `out`, a sum over the blocks before the latest `update`, to the new maximum."""
        if self._in_any_row(self.factor[0] < 1.0, self.factor[1] < 1.0):
            _scale_rows(out, self.factor)

    def normalize(self, out: cute.Tensor) -> None:
        """Divide each row by the sum of its weights. A row that saw no key stays 0."""
        totals = [_across_row(_add, self.total[row]) for row in range(ROWS)]
        _scale_rows(out, [cute.arch.rcp_approx(cute.arch.fmax(total, _TINY)) for total in totals])

    def log_sums(self) -> list[Float32]:
        """Each row's log of the sum of exp(scaled score): −∞ if it saw no key."""
        totals = [_across_row(_add, self.total[row]) for row in range(ROWS)]
        return [
            (self.maximum[row] * self.scale + cute.math.log2(total, fastmath=True)) * math.log(2)
            for row, total in enumerate(totals)
        ]

    @cute.jit
    def wide_log_sums(self) -> list[Float64]:
        """`log_sums` in FP64. Beside a huge maximum, FP32 loses the total that a merge needs."""
        values = []
        for row in cutlass.range_constexpr(ROWS):
            subtracted = Float64(self.offset[row])
            if self.limit[row] == -math.inf:
                subtracted = Float64(self.maximum[row]) * Float64(self.scale)
            rest = cute.math.log2(_across_row(_add, self.total[row]), fastmath=True)
            values.append((subtracted + Float64(rest)) * Float64(math.log(2)))
        return values

    def _in_any_row(self, upper: Boolean, lower: Boolean) -> Boolean:
        """Whether to do work that only some rows need. The whole warp takes one branch."""
        return cute.arch.vote_any_sync(upper | lower) if self.config.lazy_rescale else Boolean(True)

    @cute.jit
    def _raise_maximum(self, rows: cute.Tensor, largest: tuple[Float32, Float32]) -> None:
        for row in cutlass.range_constexpr(ROWS):
            old = self.maximum[row]
            new = cute.arch.fmax(old, _across_row(cute.arch.fmax, largest[row]))
            self.maximum[row] = new
            self.factor[row] = cute.math.exp2((old - new) * self.scale, fastmath=True)
            self.total[row] *= self.factor[row]
            self.offset[row] = new * self.scale
            self.limit[row] = new + _HEADROOM / self.scale

        # One FMA scales a score and subtracts the offset. But a huge offset is rounded by so much
        # that the weights could overflow. Then subtract here, and come back for every block.
        if cute.arch.vote_any_sync(
            cute.arch.fmax(abs(self.offset[0]), abs(self.offset[1])) > _HUGE
        ):
            for row in cutlass.range_constexpr(ROWS):
                rows[row, None].store(rows[row, None].load() - self.maximum[row])
            self.offset.fill(0.0)
            self.limit.fill(-math.inf)


Combine = Callable[[Float32, Float32], Float32]


def _finish_here(total: Float32) -> None:
    """Keep the caller's next wait behind the arithmetic that `total` depends on.

    To `ptxas` a wait for a WGMMA is unrelated to the exponentials, and it moves the wait ahead of
    them, which undoes the overlap. A branch stops it, even this one that is never taken.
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
