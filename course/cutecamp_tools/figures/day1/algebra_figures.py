"""Composition, complement and division, step by step.

The DSL works out each step, so call these while a `@cute.jit` function is being traced.
"""

from string import ascii_letters
from typing import Any

import cutlass.cute as cute
import numpy as np
from matplotlib.figure import Figure

from cutecamp_tools.figures import style
from cutecamp_tools.layouts import (
    Grid,
    categories,
    draw_grids,
    from_leaves,
    leaves,
    offsets,
    plain,
    table,
)

MAX_OFFSETS = 64


def draw_composition(a: cute.Layout, b: cute.Layout) -> Figure:
    """a(b(i)) in four pictures. Each column of `b` keeps its colour throughout."""
    result = cute.composition(a, b)
    indices, picked = _indices(a), table(b)
    if picked.max() >= indices.size:
        raise ValueError(f"{plain(b)} reaches index {picked.max()}; {plain(a)} has {indices.size}.")
    columns = np.indices(picked.shape)[1]
    colours = categories(_spread(columns, picked, indices))
    last = f"4. A ∘ B has B's shape\n{plain(result)}"
    if not np.array_equal(offsets(result), offsets(a)[offsets(b)]):
        last = f"4. NOT A(B(i)): B is inadmissible\n{plain(result)}"
    return draw_grids(
        [
            Grid(f"1. B gives indices\n{plain(b)}", picked, categories(columns)),
            Grid("2. They count down\nA's columns", indices, colours),
            Grid(f"3. A has offsets there\n{plain(a)}", table(a), colours),
            Grid(last, offsets(result).reshape(picked.T.shape).T, categories(columns)),
        ]
    )


def draw_complement(tile: cute.Layout, total: int) -> Figure:
    """A row of offsets for the tile, and one more for each leaf of its complement."""
    steps = leaves(plain(cute.complement(tile, total)))
    last = offsets(from_leaves(steps))
    width = last.max() + offsets(tile).max() + 1
    if width > MAX_OFFSETS or len(last) > len(ascii_letters):
        raise ValueError(f"{len(last)} copies in {width} offsets are too many to draw.")
    names = [f"the tile, {plain(tile)}", *(f"{n} of those, {gap} apart" for n, gap in steps)]
    figure, rows = style.canvas(min(2.2 + 0.4 * width, 12), 0.62 * len(names), rows=len(names))
    for done, (axes, name) in enumerate(zip(rows, names, strict=True)):
        starts, copies = offsets(from_leaves(steps[:done])), np.full(width, -1)
        for copy, start in enumerate(starts):
            copies[start + offsets(tile)] = copy
        axes.imshow(categories(copies[None]), aspect="auto")
        for offset in np.flatnonzero(copies >= 0):
            axes.text(offset, 0, ascii_letters[copies[offset]], ha="center", va="center", size=9)
        axes.plot(starts, 0 * starts, "o", ms=12, mfc="none", mec="black", mew=0.8)
        axes.vlines(np.arange(1, width) - 0.5, -0.5, 0.5, "#666666", linewidth=0.4)
        axes.set_yticks([0], [name])
        axes.set_xticks(range(0, width, 1 if width <= 24 else 2))
        axes.tick_params(length=0, labelsize=9)
        axes.spines[:].set_visible(True)
    return figure


def draw_division(a: cute.Layout, tiler: Any) -> Figure:
    """`zipped_divide` in four pictures. The tiler is a layout, or a tuple of layouts or sizes."""
    result, indices = cute.zipped_divide(a, tiler), _indices(a)
    tiles = table(cute.zipped_divide(cute.make_layout(a.shape), tiler))
    if tiles.size != indices.size:
        raise ValueError(f"The tiles reach past the edge of {plain(a)}. Choose sizes that divide.")
    inside, number = np.indices(tiles.shape)
    steps = {
        f"1. The tiler picks one tile of\n{plain(a)}": np.where(number == 0, number, -1),
        "2. Its complement finds\nwhere each tile starts": np.where(inside == 0, number, -1),
        "3. A tile from\neach start": number,
    }
    panels = [
        Grid(title, table(a), categories(_spread(marks, tiles, indices)))
        for title, marks in steps.items()
    ]
    last = Grid(f"4. Each column is a tile\n{plain(result)}", table(result), categories(number))
    return draw_grids([*panels, last], width=12)


def _indices(layout: cute.Layout) -> Any:
    """Each cell's place in the order that `layout(0)`, `layout(1)` and so on visit them."""
    shape = table(layout).shape
    return np.arange(np.prod(shape)).reshape(shape, order="F")


def _spread(marks: Any, at: Any, indices: Any) -> Any:
    """A grid like `indices` that has each mark at its index, and -1 elsewhere."""
    by_index = np.full(indices.size, -1)
    by_index[at] = marks
    return by_index[indices]
