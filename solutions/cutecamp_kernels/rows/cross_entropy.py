"""Cross entropy's two passes. Each reads the logits once, and no probability is ever stored."""

import math
from operator import add

import cutlass
import cutlass.cute as cute
from cuda.bindings.driver import CUstream
from cutlass import Constexpr, Float32, Int32, Int64
from cutlass.cute import TensorSSA

from cutecamp_kernels.rows import tiling
from cutecamp_kernels.rows.tiling import RowConfig, total, widened

_LOWEST = -3.4028234663852886e38  # Finite, so that no difference of maxima is ∞ − ∞.


@cute.kernel
def cross_entropy_kernel(
    config: Constexpr[RowConfig],
    mLogits: cute.Tensor,
    mTarget: cute.Tensor,
    mLosses: cute.Tensor,
    mStatistics: cute.Tensor,
    ignored: Int64,
) -> None:
    """An online softmax: each thread keeps a maximum, and a sum of weights relative to it."""
    m, n = mLogits.shape
    row = cute.arch.block_idx()[0] * config.rows + cute.arch.thread_idx()[1]
    target = _target(mTarget, row, ignored)
    end = n if target != ignored else Int32(0)
    rX = config.registers(mLogits.element_type)

    mine, weights = Float32(_LOWEST), Float32(0)
    for start in cutlass.range(0, end, config.span, unroll=1):
        tiling.load(config, mLogits[row, None], start, end, rX, -math.inf)
        x = widened(rX)
        raised = Float32(x.reduce(cute.ReductionOp.MAX, mine, 0))
        weights = weights * _exp(mine - raised) + total(_exp(x - raised))
        mine = raised
    (maximum,) = tiling.across_group(config, cute.arch.fmax, [mine])
    (weights,) = tiling.across_group(config, add, [weights * _exp(mine - maximum)])

    if cute.arch.thread_idx()[0] == 0 and row < m:
        # Kept apart: added to a huge maximum, the logarithm would be rounded away.
        logarithm, loss = cute.math.log(weights), Float32(math.nan)
        if target == ignored:
            loss = Float32(0)
        elif target >= 0 and target < Int64(n):
            loss = maximum - mLogits[row, Int32(target)].to(Float32) + logarithm
        else:
            logarithm = loss
        mLosses[row], mStatistics[row, 0], mStatistics[row, 1] = loss, maximum, logarithm


@cute.kernel
def cross_entropy_backward_kernel(
    config: Constexpr[RowConfig],
    mDLosses: cute.Tensor,
    mLogits: cute.Tensor,
    mTarget: cute.Tensor,
    mStatistics: cute.Tensor,
    mDLogits: cute.Tensor,
    ignored: Int64,
) -> None:
    """The softmax, less 1 at the target. Nothing is reduced, so each group takes only a span."""
    m, n = mLogits.shape
    block, spans = cute.arch.block_idx()[0], cute.ceil_div(n, config.span)
    row, start = (
        block // spans * config.rows + cute.arch.thread_idx()[1],
        block % spans * config.span,
    )
    if row < m:
        # This load starts first, so that it does not wait for the row's three numbers.
        rX, rP = config.registers(mLogits.element_type), config.registers(Float32)
        tiling.load(config, mLogits[row, None], start, n, rX)
        target, scale = mTarget[row], mDLosses[row]
        rP.store(_exp(widened(rX) - mStatistics[row, 0] - mStatistics[row, 1]))
        place = Int32(target) - config.column(start, 0)
        for v in cutlass.range_constexpr(config.vectors):
            for i in cutlass.range_constexpr(config.width):
                hit = place == v * config.threads * config.width + i
                rP[i, v] = (rP[i, v] - 1.0 if hit else rP[i, v]) * scale
        if target == ignored:
            rP.fill(0.0)
        tiling.store(config, mDLogits[row, None], start, n, rP.load())


@cute.jit
def _target(mTarget: cute.Tensor, row: Int32, ignored: Int64) -> Int64:
    """A group with no row is treated as one whose row is ignored."""
    target = ignored
    if row < mTarget.shape[0]:
        target = mTarget[row]
    return target


def _exp(x: TensorSSA | Float32) -> TensorSSA | Float32:
    return cute.math.exp2(x * math.log2(math.e), fastmath=True)


def forward(
    config: RowConfig,
    mLogits: cute.Tensor,  # (rows, classes)
    mTarget: cute.Tensor,  # (rows,)
    mLosses: cute.Tensor,  # (rows,)
    mStatistics: cute.Tensor,  # (rows, 2): the maximum, and the logarithm of the weights' sum.
    ignored: Int64,
    stream: CUstream,
) -> None:
    cross_entropy_kernel(config, mLogits, mTarget, mLosses, mStatistics, ignored).launch(
        grid=(cute.ceil_div(mLogits.shape[0], config.rows), 1, 1), block=config.block, stream=stream
    )


def backward(
    config: RowConfig,
    mDLosses: cute.Tensor,  # (rows,)
    mLogits: cute.Tensor,  # (rows, classes)
    mTarget: cute.Tensor,  # (rows,)
    mStatistics: cute.Tensor,  # (rows, 2)
    mDLogits: cute.Tensor,  # (rows, classes)
    ignored: Int64,
    stream: CUstream,
) -> None:
    down, across = cute.ceil_div(mLogits.shape, (config.rows, config.span))
    cross_entropy_backward_kernel(
        config, mDLosses, mLogits, mTarget, mStatistics, mDLogits, ignored
    ).launch(grid=(down * across, 1, 1), block=config.block, stream=stream)
