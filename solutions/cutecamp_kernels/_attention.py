"""`attention`: the fused Hopper kernels behind PyTorch's calling convention, as operators."""

import math
from typing import Any

import torch

from cutecamp_kernels import _operands
from cutecamp_kernels._dispatch import Operator, autocast
from cutecamp_kernels.attention_gradients.calling import backward
from cutecamp_kernels.fused_attention.calling import forward
from cutecamp_kernels.fused_attention.visibility import Causal

_SMALLEST_SCALE = 2.0**-100
_LARGEST_HEAD = 128

Tensors = tuple[torch.Tensor, ...]


def attention(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    causal: Causal = False,
    *,
    scale: float | None = None,
    key_lengths: torch.Tensor | None = None,
) -> torch.Tensor:
    """softmax(scale·q·kᵀ)·v on a GPU of capability 9.0. `scale` defaults to 1 / √head size.

    `q` is (batch, heads, queries, head size); `k` and `v` are (batch, key heads, keys, head size).
    Each key head serves `heads / key heads` neighbouring query heads. All are FP16 or all BF16, or
    cast to autocast's type. The head size is a multiple of 8, up to 128. The last dimension is
    contiguous; each address and every other stride is a multiple of 16 bytes.

    With `causal=True`, query i sees keys 0 to i, as with `is_causal` in PyTorch, even if the
    lengths differ. With `causal="lower_right"` the last query sees the last key, as new tokens on
    a cache do. `key_lengths` holds an integer for each batch entry, clamped to 0…keys: later keys
    and values are never read, and "the last key" is the one before that length. A query that
    sees no key gives zeros.

    If `q` is a transposed view of a (batch, length, heads, size) tensor, so is the result, and
    nothing is copied on the way in or out. Otherwise the result is contiguous.

    Kernels are compiled when first needed, for one type, mask and `scale` but for all lengths.
    It works under `torch.compile` and in CUDA graphs. The gradient of `q` is summed in an order
    that varies, unless `torch.use_deterministic_algorithms` is on.

    Raises:
        ValueError: the input breaks one of these rules.
        NotImplementedError: a second or forward-mode derivative is taken.
    """
    q, k, v = autocast(q, k, v)
    lower_right = isinstance(causal, str) and causal == "lower_right"
    arguments = q, k, v, True if lower_right else causal, scale, key_lengths, lower_right
    _check(*arguments)
    if scale is not None and scale < _SMALLEST_SCALE:
        # The kernel takes the largest score for the largest weight, so its scale is positive.
        q, scale = (-q, -scale) if scale < -_SMALLEST_SCALE else (q * 0, None)
        arguments = q, k, v, arguments[3], scale, key_lengths, lower_right
    out: torch.Tensor = _operator(*arguments)
    return out


def _attend(q: torch.Tensor, *rest: Any, log_sums: torch.Tensor | None = None) -> torch.Tensor:
    k, v, causal, scale, lengths, lower_right = rest
    out = _new_like(q)
    operands = _for_tma("q", q), _for_tma("k", k), _for_tma("v", v)
    scale = _scale(scale, q)
    _operands.require_gpu("attention", q, hopper=True)
    if q.numel() == 0 or k.numel() == 0:
        return out.zero_()
    forward(*operands, out, lengths, log_sums, _mask(causal, lower_right), scale)
    return out


def _attend_and_keep(q: torch.Tensor, *rest: Any) -> Tensors:
    log_sums = _new_log_sums(q)
    if rest[0].numel() == 0:
        log_sums.fill_(-math.inf)
    return _attend(q, *rest, log_sums=log_sums), log_sums


def _differentiate(d_out: torch.Tensor, out: torch.Tensor, log_sums: Any, *rest: Any) -> Tensors:
    q, k, v, causal, scale, lengths, lower_right = rest
    _operands.require_gpu("attention", q, hopper=True)
    results = dq, dk, dv = _new_like(q), _new_like(k), _new_like(v)
    if q.numel() == 0 or k.numel() == 0:
        return dq.zero_(), dk.zero_(), dv.zero_()
    if lengths is not None:
        dk.zero_()
        dv.zero_()
    if not _suits_tma(d_out):
        d_out = d_out.clone(memory_format=torch.contiguous_format)
    named = {"q": q, "k": k, "v": v, "out": out, "the gradient": d_out}
    saved = [*(_for_tma(name, x) for name, x in named.items()), log_sums.contiguous()]
    backward(saved, results, lengths, _mask(causal, lower_right), _scale(scale, q))
    return results


class _Recorded(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Any:
        q, k, v, ctx.causal, ctx.scale, lengths, ctx.lower_right = arguments
        out, log_sums = _keeping_operator(*arguments)
        ctx.save_for_backward(out, log_sums, q, k, v, lengths)
        return out

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        *saved, lengths = ctx.saved_tensors
        options = ctx.causal, ctx.scale, lengths, ctx.lower_right
        return *_backward_operator(gradients[0], *saved, *options), *[None] * len(options)


def _mask(causal: bool, lower_right: bool) -> Causal:
    return "lower_right" if causal and lower_right else causal


def _scale(scale: float | None, q: torch.Tensor) -> float:
    if scale is not None and not _SMALLEST_SCALE <= scale < 1 / _SMALLEST_SCALE:
        raise ValueError(f"scale must be finite, and positive for the bare operator, not {scale}")
    return q.shape[3] ** -0.5 if scale is None else float(scale)


def _new_like(x: torch.Tensor, *_: Any) -> torch.Tensor:
    strides = x.stride()
    if strides[1] < strides[2]:
        heads, length, size = x.shape[1:]
        return x.new_empty_strided(x.shape, (length * heads * size, size, heads * size, 1))
    return torch.empty_like(x, memory_format=torch.contiguous_format)


def _new_log_sums(q: torch.Tensor) -> torch.Tensor:
    return q.new_empty(q.shape[:3], dtype=torch.float32)


def _check(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, *options: Any) -> None:
    causal, scale, lengths, _ = options
    _operands.require_dense(q=q, k=k, v=v)
    _operands.require_types("q and k", q, k)
    _operands.require_types("q and v", q, v)
    if not isinstance(causal, bool):
        raise ValueError(f'causal must be True or False, or "lower_right", not {causal!r}')
    if scale is not None and not isinstance(scale, _operands.NUMBERS):
        raise ValueError(f"scale must be a Python number or None, not a {type(scale).__name__}")
    shapes = {"q": q.shape, "k": k.shape, "v": v.shape}
    for name, shape in shapes.items():
        if len(shape) != 4:
            raise ValueError(
                f"{name} must be (batch, heads, length, head size), not {tuple(shape)}"
            )
    if shapes["k"] != shapes["v"]:
        raise ValueError(f"k and v must have one shape, not {tuple(k.shape)} and {tuple(v.shape)}")
    (batch, heads, queries, size), (key_batch, key_heads, keys, key_size) = shapes["q"], shapes["k"]
    if batch != key_batch or size != key_size:
        raise ValueError(
            f"q and k must agree in batch and head size, not {tuple(q.shape)} and {tuple(k.shape)}"
        )
    if (heads % key_heads if key_heads else heads) != 0:
        raise ValueError(f"q's {heads} heads must be a multiple of k's {key_heads}")
    if size % 8 != 0 or size < 8 or size > _LARGEST_HEAD:
        raise ValueError(f"the head size must be a multiple of 8 up to {_LARGEST_HEAD}, not {size}")
    if queries > _operands.MAX_EXTENT or keys > _operands.MAX_EXTENT:
        raise ValueError(f"a length must be at most {_operands.MAX_EXTENT}")
    if lengths is not None:
        _operands.require_dense(key_lengths=lengths)
        if lengths.dtype not in (torch.int32, torch.int64) or lengths.shape != (batch,):
            raise ValueError(
                f"key_lengths must be int32 or int64 of shape (batch,) = ({batch},), "
                f"not {lengths.dtype} {tuple(lengths.shape)}"
            )
    _operands.require_one_device(q=q, k=k, v=v, key_lengths=lengths)


def _check_backward(d_out: torch.Tensor, out: torch.Tensor, log_sums: Any, *rest: Any) -> None:
    _check(*rest)
    q = rest[0]
    _operands.require_one_device(q=q, d_out=d_out, out=out, log_sums=log_sums)
    if any(x.shape != q.shape or x.dtype != q.dtype for x in (d_out, out)):
        raise ValueError("out and its gradient must have q's shape and type")
    if log_sums.shape != q.shape[:3] or log_sums.dtype != torch.float32:
        raise ValueError("log_sums must be float32 of shape (batch, heads, queries)")


def _suits_tma(x: torch.Tensor) -> bool:
    batch, head, row, step = x.stride()
    return (
        step == 1 and (batch | head | row) % 8 == 0 and x.data_ptr() % _operands.TMA_ALIGNMENT == 0
    )


def _for_tma(name: str, x: torch.Tensor) -> torch.Tensor:
    """PyTorch gives a dimension of size 1 any stride it likes; TMA wants an aligned one."""
    if _suits_tma(x) or x.numel() == 0:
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
    return x.as_strided(x.shape, (*outer, 1))


def _flops(q: torch.Size, k: torch.Size, *_: Any, **__: Any) -> int:
    """Two products. Masked scores count too, as they do for `scaled_dot_product_attention`."""
    return 4 * math.prod(q) * k[2]


_INPUTS = (
    "Tensor q, Tensor k, Tensor v, bool causal=False, float? scale=None, "
    "Tensor? key_lengths=None, bool lower_right=False"
)
_operator = Operator(
    f"attention({_INPUTS}) -> Tensor",
    check=_check,
    launch=_attend,
    shapes=_new_like,
    record=_Recorded.apply,
    flops=_flops,
)
_keeping_operator = Operator(
    f"attention_with_log_sums({_INPUTS}) -> (Tensor, Tensor)",
    check=_check,
    launch=_attend_and_keep,
    shapes=lambda q, *_: (_new_like(q), _new_log_sums(q)),
    flops=_flops,
)
_backward_operator = Operator(
    f"attention_backward(Tensor d_out, Tensor out, Tensor log_sums, {_INPUTS})"
    " -> (Tensor, Tensor, Tensor)",
    check=_check_backward,
    launch=_differentiate,
    shapes=lambda *arguments: tuple(map(_new_like, arguments[3:6])),
    flops=lambda *shapes, **_: _flops(*shapes[3:5]) * 5 // 2,
)
