"""`rotary`: the kernel of `rows/rotary.py` as a PyTorch operator, for `llama.py`."""

from typing import Any

import torch

from cutecamp_kernels import _operands
from cutecamp_kernels._dispatch import Operator
from cutecamp_kernels.rows import calling
from cutecamp_kernels.rows import rotary as kernels
from cutecamp_kernels.rows.tiling import RowConfig

_THREADS = 128


def rotary(x: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor) -> torch.Tensor:
    """x·cos + (−x₂, x₁)·sin, where x₁ and x₂ are the halves of a head, worked out in FP32.

    `x` is (batch, length, heads, size), with an even size. `cos` and `sin` are (batch or 1, length,
    size). Each is FP16, BF16 or FP32, and costs a copy unless it is contiguous. The result is
    contiguous and has x's type.

    Raises:
        ValueError: the input breaks one of these rules.
        NotImplementedError: `cos` or `sin` needs a gradient, or a forward-mode derivative is taken.
    """
    _check(x, cos, sin, False)
    out: torch.Tensor = _operator(x, cos, sin, False)
    return out


def _turn(x: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor, transposed: bool) -> torch.Tensor:
    device = _operands.require_gpu("rotary", x, hopper=False)
    out = x.new_empty(x.shape)
    if x.numel():
        cos, sin = (t.contiguous().expand(x.shape[0], -1, -1) for t in (cos, sin))
        tensors = x.contiguous(), cos, sin, out
        width = 1 if x.shape[3] % 16 else calling.width(*tensors)  # Each half must be aligned.
        types = (calling.in_vectors(t.dtype, t.ndim, width) for t in tensors)
        entry = kernels.backward if transposed else kernels.forward
        calling.compiled(entry, RowConfig(_THREADS, 1, width), device, *types)(*tensors)
    return out


class _Recorded(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Any:
        if any(ctx.needs_input_grad[1:]):
            raise NotImplementedError("rotary has no gradient for cos or sin")
        _, cos, sin, ctx.transposed = arguments
        ctx.save_for_backward(cos, sin)
        return _operator(*arguments)

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        return _operator(gradients[0], *ctx.saved_tensors, not ctx.transposed), None, None, None


def _check(x: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor, transposed: bool) -> None:
    _operands.require_dense(x=x, cos=cos, sin=sin)
    if x.ndim != 4 or x.shape[3] % 2:
        raise ValueError(f"x must be (batch, length, heads, even size), not {tuple(x.shape)}")
    batch, length, heads, size = x.shape
    if cos.shape != sin.shape or cos.shape not in ((1, length, size), (batch, length, size)):
        raise ValueError(
            f"cos and sin must both be (batch or 1, length, size) = ({batch}, {length}, {size}), "
            f"not {tuple(cos.shape)} and {tuple(sin.shape)}"
        )
    if any(t.dtype not in calling.TYPES for t in (x, cos, sin)):
        raise ValueError("x, cos and sin must each be float16, bfloat16 or float32")
    if batch * length > _operands.MAX_EXTENT or heads * size > _operands.MAX_EXTENT:
        raise ValueError(f"batch × length and heads × size must be at most {_operands.MAX_EXTENT}")
    _operands.require_one_device(x=x, cos=cos, sin=sin)


_operator = Operator(
    "rotary(Tensor x, Tensor cos, Tensor sin, bool transposed) -> Tensor",
    check=_check,
    launch=_turn,
    shapes=lambda x, *_: x.new_empty(x.shape),
    record=_Recorded.apply,
)
