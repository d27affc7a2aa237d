"""Lesson and lab 0.2's pictures: tiles of a product, strided views, and blocks of offsets."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle
from numpy.typing import ArrayLike

from cutecamp_tools.figures import style

Bounds = tuple[int, int, int, int]
"""(top, bottom, left, right), as in `out[top:bottom, left:right]`."""

_GAP = 2.4


def draw_product(
    size: tuple[int, int, int], block: tuple[int, int, int], tile: tuple[int, int], step: int
) -> Figure:
    """One step of one program's K loop. `size` is (M, N, K), and `block` the three block sizes."""
    (m, n, k), (block_m, block_n, block_k) = size, block
    top, left, k0 = tile[0] * block_m, tile[1] * block_n, step * block_k
    if not (0 <= top < m and 0 <= left < n and 0 <= k0 < k):
        raise ValueError(f"Tile {tile}, step {step} lies outside a problem of size {size}.")
    figure, axes = style.canvas(7.4, 5.2)
    x, y = k + _GAP, k + _GAP  # The output's corner: A lies to its left, and B above it.
    for corner, shape, tiling, strip, active, colour in (
        ((y, 0), (m, k), (block_m, block_k), (top, 0, block_m, k), (top, k0), style.BLUE),
        ((0, x), (k, n), (block_k, block_n), (0, left, k, block_n), (k0, left), style.ORANGE),
        ((y, x), (m, n), (block_m, block_n), (0, 0, 0, 0), (top, left), style.GREEN),
    ):
        colours = np.full((*shape, 4), to_rgba(style.PALE))
        colours[_window(*strip)] = to_rgba(colour, 0.3)
        colours[_window(*active, *tiling)] = to_rgba(colour)
        _cells(axes, colours, corner)
        for row in range(0, shape[0], tiling[0]):
            for column in range(0, shape[1], tiling[1]):
                height, width = min(tiling[0], shape[0] - row), min(tiling[1], shape[1] - column)
                _outline(axes, corner[0] + row, corner[1] + column, height, width, 0.8)
        _outline(axes, corner[0] + active[0], corner[1] + active[1], *tiling, 2.2)
    axes.text(0, y - 0.3, f"a: M × K = {m} × {k}")
    axes.text(x, -0.3, f"b: K × N = {k} × {n}")
    axes.text(x, y - 0.3, f"out: M × N = {m} × {n}")
    a_block, b_block = (
        f"a[{top}:{top + block_m}, {k0}:{k0 + block_k}]",
        f"b[{k0}:{k0 + block_k}, {left}:{left + block_n}]",
    )
    caption = f"tile {tile}, step {step}\n\nacc += {a_block}\n     @ {b_block}"
    axes.text(0, k / 2, caption, family="monospace", va="center")
    _frame(axes, y + _round_up(m, block_m), x + _round_up(n, block_n), margin=1)
    return figure


def draw_views(views: Mapping[str, Any]) -> Figure:
    """2-D PyTorch views of one storage. Each element shows its place in that storage."""
    length = max(view.untyped_storage().nbytes() // view.element_size() for view in views.values())
    band = max(next(iter(views.values())).stride())
    figure, axes = style.canvas(9, 3.9)

    def paint(places: Any, corner: tuple[float, float]) -> None:
        _cells(axes, _tints(places // band), corner, places)

    paint(np.arange(length)[None, :], (0, 0))
    axes.text(0, -0.3, "memory")
    widths = [max(view.shape[1], 4) for view in views.values()]
    gap = max((length - sum(widths)) / max(len(views) - 1, 1), 1)
    left = 0.0
    for (name, view), width in zip(views.items(), widths, strict=True):
        places = view.storage_offset() + np.tensordot(view.stride(), np.indices(view.shape), 1)
        paint(places, (3.2, left))
        axes.text(left, 2.9, f"{name}\nstrides {view.stride()}")
        left += width + gap
    _frame(axes, 3.2 + max(view.shape[0] for view in views.values()), max(length, left - gap), 1)
    return figure


def draw_owners(owners: Mapping[str, ArrayLike]) -> Figure:
    """Matrices of small whole numbers, such as program ids, side by side. A colour for each."""
    matrices = {title: np.asarray(values, dtype=int) for title, values in owners.items()}
    rows, columns = (max(matrix.shape[axis] for matrix in matrices.values()) for axis in (0, 1))
    figure, _ = style.canvas(
        len(owners) * (0.5 * columns + 1), 0.5 * rows + 0.6, columns=len(owners)
    )
    for axes, (title, matrix) in zip(figure.axes, matrices.items(), strict=True):
        _cells(axes, _tints(matrix), (0, 0), matrix)
        axes.set_title(title, fontsize=10)
        _frame(axes, rows, columns)
    return figure


def draw_broadcast(down: ArrayLike, across: ArrayLike) -> Figure:
    """A column of offsets plus a row of offsets, and the block that they make."""
    column, row = np.asarray(down)[:, None], np.asarray(across)[None, :]
    rows, columns = len(column), row.shape[1]
    figure, axes = style.canvas(0.45 * columns + 5, 0.45 * rows + 1.1)
    for values, corner, colour in (
        (column, (1.4, 0), style.BLUE),
        (row, (0, 1.4), style.ORANGE),
        (column + row, (1.4, 1.4), style.GREEN),
    ):
        _cells(axes, np.full((*values.shape, 4), to_rgba(colour, 0.35)), corner, values)
    axes.text(0.5, 0.5, "+", ha="center", va="center", fontsize=16)
    axes.text(-0.2, 1.4 + rows / 2, f"a column\nshape {column.shape}", ha="right", va="center")
    axes.text(columns + 1.6, 0.5, f"a row, shape {row.shape}", va="center")
    axes.text(columns + 1.6, 1.4 + rows / 2, f"the block, shape {(rows, columns)}", va="center")
    _frame(axes, rows + 1.4, columns + 1.4)
    return figure


def draw_overhang(shape: tuple[int, int], corner: tuple[int, int], side: int) -> Figure:
    """A square block that hangs over a row-major matrix, and where its unmasked lanes land."""
    (m, n), (top, left) = shape, corner
    rows, columns = np.indices((side, side)) + np.reshape(corner, (2, 1, 1))
    offsets, inside = rows * n + columns, (rows < m) & (columns < n)
    kinds = {
        "inside: the mask is True": to_rgba(style.GREEN, 0.5),
        "lands on another row": to_rgba(style.ORANGE, 0.7),
        "lands past the end": to_rgba(style.PURPLE, 0.7),
    }
    lanes = np.array(list(kinds.values()))[np.where(inside, 0, np.where(offsets < m * n, 1, 2))]
    figure, (meant, hit) = style.canvas(8.4, 3.5, columns=2)
    height = max(m, top + side, offsets.max() // n + 1)
    places = np.arange(height * n).reshape(height, n)

    _cells(meant, np.full((m, n, 4), to_rgba(style.PALE)), (0, 0))
    _cells(meant, lanes, corner, offsets)
    _outline(meant, top, left, side, side, 2.2)
    meant.set_title("The block's offsets", fontsize=10)

    colours = np.where(places[..., None] < m * n, to_rgba(style.PALE), to_rgba("white"))
    colours.reshape(-1, 4)[offsets] = lanes
    _cells(hit, colours, (0, 0), places)
    hit.set_title("What they touch without a mask", fontsize=10)
    for axes in (meant, hit):
        _outline(axes, 0, 0, m, n, 1.0)
        _frame(axes, height, max(n, left + side))
    handles = [Patch(facecolor=colour, label=name) for name, colour in kinds.items()]
    figure.legend(handles=handles, loc="outside lower center", ncols=3, frameon=False)
    return figure


def draw_tiles(shape: tuple[int, int], tiles: Sequence[Bounds]) -> Figure:
    """An output matrix under the tiles of programs 0, 1, 2 and so on."""
    m, n = shape
    figure, axes = style.canvas(5.5, 3.6)
    axes.add_patch(Rectangle((0, 0), n, m, facecolor="white", edgecolor=style.RED, hatch="//"))
    for program, (top, bottom, left, right) in enumerate(tiles):
        box = Rectangle((left, top), right - left, bottom - top, edgecolor="black", linewidth=0.8)
        box.set_facecolor(tuple(_tints(np.array(program))))
        axes.add_patch(box)
        axes.text((left + right) / 2, (top + bottom) / 2, program, ha="center", va="center")
    _outline(axes, 0, 0, m, n, 2.2)
    axes.set(
        xlim=(0, max([n, *(tile[3] for tile in tiles)])),
        ylim=(max([m, *(tile[1] for tile in tiles)]), 0),
        aspect="equal",
        xlabel="column",
        ylabel="row",
    )
    axes.locator_params(integer=True)
    axes.set_title(f"Programs over a {m} × {n} output (hatched: nobody's)", fontsize=10)
    return figure


def _cells(axes: Any, colours: Any, corner: tuple[float, float], numbers: Any = None) -> None:
    (top, left), (rows, columns) = corner, colours.shape[:2]
    edges = left + np.arange(columns + 1), top + np.arange(rows + 1)
    axes.pcolormesh(*edges, colours, edgecolors="white", linewidth=0.6)
    if numbers is not None:
        for (row, column), number in np.ndenumerate(numbers):
            centre = left + column + 0.5, top + row + 0.5
            axes.text(*centre, number, ha="center", va="center", fontsize=9)


def _tints(numbers: Any) -> Any:
    """Opaque, and pale enough to write on. Seven colours, so that neighbours seldom match."""
    palette = 0.55 + 0.45 * np.array([to_rgba(colour) for colour in style.SERIES[:7]])
    return palette[numbers % len(palette)].clip(0, 1)


def _outline(axes: Any, top: float, left: float, height: int, width: int, weight: float) -> None:
    axes.add_patch(
        Rectangle((left, top), width, height, fill=False, linewidth=weight, clip_on=False)
    )


def _frame(axes: Any, height: float, width: float, margin: float = 0.1) -> None:
    axes.set(xlim=(-0.1, width + 0.1), ylim=(height + 0.1, -margin), aspect="equal")
    axes.axis("off")


def _window(top: int, left: int, height: int, width: int) -> tuple[slice, slice]:
    return slice(top, top + height), slice(left, left + width)


def _round_up(size: int, block: int) -> int:
    return -(-size // block) * block
