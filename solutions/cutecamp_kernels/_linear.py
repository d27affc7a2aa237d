"""`linear`: the Hopper GEMM behind PyTorch's calling convention."""

import operator
from functools import cache
from typing import Any

import torch

from cutecamp_kernels import _operands, evt
from cutecamp_kernels.hopper.gemm import gemm
from cutecamp_kernels.launch import CompiledEntry, TensorType

_ACTIVATIONS = {"relu": evt.relu, "gelu_tanh": evt.gelu_tanh, "silu": evt.silu}


def linear(
    x: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor | None = None,
    activation: str | None = None,
) -> torch.Tensor:
    """activation(x·weightᵀ + bias), worked out in FP32 by one kernel on a GPU of capability 9.0.

    `x` is (..., K) and `weight` is (N, K), both FP16 or both BF16. N and K are multiples of 8.
    Either dimension of each matrix may be the contiguous one; its address and its other stride
    are multiples of 16 bytes. Leading dimensions that no single stride spans cost a copy of `x`.
    `bias` is (N,), of the same type. `activation` is "relu", "gelu_tanh" or "silu".

    The first call with each element type, pair of contiguous dimensions and epilogue compiles a
    kernel.

    Raises:
        ValueError: the input breaks one of these rules.
    """
    _check_shapes_and_types(x, weight)
    _check_epilogue(weight, bias, activation)
    rows = x.reshape(x.shape[:-1].numel(), x.shape[-1])
    modes = _operands.contiguous_mode("x", rows), _operands.contiguous_mode("weight", weight)
    _check_device(x, weight, bias)
    if torch.is_grad_enabled() and any(
        t is not None and t.requires_grad for t in (x, weight, bias)
    ):
        out: torch.Tensor = _ForwardOnly.apply(rows, weight, modes, bias, activation)
    else:
        out = _multiply(rows, weight, modes, bias, activation)
    return out.view(*x.shape[:-1], weight.shape[0])


class _ForwardOnly(torch.autograd.Function):
    """Lets parameters through, and makes a backward pass an error instead of a missing gradient."""

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> torch.Tensor:
        return _multiply(*arguments)

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> None:
        raise RuntimeError("cutecamp_kernels.linear has no backward pass")


def _multiply(
    a: torch.Tensor,
    b: torch.Tensor,
    modes: tuple[int, int],
    bias: torch.Tensor | None,
    activation: str | None,
) -> torch.Tensor:
    out = a.new_empty(a.shape[0], b.shape[0])
    if bias is not None or activation is not None:
        arguments = {} if bias is None else {"bias": bias.contiguous()}
        evt.gemm(_epilogue(bias is not None, activation), a, b, out, **arguments)
    elif a.numel() == 0 or b.numel() == 0:
        out.zero_()
    else:
        with torch.cuda.device(a.device):
            kernel = _compiled(a.device, a.dtype, modes)
            kernel(_operands.for_tma(a, modes[0]), _operands.for_tma(b, modes[1]), out)
    return out


@cache
def _epilogue(has_bias: bool, activation: str | None) -> evt.Node:
    tree: evt.Node = evt.AccFetch()
    if has_bias:
        tree = evt.Tree(evt.Compute(operator.add), tree, evt.RowBroadcast("bias"))
    return evt.Tree(evt.Compute(_ACTIVATIONS[activation]), tree) if activation else tree


@cache
def _compiled(device: torch.device, dtype: torch.dtype, modes: tuple[int, int]) -> CompiledEntry:
    """`device` is part of the key because a compiled kernel is loaded on one GPU."""
    types = [TensorType(dtype, 2, mode, _operands.TMA_ALIGNMENT) for mode in (*modes, 1)]
    return CompiledEntry(gemm, types)


def _check_shapes_and_types(x: torch.Tensor, weight: torch.Tensor) -> None:
    _operands.require_dense(x=x, weight=weight)
    _operands.require_types("x and weight", x, weight)
    if x.ndim < 1 or weight.ndim != 2 or x.shape[-1] != weight.shape[1]:
        raise ValueError(
            f"x must be (..., K) and weight (N, K), not {tuple(x.shape)} and {tuple(weight.shape)}"
        )
    _operands.require_sizes(x.shape[:-1].numel(), *weight.shape)


def _check_epilogue(weight: torch.Tensor, bias: torch.Tensor | None, activation: object) -> None:
    if activation is not None and not (isinstance(activation, str) and activation in _ACTIVATIONS):
        choices = ", ".join(map(repr, _ACTIVATIONS))
        raise ValueError(f"activation must be {choices} or None, not {activation!r}")
    if bias is not None:
        _operands.require_dense(bias=bias)
        if bias.shape != weight.shape[:1]:
            raise ValueError(
                f"bias must have shape (N,) = ({len(weight)},), not {tuple(bias.shape)}"
            )
        if bias.dtype != weight.dtype:
            raise ValueError(f"bias must be {weight.dtype}, as x and weight are, not {bias.dtype}")


def _check_device(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> None:
    if not x.is_cuda or weight.device != x.device:
        raise ValueError(
            f"x and weight must be on the same CUDA device, not {x.device} and {weight.device}"
        )
    if bias is not None and bias.device != x.device:
        raise ValueError(f"bias must be on x's device, {x.device}, not on {bias.device}")
    major, minor = torch.cuda.get_device_capability(x.device)
    if (major, minor) != (9, 0):
        raise ValueError(f"linear needs compute capability 9.0 (H100, H200), not {major}.{minor}")
