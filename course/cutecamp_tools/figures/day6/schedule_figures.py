"""Lesson and lab 6.1's pictures: the life of an SM, tile orders, and what they cost."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle
from matplotlib.ticker import MaxNLocator

from cutecamp_tools.figures import style
from cutecamp_tools.figures.boxes import tint
from cutecamp_tools.models import l2_model, tile_orders

_NUMBERED_UP_TO = 130
_PHASES = {
    "start a block": style.GREY,
    "load": style.BLUE,
    "multiply": style.ORANGE,
    "store": style.GREEN,
}


def life_of_an_sm(tiles: int = 3) -> Figure:
    """A sketch, with round numbers, of one SM with a block for each tile and with one for all."""
    start, latency, multiply, store = 1.5, 1.0, 6.0, 1.5
    figure, panels = style.canvas(9, 3.4, rows=2)
    for axes, persistent in zip(panels, (False, True), strict=True):
        now = 0.0
        for tile in range(tiles):
            bars = []
            if tile == 0 or not persistent:
                bars += [("start a block", row, now, start) for row in (0, 1)]
                now += start + latency
                bars.append(("load", 0, now - latency, multiply))
            else:
                bars.append(("load", 0, now - store - latency + 0.1, multiply + store - 0.1))
            bars += [("multiply", 1, now, multiply), ("store", 1, now + multiply, store)]
            now += multiply + store
            for phase, row, left, width in bars:
                axes.barh(row, width, 0.8, left, color=tint(_PHASES[phase], 0.6), ec="white")
                if phase in ("load", "multiply"):
                    axes.text(left + width / 2, row, f"tile {tile}", ha="center", va="center")
        axes.set_title("persistent" if persistent else "one block a tile", loc="left")
        axes.set(xlim=(0, tiles * (start + latency + multiply + store)), xticks=[])
        axes.set_yticks((0, 1), ("producer", "consumers"))
        axes.invert_yaxis()
    panels[1].set_xlabel("time (a sketch)")
    _legend(figure, {name: tint(colour, 0.6) for name, colour in _PHASES.items()})
    return figure


def cluster_tiles(m: int, n: int, tile: tuple[int, int] = (128, 256)) -> Figure:
    """An output, the tiles that cover it, and the cluster tiles of 2 × 1 clusters."""
    height, width = tile
    rows, columns = 2 * -(-m // (2 * height)), -(-n // width)
    figure, axes = style.canvas(7, 4)
    axes.add_patch(Rectangle((0, 0), n, m, color=tint(style.SKY), label=f"D, {m} × {n}"))
    for row, column in np.ndindex(rows, columns):
        corner = (column * width, row * height)
        first = row == column == 0
        name = "a tile: one block's" if first else None
        axes.add_patch(
            Rectangle(corner, width, height, fill=False, ec=style.GREY, ls="--", label=name)
        )
        if row % 2 == 0:
            name = "a cluster tile: one worker's" if first else None
            axes.add_patch(
                Rectangle(corner, width, 2 * height, fill=False, lw=2.5, zorder=3, label=name)
            )
        text = f"tile ({row}, {column})\nx = {row % 2}"
        axes.text(corner[0] + width / 2, corner[1] + height / 2, text, ha="center", va="center")
    axes.set(xlim=(-4, columns * width + 4), ylim=(rows * height + 4, -4), aspect="equal")
    axes.set(xticks=range(0, columns * width + 1, width), xlabel="N")
    axes.set(yticks=range(0, rows * height + 1, height), ylabel="M")
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure


def orders(named: Mapping[str, Sequence[tuple[int, int]]], workers: int) -> Figure:
    """Each cluster tile in the colour of its wave, and if there is room with its position."""
    first = next(iter(named.values()))
    rows, columns = (max(sides) + 1 for sides in zip(*first, strict=True))
    width = min(9.6 / len(named), 5.5, 0.5 * columns + 1.4)
    height = min(width * rows / columns, 4, 0.5 * rows) + 1.1
    figure, panels = style.canvas(width * len(named), height, columns=len(named))
    figure.set_layout_engine("compressed")
    colours = [tint(colour, 0.55) for colour in style.SERIES[:6]]
    for axes, (title, order) in zip(np.atleast_1d(panels), named.items(), strict=True):
        waves = np.full((rows, columns), np.nan)
        for position, (row, column) in enumerate(order):
            waves[row, column] = position // workers % len(colours)
            if len(order) <= _NUMBERED_UP_TO:
                axes.text(column, row, position, ha="center", va="center", fontsize=9)
        _grid(axes, waves, colours)
        a, b = (len(set(sides)) for sides in zip(*order[:workers], strict=True))
        axes.set_title(f"{title}\nwave 0 reads {a} + {b} panels", fontsize=11)
    return figure


def coverage(tiles: Sequence[tuple[int, int]], rows: int, columns: int) -> Figure:
    """How often each tile was visited."""
    counts = np.zeros((rows, columns))
    for row, column in tiles:
        if 0 <= row < rows and 0 <= column < columns:
            counts[row, column] += 1
    colours = {"never": style.RED, "once": style.PALE, "more than once": style.BLUE}
    figure, axes = style.canvas(5, 3.6)
    _grid(axes, np.minimum(counts, 2), list(colours.values()))
    _legend(figure, colours)
    return figure


def persistence(by_k: Mapping[str, Mapping[str, float]], side: int = 8192) -> Figure:
    """From the `persistence` study."""
    figure, axes = style.canvas(7.5, 3.2)
    colours = (style.ORANGE, style.BLUE, tint(style.GREY, 0.6))
    depths, names = sorted(by_k, key=int), ("one block a tile", "persistent", "cuBLAS")
    for index, (name, colour) in enumerate(zip(names, colours, strict=True)):
        rates = [2 * side * side * int(k) / by_k[k][name] / 1e6 for k in depths]
        bars = axes.bar(np.arange(len(depths)) + 0.27 * (index - 1), rates, 0.27, color=colour)
        axes.bar_label(bars, fmt="%.0f", fontsize=9)
    axes.set_xticks(range(len(depths)), [f"K = {k}" for k in depths])
    axes.set(ylabel="TFLOP/s", title=f"M = N = {side}")
    _legend(figure, dict(zip(names, colours, strict=True)))
    return figure


def times(microseconds: Mapping[str, float], title: str) -> Figure:
    """A bar for each, slowest first."""
    names = sorted(microseconds, key=microseconds.__getitem__)
    figure, axes = style.canvas(7.5, 0.36 * len(names) + 1)
    colours = [tint(style.GREY, 0.6) if name == "cuBLAS" else style.BLUE for name in names]
    bars = axes.barh(names, [microseconds[name] for name in names], color=colours)
    axes.bar_label(bars, fmt="%.0f", padding=3, fontsize=9)
    axes.set(xlabel="µs (shorter is better)", title=title)
    return figure


def model_and_counters(study: Sequence[Mapping[str, Any]]) -> Figure:
    """The L2 model beside the `tile-orders` study."""
    figure, panels = style.canvas(10, 3.5, columns=len(study))
    for axes, row in zip(panels, study, strict=True):
        m, n, k = row["shape"]
        named = tile_orders.named(m // l2_model.PATCH, n // l2_model.PATCH)
        places = np.arange(len(named))
        modelled = [l2_model.dram_bytes(o, k, row["workers"]) / 1e6 for o in named.values()]
        counted = [row["dram_bytes"][name] / 1e6 for name in named]
        axes.barh(places - 0.2, modelled, 0.4, color=style.SKY)
        axes.barh(places + 0.2, counted, 0.4, color=style.BLUE)
        axes.axvline(2 * (m + n) * k / 1e6, color="black", lw=1, ls=":")
        axes.set_yticks(places, list(named) if axes is panels[0] else [""] * len(named))
        axes.invert_yaxis()
        axes.set(title=f"{m} × {n} × {k}", xlabel="MB read from global memory")
    _legend(figure, {"the model": style.SKY, "Nsight Compute": style.BLUE})
    return figure


def _grid(axes: Any, values: Any, colours: Sequence[Any]) -> None:
    rows, columns = values.shape
    axes.pcolormesh(
        np.arange(columns + 1) - 0.5, np.arange(rows + 1) - 0.5, values,
        cmap=ListedColormap(colours), vmin=0, vmax=len(colours) - 1, edgecolor="white", lw=0.3,
    )  # fmt: skip
    axes.invert_yaxis()
    axes.set(xlabel="along N", ylabel="along M", aspect="equal")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))


def _legend(figure: Figure, colours: Mapping[str, Any]) -> None:
    patches = [Patch(color=colour, label=name) for name, colour in colours.items()]
    figure.legend(handles=patches, loc="outside lower center", ncols=len(patches), frameon=False)
