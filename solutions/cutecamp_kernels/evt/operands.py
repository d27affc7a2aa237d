"""The rules that `gemm`'s operands must keep, and the types that they are compiled for."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import torch
from cutlass import Float32

from cutecamp_kernels import _operands
from cutecamp_kernels._dispatch import has_tangent
from cutecamp_kernels._quick import Kind
from cutecamp_kernels.evt.signature import FP8, TYPES, Given, Use
from cutecamp_kernels.launch import ELEMENT_TYPES, TensorType

OUT = 2
"""The position of `out`. Before it come `a` and `b`, and after it the tree's arguments."""


def facts(value: Any) -> object:
    """All that `describe`, `require_product` and `type_of` look at."""
    if not isinstance(value, torch.Tensor) or value.layout is not torch.strided or value.is_nested:
        return type(value)
    return value.dtype, value.shape, value.stride(), value.device, value.data_ptr() % 16


def describe(name: str, value: Any) -> Given:
    """What a tree is checked against."""
    if isinstance(value, Real):
        return Given(Float32, None)
    if not isinstance(value, torch.Tensor) or value.layout != torch.strided or value.is_nested:
        raise ValueError(f"`{name}` must be a dense torch.Tensor or a number")
    return Given(ELEMENT_TYPES.get(value.dtype, value.dtype), tuple(value.shape))


def require_product(a: torch.Tensor, b: torch.Tensor, out: torch.Tensor | None) -> None:
    _operands.require_dense(a=a, b=b, **({} if out is None else {"out": out}))
    _operands.require_types("a and b", a, b)
    fitting = (a.ndim, b.ndim) == (2, 2) and a.shape[1] == b.shape[1]
    if not fitting or (out is not None and out.shape != (len(a), len(b))):
        shapes = ", ".join(str(tuple(x.shape)) for x in (a, b, out) if x is not None)
        raise ValueError(f"a, b and out must be (M, K), (N, K) and (M, N), not {shapes}")
    _operands.require_sizes(len(a), *b.shape)
    if out is not None and ELEMENT_TYPES.get(out.dtype) not in TYPES:
        raise ValueError(f"out must be FP32, FP16, BF16 or FP8, not {out.dtype}")
    if b.device != a.device or a.device.type not in ("cpu", "cuda"):
        raise ValueError(f"a and b must share a GPU or the CPU, not {a.device} and {b.device}")


def type_of(name: str, value: Any, use: Use, device: torch.device, fp8: bool) -> Kind:
    if not isinstance(value, torch.Tensor):
        return None if value is None else float
    if value.device != device:
        raise ValueError(f"`{name}` must be on {device}, not on {value.device}")
    if ELEMENT_TYPES[value.dtype] in FP8 and not fp8:
        raise ValueError(f"`{name}` is FP8, which needs a Hopper GPU")
    wide = min((1 if use.extent == "MH" else 8) * value.itemsize, _operands.TMA_ALIGNMENT)
    aligned = value.data_ptr() % wide == 0
    if len(use.extent) < 2:
        if not value.is_contiguous():
            raise ValueError(f"`{name}` must be contiguous, not of stride {value.stride()}")
        alignment = wide if aligned and use == ("N", False) else value.itemsize
        return TensorType(value.dtype, 1, 0, alignment)
    if value.numel():
        pitch, step = (_operands.for_tma(value, 1) if value.stride(1) == 1 else value).stride()
        if not (aligned and step == 1 and pitch * value.itemsize % wide == 0):
            raise ValueError(f"`{name}` must be row-major, with every row aligned to {wide} bytes")
        if use.written and pitch < value.shape[1]:
            raise ValueError(f"`{name}` is written, so its rows must not overlap")
    return TensorType(value.dtype, 2, 1, wide)


def as_passed(value: Any, kind: Any) -> Any:
    """The value in the form that its type promises."""
    if kind is None or kind is float:
        return None if value is None else float(value)
    if kind.rank == 2:
        return _operands.for_tma(value, kind.contiguous_mode)
    return value if value.ndim == 1 else value.view(-1)


def readable(name: str, value: Any) -> Any:
    """The value, or a copy that a kernel can read."""
    if not isinstance(value, torch.Tensor):
        return value
    if has_tangent(value):
        raise NotImplementedError(f"`{name}` has a tangent, but `evt.gemm` has no gradient")
    value = value.resolve_neg() if value.is_neg() else value
    _operands.require_memory(f"`{name}`", value)
    return value


def require_writable(
    position: int, names: Sequence[str], values: Sequence[Any], uses: Sequence[Use | None]
) -> None:
    """What is written overlaps nothing, except that `out` may be a matrix that the tree loads."""
    x, name = values[position], names[position]
    if x.is_neg():
        raise ValueError(f"`{name}` is written, so it must not be a negated view")
    if x.requires_grad and torch.is_grad_enabled():
        raise ValueError(
            f"`{name}` is written, but requires a gradient, which `evt.gemm` does not record"
        )
    for other, y in enumerate(values):
        if other == position or not isinstance(y, torch.Tensor) or not _operands.overlap(x, y):
            continue
        if not (position == OUT and uses[other] == ("MN", False) and _coincide(x, y)):
            raise ValueError(
                f"`{name}` is written, so it must not overlap `{names[other]}`. Only `out` may "
                "be, element for element, a matrix that the tree loads"
            )


def _coincide(x: torch.Tensor, y: torch.Tensor) -> bool:
    same_rows = len(x) == 1 or x.stride(0) == y.stride(0)
    return same_rows and (x.data_ptr(), x.itemsize) == (y.data_ptr(), y.itemsize)
