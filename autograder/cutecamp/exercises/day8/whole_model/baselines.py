"""What SwiGLU races against."""

import torch
from torch.nn.functional import linear, silu


def eager(x: torch.Tensor, gate: torch.Tensor, up: torch.Tensor, out: torch.Tensor) -> None:
    torch.mul(silu(linear(x, gate)), linear(x, up), out=out)
