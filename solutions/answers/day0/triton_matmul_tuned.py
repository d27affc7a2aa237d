"""The second rung: the same loop, with tiles in grouped order and their size chosen by timing."""

import torch
import triton
import triton.language as tl


def config(m: int, n: int, k: int, warps: int, stages: int) -> triton.Config:
    blocks = {"BLOCK_M": m, "BLOCK_N": n, "BLOCK_K": k, "GROUP_M": 8}
    return triton.Config(blocks, num_warps=warps, num_stages=stages)


def candidates() -> list[triton.Config]:
    # Two to four configurations, at least one of which fits in 99 KB.
    ### BEGIN SOLUTION
    return [
        config(128, 128, 32, warps=4, stages=4),  # 64 KB: fits every card
        config(128, 256, 64, warps=8, stages=4),  # 192 KB: needs a data-centre card
    ]
    ### END SOLUTION


@triton.autotune(configs=candidates(), key=["M", "N", "K"])
@triton.jit
def tuned_kernel(
    a_ptr: tl.tensor, b_ptr: tl.tensor, out_ptr: tl.tensor,
    M: tl.tensor, N: tl.tensor, K: tl.tensor,
    stride_am: tl.tensor, stride_ak: tl.tensor,
    stride_bk: tl.tensor, stride_bn: tl.tensor,
    stride_om: tl.tensor, stride_on: tl.tensor,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr, GROUP_M: tl.constexpr,
) -> None:  # fmt: skip
    # Set tile_m and tile_n: this program's tile, in grouped order. About 6 lines.
    ### BEGIN SOLUTION
    band_size = GROUP_M * tl.cdiv(N, BLOCK_N)
    top = tl.program_id(0) // band_size * GROUP_M
    height = tl.minimum(tl.cdiv(M, BLOCK_M) - top, GROUP_M)
    within = tl.program_id(0) % band_size
    tile_m = top + within % height
    tile_n = within // height
    ### END SOLUTION
    rows = tile_m * BLOCK_M + tl.arange(0, BLOCK_M)
    cols = tile_n * BLOCK_N + tl.arange(0, BLOCK_N)

    # The K loop and the store, as in your lab 0.2 kernel. About 11 lines.
    ### BEGIN SOLUTION
    ks = tl.arange(0, BLOCK_K)
    a_ptrs = a_ptr + rows[:, None] * stride_am + ks[None, :] * stride_ak
    b_ptrs = b_ptr + ks[:, None] * stride_bk + cols[None, :] * stride_bn
    acc = tl.zeros((BLOCK_M, BLOCK_N), dtype=tl.float32)
    for k0 in range(0, K, BLOCK_K):
        a = tl.load(a_ptrs, mask=(rows[:, None] < M) & (ks[None, :] < K - k0), other=0.0)
        b = tl.load(b_ptrs, mask=(ks[:, None] < K - k0) & (cols[None, :] < N), other=0.0)
        acc = tl.dot(a, b, acc)
        a_ptrs += BLOCK_K * stride_ak
        b_ptrs += BLOCK_K * stride_bk
    out_ptrs = out_ptr + rows[:, None] * stride_om + cols[None, :] * stride_on
    tl.store(out_ptrs, acc.to(tl.float16), mask=(rows[:, None] < M) & (cols[None, :] < N))
    ### END SOLUTION


def matmul(a: torch.Tensor, b: torch.Tensor, out: torch.Tensor) -> None:
    (m, k), n = a.shape, b.shape[1]

    def grid(chosen: dict[str, int]) -> tuple[int]:
        return (triton.cdiv(m, chosen["BLOCK_M"]) * triton.cdiv(n, chosen["BLOCK_N"]),)

    tuned_kernel[grid](a, b, out, m, n, k, *a.stride(), *b.stride(), *out.stride())
