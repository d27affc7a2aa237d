"""Lesson and lab 6.2's pictures: who sums what, and when."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from cutecamp_tools.figures import style
from cutecamp_tools.figures.boxes import arrow, box, label, sheet, tint
from cutecamp_tools.models import k_partitions
from cutecamp_tools.models.k_partitions import Schedule


def timelines(schedules: Mapping[str, Schedule]) -> Figure:
    """A row for each worker. A piece has its tile's colour, and is hatched if the tile is split."""
    workers = sum(map(len, schedules.values()))
    figure, panels = style.canvas(9, 0.3 * workers + 0.65 * len(schedules) + 0.3, len(schedules))
    longest = max(max(k_partitions.loads(schedule)) for schedule in schedules.values())
    for axes, (title, schedule) in zip(np.atleast_1d(panels), schedules.items(), strict=True):
        split, loads = k_partitions.peers(schedule), k_partitions.loads(schedule)
        for worker, pieces in enumerate(schedule):
            now = 0
            for tile, k_begin, k_end in pieces:
                width, colour = k_end - k_begin, _colour(tile)
                hatch = "///" if tile in split else None
                axes.barh(
                    worker, width, 0.85, now, color=tint(colour, 0.5), ec="white", hatch=hatch
                )
                text = f"tile {tile}" + f", k {k_begin}:{k_end}" * (tile in split)
                if width / longest < len(text) / 125:
                    text = str(tile)
                axes.text(now + width / 2, worker, text, ha="center", va="center", fontsize=9)
                now += width
        busy = sum(loads) / (max(loads) * len(loads))
        summary = f"ends at {max(loads)}, {busy:.0%} busy, {len(split)} split"
        axes.set_title(f"{title}: {summary}", loc="left", fontsize=11)
        axes.set(xlim=(0, longest), ylim=(len(schedule) - 0.5, -0.5), ylabel="worker")
        axes.set_yticks(range(len(schedule)))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set_xlabel("time, in K blocks (a model: the fix-up is free)")
    return figure


def iterations(tiles: int, k_blocks: int, workers: int) -> Figure:
    """The K blocks of all tiles end to end, and under them the workers' ranges."""
    total, left = tiles * k_blocks, 0.9
    pitch = 8.4 / total
    figure, axes = sheet(9.3, 1.75)
    for y, name in ((0.2, "tiles"), (0.6, "K block"), (1.0, "iteration"), (1.45, "ranges")):
        label(axes, (0, y), name, "left")
    for tile in range(tiles):
        corner = (left + tile * k_blocks * pitch, 0.0)
        box(axes, corner, (k_blocks * pitch, 0.4), f"tile {tile}", _colour(tile))
    for i in range(total):
        x = left + i * pitch
        box(axes, (x, 0.4), (pitch, 0.4), str(i % k_blocks), _colour(i // k_blocks), font=9)
        label(axes, (x + pitch / 2, 1.0), str(i), font=9)
    for worker, taken in enumerate(np.array_split(np.arange(total), workers)):
        corner = (left + taken[0] * pitch + 0.02, 1.22)
        box(axes, corner, (len(taken) * pitch - 0.04, 0.45), f"worker {worker}", style.GREY)
    return figure


def last_to_arrive() -> Figure:
    """Three peers of one tile, in the order in which they happen to finish."""
    figure, axes = sheet(9.6, 2.5)
    for worker, (finish, seen) in enumerate(((2.3, 1), (3.2, 2), (1.4, 0))):
        top, left = 0.1 + 0.7 * worker, 0.85
        label(axes, (0, top + 0.28), f"worker {worker}", "left")
        steps = [
            ("multiply", finish, style.ORANGE),
            ("save", 0.55, style.SKY),
            (f"counter\n{seen} → {seen + 1}", 0.8, style.PURPLE),
        ]
        if seen == 2:
            steps += [
                ("sum all three,\nin a fixed order", 1.4, style.BLUE),
                ("counter\n3 → 0", 0.8, style.PURPLE),
                ("epilogue", 0.9, style.GREEN),
            ]
        steps.append(("its next piece", 9.6 - left - sum(s[1] for s in steps), style.PALE))
        for text, width, colour in steps:
            box(axes, (left, top), (width, 0.56), text, colour, font=9)
            left += width
    arrow(axes, (0.85, 2.33), (2, 2.33))
    label(axes, (2.1, 2.33), "time (a sketch)", "left")
    return figure


def staircase(study: Mapping[str, Any], stream_k: bool = True, m: int = 1536) -> Figure:
    """From the `stream-k` study: time against the number of waves."""
    figure, axes = style.canvas(7.5, 3.5)
    widths = sorted(study["by_n"], key=int)
    waves = [m // 256 * (int(n) // 256) / study["workers"] for n in widths]
    lines = {"whole tiles": style.ORANGE, "Stream-K": style.BLUE, "cuBLAS": style.GREY}
    for (name, colour), marker in zip(lines.items(), "so^", strict=True):
        if stream_k or name != "Stream-K":
            times = [study["by_n"][n][name] for n in widths]
            axes.plot(waves, times, marker=marker, color=colour, label=name)
    for edge in (1, 2):
        axes.axvline(edge, color=style.GREY, lw=0.8, ls=":")
    axes.set(xlabel="tiles ÷ SMs, which is the work in waves", ylabel="µs", ylim=(0, None))
    axes.set_title(f"{m} × N × 8192, for N from {widths[0]} to {widths[-1]}")
    axes.legend(frameon=False, loc="upper left")
    return figure


def _colour(tile: int) -> str:
    return style.SERIES[tile % 7]
