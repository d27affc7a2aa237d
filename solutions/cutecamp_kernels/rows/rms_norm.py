"""RMSNorm's two passes: y = x · r · w, where r = 1 / √(mean(x²) + eps) for each row."""

from dataclasses import dataclass
from operator import add
from typing import cast

import cutlass
import cutlass.cute as cute
from cuda.bindings.driver import CUstream
from cutlass import Constexpr, Float32, Int32
from cutlass.memory import SmemAllocator

from cutecamp_kernels.rows import tiling
from cutecamp_kernels.rows.tiling import WARP, RowConfig, total, widened

_SUMMING_WARPS, _SUMS_IN_FLIGHT = 16, 8


@dataclass(frozen=True)
class BackwardConfig(RowConfig):
    prefetch: bool = False
    """Start the next row on its way to L2. That pays for short rows, and slows long ones."""


@cute.kernel
def rms_norm_kernel(
    config: Constexpr[RowConfig], mX: cute.Tensor, mW: cute.Tensor, mY: cute.Tensor, eps: Float32
) -> None:
    m, n = mX.shape
    row = cute.arch.block_idx()[0] * config.rows + cute.arch.thread_idx()[1]
    end = n if row < m else Int32(0)  # A group with no row still takes part in the shuffles.
    rX, rW = config.registers(mX.element_type), config.registers(mW.element_type)

    squares = Float32(0)
    for start in cutlass.range(0, _extent(config, n), config.span, unroll=1):
        tiling.load(config, mX[row, None], start, end, rX)
        squares += total(widened(rX) * widened(rX))
    (squares,) = tiling.across_group(config, add, [squares])
    r = cute.math.rsqrt(squares / Float32(n) + eps, fastmath=True)

    for start in cutlass.range(0, _extent(config, n), config.span, unroll=1):
        if cutlass.const_expr(not config.whole):
            tiling.load(config, mX[row, None], start, end, rX)
        tiling.load(config, mW, start, end, rW)
        tiling.store(config, mY[row, None], start, end, widened(rX) * r * widened(rW))


@cute.kernel
def rms_norm_backward_kernel(
    config: Constexpr[BackwardConfig],
    mDY: cute.Tensor,
    mX: cute.Tensor,
    mW: cute.Tensor,
    mDX: cute.Tensor,
    mSums: cute.Tensor,
    mAdded: cute.Tensor | None,
    eps: Float32,
) -> None:
    """dx = r · (dy·w − x · r² · mean(dy·w·x)), and dw is the sum over the rows of dy · x · r.

    Working r out again is free, since x is read anyway. Each group takes many rows, and leaves its
    share of dw in its own row of `mSums`: no atomics, so every run gives the same bits.
    """
    (m, n), groups, extent = mX.shape, mSums.shape[0], _extent(config, mX.shape[1])
    first, offset = cute.arch.block_idx()[0] * config.rows, cute.arch.thread_idx()[1]
    gSums = mSums[first + offset, None]
    rX, rDY, rW, rSums = (config.registers(t.element_type) for t in (mX, mDY, mW, mSums))
    gAdded, rAdded = cast(cute.Tensor, mAdded), config.registers(mDX.element_type)
    rSums.fill(0.0)
    per_element = 1.0 / Float32(n)

    for top in cutlass.range(first, m, groups, unroll=1):
        row = top + offset
        end = n if row < m else Int32(0)
        squares, products = Float32(0), Float32(0)
        for start in cutlass.range(0, extent, config.span, unroll=1):
            _load_span(config, (mX[row, None], mDY[row, None], mW), start, end, (rX, rDY, rW))
            if cutlass.const_expr(config.prefetch):
                next_end = n if row < m - groups else Int32(0)
                tiling.prefetch(config, mX[row + groups, None], next_end)
                tiling.prefetch(config, mDY[row + groups, None], next_end)
                if cutlass.const_expr(mAdded is not None):
                    tiling.prefetch(config, gAdded[row + groups, None], next_end)
            squares += total(widened(rX) * widened(rX))
            products += total(widened(rDY) * widened(rW) * widened(rX))
        squares, products = tiling.across_group(config, add, [squares, products])
        r = cute.math.rsqrt(squares * per_element + eps, fastmath=True) if row < m else Float32(0)
        along_x = products * per_element * r

        for start in cutlass.range(0, extent, config.span, unroll=1):
            # From L1. Kept in registers beside the sums, three rows in FP32 would spill.
            _load_span(config, (mX[row, None], mDY[row, None], mW), start, end, (rX, rDY, rW))
            if cutlass.const_expr(mAdded is not None):
                tiling.load(config, gAdded[row, None], start, end, rAdded)
            if cutlass.const_expr(not config.whole):
                tiling.load(config, gSums, start, n if top > first else Int32(0), rSums)
            normalized, dy = widened(rX) * r, widened(rDY)
            dx = (dy * widened(rW) - normalized * along_x) * r
            if cutlass.const_expr(mAdded is not None):
                dx += widened(rAdded)
            tiling.store(config, mDX[row, None], start, end, dx)
            rSums.store(rSums.load() + dy * normalized)
            if cutlass.const_expr(not config.whole):
                tiling.store(config, gSums, start, n, rSums.load())
    if cutlass.const_expr(config.whole):
        tiling.store(config, gSums, Int32(0), n, rSums.load())


@cute.kernel
def column_sums_kernel(mSums: cute.Tensor, mDW: cute.Tensor) -> None:
    """A block takes 32 columns. Its warps take the rows in turn, and the first adds up for all."""
    groups, n = mSums.shape
    lane, warp, _ = cute.arch.thread_idx()
    column = cute.arch.block_idx()[0] * WARP + lane
    end = groups if column < n else Int32(0)
    rParts = cute.make_rmem_tensor(_SUMS_IN_FLIGHT, Float32)
    mine = Float32(0)
    for top in cutlass.range(warp, end, _SUMMING_WARPS * _SUMS_IN_FLIGHT, unroll=1):
        rParts.fill(0.0)
        for i in cutlass.range_constexpr(_SUMS_IN_FLIGHT):
            row = top + i * _SUMMING_WARPS
            if row < end:
                rParts[i] = mSums[row, column]
        mine += total(rParts.load())
    sSums = SmemAllocator().allocate_tensor(Float32, cute.make_layout((WARP, _SUMMING_WARPS)))
    sSums[lane, warp] = mine
    cute.arch.sync_threads()
    if warp == 0 and column < n:
        mDW[column] = total(sSums[lane, None].load()).to(mDW.element_type)


def _extent(config: RowConfig, n: Int32) -> Int32 | int:
    """A constant bound lets the compiler remove a loop that runs once."""
    return config.span if config.whole else n


def _load_span(
    config: RowConfig,
    rows: tuple[cute.Tensor, ...],
    start: Int32,
    end: Int32,
    registers: tuple[cute.Tensor, ...],
) -> None:
    for gRow, rX in zip(rows, registers, strict=True):
        tiling.load(config, gRow, start, end, rX)


def forward(
    config: RowConfig,
    mX: cute.Tensor,  # (rows, N)
    mW: cute.Tensor,  # (N,)
    mY: cute.Tensor,  # (rows, N)
    eps: Float32,
    stream: CUstream,
) -> None:
    rms_norm_kernel(config, mX, mW, mY, eps).launch(
        grid=(cute.ceil_div(mX.shape[0], config.rows), 1, 1), block=config.block, stream=stream
    )


def backward(
    config: BackwardConfig,
    mDY: cute.Tensor,  # (rows, N)
    mX: cute.Tensor,  # (rows, N)
    mW: cute.Tensor,  # (N,)
    mDX: cute.Tensor,  # (rows, N)
    mDW: cute.Tensor,  # (N,)
    mSums: cute.Tensor,  # (groups, N), in FP32. Whole blocks, each with at least one row to do.
    mAdded: cute.Tensor | None,  # (rows, N): what dx gets by another way, such as a residual.
    eps: Float32,
    stream: CUstream,
) -> None:
    rms_norm_backward_kernel(config, mDY, mX, mW, mDX, mSums, mAdded, eps).launch(
        grid=(mSums.shape[0] // config.rows, 1, 1), block=config.block, stream=stream
    )
    column_sums_kernel(mSums, mDW).launch(
        grid=(cute.ceil_div(mX.shape[1], WARP), 1, 1),
        block=(WARP, _SUMMING_WARPS, 1),
        stream=stream,
    )
