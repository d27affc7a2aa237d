"""Lesson 0.4: how `verify` lays out memory, and what a sweep looks like."""

from typing import Any

from matplotlib.figure import Figure

from cutecamp_tools.cards import CARDS
from cutecamp_tools.figures import races, style
from cutecamp_tools.figures.boxes import box, label, sheet

_SIDE = 4096


def guard_bands() -> Figure:
    """An input and an output before the kernel runs, and the slip that each part gives away."""
    figure, axes = sheet(9.6, 2.75)
    rows = {"input": ("your values", style.BLUE), "output": ("NaN, to begin with", style.ORANGE)}
    slips = [
        ("a store shows\nas a change", "a stray load makes\nthe result NaN"),
        ("what is never written\nis still NaN", "a stray store\nshows as a change"),
    ]
    for row, (name, (inside, colour)) in enumerate(rows.items()):
        in_tensor, in_guard = slips[row]
        top = 0.1 + 1.35 * row
        label(axes, (0.5, top + 0.27), name, font=12)
        box(axes, (1.1, top), (2.2, 0.55), "guard band: NaN", style.GREY)
        box(axes, (3.35, top), (3.9, 0.55), inside, colour)
        box(axes, (7.3, top), (2.2, 0.55), "guard band: NaN", style.GREY)
        label(axes, (5.3, top + 0.85), in_tensor)
        label(axes, (8.4, top + 0.85), in_guard)
    return figure


def recorded_sweep(data: dict[str, Any]) -> Figure:
    """The study `configurations`, taken on an H100, as `race` draws a sweep."""
    flops, moved, card = 2 * _SIDE**3, 3 * 2 * _SIDE**2, CARDS["H100"]
    results = {
        "{block_m}×{block_n}×{block_k}, {warps} warps".format(**row): {
            name: races.Result(flops / tflops / 1e12, moved, flops)
            for name, tflops in (("kernel", row["tflops"]), ("reference", data["cublas_tflops"]))
        }
        for row in data["rows"]
        if row["stages"] >= 3
    }
    return races.draw(results, "H100", card["bandwidth"], card["peak_flops"])
