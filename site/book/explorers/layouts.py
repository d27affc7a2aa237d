"""Layouts and their algebra. The DSL makes each result, and evaluates it at every coordinate."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import cutlass.cute as cute

from cutecamp_tools.layouts import plain
from cutecamp_tools.models.ownership import traced


class Case(NamedTuple):
    code: str
    result: Any
    source: Any = None
    """The layout that the result picks from. Without one, it is drawn over plain memory."""
    run: int = 0
    """If given, each run of so many offsets has a colour. Otherwise each column has."""


class Control(NamedTuple):
    label: str
    values: list[Any]
    first: Any


def _spelled(layout: Any) -> str:
    return repr(plain(layout))


def _flat(columns: int, down: int, across: int) -> Case:
    layout = cute.make_layout((4, columns), stride=(down, across))
    return Case(f"make_layout((4, {columns}), stride=({down}, {across}))", layout)


def _nested(rows: int, columns: int) -> Case:
    shape = ((rows, 4 // rows), (columns, 8 // columns))
    layout = cute.make_ordered_layout(shape, order=((1, 3), (0, 2)))
    code = f"make_ordered_layout({shape}, order=((1, 3), (0, 2)))"
    return Case(code, layout, run=rows * columns)


def _composition(size: int, stride: int) -> Case:
    a, b = cute.make_layout((8, 8), stride=(8, 1)), cute.make_layout(size, stride=stride)
    return Case(f"composition({_spelled(a)}, {_spelled(b)})", cute.composition(a, b), a)


def _complement(size: int, stride: int) -> Case:
    tile = cute.make_layout(size, stride=stride)
    rest = cute.complement(tile, 32)
    both = cute.make_layout((tile.shape, rest.shape), stride=(tile.stride, rest.stride))
    return Case(f"({_spelled(tile)}, complement({_spelled(tile)}, 32))", both)


def _divide(rows: int, row_step: int, columns: int, column_step: int) -> Case:
    a = cute.make_layout((8, 8), stride=(8, 1))
    tiler = cute.make_layout(rows, stride=row_step), cute.make_layout(columns, stride=column_step)
    code = f"zipped_divide({_spelled(a)}, ({_spelled(tiler[0])}, {_spelled(tiler[1])}))"
    return Case(code, cute.zipped_divide(a, tiler), a)


def _product(kind: str, down: int, across: int) -> Case:
    tile, copies = cute.make_layout((2, 2), stride=(2, 1)), cute.make_layout((down, across))
    result = getattr(cute, f"{kind}_product")(tile, copies)
    return Case(f"{kind}_product({_spelled(tile)}, {_spelled(copies)})", result, run=4)


_STRIDES = list(range(9))
_OPERATIONS: dict[str, tuple[Callable[..., Case], str, list[Control]]] = {
    "Shape and stride": (
        _flat,
        "Each cell shows its offset. A column keeps its colour in memory.",
        [
            Control("Columns", [2, 4, 8], 8),
            Control("Stride down", _STRIDES, 8),
            Control("Stride across", _STRIDES, 1),
        ],
    ),
    "Nested modes": (
        _nested,
        "A 4 × 8 matrix that is stored tile after tile. Each tile has a colour.",
        [Control("Rows in a tile", [1, 2, 4], 2), Control("Columns in a tile", [2, 4, 8], 4)],
    ),
    "Composition": (
        _composition,
        "B gives indices into A, which count down A's columns.",
        [Control("Size of B", [2, 4, 8, 16], 8), Control("Stride of B", [1, 2, 4], 2)],
    ),
    "Complement": (
        _complement,
        "The first column is the tile. The first row is its complement: where each copy starts.",
        [Control("Size of the tile", [2, 4, 8], 4), Control("Its stride", [1, 2, 4], 2)],
    ),
    "Division": (
        _divide,
        "Each column of the result is one tile of A.",
        [
            Control("Rows in a tile", [2, 4], 2),
            Control("Step between them", [1, 2], 1),
            Control("Columns in a tile", [2, 4], 4),
            Control("Step between those", [1, 2], 1),
        ],
    ),
    "Products": (
        _product,
        "Each copy of the 2 × 2 tile has a colour.",
        [
            Control("Product", ["blocked", "raked"], "blocked"),
            Control("Copies down", [1, 2, 3], 2),
            Control("Copies across", [1, 2, 3, 4], 3),
        ],
    ),
}


def _table(layout: Any, one_row: bool = False) -> list[list[int]]:
    offsets = [layout(index) for index in range(cute.size(layout))]
    rows = 1 if one_row else cute.size(layout, mode=[0])
    return [offsets[row::rows] for row in range(rows)]


def _cases(make: Callable[..., Case], controls: list[Control]) -> dict[str, Any]:
    found = {}
    for values in itertools.product(*(control.values for control in controls)):
        case = make(*values)
        found[",".join(map(str, values))] = {
            "code": case.code,
            "layout": _spelled(case.result),
            "result": _table(case.result, one_row=make is _composition),
            "source": None if case.source is None else _table(case.source),
            "run": case.run,
        }
    return found


def data() -> dict[str, Any]:
    return traced(
        lambda: {
            name: {"note": note, "controls": controls, "cases": _cases(make, controls)}
            for name, (make, note, controls) in _OPERATIONS.items()
        }
    )
