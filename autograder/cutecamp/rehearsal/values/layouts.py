"""Layouts as plain data. Their algebra is the DSL's to do: see `questions`."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cutecamp.rehearsal.findings import NotFollowed


def leaves(nested: Any) -> list[Any]:
    if isinstance(nested, tuple | list):
        return [leaf for part in nested for leaf in leaves(part)]
    return [nested]


@cache
def size_of(shape: Any) -> int:
    return math.prod(map(int, leaves(shape)))


@dataclass(frozen=True)
class Layout:
    shape: Any
    stride: Any

    @staticmethod
    @cache
    def compact(shape: Any) -> "Layout":
        step = 1

        def strides(part: Any) -> Any:
            nonlocal step
            if isinstance(part, tuple):
                return tuple(map(strides, part))
            step *= part
            return step // part if part > 1 else 0

        return Layout(shape, strides(shape))

    @staticmethod
    def of(modes: list["Layout"]) -> "Layout":
        return Layout(tuple(mode.shape for mode in modes), tuple(mode.stride for mode in modes))

    def modes(self) -> list["Layout"]:
        if not isinstance(self.shape, tuple):
            return [self]
        return list(map(Layout, self.shape, self.stride))

    def __getitem__(self, mode: int) -> "Layout":
        return self.modes()[mode]

    def sizes(self) -> tuple[int, ...]:
        return tuple(size_of(mode.shape) for mode in self.modes())

    def offsets(self) -> NDArray[np.int64]:
        """Of every element, first mode fastest."""
        return _offsets(self)

    def at(self, coordinate: Any) -> tuple[Any, "Layout | None"]:
        """The offset of a coordinate of integers or arrays, and the modes that `None` keeps."""
        if coordinate is None:
            return 0, self
        kept: list[Layout] = []
        offset = _offset(coordinate, self.shape, self.stride, kept)
        return offset, Layout.of(kept) if kept else None


@cache
def _offsets(layout: Layout) -> NDArray[np.int64]:
    if size_of(layout.shape) > 2**20:
        raise NotFollowed("so large a tensor in one access")
    offsets = np.zeros(1, np.int64)
    for size, stride in zip(leaves(layout.shape), leaves(layout.stride), strict=True):
        offsets = (np.arange(size)[:, None] * stride + offsets).ravel()
    return offsets


def _offset(coordinate: Any, shape: Any, stride: Any, kept: list[Layout]) -> Any:
    if coordinate is None:
        kept.append(Layout(shape, stride))
        return 0
    if isinstance(coordinate, tuple):
        if not isinstance(shape, tuple):
            shape, stride = (shape,), (stride,)
        parts = zip(coordinate, shape, stride, strict=True)
        return sum(_offset(*part, kept) for part in parts)
    if not isinstance(shape, tuple):
        return coordinate * stride
    offset, sign = 0, 1 - 2 * (coordinate < 0)
    coordinate = abs(coordinate)
    for size, step in zip(shape[:-1], stride[:-1], strict=True):
        coordinate, within = divmod(coordinate, size_of(size))
        offset = offset + _offset(within, size, step, kept)
    return sign * (offset + _offset(coordinate, shape[-1], stride[-1], kept))


@dataclass(frozen=True)
class Swizzle:
    num_bits: int
    num_base: int
    num_shift: int

    def of(self, offsets: NDArray[np.int64]) -> NDArray[np.int64]:
        changed = ((1 << self.num_bits) - 1) << self.num_base
        return offsets ^ (offsets >> self.num_shift & changed)

    def __str__(self) -> str:
        return f"`Swizzle<{self.num_bits},{self.num_base},{self.num_shift}>`"


@dataclass(frozen=True)
class Swizzled:
    """A swizzle only permutes a buffer, so it matters only that all its users agree on it."""

    inner: Swizzle
    offset: int
    outer: Layout

    @property
    def shape(self) -> Any:
        return self.outer.shape
