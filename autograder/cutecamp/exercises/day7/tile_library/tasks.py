"""Running an answer's shared and register tiles on the CPU, through the real compiler."""

import operator
from collections.abc import Callable
from typing import Any

import cutlass
import cutlass.cute as cute
import numpy as np
from cutlass import Float32, Int32
from cutlass.cute.runtime import make_ptr
from numpy.typing import NDArray

from cutecamp.errors import Failure
from cutecamp.worker import job
from cutecamp_kernels.hopper.config import SWIZZLE_ALIGNMENT, WARPGROUP
from cutecamp_kernels.tiles.registers import ROWS
from cutecamp_kernels.tiles.shared import SharedTile

Array = NDArray[Any]
_MEMORY = 2**20
"""Bytes behind a tile, so that a wrong layout is seen and does not crash."""
_FOLDS = {"sum": operator.add, "maximum": cute.math.max}


def addresses(shape: tuple[int, int], dtype: str, strip: tuple[int, int] | None) -> Array:
    """The byte address of each element of the answer's `SharedTile`, or of one of its strips."""
    element = getattr(cutlass, dtype)
    itemsize, seen = element.width // 8, (strip[0] if strip else shape[0], shape[1])

    def view(memory: cute.Pointer, index: Int32) -> cute.Tensor:
        tile = job.answer.SharedTile.at(memory, tuple(shape))
        tile = tile.rows(strip[0], index) if strip else tile
        return _require(tile, "SharedTile", "rows", seen).tensor

    @cute.jit
    def read(memory: cute.Pointer, into: cute.Pointer, index: Int32) -> None:
        tile, out = view(memory, index), _matrix(into, seen)
        for row in range(seen[0]):
            for column in range(seen[1]):
                out[row, column] = tile[row, column]

    memory, out = _aligned(_MEMORY // itemsize, f"u{itemsize}"), _aligned(seen, f"u{itemsize}")
    run = _compiled(read, _pointer(memory, element), _pointer(out, element), strip and strip[1])
    offsets = np.zeros(seen, np.int64)
    for shift in (0, 7, 14):  # Every element holds its own offset, seven bits at a time.
        memory[:] = np.arange(len(memory)) >> shift & 127
        run()
        offsets += out.astype(np.int64) << shift
    return np.asarray(offsets * itemsize)


def owned(columns: int, order: str) -> dict[str, Array]:
    """What each thread's `load` finds in a matrix of serial numbers, and where `store` puts it."""
    shape = (ROWS, columns)

    def matrix(pointer: cute.Pointer) -> cute.Tensor:
        if order == "swizzled":
            return SharedTile.at(pointer, shape).tensor
        stride = (columns, 1) if order == "row-major" else (1, ROWS)
        return cute.make_tensor(pointer, cute.make_layout(shape, stride=stride))

    @cute.jit
    def visit(source: cute.Pointer, target: cute.Pointer, held: cute.Pointer, back: Any) -> None:
        for row in range(ROWS):
            for column in range(columns):
                matrix(source)[row, column] = Float32(row * columns + column)
        for thread in range(WARPGROUP):
            _round_trip(columns, thread, matrix(source), matrix(target), held)
        for row in range(ROWS):
            for column in range(columns):
                _matrix(back, shape)[row, column] = matrix(target)[row, column]

    source, target = (_aligned(_MEMORY // 4, "f4") for _ in range(2))
    held, back = _aligned((WARPGROUP, columns // 2), "f4"), _aligned(shape, "f4")
    _compiled(visit, *map(_pointer, (source, target, held, back)))()
    return {"held": held, "stored": back}


def _round_trip(columns: int, thread: Int32, source: Any, target: Any, held: cute.Pointer) -> None:
    tile = job.answer.RegisterTile.zeros(columns, thread)
    mine = tile.owned(source)
    if not isinstance(mine, cute.Tensor) or cute.product_each(mine.shape) != tile.values.shape:
        raise Failure(
            f"`owned` must return a tensor of shape {tile.values.shape}, as `values` has, and gave "
            f"{getattr(mine, 'shape', mine)}. To keep three modes, slice with a None for each: "
            "`[thread, (None, None, None)]`."
        )
    tile.load(source)
    _dump(tile.values, held, thread)
    tile.store(target)


def call(method: str, values: Array, arguments: tuple[Any, ...]) -> dict[str, Array]:
    """Call a method in each thread, given its `values`. Returns the `result`, and `values` after.

    A tile that the method returns is then negated in place, which shows whether it is a view.
    """
    columns = 2 * values.shape[1]
    width = {"columns": arguments[0] if arguments else 0, "spread": columns}.get(method, 4)

    def one_thread(held: cute.Pointer, result: cute.Pointer, thread: Int32) -> None:
        tile = job.answer.RegisterTile.zeros(columns, thread)
        tile.values.store(_row(held, thread, tile.values).load())
        if method == "row_partials":
            pair = tile.row_partials(_FOLDS[arguments[0]])
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise Failure("`row_partials` must return two numbers: the upper row's first.")
            for i, value in enumerate(pair):
                _matrix(result, (WARPGROUP, 2))[thread, i] = value
        else:
            given = arguments or (Float32(thread), Float32(thread + 1000))
            made = _require(getattr(tile, method)(*given), "RegisterTile", method, (ROWS, width))
            _dump(made.values, result, thread)
            made.values.store(-made.values.load())
        _dump(tile.values, held, thread)

    @cute.jit
    def every_thread(held: cute.Pointer, result: cute.Pointer) -> None:
        for thread in range(WARPGROUP):
            one_thread(held, result, thread)

    held, result = _aligned(values.shape, "f4"), _aligned((WARPGROUP, width // 2), "f4")
    held[:] = values
    _compiled(every_thread, _pointer(held), _pointer(result))()
    return {"result": result, "values": held}


def _require(made: Any, kind: str, method: str, shape: tuple[int, int]) -> Any:
    if not isinstance(made, getattr(job.answer, kind)):
        raise Failure(f"`{method}` must return a `{kind}`, and gave a `{type(made).__name__}`.")
    if made.shape != shape:
        raise Failure(f"The tile should have the shape {shape}, and has {made.shape}.")
    return made


def _dump(values: cute.Tensor, into: cute.Pointer, thread: Int32) -> None:
    _row(into, thread, values).store(values.load())


def _row(pointer: cute.Pointer, thread: Int32, like: cute.Tensor) -> cute.Tensor:
    return cute.make_tensor(pointer + thread * cute.size(like), cute.make_layout(like.shape))


def _matrix(pointer: cute.Pointer, shape: tuple[int, ...]) -> cute.Tensor:
    return cute.make_tensor(pointer, cute.make_layout(shape, stride=(shape[1], 1)))


def _compiled(function: Any, *arguments: Any) -> Callable[[], None]:
    values = [Int32(x or 0) if x is None or isinstance(x, int) else x for x in arguments]
    with job.compiling():
        compiled = cute.compile(function, *values)
    return lambda: compiled(*values)


def _aligned(shape: int | tuple[int, ...], dtype: str) -> Array:
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.zeros(size + SWIZZLE_ALIGNMENT, np.uint8)
    return raw[-raw.ctypes.data % SWIZZLE_ALIGNMENT :][:size].view(dtype).reshape(shape)


def _pointer(array: Array, element: Any = Float32) -> cute.Pointer:
    space = cutlass.AddressSpace.generic
    return make_ptr(element, array.ctypes.data, space, assumed_align=SWIZZLE_ALIGNMENT)
