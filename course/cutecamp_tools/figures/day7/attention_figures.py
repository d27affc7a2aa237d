"""Pictures of fused attention: its data flow, its softmax, its masks and its speed."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from numpy.typing import NDArray

from cutecamp_tools.figures import style
from cutecamp_tools.figures.boxes import arrow, box, label, sheet, tint

_BLOCKS = {
    "clear: no mask": tint(style.SKY, 0.8),
    "masked, and seen": tint(style.ORANGE, 0.9),
    "masked, and hidden": tint(style.ORANGE, 0.25),
    "skipped": tint(style.PALE, 0.5),
}


def data_flow() -> Figure:
    """One block of queries, part of the way through its keys."""
    figure, axes = sheet(9.4, 4.3)
    cell, left, top = 0.62, 1.9, 1.45
    for i in range(4):
        mine, now = i == 1, i == 2
        down, across = top + i * cell, left + i * cell
        box(axes, (0.9, down), (0.7, cell), "Q" * mine, style.ORANGE if mine else style.PALE)
        box(axes, (across, 0.5), (cell, 0.7), f"K{i}ᵀ", style.SKY if now else style.PALE)
        box(axes, (5.0, down), (0.7, cell), f"V{i}", style.SKY if now else style.PALE)
        box(axes, (6.3, down), (0.7, cell), "O" * mine, style.ORANGE if mine else style.PALE)
        axes.plot((left, left + 4 * cell), (down, down), ":", color=style.GREY, lw=0.8)
        axes.plot((across, across), (top, top + 4 * cell), ":", color=style.GREY, lw=0.8)
    right, bottom = left + 4 * cell, top + 4 * cell
    axes.plot((left, right, right), (bottom, bottom, top), ":", color=style.GREY, lw=0.8)
    box(axes, (left + 2 * cell, top + cell), (cell, cell), "S → P", style.GREEN)
    for i, text in ((0, "gone"), (1, "gone"), (3, "next")):
        label(axes, (left + (i + 0.5) * cell, top + 1.5 * cell), text, font=9)
    arrow(axes, (left, 0.33), (right, 0.33))
    label(axes, (left + 2 * cell, 0.15), "the loop over keys")
    label(axes, (left + 2 * cell, bottom + 0.22), "length × length, and never stored")
    label(axes, (0.4, top + 1.5 * cell), "one\nthread\nblock", font=9)
    label(axes, (4.7, top + 2 * cell), "×", font=16)
    label(axes, (6.0, top + 2 * cell), "=", font=16)
    lives = {
        style.ORANGE: "on chip for\nthe whole loop",
        style.SKY: "passes through\nshared memory",
        style.GREEN: "in registers, for\none iteration",
    }
    for row, (colour, text) in enumerate(lives.items()):
        box(axes, (7.5, 1.75 + 0.75 * row), (0.3, 0.3), colour=colour)
        label(axes, (7.92, 1.9 + 0.75 * row), text, "left")
    return figure


def running_weights(scores: Sequence[float], block: int) -> Figure:
    """One row's weights as each block of scores arrives."""
    steps = -(-len(scores) // block)
    figure, panels = style.canvas(10, 2.5, columns=steps)
    before = -np.inf
    for step, axes in enumerate(np.atleast_1d(panels)):
        seen, old = np.array(scores[: (step + 1) * block]), step * block
        weights = np.exp(seen - seen.max())
        ghost: dict[str, Any] = {"fill": False, "edgecolor": style.GREY, "linestyle": ":"}
        axes.bar(range(old), np.exp(seen[:old] - before), label="before rescaling", **ghost)
        axes.bar(range(old), weights[:old], color=style.BLUE, label="earlier keys")
        axes.bar(range(old, len(seen)), weights[old:], color=style.ORANGE, label="this block")
        factor = f", old weights × {np.exp(before - seen.max()):.2f}" if step else ""
        axes.set_title(f"maximum {seen.max():g}{factor}", loc="left", fontsize=10)
        axes.set(xlim=(-0.6, len(scores) - 0.4), ylim=(0, 1.05), xlabel="each key's score")
        axes.set_xticks(range(len(seen)), [f"{score:g}" for score in seen])
        before = seen.max()
    figure.axes[0].set_ylabel("weight")
    handles, _ = axes.get_legend_handles_labels()
    figure.legend(handles=handles, loc="outside upper right", ncols=3, frameon=False)
    return figure


def masks(length: int = 940, block_m: int = 128, block_n: int = 64) -> Figure:
    """The matrix of scores in blocks, plain and causal, by what a kernel must do with each."""
    rows, columns = np.ogrid[:length, : length + -length % block_n]
    figure, panels = style.canvas(9, 4.8, columns=2)
    for axes, name in zip(panels, ("plain", "causal"), strict=True):
        visible = (columns < length) & ((columns <= rows) | (name == "plain"))
        bands, visited = [], 0
        for top in range(0, length, block_m):
            band = visible[top : top + block_m]
            blocks = band.reshape(len(band), -1, block_n)
            clear, needed = blocks.all((0, 2)).sum(), blocks.any((0, 2)).sum()
            bands.append(_kinds(band, block_n, clear, needed))
            visited += needed
        _paint(axes, np.concatenate(bands), block_m, block_n)
        axes.set_title(f"{name}: {visited} blocks visited", loc="left")
    _legend(figure)
    return figure


def one_tile(
    visible: NDArray[np.bool_], block_n: int, counts: Mapping[str, tuple[int, int]]
) -> Figure:
    """One block of queries, under each named (clear, needed). Dots mark what the queries see."""
    figure, panels = style.canvas(8, 0.6 + 1.5 * len(counts), rows=len(counts))
    for axes, (name, pair) in zip(np.atleast_1d(panels), counts.items(), strict=True):
        _paint(axes, _kinds(visible, block_n, *pair), len(visible), block_n)
        axes.set_yticks([])
        axes.set_title(f"{name}: {pair}", loc="left")
        if visible.size <= 1024:
            down, across = np.nonzero(visible)
            axes.plot(across + 0.5, down + 0.5, ".", color="black", markersize=3)
    _legend(figure)
    return figure


def _kinds(visible: NDArray[np.bool_], block_n: int, clear: int, needed: int) -> NDArray[Any]:
    block = np.arange(visible.shape[1]) // block_n
    return np.where(block >= needed, 3, np.where(block < clear, 0, np.where(visible, 1, 2)))


def _paint(axes: Any, kinds: NDArray[Any], block_m: int, block_n: int) -> None:
    (rows, columns), colours = kinds.shape, ListedColormap(list(_BLOCKS.values()))
    extent = (0, columns, rows, 0)
    axes.imshow(kinds, cmap=colours, vmin=-0.5, vmax=3.5, extent=extent, interpolation="nearest")
    axes.set_aspect("auto")
    axes.vlines(range(0, columns + 1, block_n), 0, rows, color="#555555", lw=0.6)
    axes.hlines(range(0, rows + 1, block_m), 0, columns, color="#555555", lw=0.6)
    axes.set(xlabel="key", ylabel="query")
    axes.set_xticks(range(0, columns + 1, block_n * (1 + columns // block_n // 9)))
    axes.set_yticks(range(0, rows + 1, block_m * (1 + rows // block_m // 9)))


def _legend(figure: Figure) -> None:
    patches = [Patch(fc=colour, ec=style.GREY, label=name) for name, colour in _BLOCKS.items()]
    figure.legend(handles=patches, loc="outside upper center", ncols=4, frameon=False)
