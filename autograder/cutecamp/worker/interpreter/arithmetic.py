"""What Triton's interpreter lacks: BF16, whose bits it takes for integers, and libdevice."""

import math
import re
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
import triton.language as tl
from numpy.typing import NDArray
from triton.runtime.interpreter import InterpreterBuilder, ReduceScanOpInterface, TensorHandle

from cutecamp.errors import NotMeasured
from cutecamp.worker import job, tracebacks

_SAME_IN_NUMPY = "cbrt ceil copysign cos cosh exp exp2 expm1 fabs floor fmod hypot isfinite isinf"
_SAME_IN_NUMPY += " isnan log log10 log1p log2 rint signbit sin sinh sqrt tan tanh trunc"
_SAME_IN_NUMPY += " abs acos acosh asin asinh atan atan2 atanh pow"
_erfc = np.vectorize(math.erfc)
_LIBDEVICE: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in _SAME_IN_NUMPY.split()},
    "erf": np.vectorize(math.erf),
    "erfc": _erfc,
    "normcdf": lambda x: _erfc(-x / math.sqrt(2)) / 2,
    "exp10": lambda x: 10**x,
    "powi": np.power,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "rcp": lambda x: 1 / x,
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "divide": np.divide,
    "fma": lambda x, y, z: x * y + z,
    "saturate": lambda x: np.fmin(np.fmax(x, 0), 1),
}
"""Each is worked out in FP64 and rounded once, as the interpreter's own `tl.exp` is."""


def _widened(handle: Any) -> Any:
    if isinstance(handle, TensorHandle) and handle.dtype.scalar.is_bf16():
        return TensorHandle((handle.data.astype(np.uint32) << 16).view(np.float32), tl.float32)
    return handle


def _to_bfloat16(values: NDArray[Any], to_nearest: bool = True) -> TensorHandle:
    bits = values.astype(np.float32).view(np.uint32)
    if to_nearest:
        bits = bits + 0x7FFF + (bits >> 16 & 1)
    return TensorHandle(
        np.where(np.isnan(values), 0x7FFF, bits >> 16).astype(np.uint16), tl.bfloat16
    )


def _in_fp32(operation: Callable[..., TensorHandle]) -> Callable[..., TensorHandle]:
    @wraps(operation)
    def widened(builder: Any, *operands: Any) -> TensorHandle:
        wide = [_widened(operand) for operand in operands]
        result = operation(builder, *wide)
        narrow = any(ours is not theirs for ours, theirs in zip(wide, operands, strict=True))
        last = [x for x in operands if isinstance(x, TensorHandle)][-1]
        if narrow and last.dtype.scalar.is_bf16() and result.data.dtype == np.float32:
            return _to_bfloat16(result.data)
        return result

    return widened


def widen_reductions() -> None:
    apply = ReduceScanOpInterface.apply

    def widened(operation: Any, operand: Any) -> Any:
        if not (isinstance(operand, tl.tensor) and operand.dtype.is_bf16()):
            return apply(operation, operand)
        return apply(operation, operand.to(tl.float32)).to(tl.bfloat16)

    ReduceScanOpInterface.apply = widened


class Arithmetic(InterpreterBuilder):
    unary_op = _in_fp32(InterpreterBuilder.unary_op)
    ternary_op = _in_fp32(InterpreterBuilder.ternary_op)
    create_fma = _in_fp32(InterpreterBuilder.create_fma)
    create_dot = _in_fp32(InterpreterBuilder.create_dot)

    @_in_fp32
    def binary_op(self, lhs: TensorHandle, rhs: TensorHandle, op: Any) -> TensorHandle:
        result = super().binary_op(lhs, rhs, op)
        # The interpreter would give a comparison its operands' type, and broadcast it as that.
        return TensorHandle(result.data, tl.int1) if result.data.dtype == np.bool_ else result

    def get_bf16(self, value: float) -> TensorHandle:
        return _to_bfloat16(np.array([value]))

    def cast_impl(self, src: TensorHandle, dst_type: Any) -> TensorHandle:
        if dst_type.scalar.is_bf16():
            return _to_bfloat16(_widened(src).data)
        return super().cast_impl(_widened(src), dst_type)

    def create_fp_to_fp(self, src: TensorHandle, dst_type: Any, rounding_mode: Any) -> TensorHandle:
        if dst_type.scalar.is_bf16():
            wide = super().create_fp_to_fp(src, tl.float32, None) if src.dtype.is_fp8() else src
            return _to_bfloat16(wide.data, to_nearest="RTZ" not in str(rounding_mode))
        return super().create_fp_to_fp(_widened(src), dst_type, rounding_mode)

    def create_extern_elementwise(
        self, library: str, path: str, symbol: str, operands: list[Any], result: Any, pure: bool
    ) -> TensorHandle:
        # `__nv_fast_expf` and `__nv_fdiv_rn` are `exp` and `div`. `erf` keeps its own f.
        bare = re.sub(r"^__nv_(fast_)?|_rn$", "", symbol)
        for name in (bare, bare.removesuffix("f"), bare[1:], bare[1:-1]):
            if name in _LIBDEVICE and re.fullmatch(rf"[fd]?{name}[fd]?", bare):
                values = _LIBDEVICE[name](*(x.data.astype(np.float64) for x in operands))
                return self.cast_impl(TensorHandle(np.asarray(values), tl.float64), result)
        raise _needs_gpu(f"libdevice's `{symbol}`")

    def create_inline_asm(self, text: str, *_: Any) -> Any:
        if not re.fullmatch(r"griddepcontrol\.\w+; // dummy \$0", text):
            raise _needs_gpu("inline PTX")
        return _NoResult()  # It orders two launches, and here they never overlap.


class _NoResult:
    def get_result(self, _: int) -> TensorHandle:
        return TensorHandle(np.zeros(1, np.int32), tl.int32)


def _needs_gpu(what: str) -> NotMeasured:
    lines = tracebacks.point_at(job.places(), job.labels)[-1:]
    advice = "Check it on a GPU, or write this step with `tl`'s own functions."
    return NotMeasured("\n".join([f"Triton's interpreter can't run {what}:", *lines, advice]))
