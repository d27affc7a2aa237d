"""The Triton matmul on tensor descriptors: no pointer blocks and no masks."""

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

BLOCK_M, BLOCK_N, BLOCK_K, GROUP_M = 128, 128, 64, 8


@triton.jit
def descriptor_kernel(
    a_desc: tl.tensor_descriptor, b_desc: tl.tensor_descriptor, out_desc: tl.tensor_descriptor,
    M: tl.tensor, N: tl.tensor, K: tl.tensor,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr, GROUP_M: tl.constexpr,
) -> None:  # fmt: skip
    # Lab 0.3's grouped order, which Triton has as a function.
    tiles_m, tiles_n = tl.cdiv(M, BLOCK_M), tl.cdiv(N, BLOCK_N)
    program = tl.program_id(0)
    tile_m, tile_n = tl.swizzle2d(program // tiles_n, program % tiles_n, tiles_m, tiles_n, GROUP_M)

    # The K loop and the store. About 7 lines.
    ### BEGIN SOLUTION
    top, left = tile_m * BLOCK_M, tile_n * BLOCK_N
    acc = tl.zeros((BLOCK_M, BLOCK_N), dtype=tl.float32)
    for k in range(0, K, BLOCK_K):
        a = a_desc.load([top, k])
        b = b_desc.load([k, left])
        acc = tl.dot(a, b, acc)
    out_desc.store([top, left], acc.to(tl.float16))
    ### END SOLUTION


def matmul(a: torch.Tensor, b: torch.Tensor, out: torch.Tensor) -> None:
    (m, k), n = a.shape, b.shape[1]
    # Set a_desc, b_desc and out_desc, each with the box that the kernel moves. 3 lines.
    ### BEGIN SOLUTION
    a_desc = TensorDescriptor.from_tensor(a, [BLOCK_M, BLOCK_K])
    b_desc = TensorDescriptor.from_tensor(b, [BLOCK_K, BLOCK_N])
    out_desc = TensorDescriptor.from_tensor(out, [BLOCK_M, BLOCK_N])
    ### END SOLUTION
    grid = (triton.cdiv(m, BLOCK_M) * triton.cdiv(n, BLOCK_N),)
    blocks = (BLOCK_M, BLOCK_N, BLOCK_K, GROUP_M)
    descriptor_kernel[grid](a_desc, b_desc, out_desc, m, n, k, *blocks, num_warps=4, num_stages=3)
