"""What the studies of lessons 8.1 and 8.4 share: no time counts unless the results agree."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from cutecamp.errors import Failure
from cutecamp.worker.tasks.timer import Contenders, median_seconds

TOLERANCE = 2**-7
"""Of a result's norm."""


def random(*shapes: tuple[int, ...], weights: int = 0) -> list[Tensor]:
    """In FP16. The last `weights` are scaled so that a product with one keeps its size."""
    tensors = [torch.randn(shape, dtype=torch.float16, device="cuda") for shape in shapes]
    for weight in tensors[len(tensors) - weights :]:
        weight /= math.sqrt(weight.shape[-1])
    return tensors


def both_passes(function: Callable[..., Any], *tensors: Tensor, outputs: int = 1) -> list[Tensor]:
    """The results and the inputs' gradients. The last `outputs` tensors are the results' own."""
    leaves = [x.detach().requires_grad_() for x in tensors[:-outputs]]
    results = tree_leaves(function(*leaves))
    gradients = torch.autograd.grad(results, leaves, tensors[-outputs:], allow_unused=True)
    return [x.detach() for x in (*results, *gradients) if x is not None]


def agreed_seconds(
    field: Contenders, make: Callable[[], Sequence[Any]], unchecked: Contenders | None = None
) -> dict[str, float]:
    """Each of `field` returns a list of tensors, and must agree with the first."""
    require_agreement(field, make())
    return median_seconds({**field, **(unchecked or {})}, make)


def require_agreement(field: Contenders, arguments: Sequence[Any]) -> None:
    (first, reference), *others = field.items()
    wanted = reference(*arguments)
    for name, function in others:
        for got, right in zip(function(*arguments), wanted, strict=True):
            error = float((got.float() - right).norm() / right.float().norm())
            if not error < TOLERANCE:
                raise Failure(
                    f"A result of {name!r} is off {first!r}'s by {error:.1e} of its norm."
                )
