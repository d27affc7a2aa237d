"""One thread's share of one tile of a copy, with the edge of the matrix respected."""

import cutlass
import cutlass.cute as cute
from cutlass import Int32

TILE = (8, 16)


@cute.jit
def copy_share(mA: cute.Tensor, mB: cute.Tensor, tile: tuple[Int32, Int32], thread: Int32) -> None:
    threads = cute.make_layout((4, 8), stride=(8, 1))

    # Cut out this thread's partition of A, of B and of the coordinates. About 7 lines.
    ### BEGIN SOLUTION
    gA = cute.local_tile(mA, TILE, tile)
    gB = cute.local_tile(mB, TILE, tile)
    cA = cute.local_tile(cute.make_identity_tensor(mA.shape), TILE, tile)
    tAgA = cute.local_partition(gA, threads, thread)
    tAgB = cute.local_partition(gB, threads, thread)
    tAcA = cute.local_partition(cA, threads, thread)
    ### END SOLUTION

    for i in cutlass.range_constexpr(4):  # 8 × 16 elements among 32 threads
        # Copy its i-th element, if it exists. About 2 lines.
        ### BEGIN SOLUTION
        if cute.elem_less(tAcA[i], mA.shape):
            tAgB[i] = tAgA[i]
        ### END SOLUTION
