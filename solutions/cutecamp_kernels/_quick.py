"""Calling an entry in a few microseconds, for operators that have checked their tensors.

`CompiledEntry` builds a Python object for every pointer, size and stride, at every call. Here they
cross as plain numbers, and TVM FFI has the DSL generate the code that unpacks them.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import cutlass.cute as cute
import torch
from cuda.bindings.driver import CUstream
from cutlass import AddressSpace, Float32, Int32, Int64
from cutlass.cute.runtime import make_fake_stream

from cutecamp_kernels import _disk_cache
from cutecamp_kernels._compiling import architecture, compile_jit, compiler
from cutecamp_kernels.launch import ELEMENT_TYPES, TensorType

Kind = TensorType | type | None
"""A tensor's type, `int` (64 bits), `float`, or None for an argument that is always None."""


class QuickEntry:
    """`entry(*arguments, stream)`, compiled for one GPU. A call checks nothing.

    With a `key` the kernel is kept on disk. Then `entry` must be the library's own code, and the
    key must say which, with every setting that is not in `types`.
    """

    def __init__(
        self,
        entry: Callable[..., None],
        types: Sequence[Kind],
        device: int,
        key: tuple[Any, ...] | None = None,
    ) -> None:
        self._device = device
        build = partial(compile_entry, entry, types)
        with torch.cuda.device(device), compiler(device):
            if key is None:
                self._compiled = build(f"--gpu-arch {architecture(device)}")
            else:
                self._compiled = _disk_cache.kernel(device, (*key, *types), build)

    def __call__(self, *arguments: Any) -> None:
        """Launch on the GPU's current stream."""
        if torch._C._cuda_getDevice() != self._device:
            with torch.cuda.device(self._device):
                return self(*arguments)
        # `torch.cuda` has public forms of both look-ups, which take several times as long.
        self._compiled(flatten(arguments), torch._C._cuda_getCurrentRawStream(self._device))


def flatten(arguments: Sequence[Any]) -> list[float]:
    numbers: list[float] = []
    for value in arguments:
        if value is None:
            continue
        if isinstance(value, torch.Tensor):
            numbers.append(value.data_ptr())
            numbers += value.shape
            numbers += value.stride()
        else:
            numbers.append(value)
    return numbers


def compile_entry(entry: Callable[..., None], types: Sequence[Kind], options: str) -> Any:
    """A function of `flatten(arguments)` and a stream. Needs no GPU."""

    @cute.jit
    def unpack_and_call(numbers: Any, stream: CUstream) -> None:
        entry(*_unflatten(types, iter(numbers)), stream)

    blanks = tuple(blank for kind in types for blank in _blanks(kind))
    options = f"--enable-tvm-ffi {options}"
    return compile_jit(unpack_and_call, blanks, make_fake_stream(), options=options)


def _blanks(kind: Kind) -> list[Any]:
    if isinstance(kind, TensorType):
        return [number(0) for number in (Int64, *[Int32] * kind.rank, *[Int64] * kind.rank)]
    return [] if kind is None else [Int64(0) if kind is int else Float32(0)]


def _unflatten(types: Sequence[Kind], numbers: Iterator[Any]) -> Iterator[Any]:
    for kind in types:
        if isinstance(kind, TensorType):
            element, address = ELEMENT_TYPES[kind.dtype], next(numbers)
            start = cute.make_ptr(element, address, AddressSpace.gmem, assumed_align=kind.alignment)
            shape, strides = (tuple(next(numbers) for _ in range(kind.rank)) for _ in range(2))
            yield kind.tensor(start, shape, strides)
        else:
            yield None if kind is None else next(numbers)
