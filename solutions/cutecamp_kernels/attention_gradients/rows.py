"""The small kernels before and after the main one. Each thread block takes one step's queries."""

import math
from typing import Any

import cutlass
import cutlass.cute as cute
from cuda.bindings.driver import CUstream
from cutlass import Constexpr, Float32, Int32

from cutecamp_kernels.attention_gradients.schedule import PIECE, BackwardConfig

_THREADS = 256
_VECTOR = 8
"""Values of 16 bits in one access."""


@cute.jit
def prepare(
    mO: cute.Tensor,  # (batch, heads, queries, head size)
    mdO: cute.Tensor,
    mLogSums: cute.Tensor,  # (batch, heads, queries)
    mRows: cute.Tensor,  # (batch, heads, blocks of queries, 2 × queries)
    mSums: cute.Tensor,  # (batch, heads, blocks of queries, queries × head size)
    stream: CUstream,
    config: Constexpr[BackwardConfig],
) -> None:
    """Clear `mSums`, and fill `mRows` with each query's log-sum-exp, to base 2, and its O·dO.

    O·dO is the mean of dP that the softmax's gradient subtracts.
    """
    _launch(_prepare_kernel(mO, mdO, mLogSums, mRows, mSums, config), mSums, stream)


@cute.jit
def finish(
    mSums: cute.Tensor, mdQ: cute.Tensor, stream: CUstream, config: Constexpr[BackwardConfig]
) -> None:
    """Scale and round the sums, and put them back from the registers' order into rows."""
    _launch(_finish_kernel(mSums, mdQ, config), mSums, stream)


@cute.kernel
def _prepare_kernel(
    mO: cute.Tensor,
    mdO: cute.Tensor,
    mLogSums: cute.Tensor,
    mRows: cute.Tensor,
    mSums: cute.Tensor,
    config: Constexpr[BackwardConfig],
) -> None:
    thread = cute.arch.thread_idx()[0]
    batch, head, block = _place(mSums)
    across = config.head_size // _VECTOR
    for i in cutlass.range_constexpr(config.queries * across // _THREADS):
        row, column = (i * _THREADS + thread) // across, thread % across * _VECTOR
        query, mean, log_sum = block * config.queries + row, Float32(0.0), Float32(0.0)
        if (query < mO.shape[2]) & (column < mO.shape[3]):
            o = _vector(mO[batch, head, query, None], column).load().to(Float32)
            do = _vector(mdO[batch, head, query, None], column).load().to(Float32)
            mean = (o * do).reduce(cute.ReductionOp.ADD, 0.0, 0)
            log_sum = mLogSums[batch, head, query] * math.log2(math.e)
        mean = cute.arch.warp_reduction_sum(mean, threads_in_group=across)
        if column == 0:
            # A query that saw no key has −∞, but all its scores are masked: any number will do.
            mRows[batch, head, block, row] = 0.0 if log_sum == -Float32.inf else log_sum
            mRows[batch, head, block, config.queries + row] = mean
    quads = cute.make_layout((4, _THREADS, 2 * PIECE * PIECE // (4 * _THREADS)))
    sums = cute.make_tensor(mSums[batch, head, block, None].iterator, quads)
    sums[None, thread, None].fill(0.0)


@cute.kernel
def _finish_kernel(mSums: cute.Tensor, mdQ: cute.Tensor, config: Constexpr[BackwardConfig]) -> None:
    """Four neighbouring lanes of a consumer held eight columns of two rows, in 64 bytes."""
    thread = cute.arch.thread_idx()[0]
    batch, head, block = _place(mSums)
    # ((column, lanes), row, rows of the warp, vector, warp, consumer)
    order = cute.make_layout(((2, 4), 2, 8, 8, 4, 2), stride=((1, 4), 2, 16, 128, 1024, 4096))
    sums = cute.make_tensor(mSums[batch, head, block, None].iterator, order)
    vector, line, warp = thread % 8, thread // 8 % 8, thread // 64
    side_by_side = config.head_size > PIECE
    for consumer in cutlass.range_constexpr(2):
        source = sums[None, None, line, vector, warp, consumer]
        values = cute.make_rmem_tensor(source.layout, Float32)
        cute.autovec_copy(source, values)
        down, right = (0, consumer * PIECE) if side_by_side else (consumer * PIECE, 0)
        for row in cutlass.range_constexpr(2):
            query = block * config.queries + down + warp * 16 + row * 8 + line
            column = right + vector * _VECTOR
            if (query < mdQ.shape[2]) & (column < mdQ.shape[3]):
                rounded = cute.make_rmem_tensor(_VECTOR, mdQ.element_type)
                for i in cutlass.range_constexpr(_VECTOR):
                    rounded[i] = (values[i, row] * config.scale).to(mdQ.element_type)
                cute.autovec_copy(rounded, _vector(mdQ[batch, head, query, None], column))


def _launch(kernel: Any, mSums: cute.Tensor, stream: CUstream) -> None:
    batch, heads, blocks, _ = mSums.shape
    kernel.launch(grid=(batch * heads * blocks, 1, 1), block=(_THREADS, 1, 1), stream=stream)


def _place(mSums: cute.Tensor) -> tuple[Int32, Int32, Int32]:
    _, heads, blocks, _ = mSums.shape
    index = cute.arch.block_idx()[0]
    return index // (heads * blocks), index // blocks % heads, index % blocks


def _vector(row: cute.Tensor, column: Int32) -> cute.Tensor:
    return cute.make_tensor((row.iterator + column).align(16), _VECTOR)
