"""A strided, masked copy: the smallest useful Triton kernel."""

import torch
import triton
import triton.language as tl


@triton.jit
def copy_kernel(
    src_ptr: tl.tensor,
    dst_ptr: tl.tensor,
    n: tl.tensor,
    src_stride: tl.tensor,
    dst_stride: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    # Copy this program's BLOCK elements. About 4 lines.
    ### BEGIN SOLUTION
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = index < n
    values = tl.load(src_ptr + index * src_stride, mask=inside)
    tl.store(dst_ptr + index * dst_stride, values, mask=inside)
    ### END SOLUTION


def copy(src: torch.Tensor, dst: torch.Tensor) -> None:
    n, block = src.numel(), 1024
    # Launch enough programs to cover n. About 2 lines.
    ### BEGIN SOLUTION
    grid = (triton.cdiv(n, block),)
    copy_kernel[grid](src, dst, n, src.stride(0), dst.stride(0), BLOCK=block)
    ### END SOLUTION
