"""Test tensors, laid out so that a kernel's mistakes leave marks.

Each operand sits in the middle of a larger storage. The guard bands round it, the gaps that its
strides leave, and all of an output start as NaNs with a recognizable payload. A stray load then
spoils the result, a stray store changes a guard, and an unwritten element keeps its payload.
"""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from cutecamp_tools import fp8_model

Array = NDArray[Any]

_DRAWN = 4_000_037
"""A larger input repeats its values. This is a prime, so no two of its rows or tiles are alike."""
_GUARD_ROWS = 256
_GUARD_LIMIT = 2**21
_BITS: dict[str, Any] = {
    "float16": np.int16,
    "bfloat16": np.int16,
    "float32": np.int32,
    "int32": np.int32,
}
_POISON = {"float16": 0x7EAD, "bfloat16": 0x7FDA, "float32": 0x7FC0DEAD, "int32": 0x7EADBEED}
EPSILON = {"float16": 2.0**-10, "bfloat16": 2.0**-7, "float32": 2.0**-23, "int32": 0.0}
_FROM_HALF: Array = np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)
"""Looking up is quicker than NumPy's conversion."""
_FP8 = {"float8_e4m3fn": "e4m3", "float8_e5m2": "e5m2"}
_BITS |= dict.fromkeys(_FP8, np.int8)
_POISON |= dict.fromkeys(_FP8, 0x7F)
EPSILON |= {"float8_e4m3fn": 2.0**-4, "float8_e5m2": 2.0**-3}


@dataclass(frozen=True)
class Operand:
    name: str
    shape: tuple[int, ...]
    dtype: str = "float16"
    role: Literal["in", "out", "inout"] = "in"
    strides: tuple[int, ...] | None = None
    """In elements. Row-major if None."""
    alignment: int | None = None
    """For a CuTe answer: promises the compiler that one stride is 1, and that the address and the
    other strides are multiples of this many bytes."""
    values: Array | None = None
    """Standard normal if None."""


@dataclass(frozen=True)
class Case:
    """One call of the answer. Each case should add one difficulty to those before it."""

    label: str
    arguments: tuple[Operand | int | float, ...]
    suspect: str = ""
    """What is probably wrong with an answer that first fails here."""


class Guarded:
    """An operand in its storage, as raw bits."""

    def __init__(self, operand: Operand, rng: np.random.Generator) -> None:
        self.operand = operand
        shape = operand.shape
        self.strides = operand.strides or tuple(
            math.prod(shape[i + 1 :]) for i in range(len(shape))
        )
        guard = min(_GUARD_ROWS * max(self.strides) + 8192, _GUARD_LIMIT)
        self.offset = guard + -guard % 256
        self.span = 1 + sum((n - 1) * stride for n, stride in zip(shape, self.strides, strict=True))
        # Inputs get another payload, so that copying a guard over a guard still changes it.
        self.poison = _POISON[operand.dtype] + (operand.role == "in")
        if operand.dtype in _FP8 and operand.role == "in":
            self.poison = -1  # E4M3's only other NaN.
        self.storage = np.full(self.span + 2 * self.offset, self.poison, _BITS[operand.dtype])
        if operand.role != "out":
            if operand.values is None:
                drawn = rng.standard_normal(min(math.prod(shape), _DRAWN), dtype=np.float32)
                bits = np.resize(_to_bits(drawn, operand.dtype), shape)
            else:
                bits = _to_bits(operand.values, operand.dtype)
            self.inside(self.storage)[...] = bits

    def inside(self, storage: Array) -> Array:
        """The operand's own elements, as a view of this or another storage of the same size."""
        strides = [stride * storage.itemsize for stride in self.strides]
        return np.lib.stride_tricks.as_strided(storage[self.offset :], self.operand.shape, strides)

    def values(self, storage: Array) -> Array:
        bits = np.ascontiguousarray(self.inside(storage))
        if self.operand.dtype == "bfloat16":
            return (bits.astype(np.int32) << 16).view(np.float32)
        if self.operand.dtype in _FP8:
            return np.asarray(fp8_model.values(_FP8[self.operand.dtype])[bits.view(np.uint8)])
        if self.operand.dtype == "float16":
            return _FROM_HALF[bits.view(np.uint16)]
        return bits.view(self.operand.dtype)

    def message(self) -> dict[str, Any]:
        """What `cutecamp.worker.tasks.tensors.Buffer` receives."""
        fields = ("name", "shape", "dtype", "role", "alignment")
        placed = {"strides": self.strides, "offset": self.offset, "storage": self.storage}
        return {name: getattr(self.operand, name) for name in fields} | placed


class Call:
    """A case with its inputs drawn."""

    def __init__(self, case: Case, rng: np.random.Generator) -> None:
        self.case = case
        self._items = [Guarded(x, rng) if isinstance(x, Operand) else x for x in case.arguments]
        self.tensors = [item for item in self._items if isinstance(item, Guarded)]

    def message(self) -> list[Any]:
        return [item.message() if isinstance(item, Guarded) else item for item in self._items]

    def inputs(self) -> list[Any]:
        """The arguments that the answer reads, in order, exactly as it sees them."""
        return [
            item.values(item.storage) if isinstance(item, Guarded) else item
            for item in self._items
            if not (isinstance(item, Guarded) and item.operand.role == "out")
        ]


def _to_bits(values: Array, dtype: str) -> Array:
    if dtype in _FP8:
        return fp8_model.encode(values, _FP8[dtype]).view(np.int8)
    if dtype != "bfloat16":
        return np.asarray(values).astype(dtype).view(_BITS[dtype])  # type: ignore[no-any-return]
    bits = np.asarray(values, np.float32).view(np.uint32)
    nearest_even = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    return np.asarray(nearest_even.astype(np.uint16).view(np.int16))
