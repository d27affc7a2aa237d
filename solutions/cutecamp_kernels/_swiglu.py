"""`swiglu`: the gated product of `tuned/gated.py` as a PyTorch operator."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch.nn.functional import silu

from cutecamp_kernels import _operands
from cutecamp_kernels._compiling import once
from cutecamp_kernels._dispatch import Operator, autocast
from cutecamp_kernels._linear import is_row_major, linear
from cutecamp_kernels._quick import QuickEntry
from cutecamp_kernels._sum_of_products import sum_of_products
from cutecamp_kernels.hopper.config import GemmConfig
from cutecamp_kernels.hopper.whole_tile import PingPongConfig
from cutecamp_kernels.launch import TensorType
from cutecamp_kernels.rows import calling
from cutecamp_kernels.rows import swiglu as kernels
from cutecamp_kernels.tuned import gated

_CONFIGS = {
    64: GemmConfig(tile_m=64, cluster_m=1),
    128: GemmConfig(cluster_m=1),
    _operands.MAX_EXTENT: PingPongConfig(store_n=32, store_stages=3, lean_producer=True),
}
"""By the most rows that each is for. A cluster needs two rows of tiles."""
_BACKWARD = 8, 128
"""The elements that a thread takes, and the most threads that share a span of a row."""


def swiglu(x: torch.Tensor, gate_weight: torch.Tensor, up_weight: torch.Tensor) -> torch.Tensor:
    """silu(x·gate_weightᵀ) × (x·up_weightᵀ), worked out in FP32 on a GPU of capability 9.0.

    `x` is (..., K) and each weight is (N, K): all FP16 or all BF16, or cast to autocast's type.
    It is one launch if N is a multiple of 8 and all three are row-major, with rows aligned to 16
    bytes. Otherwise it is two calls of `linear` and a multiplication. While a gradient is
    recorded, both products are kept for the backward pass.

    Raises:
        ValueError: the input breaks one of these rules.
        NotImplementedError: a second or forward-mode derivative is taken.
    """
    x, gate_weight, up_weight = autocast(x, gate_weight, up_weight)
    _operands.require_dense(x=x, gate_weight=gate_weight, up_weight=up_weight)
    if x.ndim < 1:
        raise ValueError("x must be (..., K), not a scalar")
    rows = x if x.ndim == 2 else x.reshape(x.shape[:-1].numel(), x.shape[-1])
    check(rows, gate_weight, up_weight)
    out: torch.Tensor = operator(rows, gate_weight, up_weight)
    return out if x.ndim == 2 else out.view(*x.shape[:-1], out.shape[1])


def _multiply(
    x: torch.Tensor, gate: torch.Tensor, up: torch.Tensor, keep: bool = False
) -> tuple[torch.Tensor, ...]:
    """The result and, with `keep`, the two products."""
    device = _operands.require_gpu("swiglu", x, hopper=True)
    (m, k), n = x.shape, gate.shape[0]
    _operands.require_extents(m, n, k)
    if n % 8 or not all(map(is_row_major, (x, gate, up))):
        with torch.autocast("cuda", enabled=False):
            gates, ups = linear(x, gate), linear(x, up)
        return (silu(gates).mul_(ups), gates, ups)[: 3 if keep else 1]
    outputs = _new_outputs(x, gate, up, keep)
    config = next(config for most, config in _CONFIGS.items() if m <= most)
    _compiled(device, x.dtype, config, keep)(x, gate, up, *outputs)
    return outputs


def _new_outputs(
    x: torch.Tensor, gate: torch.Tensor, up: torch.Tensor, keep: bool = False
) -> tuple[torch.Tensor, ...]:
    return tuple(x.new_empty(x.shape[0], gate.shape[0]) for _ in range(3 if keep else 1))


@once
def _compiled(device: int, dtype: torch.dtype, config: GemmConfig, keep: bool) -> QuickEntry:
    matrix = TensorType(dtype, 2, 1, _operands.TMA_ALIGNMENT)
    types = [*[matrix] * 4, *[matrix if keep else None] * 2]
    return QuickEntry(partial(gated.launch, config), types, device, key=("swiglu", config))


def differentiate(
    dy: torch.Tensor, gates: torch.Tensor, ups: torch.Tensor
) -> tuple[torch.Tensor, ...]:
    """The gradients of the two products."""
    device = _operands.require_gpu("swiglu", dy, hopper=True)
    results = new_gradients(dy)
    if dy.numel():
        tensors = *map(calling.row_major, (dy, gates, ups)), *results
        width = calling.width(*tensors)
        config = calling.configure(dy.shape[1], width, *_BACKWARD)
        types = [calling.in_vectors(dy.dtype, 2, width)] * len(tensors)
        calling.compiled(kernels.backward, config, device, *types)(*tensors)
    return results


def new_gradients(dy: torch.Tensor, *_: torch.Tensor) -> tuple[torch.Tensor, ...]:
    return dy.new_empty(dy.shape), dy.new_empty(dy.shape)


class _Recorded(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *operands: torch.Tensor) -> Any:
        out, gates, ups = keeping_operator(*operands)
        ctx.save_for_backward(*operands, gates, ups)
        return out

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        refuse_second_derivative()
        *inputs, gates, ups = ctx.saved_tensors
        products = _backward_operator(gradients[0], gates, ups)
        return input_gradients(inputs, products, ctx.needs_input_grad)


def refuse_second_derivative() -> None:
    if torch.is_grad_enabled():
        raise NotImplementedError("swiglu has no second derivative, so no `create_graph=True`")


def input_gradients(
    inputs: Sequence[torch.Tensor], products: Sequence[torch.Tensor], wanted: Sequence[bool]
) -> tuple[torch.Tensor | None, ...]:
    """Of x and the two weights, from the gradients of the two products."""
    (x, gate, up), (dgates, dups) = inputs, products
    return (
        sum_of_products((dgates, gate.T), (dups, up.T)) if wanted[0] else None,
        sum_of_products((dgates.T, x.T)) if wanted[1] else None,
        sum_of_products((dups.T, x.T)) if wanted[2] else None,
    )


def check(x: torch.Tensor, gate: torch.Tensor, up: torch.Tensor) -> None:
    _operands.require_types("x and gate_weight", x, gate)
    _operands.require_types("x and up_weight", x, up)
    if x.ndim != 2 or gate.ndim != 2 or x.shape[1] != gate.shape[1] or gate.shape != up.shape:
        raise ValueError(
            f"x must be (..., K) and both weights (N, K), but x has K = {x.shape[-1]} and the "
            f"weights are {tuple(gate.shape)} and {tuple(up.shape)}"
        )
    _operands.require_one_device(x=x, gate_weight=gate, up_weight=up)


def check_backward(dy: torch.Tensor, gates: torch.Tensor, ups: torch.Tensor) -> None:
    _operands.require_types("dy and gates", dy, gates)
    _operands.require_types("dy and ups", dy, ups)
    if dy.ndim != 2 or gates.shape != dy.shape or ups.shape != dy.shape:
        raise ValueError("dy, gates and ups must be matrices of one shape")
    calling.require_rows("dy", dy)
    _operands.require_one_device(dy=dy, gates=gates, ups=ups)


def flops(x: torch.Size, gate: torch.Size, *_: Any, **__: Any) -> int:
    return 4 * x[0] * gate[0] * gate[1]


operator = Operator(
    "swiglu(Tensor x, Tensor gate_weight, Tensor up_weight) -> Tensor",
    check=check,
    launch=lambda *operands: _multiply(*operands)[0],
    shapes=lambda *operands: _new_outputs(*operands)[0],
    record=_Recorded.apply,
    flops=flops,
)
keeping_operator = Operator(
    "swiglu_and_products(Tensor x, Tensor gate, Tensor up) -> (Tensor, Tensor, Tensor)",
    check=check,
    launch=partial(_multiply, keep=True),
    shapes=partial(_new_outputs, keep=True),
    flops=flops,
)
_backward_operator = Operator(
    "swiglu_backward(Tensor dy, Tensor gates, Tensor ups) -> (Tensor, Tensor)",
    check=check_backward,
    launch=differentiate,
    shapes=new_gradients,
)
