"""Subtracts each row's mean. A cluster shares one row, and sums it in distributed shared memory."""

import cutlass
import cutlass.cute as cute
from cuda.bindings.driver import CUstream
from cutlass import Float32, Int32, Int64
from cutlass.memory import SmemAllocator

BLOCKS, WARPS = 8, 8
THREADS = 32 * WARPS


@cute.jit
def cluster_sum(value: Float32, inbox: cute.Tensor, barrier: cute.Pointer) -> Float32:
    """The sum of `value` over every thread of the cluster, for every thread of the cluster.

    `inbox` is (WARPS, BLOCKS) floats of shared memory, and `barrier` is not yet initialized.
    """
    warp, lane = cute.arch.warp_idx(), cute.arch.lane_idx()
    rank = cute.arch.block_idx_in_cluster()

    # Get `barrier` ready. About 6 lines.
    ### BEGIN SOLUTION
    if cute.arch.thread_idx()[0] == 0:
        cute.arch.mbarrier_init(barrier, 1)
        cute.arch.mbarrier_arrive_and_expect_tx(barrier, 4 * WARPS * BLOCKS)
    cute.arch.mbarrier_init_fence()
    cute.arch.cluster_arrive()
    cute.arch.cluster_wait()
    ### END SOLUTION

    # Return the cluster's sum. About 9 lines.
    ### BEGIN SOLUTION
    of_warp = cute.arch.warp_reduction_sum(value)
    if lane < BLOCKS:
        slot = inbox.iterator + inbox.layout((warp, rank))
        cute.arch.store_async_dsmem(slot, of_warp.bitcast(Int32), barrier, lane)
    cute.arch.mbarrier_wait(barrier, 0)
    share = Float32(0)
    for i in cutlass.range(lane, WARPS * BLOCKS, 32):
        share += inbox[i]
    return cute.arch.warp_reduction_sum(share)
    ### END SOLUTION


@cute.kernel
def center_kernel(mX: cute.Tensor, mY: cute.Tensor) -> None:
    thread, _, _ = cute.arch.thread_idx()
    row, _, _ = cute.arch.cluster_idx()
    first, columns = cute.arch.block_idx_in_cluster() * THREADS + thread, mX.shape[1]
    smem = SmemAllocator()
    barrier = smem.allocate_array(Int64, 1)
    inbox = smem.allocate_tensor(Float32, cute.make_layout((WARPS, BLOCKS)), byte_alignment=4)

    mine = Float32(0)
    for column in cutlass.range(first, columns, BLOCKS * THREADS):
        mine += mX[row, column]
    mean = cluster_sum(mine, inbox, barrier) / columns
    for column in cutlass.range(first, columns, BLOCKS * THREADS):
        mY[row, column] = mX[row, column] - mean


@cute.jit
def center(mX: cute.Tensor, mY: cute.Tensor, stream: CUstream) -> None:
    center_kernel(mX, mY).launch(
        grid=(BLOCKS * mX.shape[0], 1, 1),
        block=(THREADS, 1, 1),
        cluster=(BLOCKS, 1, 1),
        stream=stream,
    )
