"""What day 3's hunt and solo race against."""

import torch


def unscaled(a: torch.Tensor, b: torch.Tensor, scale: torch.Tensor, d: torch.Tensor) -> None:
    torch.mm(a, b.T, out=d)


def scores(q: torch.Tensor, k: torch.Tensor, s: torch.Tensor, scale: float) -> None:
    s.baddbmm_(q, k.mT, beta=0, alpha=scale)
