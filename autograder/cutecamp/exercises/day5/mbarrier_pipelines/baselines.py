"""What lab 5.3's last two kernels race against. Each takes the arguments of the answer's entry."""

import torch


def scaled_gemm(a: torch.Tensor, b: torch.Tensor, d: torch.Tensor, alpha: float) -> None:
    d.addmm_(a, b.T, beta=0, alpha=alpha)


def two_products(
    x: torch.Tensor, w: torch.Tensor, u: torch.Tensor, v: torch.Tensor, d: torch.Tensor
) -> None:
    torch.mm(x, w.T, out=d)
    d.addmm_(u, v.T)
