"""Lesson 8.1's pictures: the reduction tree, RMSNorm's gradient, and speeds beside a copy."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from cutecamp_tools.figures import style
from cutecamp_tools.figures.boxes import box, label, sheet
from cutecamp_tools.models import reductions

_WAYS = {
    "registers": ("in a thread\nadd its registers", style.GREY),
    "shuffle": ("in a warp\nshuffle, distance {}", style.BLUE),
    "shared": ("in a block\nshared memory", style.GREEN),
    "cluster": ("in a cluster\ndistributed shared memory", style.ORANGE),
}


def tree(thread: int = 5, lanes: int = 4, warps: int = 2, blocks: int = 2) -> Figure:
    """Every thread's value after each step. What leads to `thread`'s total is in colour."""
    count = lanes * warps * blocks
    held = np.random.default_rng(3).integers(0, 5, (count, 2))
    levels = reductions.tree(held, lanes, warps)
    needed = [{thread}]
    for level in levels[:0:-1]:
        needed.insert(0, {source for t in needed[0] for source in level.sources[t]})
    lefts = [
        2.1 + 0.44 * t + 0.12 * (t // lanes) + 0.2 * (t // (lanes * warps)) for t in range(count)
    ]
    figure, axes = sheet(lefts[-1] + 0.45, 0.72 * len(levels) + 0.55)
    for first in range(0, count, lanes):
        name = f"block {first // (lanes * warps)}, warp {first // lanes % warps}"
        label(axes, ((lefts[first] + lefts[first + lanes - 1]) / 2 + 0.19, 0.12), name)
    for t, left in enumerate(lefts):
        label(axes, (left + 0.19, 0.5), "+".join(map(str, held[t])), font=9)
    for depth, level in enumerate(levels):
        top, (text, colour) = 0.65 + 0.72 * depth, _WAYS[level.way]
        distance = max(level.sources[0], default=0)
        label(axes, (0, top + 0.05), text.format(distance), "left", font=9)
        for t, left in enumerate(lefts):
            lit = t in needed[depth]
            box(axes, (left, top), (0.38, 0.28), str(level.values[t]), colour if lit else "white")
            for source in level.sources[t]:
                line = {"color": colour, "lw": 1.8, "zorder": 3} if lit else {"color": style.PALE}
                axes.plot(
                    [lefts[source] + 0.19, left + 0.19], [top - 0.44, top], **{"lw": 1} | line
                )
    return figure


def projection(x: Sequence[float] = (2.4, 1.2), dy: Sequence[float] = (0.15, 0.95)) -> Figure:
    """RMSNorm of a row of two, with no weight. The gradient keeps dy's part along the circle."""
    row, pull = np.array(x), np.array(dy)
    y = row / np.sqrt(np.mean(row**2))
    along = y * np.mean(pull * y)
    figure, axes = style.canvas(6.4, 3.6)
    angles = np.linspace(-0.15, 1.75, 80)
    axes.plot(2**0.5 * np.cos(angles), 2**0.5 * np.sin(angles), color=style.GREY)
    axes.plot(*np.array([[0, 0], 1.12 * row]).T, ":", color=style.GREY)
    for point, name in ((row, "x"), (y, "y")):
        axes.plot(*point, "ko")
        axes.annotate(name, point, (5, -13), textcoords="offset points", size=12)
    arrows = (
        (pull, "black", "dy", (4, 2)),
        (along, style.ORANGE, "along y: dropped", (0, -22)),
        (pull - along, style.BLUE, "across y: kept", (-62, 14)),
    )
    for vector, colour, name, offset in arrows:
        axes.annotate("", y + vector, y, arrowprops={"arrowstyle": "-|>", "color": colour, "lw": 2})
        axes.annotate(name, y + vector, offset, textcoords="offset points", color=colour)
    axes.text(1.47, -0.1, "every y lies on this circle", color=style.GREY)
    axes.set(xlim=(-0.2, 3.1), ylim=(-0.2, 1.75), aspect="equal", xticks=[0, 1, 2], yticks=[0, 1])
    return figure


def lengths(shares: Mapping[str, Mapping[str, float]]) -> Figure:
    """For each kernel, its speed as a share of a copy's, by the length of the rows."""
    figure, axes = style.canvas(7.5, 3.2)
    for (name, found), colour, marker in zip(shares.items(), style.SERIES, "os^", strict=False):
        counts = sorted(map(int, found))
        axes.plot(counts, [found[str(n)] for n in counts], marker + "-", c=colour, label=name)
    for level, name in ((1, "one read and one write"), (2 / 3, "two reads and one write")):
        axes.axhline(level, color=style.GREY, ls=":")
        axes.text(0.01, level + 0.03, name, c=style.GREY, transform=axes.get_yaxis_transform())
    ticks = sorted({int(n) for found in shares.values() for n in found})
    axes.set_xscale("log", base=2)
    axes.set_xticks(ticks, [f"{n:,}" for n in ticks])
    axes.set(xlabel="elements in a row", ylabel="speed, as a share of a copy's", ylim=(0, 1.15))
    axes.legend(loc="lower left", frameon=False)
    return figure
