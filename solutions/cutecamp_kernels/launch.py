"""Calling a `@cute.jit` entry on PyTorch tensors, compiled once for all shapes.

A tensor crosses as a pointer and a few integers. What the compiler may rely on (element type,
which mode is contiguous, alignment) is its `TensorType`; everything else is read at run time.
Compiling needs only the types, so it works on a machine with no GPU.
"""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import cutlass
import cutlass.cute as cute
import torch
from cuda.bindings.driver import CUstream
from cutlass import Int32, Int64
from cutlass.cute.runtime import make_fake_stream, make_ptr

from cutecamp_kernels import _compiling, _host_bfloat16, _operands

H100_SM_COUNT = 132

ELEMENT_TYPES = {
    torch.float16: cutlass.Float16,
    torch.bfloat16: cutlass.BFloat16,
    torch.float32: cutlass.Float32,
    torch.float8_e4m3fn: cutlass.Float8E4M3FN,
    torch.float8_e5m2: cutlass.Float8E5M2,
    torch.int32: cutlass.Int32,
    torch.int64: cutlass.Int64,
}
_INT32 = range(-(2**31), 2**31)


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
        return make_ptr(element, address, cutlass.AddressSpace.gmem, assumed_align=self.alignment)

    def tensor(
        self, pointer: cute.Pointer, shape: tuple[Int32, ...], strides: tuple[Int64, ...]
    ) -> cute.Tensor:
        multiple = self.alignment // self.dtype.itemsize
        stride = tuple(
            1 if mode == self.contiguous_mode else cute.assume(value, divby=multiple)
            for mode, value in enumerate(strides)
        )
        return cute.make_tensor(pointer, cute.make_layout(shape, stride=stride))

    def strides_of(self, name: str, tensor: Any) -> list[int]:
        """The strides to pass. Raises `ValueError` unless `tensor` is of this type."""
        _operands.require_memory(name, tensor)
        shape, strides = tuple(tensor.shape), list(tensor.stride())
        if tensor.dtype != self.dtype or len(shape) != self.rank:
            raise ValueError(
                f"{name} must be {self.dtype} of rank {self.rank}, as it was compiled, "
                f"not {tensor.dtype} of shape {shape}"
            )
        if any(size not in _INT32 for size in shape):
            raise ValueError(f"{name} must have sizes that fit 32 bits, not shape {shape}")
        if tensor.data_ptr() % self.alignment:
            raise ValueError(f"{name} must start at an address aligned to {self.alignment} bytes")
        multiple = max(self.alignment // self.dtype.itemsize, 1)
        for mode, stride in enumerate(strides):
            contiguous = mode == self.contiguous_mode
            if stride == 1 if contiguous else stride % multiple == 0:
                continue
            if shape[mode] == 1 or 0 in shape:  # PyTorch gives such a mode any stride it likes.
                strides[mode] += -stride % multiple
                continue
            rule = "1" if contiguous else f"a multiple of {multiple} ({self.alignment} bytes)"
            raise ValueError(
                f"{name} must have a stride of {rule} in mode {mode}, as it was compiled, not "
                f"strides {tensor.stride()}. Pass a copy, or compile for this layout too"
            )
        return strides


class CompiledEntry:
    """`entry(*arguments, stream)`, compiled. Each type is a `TensorType`, `int` or `float`.

    A type of None is for an argument that is always None.
    It is compiled for the current GPU, unless `CUTE_DSL_ARCH` or `options` names an architecture.
    """

    def __init__(
        self,
        entry: Callable[..., None],
        types: Sequence[TensorType | type | None],
        options: str = "",
    ) -> None:
        self._types = tuple(types)
        self._device: torch.device | None = None
        blanks = tuple(
            _pack(kind, 0, (1,) * kind.rank, (1,) * kind.rank)
            if isinstance(kind, TensorType)
            else kind and _scalar(kind, 0)
            for kind in self._types
        )

        @cute.jit
        def unpack_and_call(packed: tuple[Any, ...], stream: CUstream) -> None:
            entry(*_unpack(self._types, packed), stream)
            _finish()

        # Until CUDA has started, the current GPU is the first, which is the DSL's own choice.
        chosen = torch.cuda.is_initialized() and "CUTE_DSL_ARCH" not in os.environ
        with _compiling.compiler(torch.cuda.current_device() if chosen else None):
            stream = make_fake_stream()
            self.compiled = _compiling.compile_jit(unpack_and_call, blanks, stream, options=options)

    def __call__(self, *arguments: Any) -> None:
        """Launch on PyTorch's current stream. An entry that launches no kernel runs on the CPU.

        This is a bare launch: autograd does not see it, and sizes are the entry's business.

        Raises:
            ValueError: an argument is not of the type that it was compiled for.
        """
        if len(arguments) != len(self._types):
            raise ValueError(f"the entry takes {len(self._types)} arguments, not {len(arguments)}")
        packed = tuple(
            _checked(f"argument {number}", kind, value)
            for number, (kind, value) in enumerate(zip(self._types, arguments, strict=True), 1)
        )
        devices = {value.device for value in arguments if isinstance(value, torch.Tensor)}
        if not self.compiled.kernel_info:
            _require_device(devices, torch.device("cpu"), "launches no kernel")
            self.compiled(packed, CUstream(0))
            return
        if any(device.type != "cuda" for device in devices):
            _require_device(devices, torch.device("cuda"), "launches a kernel")
        device = self._device or next(iter(devices), None) or torch.device("cuda")
        _require_device(devices, device, "is loaded on one GPU")
        self._device = device
        with torch.cuda.device(device):
            self.compiled(packed, CUstream(torch.cuda.current_stream().cuda_stream))


def _finish() -> None:
    if not _compiling.traced_a_kernel():
        _host_bfloat16.link()


def _require_device(devices: set[torch.device], wanted: torch.device, reason: str) -> None:
    if devices - {wanted}:
        found = " and ".join(sorted(map(str, devices)))
        raise ValueError(f"the entry {reason}, so its tensors must be on {wanted}, not on {found}")


def _checked(name: str, kind: TensorType | type | None, value: Any) -> Any:
    if isinstance(kind, TensorType):
        strides = kind.strides_of(name, value)
        return _pack(kind, value.data_ptr(), value.shape, strides)
    if kind is None:
        if value is not None:
            raise ValueError(f"{name} must be None, as it was compiled")
        return None
    if kind is int and not (isinstance(value, Integral) and int(value) in _INT32):
        raise ValueError(f"{name} must be an integer that fits 32 bits, not {value!r}")
    if not isinstance(value, Real):
        raise ValueError(f"{name} must be a Python number, not a {type(value).__name__}")
    return _scalar(kind, value)


def _pack(
    kind: TensorType, address: int, shape: Sequence[int], strides: Sequence[int]
) -> tuple[Any, ...]:
    return kind.pointer(address), tuple(map(Int32, shape)), tuple(map(Int64, strides))


def _scalar(kind: type, value: Any) -> cutlass.Numeric:
    return Int32(int(value)) if kind is int else cutlass.Float32(float(value))


def _unpack(types: Sequence[TensorType | type | None], packed: Sequence[Any]) -> list[Any]:
    return [
        kind.tensor(*value) if isinstance(kind, TensorType) else value
        for kind, value in zip(types, packed, strict=True)
    ]
