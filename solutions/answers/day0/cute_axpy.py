"""out = alpha·x + y, one element to a thread: the smallest useful CuTe DSL kernel."""

import cutlass.cute as cute
from cuda.bindings.driver import CUstream
from cutlass import Float32

THREADS = 256


@cute.kernel
def axpy_kernel(alpha: Float32, x: cute.Tensor, y: cute.Tensor, out: cute.Tensor) -> None:
    # Find this thread's element, and compute it if it exists. About 5 lines.
    ### BEGIN SOLUTION
    thread, _, _ = cute.arch.thread_idx()
    block, _, _ = cute.arch.block_idx()
    i = block * THREADS + thread
    if i < cute.size(out):
        out[i] = alpha * x[i] + y[i]
    ### END SOLUTION


@cute.jit
def axpy(
    alpha: Float32, x: cute.Tensor, y: cute.Tensor, out: cute.Tensor, stream: CUstream
) -> None:
    # Launch enough blocks, on `stream`. About 2 lines.
    ### BEGIN SOLUTION
    blocks = cute.ceil_div(cute.size(out), THREADS)
    axpy_kernel(alpha, x, y, out).launch(grid=(blocks, 1, 1), block=(THREADS, 1, 1), stream=stream)
    ### END SOLUTION
