"""`attention`: the fused Hopper kernel behind PyTorch's calling convention, as an operator."""

from functools import cache, partial
from typing import Any

import torch
from torch.autograd import forward_ad

from cutecamp_kernels import _operands
from cutecamp_kernels.fused_attention import kernel
from cutecamp_kernels.fused_attention.config import HEAD_SIZES, AttentionConfig
from cutecamp_kernels.launch import CompiledEntry, TensorType

_MAX_LENGTH = 2**31 - 1024  # Coordinates are 32-bit, and a tile may reach past the end.
_NO_GRADIENT = (
    "cutecamp_kernels.attention is a forward pass only, and has no gradient. Detach q, k and v, "
    "or train with torch.nn.functional.scaled_dot_product_attention."
)


def attention(
    q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, causal: bool = False
) -> torch.Tensor:
    """softmax(q·kᵀ / √head size)·v on a GPU of capability 9.0. The result is contiguous.

    `q` is (batch, heads, queries, head size); `k` and `v` are (batch, heads, keys, head size). All
    are FP16 or all BF16, and the head size is 64 or 128. The last dimension is contiguous; each
    address and every other stride is a multiple of 16 bytes. With `causal`, query i sees keys 0
    to i, as with `is_causal` in `scaled_dot_product_attention`, even if the lengths differ.

    A kernel is compiled when it is first needed, for one element type, head size and `causal`.
    It works under `torch.compile` and in CUDA graphs.

    Raises:
        ValueError: the input breaks one of these rules.
        NotImplementedError: a gradient is taken through the result.
    """
    _check(q, k, v, causal)
    if any(forward_ad.unpack_dual(x).tangent is not None for x in (q, k, v)):
        raise NotImplementedError(_NO_GRADIENT)
    out: torch.Tensor = _operator(q, k, v, causal)
    return out


@torch.library.custom_op("cutecamp::attention", mutates_args=())
def _operator(
    q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, causal: bool = False
) -> torch.Tensor:
    _check(q, k, v, causal)
    operands = _for_tma("q", q), _for_tma("k", k), _for_tma("v", v)
    _require_hopper(q, k, v)
    if q.numel() == 0 or k.numel() == 0:
        return q.new_zeros(q.shape)
    out = q.new_empty(q.shape)
    with torch.cuda.device(q.device):
        _compiled(q.device.index, q.dtype, q.shape[3], causal)(*operands, out)
    return out


@_operator.register_fake
def _shape_only(
    q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, causal: bool = False
) -> torch.Tensor:
    _check(q, k, v, causal)
    return q.new_empty(q.shape)


# `torch.compile` traces the backward pass along with the forward one. So the refusal is an
# operator, which raises only when it is really run.
@torch.library.custom_op("cutecamp::attention_refuse_gradient", mutates_args=())
def _refuse(gradient: torch.Tensor, shape: list[int]) -> torch.Tensor:
    raise NotImplementedError(_NO_GRADIENT)


@_refuse.register_fake
def _refusal_shape(gradient: torch.Tensor, shape: list[int]) -> torch.Tensor:
    return gradient.new_empty(shape)


def _keep(ctx: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
    ctx.shapes = [list(x.shape) for x in inputs[:3]]


def _backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
    return *(_refuse(gradient, shape) for shape in ctx.shapes), None


_operator.register_autograd(_backward, setup_context=_keep)


@cache
def _compiled(device: int, dtype: torch.dtype, head_size: int, causal: bool) -> CompiledEntry:
    """One for each device, because the grid follows its number of SMs."""
    entry = partial(kernel.attention, config=AttentionConfig(head_size, causal))
    return CompiledEntry(entry, [TensorType(dtype, 4, 3, _operands.TMA_ALIGNMENT)] * 4)


def _check(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, causal: object) -> None:
    _operands.require_dense(q=q, k=k, v=v)
    _operands.require_types("q and k", q, k)
    _operands.require_types("q and v", q, v)
    if not isinstance(causal, bool):
        raise ValueError(f"causal must be True or False, not {causal!r}")
    for name, x in (("q", q), ("k", k), ("v", v)):
        if x.ndim != 4:
            raise ValueError(
                f"{name} must be (batch, heads, length, head size), not {tuple(x.shape)}"
            )
    if k.shape != v.shape:
        raise ValueError(f"k and v must have one shape, not {tuple(k.shape)} and {tuple(v.shape)}")
    if q.shape[:2] != k.shape[:2] or q.shape[3] != k.shape[3]:
        raise ValueError(
            "q and k must agree in batch, heads and head size, "
            f"not {tuple(q.shape)} and {tuple(k.shape)}"
        )
    if not any(q.shape[3] == size for size in HEAD_SIZES):
        raise ValueError(f"the head size must be 64 or 128, not {q.shape[3]}")
    if q.shape[2] > _MAX_LENGTH or k.shape[2] > _MAX_LENGTH:
        raise ValueError(f"a length must be at most {_MAX_LENGTH}")


def _for_tma(name: str, x: torch.Tensor) -> torch.Tensor:
    """PyTorch gives a dimension of size 1 any stride it likes; TMA wants an aligned one."""
    if x.numel() == 0:
        return x
    alignment = _operands.TMA_ALIGNMENT
    if x.data_ptr() % alignment:
        raise ValueError(f"{name} must start at an address aligned to {alignment} bytes")
    *outer, inner = (s if n > 1 else x.shape[3] for n, s in zip(x.shape, x.stride(), strict=True))
    if inner != 1 or any(stride * x.element_size() % alignment for stride in outer):
        raise ValueError(
            f"{name} must have a last stride of 1 and the others aligned to {alignment} bytes "
            f"(multiples of 8), not strides {x.stride()}"
        )
    return x.as_strided(x.shape, (*outer, 1)) if 1 in x.shape else x


def _require_hopper(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> None:
    if not q.is_cuda or k.device != q.device or v.device != q.device:
        raise ValueError(
            f"q, k and v must be on the same CUDA device, not {q.device}, {k.device} and {v.device}"
        )
    major, minor = torch.cuda.get_device_capability(q.device)
    if (major, minor) != (9, 0):
        raise ValueError(
            f"attention needs compute capability 9.0 (H100, H200), not {major}.{minor}"
        )
