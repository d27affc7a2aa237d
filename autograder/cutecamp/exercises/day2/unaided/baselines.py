"""What day 2's hunt and solo race against."""

import torch

from cutecamp.worker.tasks.baselines import plain_copy


def three_kernels(a: torch.Tensor, b: torch.Tensor, c: torch.Tensor, d: torch.Tensor) -> None:
    torch.mm(torch.mm(a, b.T).relu_(), c.T, out=d)


def copy_rows(x: torch.Tensor, w: torch.Tensor, out: torch.Tensor) -> None:
    plain_copy(x, out)
