"""Running one thread's share of a copy on the CPU, through the real compiler."""

from functools import cache
from typing import Any

import cutlass
import cutlass.cute as cute
import numpy as np
from cutlass import Int32
from cutlass.cute.runtime import make_ptr

from cutecamp.worker import job

MARGIN = 32
"""Rows and columns on every side of a matrix, where a stray access can be seen."""


def written(function: str, arguments: tuple[Any, ...]) -> list[str]:
    """What the call writes, by rows, each in the form `B[0, 8] = A[0, 8]`."""
    shape, tile, thread = arguments
    side = max(shape) + 2 * MARGIN
    a = np.arange(side * side, dtype=np.int32).reshape(side, side)
    b = np.full_like(a, -1)
    corners = (_pointer(matrix[MARGIN:, MARGIN:].ctypes.data) for matrix in (a, b))
    _compile(function)(*corners, *map(Int32, (side, *shape, *tile, thread)))
    return [f"B{_place(at, side)} = A{_place(b.flat[at], side)}" for at in np.flatnonzero(b != -1)]


def _place(index: Any, side: int) -> list[int]:
    return [part - MARGIN for part in divmod(int(index), side)]


def _pointer(address: int) -> cute.Pointer:
    return make_ptr(cutlass.Int32, address, cutlass.AddressSpace.generic, assumed_align=4)


@cache
def _compile(function: str) -> Any:
    share = getattr(job.answer, function)

    @cute.jit
    def call(
        a: cute.Pointer,
        b: cute.Pointer,
        side: Int32,
        m: Int32,
        n: Int32,
        tile_m: Int32,
        tile_n: Int32,
        thread: Int32,
    ) -> None:
        layout = cute.make_layout((m, n), stride=(side, 1))
        share(cute.make_tensor(a, layout), cute.make_tensor(b, layout), (tile_m, tile_n), thread)

    with job.compiling():
        return cute.compile(call, _pointer(0), _pointer(0), *[Int32(0)] * 6)
