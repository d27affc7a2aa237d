"""What answers race against. Each takes the same arguments as the answer's entry."""

import torch


def matmul(a: torch.Tensor, b: torch.Tensor, out: torch.Tensor) -> None:
    torch.mm(a, b, out=out)


def gemm(a: torch.Tensor, b: torch.Tensor, out: torch.Tensor) -> None:
    """A·Bᵀ."""
    torch.mm(a, b.T, out=out)


def plain_copy(src: torch.Tensor, dst: torch.Tensor) -> None:
    """The same bytes through an elementwise kernel. `copy_` is a fifth slower in a CUDA graph."""
    torch.mul(src.view(-1), 1, out=dst.view(-1))
