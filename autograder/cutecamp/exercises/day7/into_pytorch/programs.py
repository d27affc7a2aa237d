"""Small pieces of PyTorch for a learner's dispatch mode to trace."""

from typing import Any

import torch
from torch.nn.functional import gelu, linear

from cutecamp.worker import job


def call(function: str, arguments: tuple[str, int, int, int]) -> Any:
    """`arguments` are the program's text, and the M, N and K of the FP32 tensors that it names."""
    text, m, n, k = arguments
    shapes = {"x": (m, k), "y": (m, k), "dz": (m, n), "b": (n,), "w": (n, k)}
    names: dict[str, Any] = {name: torch.randn(shape) for name, shape in shapes.items()}
    names |= {"p": names["w"].clone().requires_grad_()}
    names |= {"torch": torch, "gelu": gelu, "linear": linear}
    with job.compiling():  # A dispatch mode imports this at its first call, which takes seconds.
        __import__("torch._dynamo")
    return getattr(job.answer, function)(lambda: eval(text, names))
