"""Pictures of a GPU's arithmetic: tensor-core shapes, number formats and the roofline."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter

from cutecamp_tools.cards import Card
from cutecamp_tools.figures import style
from cutecamp_tools.figures.boxes import box, label, sheet

FORMATS = {
    "FP32": (8, 23),
    "TF32": (8, 10),
    "BF16": (8, 7),
    "FP16": (5, 10),
    "FP8 E5M2": (5, 2),
    "FP8 E4M3": (4, 3),
}
"""Bits of exponent, and of fraction."""


def mma_shape(m: int, n: int, k: int) -> Figure:
    """The operands of one tensor-core instruction, a square for each element."""
    cell = 0.11
    operands = (
        ("D", m, n, "=", style.GREEN),
        ("A", m, k, "·", style.BLUE),
        ("B", k, n, "+", style.ORANGE),
        ("C", m, n, "", style.GREEN),
    )
    height = max(m, k) * cell
    figure, axes = sheet((3 * n + k) * cell + 2.4, height + 0.4)
    left = 0.3
    for name, rows, columns, sign, colour in operands:
        for row, column in np.ndindex(rows, columns):
            box(axes, (left + column * cell, 0.4 + row * cell), (cell, cell), colour=colour)
        label(axes, (left + columns * cell / 2, 0.2), f"{name}: {rows} × {columns}")
        left += columns * cell + 0.6
        label(axes, (left - 0.3, 0.4 + height / 2), sign, font=18)
    return figure


def number_formats() -> Figure:
    """Each format's bits, lined up at the binary point."""
    figure, axes = sheet(9, 0.4 * len(FORMATS) + 0.4)
    bit, point = 0.24, 3.3
    label(axes, (point - 0.1, 0.18), "sign, and exponent: range", "right")
    label(axes, (point + 0.1, 0.18), "fraction: precision", "left")
    for row, (name, (exponent, fraction)) in enumerate(FORMATS.items()):
        top = 0.4 * (row + 1)
        label(axes, (0, top + 0.15), name, "left")
        box(axes, (point - (exponent + 1) * bit, top), (bit, 0.3), "±")
        for i in range(-exponent, fraction):
            colour = style.ORANGE if i < 0 else style.BLUE
            count = {-1: str(exponent), 0: str(fraction)}.get(i, "")
            box(axes, (point + i * bit, top), (bit, 0.3), count, colour, font=9)
    return figure


def roofline(name: str, card: Card, points: Mapping[str, Sequence[float]]) -> Figure:
    """A card's two ceilings, and labelled points of (FLOP per byte, TFLOP/s)."""
    figure, axes = style.canvas(9.5, 4.2)
    peak, bandwidth = card["peak_flops"] / 1e12, card["bandwidth"] / 1e12
    ridge, least, most = peak / bandwidth, 0.5, 5000
    axes.loglog(
        (least, ridge), (least * bandwidth, peak),
        color=style.BLUE, lw=2.5, label=f"memory-bound: {bandwidth:.2f} TB/s",
    )  # fmt: skip
    axes.loglog(
        (ridge, most), (peak, peak),
        color=style.ORANGE, lw=2.5, label=f"compute-bound: {peak:.0f} TFLOP/s",
    )  # fmt: skip
    axes.annotate(
        f"ridge: {ridge:.0f} FLOP per byte", (ridge, peak), (-6, 6),
        textcoords="offset points", ha="right",
    )  # fmt: skip
    for text, (intensity, tflops) in points.items():
        axes.plot(intensity, tflops, "o", color="black")
        axes.annotate(text, (intensity, tflops), (-6, -17), textcoords="offset points", fontsize=9)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.set(xlabel="arithmetic intensity, FLOP per byte", ylabel="TFLOP/s")
    axes.set(title=f"The {name}'s roofline in FP16", ylim=(None, 2 * peak))
    axes.legend(loc="lower right", frameon=False)
    return figure
