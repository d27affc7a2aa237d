import torch
import triton
import triton.language as tl


@triton.jit
def rms_norm_kernel(
    x_ptr: tl.tensor, weight_ptr: tl.tensor, y_ptr: tl.tensor,
    M: tl.tensor, N: tl.tensor, stride_x: tl.tensor, eps: tl.tensor,
    ROWS: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    # A program takes `ROWS` rows. `BLOCK` is at least N. About 8 lines.
    rows = (tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS))[:, None]
    cols = tl.arange(0, BLOCK)[None, :]
    inside = (rows < M) & (cols < N)
    x = tl.load(x_ptr + rows * stride_x + cols, mask=inside, other=0.0).to(tl.float32)
    w = tl.load(weight_ptr + cols, mask=cols < N, other=0.0).to(tl.float32)
    r = tl.rsqrt(tl.sum(x * x, axis=1, keep_dims=True) / N + eps)
    tl.store(y_ptr + rows * N + cols, x * r * w, mask=inside)


def rms_norm(x: torch.Tensor, weight: torch.Tensor, y: torch.Tensor, eps: float) -> None:
    m, n = x.shape
    block = triton.next_power_of_2(n)
    rows = max(4096 // block, 1)
    warps = max(rows * block // 1024, 4)  # 32 elements for each thread.
    rms_norm_kernel[(triton.cdiv(m, rows),)](
        x, weight, y, m, n, x.stride(0), eps, rows, block, num_warps=warps
    )
