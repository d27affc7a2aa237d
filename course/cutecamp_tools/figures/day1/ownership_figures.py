"""Painting an `Ownership`."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from numpy.typing import NDArray

from cutecamp_tools import layouts
from cutecamp_tools.figures import style
from cutecamp_tools.models.ownership import NOBODY, Ownership, of_copy, of_mma, of_tv

WARP = 32
MAX_CELLS = 2**15
MAX_LABELS = 2100

# In inches.
_WIDTH, _HEIGHT = 11.5, 11.0
_LEFT, _TOP, _GAP, _FOOT = 0.5, 0.75, 0.15, 0.55
_LARGEST_CELL, _CELL_WITH_VALUES, _SMALLEST_LABELLED_CELL = 0.32, 0.28, 0.13


@dataclass(frozen=True)
class _Panel:
    title: str
    ownership: Ownership
    left: float
    top: float


def draw(panels: Ownership | Mapping[str, Ownership], thread: int | None = None) -> Figure:
    """One ownership, or several by title. With `thread`, that thread's values stand out."""
    return _in_rows(panels if isinstance(panels, Mapping) else {"": panels}, thread)


def draw_tv(layout: Any, shape: tuple[int, int], thread: int | None = None) -> Figure:
    """A TV layout over a tile of `shape`."""
    return draw({str(layouts.plain(layout)): of_tv(layout, shape)}, thread)


def draw_mma(mma: Any, thread: int | None = None) -> Figure:
    """An MMA atom or a TiledMMA: A beside the rows of C, and B, turned, above its columns."""
    a, b, c = of_mma(mma, "A"), of_mma(mma, "B"), of_mma(mma, "C")
    return _as_product(a, b.transposed(), c, thread)


def draw_copy(copy: Any, thread: int | None = None) -> Figure:
    """A copy atom or a TiledCopy: who reads each element, and who writes it."""
    source, destination = of_copy(copy, "src"), of_copy(copy, "dst")
    if np.array_equal(source.elements, destination.elements):
        return draw({"source and destination": source}, thread)
    return draw({"source": source, "destination": destination}, thread)


def _in_rows(named: Mapping[str, Ownership], thread: int | None) -> Figure:
    """Side by side if the labels stay readable so, and else one above another."""
    rows, columns = zip(*(one.shape for one in named.values()), strict=True)
    margins = len(named) * (_LEFT + _GAP)
    beside = min(_LARGEST_CELL, (_WIDTH - margins) / sum(columns), _HEIGHT / max(rows))
    above = min(_LARGEST_CELL, (_WIDTH - _LEFT) / max(columns), _HEIGHT / sum(rows))
    side_by_side = beside >= min(above, _CELL_WITH_VALUES)
    panels, left, top = [], _LEFT, _TOP
    for title, one in named.items():
        panels.append(_Panel(title, one, left, top))
        if side_by_side:
            left += _across(title, one, beside) + _LEFT + _GAP
        else:
            top += one.shape[0] * above + _TOP + _GAP
    return _figure(panels, beside if side_by_side else above, thread)


def _as_product(a: Ownership, b: Ownership, c: Ownership, thread: int | None) -> Figure:
    """`a` is (M, K), `b` is (K, N) and `c` is (M, N)."""
    (m, k), n = a.shape, c.shape[1]
    cell = min(_LARGEST_CELL, (_WIDTH - 2 * _LEFT) / (k + n), (_HEIGHT - 2 * _TOP) / (k + m))
    left, top = 2 * _LEFT + _GAP + k * cell, 2 * _TOP + k * cell
    panels = [_Panel("A", a, _LEFT, top), _Panel("B", b, left, _TOP), _Panel("C", c, left, top)]
    return _figure(panels, cell, thread)


def _figure(panels: list[_Panel], cell: float, thread: int | None) -> Figure:
    threads = max(len(panel.ownership.elements) for panel in panels)
    if thread is not None and not 0 <= thread < threads:
        raise ValueError(f"There is no thread {thread}: they run from 0 to {threads - 1}.")
    cells = sum(rows * columns for rows, columns in (panel.ownership.shape for panel in panels))
    if cells > MAX_CELLS:
        raise ValueError(f"That is {cells:,} elements. Draw a tile of {MAX_CELLS:,} or fewer.")
    width = max(6.0, *(p.left + _across(p.title, p.ownership, cell) + _GAP for p in panels))
    height = max(p.top + p.ownership.shape[0] * cell for p in panels) + _FOOT
    figure = style.Drawing(figsize=(width, height), dpi=100, facecolor="white")
    for panel in panels:
        across, down = (extent * cell for extent in panel.ownership.shape[::-1])
        box = (panel.left / width, 1 - (panel.top + down) / height, across / width, down / height)
        axes = figure.add_axes(box)
        _paint(axes, panel, cell, thread)
        if cell >= _SMALLEST_LABELLED_CELL:
            _label(axes, panel.ownership, cell, thread)
    _explain(figure, threads, cell, thread)
    return figure


def _across(title: str, ownership: Ownership, cell: float) -> float:
    return max(ownership.shape[1] * cell, 0.085 * len(_heading(title, ownership)))


def _heading(title: str, ownership: Ownership) -> str:
    counts = np.unique(ownership.elements, return_counts=True)[1]
    if (most := counts.max()) == 1:
        return title
    owners = f"{most} owners each" if counts.min() == most else f"up to {most} owners"
    return f"{title} ({owners}; lowest shown)".strip()


def _paint(axes: Any, panel: _Panel, cell: float, thread: int | None) -> None:
    ownership = panel.ownership
    (rows, columns), (owner, _) = ownership.shape, ownership.owners()
    colours = layouts.categories(owner // WARP if len(ownership.elements) > WARP else owner)
    if thread is not None:
        colours = 1 - 0.45 * (1 - colours)
        colours[_values_of(ownership, thread) != NOBODY] = 0.15
    axes.imshow(colours, interpolation="nearest")

    # A line runs between two elements only where their threads differ.
    lines = [[(c + 0.5, r - 0.5), (c + 0.5, r + 0.5)] for r, c in np.argwhere(np.diff(owner))]
    lines += [
        [(c - 0.5, r + 0.5), (c + 0.5, r + 0.5)] for r, c in np.argwhere(np.diff(owner, axis=0))
    ]
    axes.add_collection(LineCollection(lines, colors="#555555", linewidths=min(0.5, 2 * cell)))
    if step := ownership.rule_every:
        axes.vlines(np.arange(step, columns, step) - 0.5, -0.5, rows - 0.5, "black", linewidth=2)

    every = next(step for step in (1, 2, 4, 8, 16, 64, MAX_CELLS) if step * cell >= 0.2)
    axes.set(xticks=range(0, columns, every), yticks=range(0, rows, every))
    axes.xaxis.tick_top()
    axes.xaxis.set_label_position("top")
    axes.tick_params(length=0, labelsize=8, labelcolor="#555555")
    axes.set_xlabel(f"{ownership.axes[1]} →", size=9, labelpad=2, loc="left")
    axes.set_ylabel(f"← {ownership.axes[0]}" if rows > 1 else "", size=9, labelpad=1, loc="top")
    axes.annotate(
        _heading(panel.title, ownership),
        (0, 1),
        xycoords="axes fraction",
        xytext=(0, 31),
        textcoords="offset points",
        size=11,
    )


def _label(axes: Any, ownership: Ownership, cell: float, thread: int | None) -> None:
    owner, value = ownership.owners()
    mine = np.full_like(owner, NOBODY) if thread is None else _values_of(ownership, thread)
    labels: list[tuple[float, int, str, str]] = []
    for row, column in np.argwhere(mine != NOBODY):
        prefix = f"T{thread}\nV" if cell >= _CELL_WITH_VALUES else ""
        labels.append((column, row, f"{prefix}{mine[row, column]}", "white"))
    others = np.where(mine == NOBODY, owner, NOBODY)
    ink = "black" if thread is None else "#666666"
    if cell >= _CELL_WITH_VALUES:
        for row, column in np.argwhere(others != NOBODY):
            labels.append((column, row, f"T{owner[row, column]}\nV{value[row, column]}", ink))
    else:
        for row, line in enumerate(others):
            for who, run in itertools.groupby(range(len(line)), line.__getitem__):
                if who != NOBODY:
                    labels.append((float(np.mean(list(run))), row, str(who), ink))
    points = 24 * cell if cell >= _CELL_WITH_VALUES else min(8.5, 44 * cell)
    for x, y, text, colour in labels if len(labels) <= MAX_LABELS else ():
        axes.text(x, y, text, ha="center", va="center_baseline", size=points, color=colour)


def _values_of(ownership: Ownership, thread: int) -> NDArray[np.int64]:
    """(rows, columns): which of this thread's values each element is."""
    if thread >= len(ownership.elements):
        return np.full(ownership.shape, NOBODY)
    return Ownership(ownership.shape, ownership.elements[thread : thread + 1]).owners()[1]


def _explain(figure: Figure, threads: int, cell: float, thread: int | None) -> None:
    notes = []
    if cell >= _CELL_WITH_VALUES:
        notes.append("T: thread. V: which of its values.")
    elif cell >= _SMALLEST_LABELLED_CELL:
        notes.append("Numbers are threads." if thread is None else "Grey numbers: threads.")
    if thread is not None:
        numbered = _SMALLEST_LABELLED_CELL <= cell < _CELL_WITH_VALUES
        notes.append(f"Dark: thread {thread}{', and its values' * numbered}.")
    width, height = figure.get_size_inches()
    figure.text(_LEFT / width, 0.08 / height, " ".join(notes), size=9, color="#444444")
    if threads > WARP:
        count, kinds = -(-threads // WARP), len(style.SERIES)
        handles = [
            Patch(facecolor=tuple(colour), label=f"warp {warp}{', …' * (warp + kinds < count)}")
            for warp, colour in enumerate(layouts.categories(np.arange(min(count, kinds))))
        ]
        figure.legend(
            handles=handles,
            loc="lower left",
            bbox_to_anchor=(_LEFT / width, 0.24 / height),
            ncols=kinds,
            frameon=False,
            fontsize=8.5,
            borderpad=0,
            borderaxespad=0,
            handlelength=1,
            handletextpad=0.3,
            columnspacing=0.7,
        )
