"""The ladder chart: how near each rung of the GEMM comes to cuBLAS."""

from collections.abc import Sequence
from typing import NamedTuple

from matplotlib.figure import Figure
from matplotlib.patches import Patch

from cutecamp_tools.figures import style

_COLOURS = {"Triton": style.SKY, "CuTe DSL": style.BLUE}


class Rung(NamedTuple):
    label: str
    series: str
    reference: float | None
    """Speed as a ratio to cuBLAS's."""
    own: float | None


def draw_ladder(rungs: Sequence[Rung], card: str, with_own: bool = True) -> Figure:
    """The first rung is at the bottom."""
    figure, axes = style.canvas(8, 1.5 + (0.45 if with_own else 0.3) * len(rungs))
    for height, rung in enumerate(rungs):
        bars = [(rung.reference, _COLOURS[rung.series]), (rung.own, style.ORANGE)]
        drawn = [(ratio, colour) for ratio, colour in bars if ratio is not None]
        for place, (ratio, colour) in enumerate(drawn):
            middle = height + 0.38 * ((len(drawn) - 1) / 2 - place)
            bar = axes.barh(middle, ratio, 0.36 if with_own else 0.7, color=colour)
            inside = ratio > 0.15
            ink = "white" if inside and colour == style.BLUE else "black"
            padding = -32 if inside else 4
            axes.bar_label(bar, [f"{ratio:.2f}×"], padding=padding, fontsize=9, color=ink)
    axes.axvline(1, color="black", linestyle="--", linewidth=1, zorder=0)
    axes.text(1, 1.01, "cuBLAS", ha="center", transform=axes.get_xaxis_transform())
    axes.set_yticks(range(len(rungs)), [rung.label for rung in rungs])
    axes.set(xlim=(0, max(1.15, axes.get_xlim()[1] * 1.06)), ylim=(-0.6, len(rungs) - 0.4))
    axes.set_xlabel(f"speed beside cuBLAS, FP16 at 4096³ unless noted (references: {card})")
    yours = "your best" if any(rung.own for rung in rungs) else "yours, once timed on a GPU"
    keys = {f"{series} reference": colour for series, colour in _COLOURS.items()}
    keys |= {yours: style.ORANGE} if with_own else {}
    handles = [Patch(color=colour, label=name) for name, colour in keys.items()]
    figure.legend(handles=handles, loc="outside lower right", ncols=3, frameon=False)
    return figure
