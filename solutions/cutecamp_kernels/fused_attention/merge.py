"""Putting together the outputs of splits of the keys, each weighted by its share of the softmax."""

from functools import reduce
from typing import cast

import cutlass
import cutlass.cute as cute
from cuda.bindings.driver import CUstream
from cutlass import Constexpr, Float32, Float64

_THREADS = 128
"""One for each column."""
_BLOCK = 16
"""Splits whose loads are all under way before any is needed."""


@cute.jit
def merge(
    mParts: cute.Tensor,  # (batch, heads × splits, queries, head size)
    mPartSums: cute.Tensor,  # (batch, heads × splits, queries): log-sum-exps, FP32 or FP64
    mO: cute.Tensor,  # (batch, heads, queries, head size)
    mLogSums: cute.Tensor | None,  # (batch, heads, queries)
    stream: CUstream,
    early: Constexpr[bool] = False,
) -> None:
    batch, heads, queries, _ = mO.shape
    _merge_kernel(mParts, mPartSums, mO, mLogSums, early).launch(
        grid=(queries, heads, batch), block=(_THREADS, 1, 1), stream=stream, use_pdl=early
    )


@cute.kernel
def _merge_kernel(
    mParts: cute.Tensor,
    mPartSums: cute.Tensor,
    mO: cute.Tensor,
    mLogSums: cute.Tensor | None,
    early: Constexpr[bool],
) -> None:
    """The online softmax once more, with a split for a key and its log-sum-exp for the score."""
    query, head, batch = cute.arch.block_idx()
    column, splits = cute.arch.thread_idx()[0], mParts.shape[1] // mO.shape[1]
    if cutlass.const_expr(early):
        cute.arch.griddepcontrol_launch_dependents()
        cute.arch.griddepcontrol_wait()
    if column < mO.shape[3]:
        largest, total, out = mPartSums.element_type(-3e38), Float32(0.0), Float32(0.0)
        for first in cutlass.range(0, splits, _BLOCK, unroll=1):
            # Past the last split, load that one again and give it no weight.
            parts = [head * splits + cute.math.min(first + i, splits - 1) for i in range(_BLOCK)]
            log_sums = [mPartSums[batch, part, query] for part in parts]
            values = [mParts[batch, part, query, column] for part in parts]
            new = reduce(_larger, log_sums, largest)
            shrink = cute.math.exp(Float32(largest - new), fastmath=True)
            largest, total, out = new, total * shrink, out * shrink
            for i in cutlass.range_constexpr(_BLOCK):
                weight = cute.math.exp(Float32(log_sums[i] - new), fastmath=True)
                weight *= Float32(first + i < splits)
                total, out = total + weight, out + values[i] * weight
        # The total is at least 1, unless the query saw no key.
        mO[batch, head, query, column] = (out / cute.arch.fmax(total, 1.0)).to(mO.element_type)
        if cutlass.const_expr(mLogSums is not None):  # Every thread has the same value.
            whole = Float32(largest) + cute.math.log(total, fastmath=True)
            cast(cute.Tensor, mLogSums)[batch, head, query] = whole


def _larger(a: Float32 | Float64, b: Float32 | Float64) -> Float32 | Float64:
    return Float64(cute.math.max(a, b)) if isinstance(a, Float64) else cute.arch.fmax(a, b)
