"""Lesson 7.3: PyTorch's own linear + GELU layer, and the profiler's view of one call."""

import re
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.profiler import DeviceType, profile

Layer = Callable[..., Tensor]

SIDE, DEPTHS = 8192, (256, 512, 1024)
"""M and N, and each K, at which both passes are timed."""


def eager(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return functional.gelu(functional.linear(x, weight, bias), approximate="tanh")


def operands(m: int, n: int, k: int) -> list[Tensor]:
    shapes = (m, k), (n, k), (n,), (m, n)
    x, weight, bias, dy = (torch.randn(s, dtype=torch.half, device="cuda") for s in shapes)
    return [x, weight / k**0.5, bias, dy]


def both_passes(layer: Layer, x: Tensor, weight: Tensor, bias: Tensor, dy: Tensor) -> None:
    leaves = [tensor.detach().requires_grad_() for tensor in (x, weight, bias)]
    torch.autograd.grad(layer(*leaves), leaves, dy)


def trace() -> dict[str, list[tuple[Any, ...]]]:
    """The profiler's view of one small layer: (name, start, end) in µs, with the host's depth."""
    x, weight, bias, _ = operands(256, 1024, 1024)
    with profile(acc_events=True) as profiler:
        for _call in range(20):  # The last is warm.
            eager(x, weight, bias)
            torch.cuda.synchronize()
    events: Any = profiler.events()
    origin = max(event.time_range.start for event in events if event.name == "aten::linear")
    found: dict[str, list[tuple[Any, ...]]] = {"host": [], "gpu": []}
    last = [event for event in events if event.time_range.start >= origin]
    for event in last:
        span = (event.time_range.start - origin, event.time_range.end - origin)
        if event.device_type == DeviceType.CUDA:
            found["gpu"].append((re.sub(r"^void |at::native::|<.*", "", event.name), *span))
        elif event.name.startswith("aten::") or "Launch" in event.name:
            found["host"].append((event.name, *span, _depth(event)))
    return found


def _depth(event: Any) -> int:
    return 0 if event.cpu_parent is None else 1 + _depth(event.cpu_parent)
