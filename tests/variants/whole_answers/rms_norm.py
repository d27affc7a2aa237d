import cutlass
import cutlass.cute as cute
from cuda.bindings.driver import CUstream
from cutlass import Float32, Int32
from cutlass.memory import SmemAllocator

WARPS, VECTORS, WIDTH = 4, 4, 8
THREADS = 32 * WARPS
"""With `VECTORS` vectors of `WIDTH` elements each, they hold a row of up to 4,096."""


def vector_at(gRow: cute.Tensor, column: Int32) -> cute.Tensor:
    """`WIDTH` elements of a row, from a column that is a multiple of `WIDTH`."""
    return cute.make_tensor(gRow.iterator + cute.assume(column, divby=WIDTH), WIDTH)


@cute.kernel
def rms_norm_kernel(mX: cute.Tensor, mW: cute.Tensor, mY: cute.Tensor, eps: Float32) -> None:
    thread, row, n = cute.arch.thread_idx()[0], cute.arch.block_idx()[0], mX.shape[1]
    gX, gY = mX[row, None], mY[row, None]
    sSums = SmemAllocator().allocate_tensor(Float32, cute.make_layout(WARPS))

    # Load, reduce, scale and store. About 25 lines.
    held = [cute.make_rmem_tensor(WIDTH, mX.element_type) for _ in range(VECTORS)]
    for v in cutlass.range_constexpr(VECTORS):
        column = (v * THREADS + thread) * WIDTH
        held[v].fill(0.0)
        if column < n:
            cute.autovec_copy(vector_at(gX, column), held[v])
    mine = Float32(0.0)
    for v in cutlass.range_constexpr(VECTORS):
        x = held[v].load().to(Float32)
        mine += (x * x).reduce(cute.ReductionOp.ADD, 0.0, 0)
    warp, lane = cute.arch.warp_idx(), cute.arch.lane_idx()
    of_warp = cute.arch.warp_reduction_sum(mine)
    if lane == 0:
        sSums[warp] = of_warp
    cute.arch.sync_threads()
    total = cute.arch.warp_reduction_sum(sSums[lane % WARPS], threads_in_group=WARPS)
    r = cute.math.rsqrt(total / Float32(n) + eps)
    rW = cute.make_rmem_tensor(WIDTH, mW.element_type)
    rY = cute.make_rmem_tensor(WIDTH, mY.element_type)
    for v in cutlass.range_constexpr(VECTORS):
        column = (v * THREADS + thread) * WIDTH
        if column < n:
            cute.autovec_copy(vector_at(mW, column), rW)
            y = held[v].load().to(Float32) * r * rW.load().to(Float32)
            rY.store(y.to(mY.element_type))
            cute.autovec_copy(rY, vector_at(gY, column))


@cute.jit
def rms_norm(
    mX: cute.Tensor, mW: cute.Tensor, mY: cute.Tensor, eps: Float32, stream: CUstream
) -> None:
    rms_norm_kernel(mX, mW, mY, eps).launch(
        grid=(mX.shape[0], 1, 1), block=(THREADS, 1, 1), stream=stream
    )
