"""What lab 4.3's kernel from an empty cell races against."""

import torch
from torch.nn import functional


def eager_score(
    x: torch.Tensor, w: torch.Tensor, bias: torch.Tensor, v: torch.Tensor, score: torch.Tensor
) -> None:
    """The hidden layer is written twice and read twice."""
    score.copy_(torch.mv(functional.linear(x, w, bias).relu_(), v))
