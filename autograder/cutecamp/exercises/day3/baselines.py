"""What day 3's epilogues race against."""

import torch


def in_place(
    a: torch.Tensor, b: torch.Tensor, c: torch.Tensor, d: torch.Tensor, alpha: float, beta: float
) -> None:
    """D = α·A·Bᵀ + β·D: one cuBLAS kernel, which moves as many bytes as if it read C.

    Given a separate C, PyTorch would first copy it to D, and be too easy to beat.
    """
    d.addmm_(a, b.T, alpha=alpha, beta=beta)
