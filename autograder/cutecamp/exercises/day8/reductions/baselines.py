"""What RMSNorm races against."""

import torch

from cutecamp.worker.tasks.baselines import plain_copy


def copy(x: torch.Tensor, weight: torch.Tensor, y: torch.Tensor, eps: float) -> None:
    plain_copy(x, y)
