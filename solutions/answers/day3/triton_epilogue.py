"""D = α·A·Bᵀ + β·C in Triton, with pointer blocks and masks for C and D."""

import torch
import triton
import triton.language as tl

from cutecamp_kernels.triton_mainloop import multiply, operands, tile_corner, tiling


@triton.jit
def direct_kernel(
    a_desc: tl.tensor_descriptor, b_desc: tl.tensor_descriptor,
    c_ptr: tl.tensor, d_ptr: tl.tensor, alpha: tl.tensor, beta: tl.tensor,
    M: tl.tensor, N: tl.tensor, K: tl.tensor,
    stride_cm: tl.tensor, stride_cn: tl.tensor, stride_dm: tl.tensor, stride_dn: tl.tensor,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
) -> None:  # fmt: skip
    tiles = tl.cdiv(M, BLOCK_M) * tl.cdiv(N, BLOCK_N)
    for tile in tl.range(tl.program_id(0), tiles, tl.num_programs(0), flatten=True):
        top, left = tile_corner(tile, M, N, BLOCK_M, BLOCK_N)
        acc = multiply(a_desc, b_desc, top, left, K, BLOCK_M, BLOCK_N, BLOCK_K)

        # Write α·acc + β·C to the part of this tile that is inside D. About 7 lines.
        ### BEGIN SOLUTION
        rows = top + tl.arange(0, BLOCK_M)[:, None]
        cols = left + tl.arange(0, BLOCK_N)[None, :]
        inside = (rows < M) & (cols < N)
        c_ptrs = c_ptr + rows * stride_cm + cols * stride_cn
        c = tl.load(c_ptrs, mask=inside & (beta != 0), other=0.0)
        result = alpha * acc + beta * c.to(tl.float32)
        tl.store(d_ptr + rows * stride_dm + cols * stride_dn, result.to(tl.float16), mask=inside)
        ### END SOLUTION


def gemm(
    a: torch.Tensor, b: torch.Tensor, c: torch.Tensor, d: torch.Tensor, alpha: float, beta: float
) -> None:
    (m, n), k, chosen = d.shape, a.shape[1], tiling(d)
    # One stage is left out, as room for whatever shared memory Triton takes for the epilogue.
    direct_kernel[chosen.grid](
        *operands(a, b, chosen), c, d, alpha, beta, m, n, k, *c.stride(), *d.stride(),
        *chosen.blocks, num_warps=chosen.warps, num_stages=chosen.stages - 1,
    )  # fmt: skip
