"""`linear`: the Hopper GEMM behind PyTorch's calling convention, and as an operator."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch.autograd import forward_ad
from torch.nn import functional

from cutecamp_kernels import _compiling, _operands
from cutecamp_kernels._dispatch import Operator, autocast, needs_dispatcher
from cutecamp_kernels.tuned import entry
from cutecamp_kernels.tuned.choice import choose

_ACTIVATIONS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "relu": torch.relu,
    "gelu_tanh": partial(functional.gelu, approximate="tanh"),
    "silu": functional.silu,
}
_STAGED = 12 * 2**20
"""Elements in the aligned copies that one piece of a product may use: 24 MiB."""


def linear(
    x: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor | None = None,
    activation: str | None = None,
) -> torch.Tensor:
    """activation(x·weightᵀ + bias), worked out in FP32 on a GPU of capability 9.0.

    `x` is (..., K), `weight` is (N, K) and `bias` is (N,): all FP16 or all BF16, or cast to
    autocast's type. `activation` is "relu", "gelu_tanh" or "silu". While a gradient is recorded,
    the activation's input is rounded and kept, as in PyTorch.

    It is fastest if N is a multiple of 8, and each matrix has one stride of 1, and an address and
    another stride that are multiples of 16 bytes. Any other goes through aligned copies, a piece
    at a time. Leading dimensions that no single stride spans cost a whole copy of `x`.

    The sizes decide which of many kernels runs. Each is compiled when it is first needed, for one
    element type, pair of contiguous dimensions and epilogue. It has backward and forward-mode
    derivatives, and works under `torch.compile` and in CUDA graphs.

    Raises:
        ValueError: the input breaks one of these rules.
    """
    x, weight, bias = autocast(x, weight, bias)
    check(x, weight, bias, activation)
    flat = x.ndim == 2
    rows = x if flat else x.reshape(x.shape[:-1].numel(), x.shape[-1])
    out: torch.Tensor = _call(rows, weight, bias, activation)
    return out if flat else out.view(*x.shape[:-1], weight.shape[0])


def _call(x: torch.Tensor, weight: torch.Tensor, bias: Any, activation: str | None) -> Any:
    """`operator`, in less host time: a call with a gradient asks only once what is watching."""
    if needs_dispatcher((x, weight) if bias is None else (x, weight, bias)):
        return operator(x, weight, bias, activation)
    learning = weight.requires_grad or x.requires_grad or (bias is not None and bias.requires_grad)
    if learning and torch.is_grad_enabled():
        return _activated(_apply_directly(x, weight, bias, multiply), activation)
    return multiply(x, weight, bias, activation)


def multiply(
    a: torch.Tensor, b: torch.Tensor, bias: torch.Tensor | None, activation: str | None
) -> torch.Tensor:
    device = _operands.require_gpu("linear", a, hopper=True)
    if device != torch.cuda.current_device():
        with torch.cuda.device(device):
            return multiply(a, b, bias, activation)
    (m, k), n = a.shape, b.shape[0]
    _operands.require_extents(m, n, k)
    if m == 0 or n == 0:
        return a.new_empty(m, n)
    if k == 0:
        return multiply(a.new_zeros(m, 8), b.new_zeros(n, 8), bias, activation)
    a_layout, b_layout = layout(a), layout(b)
    if n % 8 or a_layout is None or b_layout is None:
        return _in_pieces(a, b, bias, activation)
    if bias is not None and (bias.stride(0) != 1 or bias.data_ptr() % _operands.TMA_ALIGNMENT):
        bias = bias.clone(memory_format=torch.contiguous_format)
    out = a.new_empty(m, n)
    sms, modes = _compiling.multiprocessors(device), (a_layout[0], b_layout[0])
    kernel, splits = choose(m, n, k, sms, activation is not None, modes)
    entry.run(kernel, splits, a, b, (a_layout, b_layout), bias, activation, out)
    return out


def layout(matrix: torch.Tensor) -> entry.Layout | None:
    """None if TMA can't read the matrix where it lies."""
    try:
        return entry.layout("", matrix)
    except ValueError:
        return None


def is_row_major(matrix: torch.Tensor) -> bool:
    """Whether TMA can read it row by row, as the fused kernels must."""
    pitch, step = matrix.stride()
    aligned = pitch % 8 == 0 and matrix.data_ptr() % _operands.TMA_ALIGNMENT == 0
    return step == 1 and aligned and matrix.numel() > 0


def _in_pieces(
    a: torch.Tensor, b: torch.Tensor, bias: torch.Tensor | None, activation: str | None
) -> torch.Tensor:
    """Cuts the output into pieces whose operands and result fit in `_STAGED`. K stays whole."""
    (m, k), n = a.shape, b.shape[0]
    copied = [k * (layout(matrix) is None) for matrix in (a, b)]
    height, width = m, max(n // 8 * 8, 8)
    while height * copied[0] + width * copied[1] + height * width > _STAGED:
        # Halve the side that saves more, or the longer if they save alike.
        down = (height * (copied[0] + width), height) if height > 8 else (0, 0)
        across = (width * (copied[1] + height), width) if width > 8 else (0, 0)
        if down == across == (0, 0):
            break
        height, width = (_half(height), width) if down > across else (height, _half(width))
    if height == m and n % 8 == 0 and width == n:
        return multiply(_readable(a), _readable(b), bias, activation)
    out = a.new_empty(m, n)
    # The last N % 8 columns are a piece of their own, so that only their weights need padding.
    starts = sorted({*range(0, n // 8 * 8, width), n // 8 * 8, n})
    for top in range(0, m, height):
        rows = _readable(a[top : top + height])
        for left, right in pairwise(starts):
            weights = _readable(_padded(b[left:right]))
            biases = None if bias is None else _padded(bias[left:right])
            piece = out[top : top + height, left:right]
            piece.copy_(multiply(rows, weights, biases, activation)[:, : right - left])
            del weights  # Before the next is made.
        del rows
    return out


def _half(size: int) -> int:
    """Rounded up to a multiple of 8, so that every piece of an aligned matrix is aligned."""
    return -(-size // 16) * 8


def _padded(x: torch.Tensor) -> torch.Tensor:
    """With a multiple of 8 rows."""
    return functional.pad(x, (0, 0) * (x.ndim - 1) + (0, -len(x) % 8)) if len(x) % 8 else x


def _readable(matrix: torch.Tensor) -> torch.Tensor:
    """Itself, or an aligned copy that keeps the order in which its elements lie."""
    if layout(matrix) is not None:
        return matrix
    if matrix.stride(0) == 1 and matrix.stride(1) != 1:
        return _copy_of_rows(matrix.T).T
    return _copy_of_rows(matrix)


def _copy_of_rows(matrix: torch.Tensor) -> torch.Tensor:
    rows, length = matrix.shape
    return matrix.new_empty(rows, length + -length % 8)[:, :length].copy_(matrix)


def save_inputs(ctx: Any, x: torch.Tensor, weight: torch.Tensor) -> None:
    """For a function whose first arguments these are. Each serves only the other's gradient."""
    wanted = ctx.needs_input_grad
    ctx.save_for_backward(x if wanted[1] else None, weight if wanted[0] else None)


def input_gradients(ctx: Any, dy: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
    """Of x and the weight, after `save_inputs`: two more products, on transposed views."""
    x, weight = ctx.saved_tensors
    return (
        None if weight is None else _call(dy, weight.T, None, None),
        None if x is None else _call(dy.T, x.T, None, None),
    )


class _Product(torch.autograd.Function):
    """x·weightᵀ + bias."""

    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, weight: torch.Tensor, bias: Any, run: Any) -> Any:
        save_inputs(ctx, x, weight)
        return run(x, weight, bias, None)

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        dy, wanted = gradients[0], ctx.needs_input_grad
        return *input_gradients(ctx, dy), dy.sum(0) if wanted[2] else None, None


_apply_directly = super(torch.autograd.Function, _Product).apply
"""`_Product.apply`, less the Python in front of it, which serves only `torch.func`."""


def _record(x: torch.Tensor, weight: torch.Tensor, bias: Any, activation: str | None) -> Any:
    return _activated(_Product.apply(x, weight, bias, operator), activation)


def _activated(z: torch.Tensor, activation: str | None) -> torch.Tensor:
    """PyTorch applies the activation, and so keeps its input: the product is not done twice."""
    return z if activation is None else _ACTIVATIONS[activation](z)


def _dual(x: torch.Tensor, weight: torch.Tensor, bias: Any, activation: str | None) -> Any:
    (x, dx), (weight, dweight) = forward_ad.unpack_dual(x), forward_ad.unpack_dual(weight)
    bias, dbias = (None, None) if bias is None else forward_ad.unpack_dual(bias)
    z = operator(x, weight, bias, None)
    dz = torch.zeros_like(z) if dbias is None else torch.zeros_like(z) + dbias
    for a, b in ((dx, weight), (x, dweight)):
        if a is not None and b is not None:
            dz = dz + operator(a.to(z.dtype), b.to(z.dtype), None, None)
    return _activated(forward_ad.make_dual(z, dz.to(z.dtype)), activation)


def check(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None, name: object) -> None:
    _operands.require_dense(x=x, weight=weight)
    _operands.require_types("x and weight", x, weight)
    if x.ndim < 1 or weight.ndim != 2 or x.shape[-1] != weight.shape[1]:
        raise ValueError(
            f"x must be (..., K) and weight (N, K), not {tuple(x.shape)} and {tuple(weight.shape)}"
        )
    if name is not None and not (isinstance(name, str) and name in _ACTIVATIONS):
        choices = ", ".join(map(repr, _ACTIVATIONS))
        raise ValueError(f"activation must be {choices} or None, not {name!r}")
    if bias is not None:
        _operands.require_dense(bias=bias)
        if bias.ndim != 1 or bias.shape[0] != weight.shape[0]:
            raise ValueError(
                f"bias must have shape (N,) = ({len(weight)},), not {tuple(bias.shape)}"
            )
        if bias.dtype != weight.dtype:
            raise ValueError(f"bias must be {weight.dtype}, as x and weight are, not {bias.dtype}")
    _operands.require_one_device(x=x, weight=weight, bias=bias)


def check_matrices(x: torch.Tensor, *rest: Any) -> None:
    check(x, *rest)
    if x.ndim != 2:
        raise ValueError(f"the operator takes x as (M, K), not {tuple(x.shape)}")


def flops(x: torch.Size, weight: torch.Size, *_: Any, **__: Any) -> int:
    return 2 * x[0] * weight[0] * weight[1]


operator = Operator(
    "linear(Tensor x, Tensor weight, Tensor? bias, str? activation) -> Tensor",
    check=check_matrices,
    launch=multiply,
    shapes=lambda x, weight, *_: x.new_empty(x.shape[0], weight.shape[0]),
    record=_record,
    dual=_dual,
    flops=flops,
)
