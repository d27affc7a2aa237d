"""What lab 1.4's kernels race against."""

import torch

from cutecamp.worker.tasks.baselines import plain_copy


def copy_heads(x: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor, out: torch.Tensor) -> None:
    plain_copy(x, out)


def scale_columns(x: torch.Tensor, w: torch.Tensor, out: torch.Tensor) -> None:
    torch.mul(x, w, out=out)
