"""What lab 6.3's kernel from an empty cell races against."""

import torch

from cutecamp.worker.tasks import baselines


def gemm_on_any_sms(a: torch.Tensor, b: torch.Tensor, d: torch.Tensor, sms: int) -> None:
    """cuBLAS counts the SMs for itself."""
    baselines.gemm(a, b, d)
