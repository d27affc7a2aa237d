"""`feed_forward`: `swiglu` and the product after it, which share a kernel in the backward pass."""

from typing import Any

import torch

from cutecamp_kernels import _linear, _operands, _swiglu
from cutecamp_kernels._compiling import once
from cutecamp_kernels._dispatch import Operator, autocast
from cutecamp_kernels._quick import QuickEntry
from cutecamp_kernels._sum_of_products import sum_of_products
from cutecamp_kernels.launch import TensorType
from cutecamp_kernels.layer import residual as joining
from cutecamp_kernels.tuned import gated_gradient


def feed_forward(
    x: torch.Tensor,
    gate: torch.Tensor,
    up: torch.Tensor,
    down: torch.Tensor,
    residual: torch.Tensor | None = None,
) -> torch.Tensor:
    """`linear(swiglu(x, gate, up), down)`, by their rules, and with `residual` by `join`'s."""
    x, gate, up, down = autocast(x, gate, up, down)
    rows = x.reshape(x.shape[:-1].numel(), x.shape[-1])
    operands = rows, gate, up, down, None if residual is None else residual.flatten(0, -2)
    _check(*operands)
    out: torch.Tensor = _operator(*operands)
    return out.view(*x.shape[:-1], down.shape[0])


def _project(hidden: torch.Tensor, down: torch.Tensor, residual: torch.Tensor | None) -> Any:
    if residual is None:
        return _linear.operator(hidden, down, None, None)
    return joining.operator(hidden, down, residual)


def _differentiate(
    dy: torch.Tensor, down: torch.Tensor, gates: torch.Tensor, ups: torch.Tensor
) -> tuple[torch.Tensor, ...]:
    """The gradients of the two products."""
    device = _operands.require_gpu("feed_forward", dy, hopper=True)
    _operands.require_extents(dy.shape[0], gates.shape[1], dy.shape[1])
    if gates.shape[1] % 8 or not all(map(_linear.is_row_major, (dy, down, gates, ups))):
        return _swiglu.differentiate(_linear.multiply(dy, down.T, None, None), gates, ups)
    results = _swiglu.new_gradients(gates)
    _compiled(device, dy.dtype)(dy, down.T, gates, ups, *results)
    return results


@once
def _compiled(device: int, dtype: torch.dtype) -> QuickEntry:
    types = [TensorType(dtype, 2, mode, _operands.TMA_ALIGNMENT) for mode in (1, 0, 1, 1, 1, 1)]
    return QuickEntry(gated_gradient.launch, types, device, key=("feed_forward",))


class _Recorded(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *operands: torch.Tensor) -> Any:
        hidden, gates, ups = _swiglu.keeping_operator(*operands[:3])
        wanted = ctx.needs_input_grad[3]
        ctx.save_for_backward(*operands[:4], gates, ups, hidden if wanted else None)
        return _project(hidden, *operands[3:])

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        _swiglu.refuse_second_derivative()
        (*inputs, down, gates, ups, hidden), dy = ctx.saved_tensors, gradients[0].contiguous()
        products = _backward_operator(dy, down, gates, ups)
        return (
            *_swiglu.input_gradients(inputs, products, ctx.needs_input_grad),
            sum_of_products((dy.T, hidden.T)) if ctx.needs_input_grad[3] else None,
            dy if ctx.needs_input_grad[4] else None,
        )


def _check(
    x: torch.Tensor, gate: torch.Tensor, up: torch.Tensor, down: torch.Tensor, residual: Any
) -> None:
    _operands.require_dense(x=x, gate_weight=gate, up_weight=up)
    _swiglu.check(x, gate, up)
    _linear.check(gate.T, down, None, None)
    if residual is not None:
        joining.require_residual(x, down, residual)


def _check_backward(
    dy: torch.Tensor, down: torch.Tensor, gates: torch.Tensor, ups: torch.Tensor
) -> None:
    _linear.check_matrices(gates, down, None, None)
    _linear.check_matrices(dy, down.T, None, None)
    _swiglu.check_backward(gates, gates, ups)
    if dy.shape[0] != gates.shape[0]:
        raise ValueError("dy and gates must have the same number of rows")


_operator = Operator(
    "feed_forward(Tensor x, Tensor gate, Tensor up, Tensor down, Tensor? residual) -> Tensor",
    check=_check,
    launch=lambda *operands: _project(_swiglu.operator(*operands[:3]), *operands[3:]),
    shapes=lambda x, gate, up, down, _: x.new_empty(x.shape[0], down.shape[0]),
    record=_Recorded.apply,
    flops=lambda x, gate, up, down, *_, **__: _swiglu.flops(x, gate) + _linear.flops(x, down),
)
_backward_operator = Operator(
    "feed_forward_backward(Tensor dy, Tensor down, Tensor gates, Tensor ups) -> (Tensor, Tensor)",
    check=_check_backward,
    launch=_differentiate,
    shapes=lambda dy, down, gates, ups: _swiglu.new_gradients(gates),
    flops=lambda dy, down, *_, **__: _linear.flops(dy, down),
)
