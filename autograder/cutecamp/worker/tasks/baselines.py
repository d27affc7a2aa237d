"""What answers race against. Each takes the same arguments as the answer's entry."""

import torch


def matmul(a: torch.Tensor, b: torch.Tensor, out: torch.Tensor) -> None:
    torch.mm(a, b, out=out)


def gemm(a: torch.Tensor, b: torch.Tensor, out: torch.Tensor) -> None:
    """A·Bᵀ."""
    torch.mm(a, b.T, out=out)
