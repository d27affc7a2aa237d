"""Day 0's Triton matmul, split at the accumulator, for operands with any strides."""

import torch
import triton
import triton.language as tl

_MAX_STRIDE = 2**31 // 32  # The kernel steps along K by `BLOCK_K` strides, in 32 bits.

BLOCK_M, BLOCK_N, BLOCK_K = tl.constexpr(64), tl.constexpr(64), tl.constexpr(32)
"""Not tuned: these fit any card, and compile quickly."""


def grid(m: int, n: int) -> tuple[int, int]:
    """One program for each tile of an (m, n) result."""
    return triton.cdiv(m, BLOCK_M.value), triton.cdiv(n, BLOCK_N.value)


@triton.jit
def product_tile(
    a_ptr: tl.tensor, b_ptr: tl.tensor, M: tl.tensor, N: tl.tensor, K: tl.tensor,
    stride_am: tl.tensor, stride_ak: tl.tensor, stride_bn: tl.tensor, stride_bk: tl.tensor,
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:  # fmt: skip
    """This program's FP32 tile of A·Bᵀ, with its rows as a column and its columns as a row."""
    rows = (tl.program_id(0).to(tl.int64) * BLOCK_M + tl.arange(0, BLOCK_M))[:, None]
    cols = (tl.program_id(1).to(tl.int64) * BLOCK_N + tl.arange(0, BLOCK_N))[None, :]
    ks = tl.arange(0, BLOCK_K)
    a_ptrs = a_ptr + rows * stride_am + ks[None, :] * stride_ak
    b_ptrs = b_ptr + ks[:, None] * stride_bk + cols * stride_bn
    acc = tl.zeros((BLOCK_M, BLOCK_N), dtype=tl.float32)
    for k0 in range(0, K, BLOCK_K):
        a = tl.load(a_ptrs, mask=(rows < M) & (ks[None, :] < K - k0), other=0.0)
        b = tl.load(b_ptrs, mask=(ks[:, None] < K - k0) & (cols < N), other=0.0)
        acc = tl.dot(a, b, acc)
        a_ptrs += BLOCK_K * stride_ak
        b_ptrs += BLOCK_K * stride_bk
    return acc, rows, cols


@triton.jit
def product_kernel(
    a_ptr: tl.tensor, b_ptr: tl.tensor, out_ptr: tl.tensor,
    M: tl.tensor, N: tl.tensor, K: tl.tensor,
    stride_am: tl.tensor, stride_ak: tl.tensor, stride_bn: tl.tensor, stride_bk: tl.tensor,
) -> None:  # fmt: skip
    acc, rows, cols = product_tile(
        a_ptr, b_ptr, M, N, K, stride_am, stride_ak, stride_bn, stride_bk
    )
    tl.store(out_ptr + rows * N + cols, acc.to(tl.float16), mask=(rows < M) & (cols < N))


def product(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    """a·bᵀ as a new row-major tensor. `a` is (M, K) and `b` is (N, K), both FP16."""
    a, b = a.resolve_neg(), b.resolve_neg()
    check_operands(a, b)
    (m, k), n = a.shape, b.shape[0]
    out = a.new_empty(m, n)
    product_kernel[grid(m, n)](a, b, out, m, n, k, *a.stride(), *b.stride())
    return out


def check_operands(a: torch.Tensor, b: torch.Tensor, bias: torch.Tensor | None = None) -> None:
    """Raise `ValueError` unless a·bᵀ + bias makes sense. It reads no data, so fakes will do."""
    if a.ndim != 2 or b.ndim != 2 or a.shape[1] != b.shape[1]:
        raise ValueError(
            f"a·bᵀ needs a of (M, K) and b of (N, K), not {tuple(a.shape)} and {tuple(b.shape)}"
        )
    if bias is not None and bias.shape != b.shape[:1]:
        raise ValueError(f"bias must be (N,) = ({b.shape[0]},), not {tuple(bias.shape)}")
    tensors = (a, b) if bias is None else (a, b, bias)
    if any(x.dtype != torch.float16 or x.device != a.device for x in tensors):
        raise ValueError("the operands must all be float16, and on one device")
    if any(x.is_neg() for x in tensors):
        raise ValueError("a kernel can't see that a view is negated: use `resolve_neg()`")
    if a.stride(1) >= _MAX_STRIDE or b.stride(1) >= _MAX_STRIDE:
        raise ValueError(f"the stride along K must be less than {_MAX_STRIDE}")
