"""C = A + B, one 128-bit vector to a thread. `zipped_divide` cuts the matrices into vectors."""

import cutlass.cute as cute
from cuda.bindings.driver import CUstream

THREADS = 256


@cute.kernel
def add_kernel(
    gA: cute.Tensor,  # ((1, 8), (M, N / 8)): (inside a vector, which vector)
    gB: cute.Tensor,
    gC: cute.Tensor,
) -> None:
    thread, _, _ = cute.arch.thread_idx()
    block, _, _ = cute.arch.block_idx()
    i = block * THREADS + thread

    # If there is an i-th vector, find its coordinate and add it. About 6 lines.
    ### BEGIN SOLUTION
    rows, vectors_per_row = gC.shape[1]
    if i < rows * vectors_per_row:
        # Neighbouring threads go along a row, where memory is contiguous.
        which = (i // vectors_per_row, i % vectors_per_row)
        gC[None, which] = gA[None, which].load() + gB[None, which].load()
    ### END SOLUTION


@cute.jit
def add(mA: cute.Tensor, mB: cute.Tensor, mC: cute.Tensor, stream: CUstream) -> None:
    # Divide the three (M, N) matrices into vectors, and launch a thread for each. About 6 lines.
    ### BEGIN SOLUTION
    vector = (1, 8)
    gA = cute.zipped_divide(mA, vector)
    gB = cute.zipped_divide(mB, vector)
    gC = cute.zipped_divide(mC, vector)
    blocks = cute.ceil_div(cute.size(gC, mode=[1]), THREADS)
    add_kernel(gA, gB, gC).launch(grid=(blocks, 1, 1), block=(THREADS, 1, 1), stream=stream)
    ### END SOLUTION
