"""Pictures of the persistent Hopper GEMM: its roles, its tile order and its speed."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from numpy.typing import NDArray

from cutecamp_tools import style
from cutecamp_tools.boxes import arrow, box, label, sheet, tint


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


def waves(orders: Mapping[str, NDArray[np.integer]]) -> Figure:
    """For each title, a grid of output tiles coloured by the wave that computes each."""
    figure, panels = style.canvas(4.2 * len(orders), 4.6, columns=len(orders))
    colours = [tint(style.SERIES[wave % len(style.SERIES)], 0.8) for wave in range(4)]
    names = ("wave 0", "wave 1", "wave 2", "wave 3", "later")
    colours.append(tint(style.GREY, 0.2))
    for axes, (title, wave) in zip(np.atleast_1d(panels), orders.items(), strict=True):
        axes.pcolormesh(
            np.minimum(wave, 4), cmap=ListedColormap(colours), vmin=0, vmax=4,
            edgecolor="white", lw=0.2,
        )  # fmt: skip
        axes.invert_yaxis()
        axes.set(title=title, xlabel="work.n", ylabel="work.m")
    patches = [Patch(color=c, label=name) for c, name in zip(colours, names, strict=True)]
    figure.legend(handles=patches, loc="outside lower center", ncols=5, frameon=False)
    return figure


def beside_cublas(rows: Sequence[Mapping[str, Any]]) -> Figure:
    """Rows of the `linear` study."""
    figure, axes = style.canvas(8.5, 0.42 * len(rows) + 1)
    places = np.arange(len(rows))
    ours, theirs = ([row[key] for row in rows] for key in ("tflops", "cublas_tflops"))
    bars = axes.barh(places - 0.2, ours, 0.4, color=style.BLUE, label="this lesson's kernel")
    axes.barh(places + 0.2, theirs, 0.4, color=tint(style.GREY, 0.6), label="cuBLAS")
    ratios = [f"{one / other:.2f}×" for one, other in zip(ours, theirs, strict=True)]
    axes.bar_label(bars, ratios, padding=3, fontsize=9)
    axes.set_yticks(places, [" × ".join(map(str, row["shape"])) for row in rows])
    axes.invert_yaxis()
    axes.set(xlabel="TFLOP/s", ylabel="M × N × K")
    axes.legend(loc="lower right", frameon=False)
    return figure
