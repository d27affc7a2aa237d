"""Pictures of the persistent Hopper GEMM: its roles, its timeline and its speed."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from cutecamp_tools.figures import style
from cutecamp_tools.figures.boxes import arrow, box, label, sheet, tint

_MAINLOOP, _EPILOGUE, _IDLE = tint(style.SKY, 0.8), tint(style.ORANGE, 0.9), tint(style.GREY, 0.35)


def roles() -> Figure:
    """One block of the default configuration, and the way that data takes through it."""
    figure, axes = sheet(10, 3.5)
    box(axes, (0, 1.55), (0.8, 1.3), "A and B\nin global\nmemory")
    box(axes, (9.2, 1.55), (0.8, 1.3), "D\nin global\nmemory")
    box(axes, (1.1, 0.35), (2.5, 0.75), "producer: warps 0 to 3\nwarp 0 asks for loads", style.BLUE)
    arrow(axes, (1.3, 1.1), (1.3, 1.85))
    label(axes, (1.25, 2.0), "TMA")
    arrow(axes, (0.8, 2.2), (1.7, 2.2))
    for stage in range(4):
        box(axes, (1.7 + 0.375 * stage, 1.4), (0.375, 1.6), "sA\n\nsB", style.SKY)
    label(axes, (2.45, 3.25), "4 stages in shared memory")
    label(axes, (5.4, 3.25), "accumulators in registers")
    label(axes, (7.9, 3.25), "shared memory")
    for consumer in range(2):
        top, warp, row = 1.4 + 0.85 * consumer, 4 + 4 * consumer, 64 * consumer
        text = f"consumer {consumer}: warps {warp} to {warp + 3}\nrows {row} to {row + 63}"
        box(axes, (4.2, top), (2.4, 0.75), text, style.ORANGE)
        box(axes, (7.5, top), (0.8, 0.75), "sD", style.GREEN)
        for start, end, name in ((3.2, 4.2, "WGMMA"), (6.6, 7.5, "stmatrix"), (8.3, 9.2, "TMA")):
            arrow(axes, (start, top + 0.42), (end, top + 0.42))
            label(axes, ((start + end) / 2, top + 0.24), name)
    for left, right, part in ((0.8, 5.35, "mainloop"), (5.45, 9.2, "epilogue")):
        axes.plot((left, left, right, right), (0.3, 0.22, 0.22, 0.3), color="black", lw=1)
        label(axes, ((left + right) / 2, 0.08), part, font=11)
    return figure


class Stamps(NamedTuple):
    """When one consumer passed each point of one tile, in cycles."""

    consumer: int
    tile: int
    mainloop_begins: int
    mainloop_ends: int
    epilogue_begins: int
    epilogue_ends: int


def stamps(rows: Sequence[str]) -> list[Stamps]:
    """One kernel's clocks from the `ping-pong` study, in the order of the tiles."""
    parsed = (Stamps(*map(int, row.split())) for row in rows)
    return sorted(parsed, key=lambda one: (one.tile, one.consumer))


def timelines(clocks: Mapping[str, Sequence[str]], cycles: int = 52_000) -> Figure:
    """For each kernel, what each consumer of one block did in its first `cycles` cycles."""
    figure, panels = style.canvas(10, 0.7 + 1.55 * len(clocks), rows=len(clocks))
    for axes, (name, rows) in zip(np.atleast_1d(panels), clocks.items(), strict=True):
        tiles = [one for one in stamps(rows) if one.mainloop_begins < cycles]
        busy_until = 0
        for one in sorted(tiles, key=lambda one: one.mainloop_begins):
            if one.mainloop_begins > busy_until:
                axes.axvspan(busy_until, one.mainloop_begins, color=_IDLE, lw=0, zorder=0)
            busy_until = max(busy_until, one.mainloop_ends)
            for (begin, end), colour in ((one[2:4], _MAINLOOP), (one[4:6], _EPILOGUE)):
                axes.barh(one.consumer, end - begin, 0.6, begin, color=colour)
                if end <= cycles:
                    axes.text((begin + end) / 2, one.consumer, one.tile, ha="center", va="center")
        axes.set_yticks((0, 1), ("consumer 0", "consumer 1"))
        axes.set(xlim=(0, cycles), ylim=(1.6, -0.6))
        axes.set_title(name, loc="left")
    axes.set_xlabel("cycles on one SM; each bar carries the number of its tile")
    keys = {"mainloop": _MAINLOOP, "epilogue": _EPILOGUE, "nobody multiplies": _IDLE}
    patches = [Patch(color=colour, label=name) for name, colour in keys.items()]
    figure.legend(handles=patches, loc="outside upper right", ncols=3, frameon=False)
    return figure


def turns(tiles: int = 4) -> Figure:
    """A sketch of ping-pong's two ordered barriers: which arrival ends which wait."""
    mainloop, epilogue, left, height = 1.9, 1.0, 1.1, 0.5
    figure, axes = sheet(left + tiles * mainloop + epilogue + 0.1, 2.35)
    tops = (0.05, 1.25)
    for consumer, top in enumerate(tops):
        label(axes, (0, top + height / 2), f"consumer {consumer}", "left")
    for tile in range(tiles):
        mine, x = tile % 2, left + tile * mainloop
        box(axes, (x, tops[mine]), (mainloop, height), f"mainloop {tile}", style.SKY)
        end = x + mainloop
        box(axes, (end, tops[mine]), (epilogue, height), f"epilogue {tile}", style.ORANGE)
        if tile + 1 < tiles:
            edges = (tops[0] + height, tops[1])
            start, stop = edges[mine], edges[1 - mine]
            for (x0, x1), colour in (
                ((end, end), style.BLUE),
                ((end + epilogue, end + mainloop), style.RED),
            ):
                look = {"arrowstyle": "-|>", "color": colour, "lw": 1.8}
                axes.annotate("", (x1, stop), (x0, start), arrowprops=look)
    arrow(axes, (left, 2.1), (left + 1, 2.1))
    label(axes, (left + 1.1, 2.1), "time (a sketch)", "left")
    axes.text(4.2, 2.1, "upright: the mainloop's turn", color=style.BLUE, va="center")
    axes.text(6.8, 2.1, "slanted: the epilogue's turn", color=style.RED, va="center")
    return figure


def by_depth(rates: Mapping[str, Mapping[str, float]]) -> Figure:
    """The `ping-pong` study's TFLOP/s, for each K."""
    depths = sorted(rates, key=int)
    colours = {"cuBLAS": tint(style.GREY, 0.6), "cooperative": style.BLUE, "ping-pong": style.GREEN}
    figure, axes = style.canvas(8, 3.3)
    for place, (name, colour) in enumerate(colours.items()):
        middles = np.arange(len(depths)) + 0.27 * (place - 1)
        bars = axes.bar(middles, [rates[k][name] for k in depths], 0.25, color=colour, label=name)
        axes.bar_label(bars, fmt="%.0f", fontsize=9)
    axes.set_xticks(range(len(depths)), [f"K = {k}" for k in depths])
    axes.set_ylabel("TFLOP/s at 8192 × 8192 × K")
    figure.legend(loc="outside upper right", ncols=3, frameon=False)
    return figure


def stack() -> Figure:
    """Two problems of three rows of tiles each, stacked with and without padding."""
    figure, axes = sheet(9, 3.5)
    for left, rows, title in ((0.2, 3, "3 rows for each problem"), (4.8, 4, "rounded up to 4")):
        label(axes, (left + 1.8, 0.12), title, font=11)
        for m in range(2 * rows):
            problem, row = divmod(m, rows)
            text = f"problem {problem}, row {row}" if row < 3 else "outside the matrix"
            colour = (style.SKY, style.ORANGE)[problem] if row < 3 else style.PALE
            label(axes, (left + 0.85, 0.57 + 0.38 * m), f"work.m = {m}", "right", 9)
            box(axes, (left + 0.95, 0.38 + 0.38 * m), (1.7, 0.38), text, colour, 9)
        for cluster in range(rows):
            top, x = 0.43 + 0.76 * cluster, left + 2.75
            split = 2 * cluster // rows != (2 * cluster + 1) // rows
            ends = (top, top, top + 0.66, top + 0.66)
            axes.plot((x, x + 0.08, x + 0.08, x), ends, color=style.RED if split else "black")
            text = "one cluster,\ntwo different Bs" if split else "one cluster"
            label(axes, (x + 0.16, top + 0.33), text, "left", 9)
    return figure


def beside_cublas(rows: Sequence[Mapping[str, Any]], name: str) -> Figure:
    """Rows of a `linear` study. A bar is labelled with its kernel, if the row names one."""
    figure, axes = style.canvas(8.5, 0.42 * len(rows) + 1)
    places = np.arange(len(rows))
    ours, theirs = ([row[key] for row in rows] for key in ("tflops", "cublas_tflops"))
    axes.barh(places - 0.2, ours, 0.4, color=style.BLUE, label=name)
    axes.barh(places + 0.2, theirs, 0.4, color=tint(style.GREY, 0.6), label="cuBLAS")
    ratios = [f"{r['tflops'] / r['cublas_tflops']:.2f}×  {r.get('kernel', '')}" for r in rows]
    for ratio, end, place in zip(ratios, np.maximum(ours, theirs), places, strict=True):
        axes.annotate(ratio, (end, place), (4, 0), textcoords="offset points", va="center", size=9)
    axes.set_yticks(places, [" × ".join(map(str, row["shape"])) for row in rows])
    axes.invert_yaxis()
    room = 1.6 if "kernel" in rows[0] else 1.1
    axes.set(xlabel="TFLOP/s", ylabel="M × N × K", xlim=(0, room * max(ours + theirs)))
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    return figure
