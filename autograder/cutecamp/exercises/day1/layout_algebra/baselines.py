"""The baseline of the elementwise kernel."""

import torch


def add(a: torch.Tensor, b: torch.Tensor, out: torch.Tensor) -> None:
    torch.add(a, b, out=out)
