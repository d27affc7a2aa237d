"""The predicates must come from coordinates in the matrix, not from those in the tile."""

import cutlass
import cutlass.cute as cute
from cuda.bindings.driver import CUstream
from cutlass import Float32, Int32

TILE = (16, 128)
THREADS = (8, 32)


@cute.jit
def scale_tile(
    mX: cute.Tensor, mW: cute.Tensor, mOut: cute.Tensor, tile: tuple[Int32, Int32], thread: Int32
) -> None:
    """One thread's part of one tile."""
    threads = cute.make_layout(THREADS, stride=(THREADS[1], 1))
    # With a stride of 0, every row of this matrix is the vector mW.
    mWeights = cute.make_tensor(mW.iterator, cute.make_layout(mX.shape, stride=(0, 1)))
    gX = cute.local_tile(mX, TILE, tile)
    gW = cute.local_tile(mWeights, TILE, tile)
    gOut = cute.local_tile(mOut, TILE, tile)
    ### BEGIN SOLUTION
    cX = cute.local_tile(cute.make_identity_tensor(mX.shape), TILE, tile)
    ### IN THE STARTER
    # cX = cute.make_identity_tensor(gX.shape)
    ### END SOLUTION
    tXgX = cute.local_partition(gX, threads, thread)
    tXgW = cute.local_partition(gW, threads, thread)
    tXgOut = cute.local_partition(gOut, threads, thread)
    tXcX = cute.local_partition(cX, threads, thread)

    # All the loads come before the first store, so that they can be in flight together.
    tXrX = cute.make_rmem_tensor(tXgX.shape, Float32)
    tXrW = cute.make_rmem_tensor(tXgX.shape, Float32)
    for i in cutlass.range_constexpr(cute.size(tXrX)):
        if cute.elem_less(tXcX[i], mX.shape):
            tXrX[i] = tXgX[i]
            tXrW[i] = tXgW[i]
    for i in cutlass.range_constexpr(cute.size(tXrX)):
        if cute.elem_less(tXcX[i], mOut.shape):
            tXgOut[i] = tXrX[i] * tXrW[i]


@cute.kernel
def scale_kernel(mX: cute.Tensor, mW: cute.Tensor, mOut: cute.Tensor) -> None:
    thread, _, _ = cute.arch.thread_idx()
    across, down, _ = cute.arch.block_idx()
    scale_tile(mX, mW, mOut, (down, across), thread)


@cute.jit
def scale_columns(
    mX: cute.Tensor,  # (M, N)
    mW: cute.Tensor,  # (N)
    mOut: cute.Tensor,  # (M, N)
    stream: CUstream,
) -> None:
    down, across = cute.ceil_div(mX.shape, TILE)
    scale_kernel(mX, mW, mOut).launch(
        grid=(across, down, 1), block=(cute.size(THREADS), 1, 1), stream=stream
    )
