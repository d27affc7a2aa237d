"""The first rung: one program for each output tile, and a masked loop over K."""

import torch
import triton
import triton.language as tl


@triton.jit
def matmul_kernel(
    a_ptr: tl.tensor, b_ptr: tl.tensor, out_ptr: tl.tensor,
    M: tl.tensor, N: tl.tensor, K: tl.tensor,
    stride_am: tl.tensor, stride_ak: tl.tensor,
    stride_bk: tl.tensor, stride_bn: tl.tensor,
    stride_om: tl.tensor, stride_on: tl.tensor,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
) -> None:  # fmt: skip
    # Find this program's tile, sum over K, store the tile. About 16 lines.
    ### BEGIN SOLUTION
    tiles_n = tl.cdiv(N, BLOCK_N)
    rows = tl.program_id(0) // tiles_n * BLOCK_M + tl.arange(0, BLOCK_M)
    cols = tl.program_id(0) % tiles_n * BLOCK_N + tl.arange(0, BLOCK_N)
    row_ok, col_ok = rows[:, None] < M, cols[None, :] < N

    acc = tl.zeros((BLOCK_M, BLOCK_N), dtype=tl.float32)
    for k0 in range(0, K, BLOCK_K):
        ks = k0 + tl.arange(0, BLOCK_K)
        a_ptrs = a_ptr + rows[:, None] * stride_am + ks[None, :] * stride_ak
        b_ptrs = b_ptr + ks[:, None] * stride_bk + cols[None, :] * stride_bn
        a = tl.load(a_ptrs, mask=row_ok & (ks[None, :] < K), other=0.0)
        b = tl.load(b_ptrs, mask=(ks[:, None] < K) & col_ok, other=0.0)
        acc += tl.dot(a, b)

    out_ptrs = out_ptr + rows[:, None] * stride_om + cols[None, :] * stride_on
    tl.store(out_ptrs, acc.to(tl.float16), mask=row_ok & col_ok)
    ### END SOLUTION


def matmul(a: torch.Tensor, b: torch.Tensor, out: torch.Tensor) -> None:
    (m, k), n = a.shape, b.shape[1]
    block_m, block_n, block_k = 64, 64, 32
    # Size the grid and launch. About 5 lines.
    ### BEGIN SOLUTION
    grid = (triton.cdiv(m, block_m) * triton.cdiv(n, block_n),)
    matmul_kernel[grid](
        a, b, out, m, n, k, *a.stride(), *b.stride(), *out.stride(),
        BLOCK_M=block_m, BLOCK_N=block_n, BLOCK_K=block_k,
    )  # fmt: skip
    ### END SOLUTION
