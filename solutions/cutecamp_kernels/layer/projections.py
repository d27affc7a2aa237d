"""`projections`: three calls of `linear` on one input, whose gradient is then a single product."""

from typing import Any

import torch

from cutecamp_kernels import _linear
from cutecamp_kernels._dispatch import Operator, autocast
from cutecamp_kernels._sum_of_products import sum_of_products

Layer = tuple[torch.Tensor, torch.Tensor | None]
"""A weight and a bias."""


def projections(x: torch.Tensor, q: Layer, k: Layer, v: Layer) -> tuple[torch.Tensor, ...]:
    """`linear(x, *q), linear(x, *k), linear(x, *v)`, by its rules, but with no forward mode."""
    x, *parameters = autocast(x, *q, *k, *v)
    rows = x.reshape(x.shape[:-1].numel(), x.shape[-1])
    _check(rows, *parameters)
    return tuple(y.view(*x.shape[:-1], y.shape[1]) for y in _operator(rows, *parameters))


def _layers(parameters: tuple[Any, ...]) -> list[Layer]:
    return list(zip(parameters[::2], parameters[1::2], strict=True))


def _project(x: torch.Tensor, *parameters: Any) -> tuple[torch.Tensor, ...]:
    return tuple(
        sum_of_products((x, weight)) if bias is None else _linear.operator(x, weight, bias, None)
        for weight, bias in _layers(parameters)
    )


class _Recorded(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, *parameters: Any) -> Any:
        ctx.save_for_backward(x if any(ctx.needs_input_grad[1::2]) else None, *parameters[::2])
        return _project(x, *parameters)

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        (x, *weights), wanted = ctx.saved_tensors, ctx.needs_input_grad
        gradients = tuple(dy.contiguous() for dy in gradients)
        terms = [(dy, weight.T) for dy, weight in zip(gradients, weights, strict=True)]
        results = [sum_of_products(*terms) if wanted[0] else None]
        for dy, weight, bias in zip(gradients, wanted[1::2], wanted[2::2], strict=True):
            results.append(sum_of_products((dy.T, x.T)) if weight else None)
            results.append(dy.sum(0) if bias else None)
        return tuple(results)


def _check(x: torch.Tensor, *parameters: Any) -> None:
    for layer in _layers(parameters):
        _linear.check_matrices(x, *layer, None)


_operator = Operator(
    "projections(Tensor x, Tensor q, Tensor? q_bias, Tensor k, Tensor? k_bias, Tensor v, "
    "Tensor? v_bias) -> (Tensor, Tensor, Tensor)",
    check=_check,
    launch=_project,
    shapes=lambda x, *rest: tuple(x.new_empty(x.shape[0], w.shape[0]) for w in rest[::2]),
    record=_Recorded.apply,
    flops=lambda x, *rest, **_: sum(_linear.flops(x, weight) for weight in rest[::2]),
)
