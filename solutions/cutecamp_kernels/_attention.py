"""`attention`: the fused Hopper kernel behind PyTorch's calling convention, as an operator."""

import math
from functools import partial
from typing import Any

import torch

from cutecamp_kernels import _operands
from cutecamp_kernels._compiling import once
from cutecamp_kernels._dispatch import Operator, autocast
from cutecamp_kernels._quick import QuickEntry
from cutecamp_kernels.fused_attention import kernel
from cutecamp_kernels.fused_attention.config import HEAD_SIZES, AttentionConfig
from cutecamp_kernels.launch import TensorType

_NO_GRADIENT = (
    "cutecamp_kernels.attention is a forward pass only, and has no gradient. Detach q, k and v, "
    "or train with torch.nn.functional.scaled_dot_product_attention."
)
_SMALLEST_SCALE = 2.0**-100


def attention(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    causal: bool = False,
    *,
    scale: float | None = None,
) -> torch.Tensor:
    """softmax(scale·q·kᵀ)·v on a GPU of capability 9.0. `scale` defaults to 1 / √head size.

    `q` is (batch, heads, queries, head size); `k` and `v` are (batch, key heads, keys, head size).
    Each key head serves `heads / key heads` neighbouring query heads. All are FP16 or all BF16, or
    cast to autocast's type, and the head size is 64 or 128. The last dimension is contiguous; each
    address and every other stride is a multiple of 16 bytes. With `causal`, query i sees keys 0
    to i, as with `is_causal` in `scaled_dot_product_attention`, even if the lengths differ.

    If `q` is a transposed view of a (batch, length, heads, size) tensor, so is the result, and
    nothing is copied on the way in or out. Otherwise the result is contiguous.

    A kernel is compiled when it is first needed, for one element type, head size, `causal` and
    `scale`. It works under `torch.compile` and in CUDA graphs.

    Raises:
        ValueError: the input breaks one of these rules.
        NotImplementedError: a gradient is taken through the result.
    """
    q, k, v = autocast(q, k, v)
    _check(q, k, v, causal, scale)
    out: torch.Tensor = _operator(q, k, v, causal, scale)
    return out


def _attend(
    q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, causal: bool, scale: float | None
) -> torch.Tensor:
    out = _new_output(q)
    if scale is not None and not math.isfinite(scale):
        raise ValueError(f"scale must be finite, not {scale}")
    if scale is not None and scale < _SMALLEST_SCALE:
        # The kernel takes the largest score for the largest weight, so its scale is positive.
        q, scale = (-q, -scale) if scale < -_SMALLEST_SCALE else (q * 0, None)
    operands = _for_tma("q", q), _for_tma("k", k), _for_tma("v", v)
    device = _operands.require_gpu("attention", q, hopper=True)
    if q.numel() == 0 or k.numel() == 0:
        return out.zero_()
    _compiled(device, q.dtype, q.shape[3], causal, scale)(*operands, out)
    return out


def _new_output(q: torch.Tensor, *_: Any) -> torch.Tensor:
    batch, heads, length, size = q.shape
    if q.stride(1) < q.stride(2):
        return q.new_empty_strided(q.shape, (length * heads * size, size, heads * size, 1))
    return q.new_empty(batch, heads, length, size)


@once
def _compiled(
    device: int, dtype: torch.dtype, head_size: int, causal: bool, scale: float | None
) -> QuickEntry:
    config = AttentionConfig(head_size, causal, scale=scale)
    types = [TensorType(dtype, 4, 3, _operands.TMA_ALIGNMENT)] * 4
    return QuickEntry(partial(kernel.attention, config=config), types, device, key=(config,))


class _ForwardOnly(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Any:
        ctx.shapes = [list(x.shape) for x in arguments[:3]]
        return _operator(*arguments)

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        return *(_refuse(gradients[0], shape) for shape in ctx.shapes), None, None


# `torch.compile` traces the backward pass along with the forward one. So the refusal is an
# operator, which raises only when it is really run.
@torch.library.custom_op("cutecamp::attention_refuse_gradient", mutates_args=())
def _refuse(gradient: torch.Tensor, shape: list[int]) -> torch.Tensor:
    raise NotImplementedError(_NO_GRADIENT)


@_refuse.register_fake
def _refusal_shape(gradient: torch.Tensor, shape: list[int]) -> torch.Tensor:
    return gradient.new_empty(shape)


def _check(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, causal: Any, scale: Any) -> None:
    _operands.require_dense(q=q, k=k, v=v)
    _operands.require_types("q and k", q, k)
    _operands.require_types("q and v", q, v)
    if not isinstance(causal, bool):
        raise ValueError(f"causal must be True or False, not {causal!r}")
    if scale is not None and not isinstance(scale, _operands.NUMBERS):
        raise ValueError(f"scale must be a Python number or None, not a {type(scale).__name__}")
    for name, x in (("q", q), ("k", k), ("v", v)):
        if x.ndim != 4:
            raise ValueError(
                f"{name} must be (batch, heads, length, head size), not {tuple(x.shape)}"
            )
    if k.shape != v.shape:
        raise ValueError(f"k and v must have one shape, not {tuple(k.shape)} and {tuple(v.shape)}")
    (batch, heads, queries, size), (key_batch, key_heads, keys, key_size) = q.shape, k.shape
    if batch != key_batch or size != key_size:
        raise ValueError(
            f"q and k must agree in batch and head size, not {tuple(q.shape)} and {tuple(k.shape)}"
        )
    if (heads % key_heads if key_heads else heads) != 0:
        raise ValueError(f"q's {heads} heads must be a multiple of k's {key_heads}")
    if not any(size == allowed for allowed in HEAD_SIZES):
        raise ValueError(f"the head size must be 64 or 128, not {size}")
    if queries > _operands.MAX_EXTENT or keys > _operands.MAX_EXTENT:
        raise ValueError(f"a length must be at most {_operands.MAX_EXTENT}")
    _operands.require_one_device(q=q, k=k, v=v)


def _for_tma(name: str, x: torch.Tensor) -> torch.Tensor:
    """PyTorch gives a dimension of size 1 any stride it likes; TMA wants an aligned one."""
    alignment, (batch, head, row, step) = _operands.TMA_ALIGNMENT, x.stride()
    if step == 1 and (batch | head | row) % 8 == 0 and x.data_ptr() % alignment == 0:
        return x  # The usual case, quickly.
    if x.numel() == 0:
        return x
    if x.data_ptr() % alignment:
        raise ValueError(f"{name} must start at an address aligned to {alignment} bytes")
    *outer, inner = (s if n > 1 else x.shape[3] for n, s in zip(x.shape, x.stride(), strict=True))
    if inner != 1 or any(stride * x.element_size() % alignment for stride in outer):
        raise ValueError(
            f"{name} must have a last stride of 1 and the others aligned to {alignment} bytes "
            f"(multiples of 8), not strides {x.stride()}"
        )
    return x.as_strided(x.shape, (*outer, 1)) if 1 in x.shape else x


def _flops(q: torch.Size, k: torch.Size, *_: Any, **__: Any) -> int:
    """Masked scores count too, as they do for `scaled_dot_product_attention`."""
    return 4 * math.prod(q) * k[2]


_operator = Operator(
    "attention(Tensor q, Tensor k, Tensor v, bool causal=False, float? scale=None) -> Tensor",
    check=_check,
    launch=_attend,
    shapes=_new_output,
    record=_ForwardOnly.apply,
    flops=_flops,
)
