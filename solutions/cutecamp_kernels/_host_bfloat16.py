"""BF16 in the DSL's host mode, on x86 processors that have no instruction for it.

There LLVM rounds to BF16 by calling `__truncsfbf2`, which the DSL does not ship and libgcc has
only since GCC 13, so compiling ends with "Symbols not found". `install` supplies it.
"""

import ctypes
import platform
import struct
from typing import Any

from cutlass.base_dsl.compiler import Compiler
from cutlass.cutlass_dsl import CuTeDSL

_SIGN, _INFINITY, _QUIET_NAN = 0x8000_0000, 0x7F80_0000, 0x7FC0
_ONE = 0x3F80_0000


def rounded(bits: int) -> int:
    """The bits of the BF16 number nearest to an FP32 number. A tie goes to the even one."""
    if bits & ~_SIGN > _INFINITY:
        return bits >> 16 | _QUIET_NAN
    return (bits + 0x7FFF + (bits >> 16 & 1)) >> 16


@ctypes.CFUNCTYPE(ctypes.c_float, ctypes.c_float)
def _truncsfbf2(value: float) -> Any:
    # A BF16 result is the low half of the register that returns a float. The high half is free:
    # 1.0's keeps the float normal, so that no conversion on the way back can flush it to zero.
    (bits,) = struct.unpack("I", struct.pack("f", value))
    return struct.unpack("f", struct.pack("I", _ONE | rounded(bits)))[0]


def install() -> None:
    """Offer the routine to all later host-mode code. Code that launches a kernel is left alone."""
    if platform.machine() != "x86_64":
        return
    make_engine = Compiler.jit

    def jit(self: Compiler, *arguments: Any, **options: Any) -> Any:
        engine = make_engine(self, *arguments, **options)
        if CuTeDSL._get_dsl().num_kernels == 0:
            engine.raw_register_runtime("__truncsfbf2", ctypes.cast(_truncsfbf2, ctypes.c_void_p))
        return engine

    Compiler.jit = jit
