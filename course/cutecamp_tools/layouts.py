"""Layouts as plain Python values, and as grids.

A layout of the CuTe DSL lives only while a `@cute.jit` function is being traced. `plain` copies it
into a `Layout` that outlives the trace. `offsets`, `table` and `draw` take either kind.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

if TYPE_CHECKING:
    from matplotlib.figure import Figure

IntTuple: TypeAlias = "int | tuple[IntTuple, ...]"

MAX_CELLS = 2**14
MAX_LABELLED_COLUMNS = 40


@dataclass(frozen=True, repr=False)
class Layout:
    shape: IntTuple
    stride: IntTuple

    def __post_init__(self) -> None:
        for name in ("shape", "stride"):
            object.__setattr__(self, name, _without_numpy(getattr(self, name)))
        if not _congruent(self.shape, self.stride):
            raise ValueError(
                "A layout's shape and stride must be integers, or tuples of them nested alike: "
                f"got {self.shape!r} and {self.stride!r}."
            )
        if any(extent < 1 for extent in flatten(self.shape)):
            raise ValueError(f"Every size in a shape must be at least 1: got {self.shape!r}.")

    def __repr__(self) -> str:
        return f"{self.shape}:{self.stride}".replace(" ", "").replace(",)", ")")


@dataclass(frozen=True, repr=False)
class Swizzled:
    """The DSL's `ComposedLayout`: `outer`, then add `offset`, then `Swizzle<B,M,S>`."""

    swizzle: tuple[int, int, int]
    offset: int
    outer: Layout

    def __repr__(self) -> str:
        return f"S<{','.join(map(str, self.swizzle))}> o {self.offset} o {self.outer}"


def plain(layout: Any) -> Any:
    """A `Layout` or a `Swizzled`, from a static DSL layout, composed layout or tensor.

    A tensor gives its layout alone, without where its pointer starts or a swizzle on the pointer.
    """
    if isinstance(layout, Layout | Swizzled):
        return layout
    if hasattr(layout, "iterator"):
        return plain(layout.layout)
    if hasattr(layout, "outer") and hasattr(inner := layout.inner, "num_bits"):
        swizzle = (inner.num_bits, inner.num_base, inner.num_shift)
        return Swizzled(swizzle, _static(layout.offset), plain(layout.outer))
    if not hasattr(layout, "stride") or callable(layout.stride):
        raise TypeError(f"Expected a layout or a CuTe tensor, and got a `{type(layout).__name__}`.")
    return Layout(_static(layout.shape), _static(layout.stride))


def flatten(nest: IntTuple) -> tuple[int, ...]:
    return tuple(x for item in nest for x in flatten(item)) if isinstance(nest, tuple) else (nest,)


def size(layout: Layout) -> int:
    """How many coordinates there are."""
    return math.prod(flatten(layout.shape))


def cosize(layout: Layout) -> int:
    """The largest offset, plus one."""
    return 1 + sum((extent - 1) * abs(stride) for extent, stride in leaves(layout))


def leaves(layout: Layout) -> list[tuple[int, int]]:
    """The (size, stride) pairs from left to right, with the nesting removed."""
    return list(zip(flatten(layout.shape), flatten(layout.stride), strict=True))


def from_leaves(pairs: Iterable[tuple[int, int]]) -> Layout:
    """A flat layout. One pair gives `size:stride`, with no brackets, and none gives `1:0`."""
    parts = [Layout(*pair) for pair in pairs] or [Layout(1, 0)]
    return parts[0] if len(parts) == 1 else concatenate(*parts)


def modes(layout: Layout) -> list[Layout]:
    """The top-level modes. A layout whose shape is an integer is its own only mode."""
    if isinstance(layout.shape, tuple) and isinstance(layout.stride, tuple):
        return list(map(Layout, layout.shape, layout.stride))
    return [layout]


def concatenate(*parts: Layout) -> Layout:
    """The layout that has these as its modes."""
    return Layout(tuple(part.shape for part in parts), tuple(part.stride for part in parts))


def offsets(layout: Any) -> NDArray[np.int64]:
    """`layout(0)`, `layout(1)` and so on, to the last index."""
    layout = plain(layout)
    if isinstance(layout, Swizzled):
        bits, base, shift = layout.swizzle
        before = offsets(layout.outer) + layout.offset
        source = before & ((1 << bits) - 1 << base + max(shift, 0))
        return before ^ (source >> shift if shift >= 0 else source << -shift)
    found = np.zeros(1, np.int64)
    for extent, stride in leaves(layout):
        found = np.add.outer(np.arange(extent) * stride, found).ravel()
    return found


def table(layout: Any) -> NDArray[np.int64]:
    """The offsets with mode 0 down the rows and all other modes across. One mode is one row."""
    layout = plain(layout)
    first, *others = modes(_unswizzled(layout))
    return offsets(layout).reshape(-1, size(first) if others else 1).T


def draw(layouts: Any, *, group: int = 1) -> "Figure":
    """A layout as a grid of its offsets, or a dictionary of layouts side by side, by title.

    Colour deepens with the offset. With `group`, each run of so many offsets gets its own colour.
    """
    from cutecamp_tools.figures import style

    named = layouts if isinstance(layouts, Mapping) else {"": layouts}
    panels = []
    for name, layout in named.items():
        layout = plain(layout)
        if (cells := size(_unswizzled(layout))) > MAX_CELLS:
            raise ValueError(
                f"{layout} has {cells:,} cells. Draw a slice of {MAX_CELLS:,} or less."
            )
        panels.append(Grid(f"{name}\n{layout}".strip(), table(layout)))
    top = max(int(np.max(panel.labels)) for panel in panels)
    return draw_grids(
        replace(
            panel,
            colours=categories(np.asarray(panel.labels) // group)
            if group > 1
            else tints(style.SKY, np.asarray(panel.labels) / max(top, 1)),
        )
        for panel in panels
    )


@dataclass(frozen=True)
class Grid:
    """One panel of a figure."""

    title: str
    labels: ArrayLike
    """(rows, columns): what to write in each cell."""
    colours: ArrayLike | None = None
    """(rows, columns, 3), as from `tints` or `categories`. White if None."""


def tints(colour: str, depth: ArrayLike) -> NDArray[np.float64]:
    """From white, at depth 0, to the colour, at 1."""
    from matplotlib.colors import to_rgb

    return np.asarray(1 - np.clip(depth, 0, 1)[..., None] * (1 - np.array(to_rgb(colour))))


def categories(numbers: ArrayLike) -> NDArray[np.float64]:
    """Eight light colours in turn, and white for a negative number."""
    from cutecamp_tools.figures import style

    palette = np.array([*(tints(colour, 0.55) for colour in style.SERIES), (1, 1, 1)])
    numbers = np.asarray(numbers)
    return np.asarray(palette[np.where(numbers < 0, -1, numbers % len(style.SERIES))])


def draw_grids(grids: Iterable[Grid], width: float = 11) -> "Figure":
    """Grids with cells of one size, left to right, on as many lines as `width` inches need."""
    from cutecamp_tools.figures import style

    panels = [(grid, np.shape(grid.labels)[0], np.shape(grid.labels)[1]) for grid in grids]
    letters = max(len(str(label)) for grid, *_ in panels for label in np.ravel(grid.labels))
    longest = max(max(rows, columns) for _, rows, columns in panels)
    cell = min(max(0.34, 0.085 * letters + 0.08), (width - 0.6) / longest)
    places, x, y, line = [], 0.0, 0.0, 0.0
    for grid, rows, columns in panels:
        titles = grid.title.splitlines() or [""]
        across = max(columns * cell, 0.08 * max(map(len, titles))) + 0.6
        above = 0.35 + 0.19 * len(titles)
        if x and x + across > width:
            x, y, line = 0.0, y + line, 0.0
        places.append((x + 0.4, y + above + rows * cell, x + across))
        x, line = x + across, max(line, above + rows * cell + 0.12)
    right, bottom = max(place[2] for place in places), y + line
    figure = style.Drawing(figsize=(right, bottom), dpi=100, facecolor="white")
    points = min(10, 105 * cell / (letters + 0.3))
    for (grid, rows, columns), (left, foot, _) in zip(panels, places, strict=True):
        box = (left / right, 1 - foot / bottom, columns * cell / right, rows * cell / bottom)
        _paint(figure.add_axes(box), grid, points)
    return figure


def _paint(axes: Any, grid: Grid, points: float) -> None:
    labels = np.asarray(grid.labels)
    rows, columns = labels.shape
    axes.imshow(np.ones((rows, columns, 3)) if grid.colours is None else grid.colours)
    if max(rows, columns) <= MAX_LABELLED_COLUMNS:
        for (row, column), label in np.ndenumerate(labels):
            axes.text(column, row, str(label), ha="center", va="center", size=points)
    axes.hlines(np.arange(1, rows) - 0.5, -0.5, columns - 0.5, "#666666", linewidth=0.4)
    axes.vlines(np.arange(1, columns) - 0.5, -0.5, rows - 0.5, "#666666", linewidth=0.4)
    every = math.ceil(max(rows, columns) / MAX_LABELLED_COLUMNS) ** 2
    axes.set(xticks=range(0, columns, every), yticks=range(0, rows if rows > 1 else 0, every))
    axes.xaxis.tick_top()
    axes.tick_params(length=0, labelsize=8, labelcolor="#555555")
    axes.set_title(grid.title, size=10, loc="left")


def _unswizzled(layout: Layout | Swizzled) -> Layout:
    return layout.outer if isinstance(layout, Swizzled) else layout


def _without_numpy(nest: Any) -> Any:
    if isinstance(nest, np.ndarray | np.integer):
        nest = nest.item() if nest.ndim == 0 else tuple(np.asarray(nest))
    return tuple(map(_without_numpy, nest)) if isinstance(nest, tuple) else nest


def _congruent(shape: Any, stride: Any) -> bool:
    if isinstance(shape, tuple) and isinstance(stride, tuple):
        return len(shape) == len(stride) > 0 and all(map(_congruent, shape, stride))
    return isinstance(shape, int) and isinstance(stride, int)


def _static(nest: Any) -> Any:
    if isinstance(nest, tuple):
        return tuple(map(_static, nest))
    if not isinstance(nest, int):
        raise ValueError(
            f"The layout must hold only integers known at compile time, and it holds `{nest}`."
        )
    return nest
