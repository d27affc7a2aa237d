"""Files for the workbench, as edits of two small right ones."""

import textwrap

from cutecamp import Workbench

TRITON = """
import torch
import triton
import triton.language as tl

BLOCK = 64


@triton.jit
def add_kernel(x_ptr, y_ptr, out_ptr, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + i, mask=i < n)
    y = tl.load(y_ptr + i, mask=i < n)
    tl.store(out_ptr + i, x + y, mask=i < n)


def kernel(x, y, out):
    assert x.is_cuda
    add_kernel[(triton.cdiv(x.numel(), BLOCK),)](x, y, out, x.numel(), BLOCK)


def reference(x, y):
    return x + y


def inputs():
    for n in (256, 100):
        yield torch.randn(n, device="cuda"), torch.randn(n)
"""

CUTE = """
import cutlass
import cutlass.cute as cute
import torch

WIDTH = 8


@cute.kernel
def double_kernel(gX, gOut):
    thread, _, _ = cute.arch.thread_idx()
    block, _, _ = cute.arch.block_idx()
    i = block * 128 + thread
    if i < cute.size(gX, mode=[1]):
        gOut[None, i] = gX[None, i].load() + gX[None, i].load()


@cute.jit
def kernel(x: cute.Tensor, out: cute.Tensor, stream):
    gX, gOut = cute.zipped_divide(x, (WIDTH,)), cute.zipped_divide(out, (WIDTH,))
    blocks = cute.ceil_div(cute.size(x), 128 * WIDTH)
    double_kernel(gX, gOut).launch(grid=(blocks, 1, 1), block=(128, 1, 1), stream=stream)


def reference(x):
    return x + x


def inputs():
    yield (torch.randn(4096, dtype=torch.float16),)
"""

TUNED = """
tuned = triton.autotune(
    [triton.Config({"BLOCK": 32}, num_warps=1), triton.Config({"BLOCK": 128}, num_warps=2)], ["n"]
)(add_kernel)

def kernel(x, y, out):
    tuned[lambda chosen: (triton.cdiv(len(x), chosen["BLOCK"]),)](x, y, out, len(x))
"""

UNMASKED_LOAD = {"x = tl.load(x_ptr + i, mask=i < n)": "x = tl.load(x_ptr + i)"}


def write(folder, text=TRITON, more="", edits=None):
    for old, new in (edits or {}).items():
        assert text.count(old) == 1, old
        text = text.replace(old, new)
    path = folder / "mine.py"
    path.write_text(text + textwrap.dedent(more))
    return path


def bench(folder, text=TRITON, more="", edits=None, **options):
    return Workbench(write(folder, text, more, edits), **options)


def says(report, status, *words):
    assert report.status == status, report
    assert not [word for word in words if word not in report.message], report
