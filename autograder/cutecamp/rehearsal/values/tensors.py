"""Pointers and tensors: views of a memory, which may differ from lane to lane."""

from dataclasses import dataclass, replace
from typing import Any

import cutlass
import cutlass.cute as cute
import numpy as np

from cutecamp.rehearsal.findings import Line, NotFollowed, Slip
from cutecamp.rehearsal.machine.memory import UNSET, Addresses, Global, Memory, Registers, Shared
from cutecamp.rehearsal.machine.threads import Mask, now
from cutecamp.rehearsal.terms import LEDGER, Cells
from cutecamp.rehearsal.values.layouts import Layout, Swizzle, leaves, size_of
from cutecamp.rehearsal.values.numbers import Data, Int, data, integer, lanes_of, raw

RADIX = 2**15
"""A coordinate tensor's offsets hold one digit of this base for each mode."""


@dataclass(frozen=True)
class Coordinates:
    """What an identity tensor points into. A `rank` of 0 gives integers, and not tuples."""

    rank: int

    def unpack(self, packed: Any) -> list[Any]:
        digits = []
        for _ in range(self.rank - 1):
            digits.append((packed + RADIX // 2 & RADIX - 1) - RADIX // 2)
            packed = (packed - digits[-1]) // RADIX
        return [*digits, packed]


@dataclass(eq=False, slots=True)
class Pointer:
    memory: Any
    offset: Any
    """In elements: one number, or one for each lane."""
    dtype: Any
    swizzle: Swizzle | None = None
    cuts: tuple[Line, ...] = ()
    """The learner's lines that led from the whole tensor to this part of it."""
    share: tuple[Any, int] | None = None
    """After `tma_partition`: which slice of a tile this block moves, and of how many."""

    def moved(self, offset: Any) -> "Pointer":
        cuts = self.cuts + tuple(x for x in LEDGER.place.lines[-2:] if x not in self.cuts)
        total = self.offset + offset
        return Pointer(self.memory, total, self.dtype, self.swizzle, cuts, self.share)

    def __add__(self, offset: Any) -> "Pointer":
        return self.moved(lanes_of(offset))

    __radd__ = __add__

    def __sub__(self, offset: Any) -> "Pointer":
        return self.moved(-lanes_of(offset))

    @property
    def value_type(self) -> Any:
        return self.dtype

    @property
    def memspace(self) -> Any:
        spaces = {Global: "gmem", Shared: "smem", Registers: "rmem"}
        return getattr(cutlass.AddressSpace, spaces[type(self.memory)])

    def align(self, min_align: int) -> "Pointer":
        if np.any(self.offset * self.dtype.width % (8 * min_align)):
            raise NotFollowed("a pointer that `align` moves")
        return self


@dataclass(eq=False, slots=True)
class Tensor:
    iterator: Pointer
    layout: Layout
    guessed: bool = False
    """Whether the DSL laid it out for sizes that in a kernel are known only at run time."""

    @property
    def shape(self) -> Any:
        return self.layout.shape

    @property
    def stride(self) -> Any:
        return self.layout.stride

    @property
    def element_type(self) -> Any:
        return self.iterator.dtype

    dtype = element_type

    @property
    def memspace(self) -> Any:
        return self.iterator.memspace

    @property
    def leading_dim(self) -> int | None:
        return next((i for i, stride in enumerate(self.stride) if stride == 1), None)

    @property
    def memory(self) -> Any:
        return self.iterator.memory

    def view(self, offset: Any, layout: Layout) -> "Tensor":
        return Tensor(self.iterator.moved(offset), layout, self.guessed)

    def __getitem__(self, coordinate: Any) -> Any:
        offset, rest = self._at(coordinate)
        if rest:
            return self.view(offset, rest)
        if isinstance(self.memory, Coordinates):
            digits = tuple(map(integer, self.memory.unpack(self.iterator.offset + offset)))
            return digits if self.memory.rank else digits[0]
        cells = self.view(offset, _ONE).read()
        if not self.memory.integer:
            return Data(cells, self.dtype)
        mask = now.team.mask
        if ((cells if mask is None else cells[mask]) == UNSET).any():
            raise NotFollowed(f"a read of integers in {self.memory} that nothing has set")
        return integer(cells[:, 0], self.dtype)

    def __setitem__(self, coordinate: Any, value: Any) -> None:
        offset, rest = self._at(coordinate)
        self.view(offset, rest or _ONE).store(value)

    def __iter__(self) -> Any:
        raise NotFollowed("a loop over a tensor")

    def load(self) -> Data:
        if self.memory.integer:
            raise NotFollowed("a vector of integers")
        return Data(self.read(), self.dtype, self.shape)

    def store(self, value: Any) -> None:
        if self.memory.integer:
            self.write(np.reshape(lanes_of(value), (-1, 1)))
        else:
            if isinstance(value, Data) and value.dtype.is_float != self.dtype.is_float:
                raise NotFollowed("a store that converts between integers and data")
            self.write(data(value).cells)

    fill = store

    def addresses(self) -> Addresses:
        """(lanes or 1, cells). An element wider than the memory's own takes several cells."""
        pointer, memory = self.iterator, self.memory
        if not isinstance(memory, Memory):
            raise NotFollowed("data moved through a tensor of coordinates")
        if isinstance(memory, Shared):
            if memory.swizzle is ...:
                memory.swizzle = pointer.swizzle
            if memory.swizzle != pointer.swizzle:
                raise NotFollowed(f"two different swizzles of {memory}")
        offset = pointer.offset
        lanes = offset[:, None] if type(offset) is np.ndarray else offset
        addresses: Addresses = lanes + self.layout.offsets()[None]
        now.spend(2 + addresses.size // 2048)
        if pointer.dtype.width == memory.width:
            return addresses
        if memory.integer or pointer.dtype.is_float or pointer.dtype.width % memory.width:
            raise NotFollowed(f"{memory} seen as another type")
        cells = pointer.dtype.width // memory.width
        addresses = addresses[..., None] * cells + np.arange(cells)
        return np.asarray(addresses.reshape(len(addresses), -1))

    def read(self, on: Mask | None = None) -> Cells:
        try:
            cells: Cells = self.memory.read(self.addresses(), active(on))
        except Slip as slip:
            slip.related += self.iterator.cuts
            raise
        return cells if self.memory.integer else LEDGER.move(cells, self.iterator.cuts)

    def write(self, cells: Cells, on: Mask | None = None) -> None:
        addresses, memory = self.addresses(), self.memory
        if not memory.integer:
            cells = LEDGER.move(cells, self.iterator.cuts)
        try:
            memory.write(addresses, active(on), cells)
        except Slip as slip:
            slip.related += self.iterator.cuts
            raise

    def _at(self, coordinate: Any) -> tuple[Any, Layout | None]:
        coordinate = raw(coordinate)
        if self.guessed:
            _require_no_guess(coordinate, self.shape)
        return self.layout.at(coordinate)


_ONE = Layout(1, 0)


def _require_no_guess(coordinate: Any, shape: Any) -> None:
    """The DSL gives a mode of size 1 a stride of 0, but only if it knows the size."""
    if isinstance(coordinate, tuple) and isinstance(shape, tuple):
        for part in zip(coordinate, shape, strict=True):
            _require_no_guess(*part)
    elif coordinate is not None and leaves(shape)[-1] == 1:
        mask, past = now.team.mask, np.asarray(leaves(coordinate)[0]) >= size_of(shape)
        if (past if mask is None or not past.ndim else past[mask]).any():
            raise NotFollowed("an index past the end of this view")


def active(on: Mask | None) -> Mask | None:
    """Of (lanes, elements), those that the open branches and a predicate both allow."""
    mask = now.team.mask
    if mask is None:
        return on
    return mask[:, None] if on is None else on & mask[:, None]


def identity(shape: Any) -> Tensor:
    flat = leaves(shape)
    if (
        len(flat) > 4
        or max(flat) > RADIX // 4
        or (isinstance(shape, tuple) and tuple(flat) != shape)
    ):
        raise NotFollowed(f"the coordinates of a tensor of shape {shape}")
    if not isinstance(shape, tuple):
        return Tensor(Pointer(Coordinates(0), 0, cute.Int32), Layout(shape, 1))
    strides = tuple(RADIX**mode for mode in range(len(shape)))
    return Tensor(Pointer(Coordinates(len(shape)), 0, cute.Int32), Layout(shape, strides))


def registers(layout: Layout, dtype: Any) -> Tensor:
    memory = Registers(int(layout.offsets().max()) + 1, dtype)
    return Tensor(Pointer(memory, 0, dtype), layout)


def recast(pointer: Pointer, dtype: Any) -> Pointer:
    if isinstance(pointer.memory, Shared) and pointer.memory.untyped:
        pointer.memory.give_type(dtype)
    bits = pointer.offset * pointer.dtype.width
    if np.any(bits % dtype.width):
        raise NotFollowed("a pointer into the middle of an element")
    return replace(pointer, offset=bits // dtype.width, dtype=dtype)


def plain(value: Any) -> Any:
    """A shape, stride or coordinate on which all active lanes agree, as Python integers."""
    if isinstance(value, tuple | list):
        return tuple(map(plain, value))
    return int(value) if type(value) is Int else value
