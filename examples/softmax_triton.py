"""Softmax along rows, in Triton. Run `cutecamp try examples/softmax_triton.py`.

On a GPU, add `--sweep WARPS=1,2,4,8,16 --rival in_steps`.
"""

import torch
import triton
import triton.language as tl

WARPS = 4


@triton.jit
def softmax_kernel(x_ptr, out_ptr, columns, x_stride, out_stride, BLOCK: tl.constexpr):
    row, column = tl.program_id(0), tl.arange(0, BLOCK)
    inside = column < columns
    x = tl.load(x_ptr + row * x_stride + column, mask=inside, other=-float("inf")).to(tl.float32)
    weights = tl.exp(x - tl.max(x))
    tl.store(out_ptr + row * out_stride + column, weights / tl.sum(weights), mask=inside)


def kernel(x, out):
    rows, columns = x.shape
    block = triton.next_power_of_2(columns)
    softmax_kernel[(rows,)](x, out, columns, x.stride(0), out.stride(0), block, num_warps=WARPS)


def reference(x):
    return torch.softmax(x, dim=1)


def in_steps(x):
    weights = (x - x.amax(dim=1, keepdim=True)).float().exp()
    return (weights / weights.sum(dim=1, keepdim=True)).to(x.dtype)


def inputs():
    yield (torch.randn(4, 128),)
    yield (torch.randn(5, 781, dtype=torch.float16),)  # Ragged.
    yield (100 * torch.randn(3, 1000)[:, 3:500],)  # A slice, with values that overflow `exp`.
    yield (torch.randn(8192, 4096, dtype=torch.bfloat16),)  # Large enough to time.
