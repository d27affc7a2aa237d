"""Painting a K loop's timeline."""

import textwrap
from collections.abc import Sequence

from matplotlib.figure import Figure
from matplotlib.patches import Patch

from cutecamp_tools.figures import boxes, style
from cutecamp_tools.models.cp_async_loop import LATENCY, Step, Trace, run

SHORTEST_AXIS = 17.0
"""Short programs share one scale, so that their pictures can be compared."""
_COLOURS = {"in flight": style.BLUE, "landed": style.GREY, "being multiplied": style.ORANGE}


def draw(program: Sequence[Step], latency: float = LATENCY) -> Figure:
    """What each stage and the tensor cores are doing, up to the end or to the first race."""
    return _timeline(run(program, latency))


def _timeline(trace: Trace) -> Figure:
    used = sorted({copy.stage for copy in trace.copies})
    figure, axes = style.canvas(10, 1.7 + 0.36 * len(used) + 0.2 * bool(trace.race))

    def bar(row: int, start: float, end: float, kind: str, text: str = "") -> None:
        colour = boxes.tint(_COLOURS[kind], 0.5)
        axes.barh(row, end - start, 0.75, start, color=colour, edgecolor="white")
        axes.text((start + end) / 2, row, text, ha="center", va="center", size=9)

    for copy in trace.copies:
        row = used.index(copy.stage)
        bar(row, copy.started, copy.lands, "in flight", f"tile {copy.tile}")
        if copy.read is not None:
            bar(row, copy.lands, copy.read, "landed")
            for where in (row, len(used)):
                bar(where, copy.read, copy.read + 1, "being multiplied", str(copy.tile))
    if trace.race:
        axes.axvline(trace.time, color=style.RED, lw=3)
        title = textwrap.fill(f"A race. {trace.race}", 120)
    else:
        busy = len(trace.multiplied) / (trace.time or 1)
        title = f"Done at time {trace.time:.1f}. The tensor cores work for {busy:.0%} of it."
    axes.set_title(title, size=10, loc="left", color=style.RED if trace.race else "black")
    axes.set_yticks(range(len(used) + 1), [*(f"stage {stage}" for stage in used), "tensor cores"])
    axes.set(xlim=(-0.05, max(SHORTEST_AXIS, trace.time + 2)), ylim=(len(used) + 0.6, -0.6))
    axes.set_xlabel("time, in multiplications (a model)")
    handles = [Patch(fc=boxes.tint(colour, 0.5), label=kind) for kind, colour in _COLOURS.items()]
    figure.legend(handles=handles, loc="outside lower right", ncols=3, frameon=False, fontsize=9)
    return figure
