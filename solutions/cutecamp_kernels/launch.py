"""Calling a `@cute.jit` entry on PyTorch tensors, compiled once for all shapes.

A tensor crosses as a pointer and a few integers. What the compiler may rely on (element type,
which mode is contiguous, alignment) is its `TensorType`; everything else is read at run time.
Compiling needs only the types, so it works on a machine with no GPU.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import cutlass
import cutlass.cute as cute
import torch
from cuda.bindings.driver import CUstream
from cutlass import Int32, Int64
from cutlass.cute.runtime import make_fake_stream, make_ptr

H100_SM_COUNT = 132

ELEMENT_TYPES = {
    torch.float16: cutlass.Float16,
    torch.bfloat16: cutlass.BFloat16,
    torch.float32: cutlass.Float32,
    torch.float8_e4m3fn: cutlass.Float8E4M3FN,
    torch.float8_e5m2: cutlass.Float8E5M2,
    torch.int32: cutlass.Int32,
}


def sm_count() -> int:
    """SMs of the current GPU. With none, an H100's, so that a kernel can still be compiled."""
    if not torch.cuda.is_available():
        return H100_SM_COUNT
    return int(torch.cuda.get_device_properties(torch.cuda.current_device()).multi_processor_count)


@dataclass(frozen=True)
class TensorType:
    """What is known about a tensor at compile time."""

    dtype: torch.dtype
    rank: int
    contiguous_mode: int | None
    """The mode whose stride is 1, if that is promised."""
    alignment: int
    """Bytes that divide the address and every other stride."""

    def pointer(self, address: int) -> cute.Pointer:
        element = ELEMENT_TYPES[self.dtype]
        return make_ptr(element, address, cute.AddressSpace.gmem, assumed_align=self.alignment)

    def tensor(
        self, pointer: cute.Pointer, shape: tuple[Int32, ...], strides: tuple[Int64, ...]
    ) -> cute.Tensor:
        multiple = self.alignment // self.dtype.itemsize
        stride = tuple(
            1 if mode == self.contiguous_mode else cute.assume(value, divby=multiple)
            for mode, value in enumerate(strides)
        )
        return cute.make_tensor(pointer, cute.make_layout(shape, stride=stride))


class CompiledEntry:
    """`entry(*arguments, stream)`, compiled. Each type is a `TensorType`, `int` or `float`."""

    def __init__(
        self, entry: Callable[..., None], types: Sequence[TensorType | type], options: str = ""
    ) -> None:
        self._types = tuple(types)
        blanks = tuple(
            _pack(kind, 0, (1,) * kind.rank, (1,) * kind.rank)
            if isinstance(kind, TensorType)
            else _scalar(kind, 0)
            for kind in self._types
        )

        @cute.jit
        def unpack_and_call(packed: tuple[Any, ...], stream: CUstream) -> None:
            entry(*_unpack(self._types, packed), stream)

        self.compiled = cute.compile(unpack_and_call, blanks, make_fake_stream(), options=options)

    def __call__(self, *arguments: Any) -> None:
        """Launch on PyTorch's current stream. The caller vouches that the types hold.

        An entry that launches no kernel runs on the CPU, and needs no GPU.
        """
        packed = tuple(
            _pack(kind, value.data_ptr(), value.shape, value.stride())
            if isinstance(kind, TensorType)
            else _scalar(kind, value)
            for kind, value in zip(self._types, arguments, strict=True)
        )
        stream = torch.cuda.current_stream().cuda_stream if self.compiled.kernel_info else 0
        self.compiled(packed, CUstream(stream))


def _pack(
    kind: TensorType, address: int, shape: Sequence[int], strides: Sequence[int]
) -> tuple[Any, ...]:
    return kind.pointer(address), tuple(map(Int32, shape)), tuple(map(Int64, strides))


def _scalar(kind: type, value: float) -> cutlass.Numeric:
    return Int32(value) if kind is int else cutlass.Float32(value)


def _unpack(types: Sequence[TensorType | type], packed: Sequence[Any]) -> list[Any]:
    return [
        kind.tensor(*value) if isinstance(kind, TensorType) else value
        for kind, value in zip(types, packed, strict=True)
    ]
