import torch
import triton
import triton.language as tl

LOWEST = tl.constexpr(-3.0e38)
"""Below any logit but −∞, and finite, so that `LOWEST - LOWEST` is 0."""


@triton.jit
def forward_kernel(
    logits_ptr: tl.tensor, target_ptr: tl.tensor, losses_ptr: tl.tensor, lse_ptr: tl.tensor,
    M: tl.tensor, V: tl.tensor, ROWS: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    """A program takes `ROWS` whole rows, `BLOCK` columns at a time."""
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    # About 15 lines.
    maximum, total = tl.full((ROWS,), LOWEST, tl.float32), tl.zeros((ROWS,), tl.float32)
    for left in range(0, V, BLOCK):
        cols = left + tl.arange(0, BLOCK)[None, :]
        inside = (rows[:, None] < M) & (cols < V)
        z = tl.load(logits_ptr + rows[:, None] * V + cols, mask=inside, other=-float("inf"))
        z = z.to(tl.float32)
        higher = tl.maximum(maximum, tl.max(z, axis=1))
        total = total * tl.exp(maximum - higher) + tl.sum(tl.exp(z - higher[:, None]), axis=1)
        maximum = higher
    lse = maximum + tl.log(total)
    target = tl.load(target_ptr + rows, mask=rows < M, other=-1)
    right = tl.load(logits_ptr + rows * V + target, mask=target >= 0, other=0.0).to(tl.float32)
    tl.store(lse_ptr + rows, lse, mask=rows < M)
    tl.store(losses_ptr + rows, tl.where(target >= 0, lse - right, 0.0), mask=rows < M)


@triton.jit
def backward_kernel(
    dlosses_ptr: tl.tensor, logits_ptr: tl.tensor, target_ptr: tl.tensor, lse_ptr: tl.tensor,
    dlogits_ptr: tl.tensor, M: tl.tensor, V: tl.tensor, ROWS: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    """Nothing is reduced, so a program takes just one tile of (`ROWS`, `BLOCK`)."""
    rows = (tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS))[:, None]
    cols = (tl.program_id(1) * BLOCK + tl.arange(0, BLOCK))[None, :]
    # About 8 lines.
    inside = (rows < M) & (cols < V)
    z = tl.load(logits_ptr + rows * V + cols, mask=inside, other=-float("inf")).to(tl.float32)
    target = tl.load(target_ptr + rows, mask=rows < M, other=-1)
    lse = tl.load(lse_ptr + rows, mask=rows < M, other=0.0)
    dloss = tl.load(dlosses_ptr + rows, mask=rows < M, other=0.0)
    dz = (tl.exp(z - lse) - tl.where(cols == target, 1.0, 0.0)) * dloss
    tl.store(dlogits_ptr + rows * V + cols, tl.where(target >= 0, dz, 0.0), mask=inside)


def tile(vocabulary: int) -> tuple[int, int]:
    block = min(triton.next_power_of_2(vocabulary), 4096)
    return 4096 // block, block


def cross_entropy(
    logits: torch.Tensor, target: torch.Tensor, losses: torch.Tensor, lse: torch.Tensor
) -> None:
    (m, v), (rows, block) = logits.shape, tile(logits.shape[1])
    grid = (triton.cdiv(m, rows),)
    forward_kernel[grid](logits, target, losses, lse, m, v, rows, block, num_warps=8)


def cross_entropy_backward(
    dlosses: torch.Tensor, logits: torch.Tensor, target: torch.Tensor, lse: torch.Tensor,
    dlogits: torch.Tensor,
) -> None:  # fmt: skip
    (m, v), (rows, block) = logits.shape, tile(logits.shape[1])
    grid = triton.cdiv(m, rows), triton.cdiv(v, block)
    backward_kernel[grid](dlosses, logits, target, lse, dlogits, m, v, rows, block, num_warps=8)


def both_passes(
    logits: torch.Tensor, target: torch.Tensor, dlosses: torch.Tensor,
    losses: torch.Tensor, lse: torch.Tensor, dlogits: torch.Tensor,
) -> None:  # fmt: skip
    """What the check calls."""
    cross_entropy(logits, target, losses, lse)
    cross_entropy_backward(dlosses, logits, target, lse, dlogits)
