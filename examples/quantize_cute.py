"""Rounding a matrix to INT8, in the CuTe DSL. Run `cutecamp try examples/quantize_cute.py --sass`.

Add `--set WIDTH=1` to see the loads narrow, or on a GPU `--sweep WIDTH=1,2,4,8`.
"""

import cutlass
import cutlass.cute as cute
import torch
from cuda.bindings.driver import CUstream

THREADS = 256
WIDTH = 8
"""Neighbouring elements for each thread. It must divide the length of a row."""


@cute.kernel
def quantize_kernel(gX: cute.Tensor, scale: cutlass.Float32, gOut: cute.Tensor):
    thread, _, _ = cute.arch.thread_idx()
    block, _, _ = cute.arch.block_idx()
    i = block * THREADS + thread
    rows, vectors = gX.shape[1]
    if i < rows * vectors:
        which = (i // vectors, i % vectors)
        x = gX[None, which].load().to(cutlass.Float32) * scale
        x = cute.where(x > 127, cute.full_like(x, 127), x)
        x = cute.where(x < -127, cute.full_like(x, -127), x)
        gOut[None, which] = x.to(cutlass.Int8)  # Towards zero.


@cute.jit
def kernel(mX: cute.Tensor, scale: cutlass.Float32, mOut: cute.Tensor, stream: CUstream):
    gX, gOut = (cute.zipped_divide(m, (1, WIDTH)) for m in (mX, mOut))
    blocks = cute.ceil_div(cute.size(gX, mode=[1]), THREADS)
    quantize_kernel(gX, scale, gOut).launch(
        grid=(blocks, 1, 1), block=(THREADS, 1, 1), stream=stream
    )


def reference(x, scale):
    return (x.float() * scale).clamp(-127, 127).to(torch.int8)


def inputs():
    for shape in [(8, 256), (37, 48), (8192, 4096)]:
        yield torch.randn(shape, dtype=torch.float16), 64.0
