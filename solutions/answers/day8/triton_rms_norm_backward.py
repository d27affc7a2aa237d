"""Lab 8.1: RMSNorm's backward pass in Triton, which reduces along rows and along columns."""

import torch
import triton
import triton.language as tl


@triton.jit
def backward_kernel(
    dy_ptr: tl.tensor, x_ptr: tl.tensor, weight_ptr: tl.tensor,
    dx_ptr: tl.tensor, shares_ptr: tl.tensor,
    M: tl.tensor, N: tl.tensor, eps: tl.tensor, ROWS: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    """Writes dx, and this program's share of dweight to its own row of `shares`, in FP32."""
    # There may be fewer programs than groups of `ROWS` rows. About 16 lines.
    ### BEGIN SOLUTION
    cols = tl.arange(0, BLOCK)[None, :]
    weight = tl.load(weight_ptr + cols, mask=cols < N, other=0.0).to(tl.float32)
    share = tl.zeros((ROWS, BLOCK), tl.float32)
    for top in range(tl.program_id(0) * ROWS, M, tl.num_programs(0) * ROWS):
        rows = (top + tl.arange(0, ROWS)).to(tl.int64)[:, None]
        offsets, inside = rows * N + cols, (rows < M) & (cols < N)
        x = tl.load(x_ptr + offsets, mask=inside, other=0.0).to(tl.float32)
        dy = tl.load(dy_ptr + offsets, mask=inside, other=0.0).to(tl.float32)
        r = tl.rsqrt(tl.sum(x * x, axis=1, keep_dims=True) / N + eps)
        unit, pull = x * r, dy * weight
        along = tl.sum(pull * unit, axis=1, keep_dims=True) / N
        tl.store(dx_ptr + offsets, r * (pull - unit * along), mask=inside)
        share += dy * unit
    total = tl.sum(share, axis=0, keep_dims=True)
    tl.store(shares_ptr + tl.program_id(0) * N + cols, total, mask=cols < N)
    ### END SOLUTION


@triton.jit
def add_shares_kernel(
    shares_ptr: tl.tensor, dweight_ptr: tl.tensor, P: tl.tensor, N: tl.tensor,
    SHARES: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    """Adds up the P rows of `shares`, in the same order on every run."""
    rows, cols = tl.arange(0, SHARES)[:, None], tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = (rows < P) & (cols[None, :] < N)
    shares = tl.load(shares_ptr + rows * N + cols[None, :], mask=inside, other=0.0)
    tl.store(dweight_ptr + cols, tl.sum(shares, axis=0), mask=cols < N)


def rms_norm_backward(
    dy: torch.Tensor, x: torch.Tensor, weight: torch.Tensor,
    dx: torch.Tensor, dweight: torch.Tensor, eps: float,
) -> None:  # fmt: skip
    m, n = x.shape
    block = triton.next_power_of_2(n)
    rows = max(4096 // block, 1)
    sms = torch.cuda.get_device_properties(x.device).multi_processor_count if x.is_cuda else 2
    programs = min(2 * sms, triton.cdiv(m, rows))
    shares = x.new_empty(programs, n, dtype=torch.float32)
    backward_kernel[(programs,)](
        dy, x, weight, dx, shares, m, n, eps, rows, block, num_warps=rows * block // 512
    )
    height = triton.next_power_of_2(programs)
    width = 4096 // height
    add_shares_kernel[(triton.cdiv(n, width),)](shares, dweight, programs, n, height, width)
