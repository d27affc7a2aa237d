"""`linear`: the Hopper GEMM behind PyTorch's calling convention, and as an operator."""

from functools import cache
from typing import Any

import torch

from cutecamp_kernels import _operands
from cutecamp_kernels.tuned import entry
from cutecamp_kernels.tuned.choice import choose
from cutecamp_kernels.tuned.fusion import ACTIVATIONS

_PLAIN = (torch.Tensor, torch.nn.Parameter, type(None))


def linear(
    x: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor | None = None,
    activation: str | None = None,
) -> torch.Tensor:
    """activation(x·weightᵀ + bias), worked out in FP32 on a GPU of capability 9.0.

    `x` is (..., K) and `weight` is (N, K), both FP16 or both BF16. N and K are multiples of 8.
    Either dimension of each matrix may be the contiguous one; its address and its other stride
    are multiples of 16 bytes. Leading dimensions that no single stride spans cost a copy of `x`.
    `bias` is (N,), of the same type. `activation` is "relu", "gelu_tanh" or "silu".

    The sizes decide which of a few kernels runs. Each is compiled when it is first needed, for one
    element type, pair of contiguous dimensions and epilogue. It has a backward pass, and works
    under `torch.compile` and in CUDA graphs.

    Raises:
        ValueError: the input breaks one of these rules.
    """
    _check(x, weight, bias, activation)
    flat = x.ndim == 2
    rows = x if flat else x.reshape(x.shape[:-1].numel(), x.shape[-1])
    _operands.require_sizes(rows.shape[0], *weight.shape)
    # The dispatcher costs more host time than the launch does, so go round it if nothing needs it.
    multiply = _operator if _needs_dispatcher(x, weight, bias) else _multiply
    out: torch.Tensor = multiply(rows, weight, bias, activation)
    return out if flat else out.view(*x.shape[:-1], weight.shape[0])


def _needs_dispatcher(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> bool:
    if torch.compiler.is_compiling() or torch._C._len_torch_dispatch_stack():
        return True
    if type(x) not in _PLAIN or type(weight) not in _PLAIN or type(bias) not in _PLAIN:
        return True
    return torch.is_grad_enabled() and (
        x.requires_grad or weight.requires_grad or (bias is not None and bias.requires_grad)
    )


def _multiply(
    a: torch.Tensor, b: torch.Tensor, bias: torch.Tensor | None, activation: str | None
) -> torch.Tensor:
    layouts = entry.layout("x", a), entry.layout("weight", b)
    device = _device(a, b, bias)
    if device != torch.cuda.current_device():
        with torch.cuda.device(device):
            return _multiply(a, b, bias, activation)
    (m, k), n = a.shape, b.shape[0]
    out = a.new_empty(m, n)
    if m == 0 or n == 0:
        return out
    if k == 0:
        return _multiply(a.new_zeros(m, 8), b.new_zeros(n, 8), bias, activation)
    if bias is not None and (bias.stride(0) != 1 or bias.data_ptr() % _operands.TMA_ALIGNMENT):
        bias = bias.clone(memory_format=torch.contiguous_format)
    kernel, splits = choose(m, n, k, _sm_count(device), activation is not None)
    entry.run(kernel, splits, a, b, layouts, bias, activation, out)
    return out


@torch.library.custom_op("cutecamp::linear", mutates_args=())
def _operator(
    x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None, activation: str | None
) -> torch.Tensor:
    _check_operator(x, weight, bias, activation)
    return _multiply(x, weight, bias, activation)


@_operator.register_fake
def _shape_only(
    x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None, activation: str | None
) -> torch.Tensor:
    _check_operator(x, weight, bias, activation)
    return x.new_empty(x.shape[0], weight.shape[0])


def _keep(ctx: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
    *tensors, ctx.activation = inputs
    ctx.save_for_backward(*tensors)


def _backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
    """Two more products, on transposed views. An activation's input is worked out again."""
    x, weight, bias = ctx.saved_tensors
    if ctx.activation is not None:
        gradient = _through(ctx.activation, gradient, _operator(x, weight, bias, None))
    if not gradient.is_contiguous() or gradient.storage_offset() % 8:
        gradient = gradient.clone(memory_format=torch.contiguous_format)
    wanted = ctx.needs_input_grad
    return (
        _operator(gradient, weight.T, None, None) if wanted[0] else None,
        _operator(gradient.T, x.T, None, None) if wanted[1] else None,
        gradient.sum(0) if bias is not None and wanted[2] else None,
        None,
    )


def _through(activation: str, gradient: torch.Tensor, z: torch.Tensor) -> Any:
    if activation == "relu":
        return torch.ops.aten.threshold_backward(gradient, z, 0)
    if activation == "silu":
        return torch.ops.aten.silu_backward(gradient, z)
    return torch.ops.aten.gelu_backward(gradient, z, approximate="tanh")


_operator.register_autograd(_backward, setup_context=_keep)


def _check(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None, name: object) -> None:
    _operands.require_dense(x=x, weight=weight)
    _operands.require_types("x and weight", x, weight)
    if x.ndim < 1 or weight.ndim != 2 or x.shape[-1] != weight.shape[1]:
        raise ValueError(
            f"x must be (..., K) and weight (N, K), not {tuple(x.shape)} and {tuple(weight.shape)}"
        )
    if name is not None and not (isinstance(name, str) and name in ACTIVATIONS):
        choices = ", ".join(map(repr, ACTIVATIONS))
        raise ValueError(f"activation must be {choices} or None, not {name!r}")
    if bias is not None:
        _operands.require_dense(bias=bias)
        if bias.ndim != 1 or bias.shape[0] != weight.shape[0]:
            raise ValueError(
                f"bias must have shape (N,) = ({len(weight)},), not {tuple(bias.shape)}"
            )
        if bias.dtype != weight.dtype:
            raise ValueError(f"bias must be {weight.dtype}, as x and weight are, not {bias.dtype}")


def _check_operator(x: torch.Tensor, weight: torch.Tensor, *epilogue: Any) -> None:
    """The operator takes matrices, and any K: the weight's gradient sums over the rows of x."""
    _check(x, weight, *epilogue)
    if x.ndim != 2:
        raise ValueError(f"the operator takes x as (M, K), not {tuple(x.shape)}")
    _operands.require_sizes(x.shape[0], weight.shape[0], x.shape[1] // 8 * 8)


def _device(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> int:
    device = x.device
    if not x.is_cuda or weight.device != device:
        raise ValueError(
            f"x and weight must be on the same CUDA device, not {device} and {weight.device}"
        )
    if bias is not None and bias.device != device:
        raise ValueError(f"bias must be on x's device, {device}, not on {bias.device}")
    _sm_count(device.index)
    return device.index


@cache
def _sm_count(device: int) -> int:
    """Also refuses any other GPU than a Hopper."""
    gpu = torch.cuda.get_device_properties(device)
    if (gpu.major, gpu.minor) != (9, 0):
        raise ValueError(
            f"linear needs compute capability 9.0 (H100, H200), not {gpu.major}.{gpu.minor}"
        )
    return int(gpu.multi_processor_count)
