"""The gradients of silu(gates) × ups, in one pass: three matrices are read and two written."""

import math

import cutlass.cute as cute
from cuda.bindings.driver import CUstream
from cutlass import Constexpr
from cutlass.cute import TensorSSA

from cutecamp_kernels.rows import tiling
from cutecamp_kernels.rows.tiling import RowConfig, widened


def gradients(dy: TensorSSA, gates: TensorSSA, ups: TensorSSA) -> tuple[TensorSSA, TensorSSA]:
    odds_against = cute.math.exp2(gates * -math.log2(math.e), fastmath=True)
    sigmoid = cute.math.rcp(1.0 + odds_against, approx=True, ftz=True)
    silu = gates * sigmoid
    slope = sigmoid + silu * (1.0 - sigmoid)
    return dy * ups * slope, dy * silu


@cute.kernel
def swiglu_backward_kernel(
    config: Constexpr[RowConfig],
    mDY: cute.Tensor,
    mGates: cute.Tensor,
    mUps: cute.Tensor,
    mDGates: cute.Tensor,
    mDUps: cute.Tensor,
) -> None:
    """Nothing is reduced, so each group takes only a span."""
    m, n = mDY.shape
    block, spans = cute.arch.block_idx()[0], cute.ceil_div(n, config.span)
    row = block // spans * config.rows + cute.arch.thread_idx()[1]
    start = block % spans * config.span
    rDY, rGates, rUps = (config.registers(t.element_type) for t in (mDY, mGates, mUps))
    if row < m:
        tiling.load(config, mDY[row, None], start, n, rDY)
        tiling.load(config, mGates[row, None], start, n, rGates)
        tiling.load(config, mUps[row, None], start, n, rUps)
        dgates, dups = gradients(widened(rDY), widened(rGates), widened(rUps))
        tiling.store(config, mDGates[row, None], start, n, dgates)
        tiling.store(config, mDUps[row, None], start, n, dups)


def backward(
    config: RowConfig,
    mDY: cute.Tensor,  # (rows, N), as are the others.
    mGates: cute.Tensor,
    mUps: cute.Tensor,
    mDGates: cute.Tensor,
    mDUps: cute.Tensor,
    stream: CUstream,
) -> None:
    down, across = cute.ceil_div(mDY.shape, (config.rows, config.span))
    swiglu_backward_kernel(config, mDY, mGates, mUps, mDGates, mDUps).launch(
        grid=(down * across, 1, 1), block=config.block, stream=stream
    )
