"""Lesson 7.2's figures: FP8 numbers, their sums, and the tiles of a grouped GEMM."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle

from cutecamp_tools import fp8_model
from cutecamp_tools.figures.style import BLUE, GREEN, GREY, ORANGE, PALE, RED, SERIES, canvas

_COLOURS = {"e4m3": BLUE, "e5m2": ORANGE}


def number_lines() -> Figure:
    """A tick for each positive number of both formats."""
    figure, (axes, near_zero) = canvas(9, 3.8, 2)
    for row, (name, colour) in enumerate(_COLOURS.items()):
        sizes = fp8_model.values(name)[1:128]
        sizes = sizes[np.isfinite(sizes)]
        subnormals = 7 if name == "e4m3" else 3
        colours = [GREY] * subnormals + [colour] * (len(sizes) - subnormals)
        axes.vlines(sizes, row - 0.22, row + 0.22, colours, linewidth=0.9)
        axes.text(sizes[-1] * 1.2, row, f"{sizes[-1]:,.0f}", va="center")
    axes.set_xscale("log", base=2)
    axes.set(yticks=[0, 1], yticklabels=["E4M3", "E5M2"], ylim=(1.5, -0.5), xlim=(2**-17, 2**19))
    axes.set(
        xticks=2.0 ** np.arange(-16, 17, 4), title="Every positive number (subnormals in grey)"
    )
    small = fp8_model.values("e4m3")[:25]
    near_zero.vlines(small, -0.22, 0.22, [GREY] * 8 + [BLUE] * 17)
    near_zero.set(yticks=[0], yticklabels=["E4M3"], ylim=(-0.6, 0.6))
    near_zero.set_title("The smallest, on a linear axis")
    near_zero.set_xticks(small[::8], ["0", "$2^{-6}$", "$2^{-5}$", "$2^{-4}$"])
    return figure


def beside_an_outlier(x: fp8_model.Array) -> Figure:
    """The error in `x` when something much larger sets its scale."""
    figure, axes = canvas(7.5, 3.2)
    ratios = np.geomspace(5, 1e7, 60)
    for name, colour in {**_COLOURS, "int8": GREEN}.items():
        errors = []
        for amax in ratios * x.std():
            if name == "int8":
                restored = np.rint(x / amax * 127) * amax / 127
            else:
                scale = amax / fp8_model.nearest(np.array(1e9), name)
                restored = fp8_model.nearest(x / scale, name) * scale
            errors.append(100 * np.linalg.norm(restored - x) / np.linalg.norm(x))
        axes.loglog(ratios, errors, color=colour, label=name.upper(), linewidth=2)
    axes.set(xlabel="the outlier, over a typical element", ylabel="error of the others")
    axes.set_yticks([1, 3, 10, 30, 100], ["1%", "3%", "10%", "30%", "100%"])
    axes.legend(frameon=False, loc="center right")
    return figure


def granularities() -> Figure:
    """Which elements of A and B share a scale."""
    choices = {
        "for each tensor": ((8, 12), (8, 12)),
        "for each row": ((1, 12), (1, 12)),
        "for each block": ((1, 4), (4, 4)),
    }
    figure, panels = canvas(8, 3.3, 2, 3)
    for column, (title, blocks) in enumerate(choices.items()):
        for axes, name, (height, width) in zip(panels[:, column], "AB", blocks, strict=True):
            for top in range(0, 8, height):
                for left in range(0, 12, width):
                    colour = PALE if top or left else ORANGE
                    axes.add_patch(Rectangle((left, top), width, height, fc=colour, ec="black"))
            axes.set(xlim=(-0.1, 12.1), ylim=(8.1, -0.1), xticks=[], yticks=[])
            axes.set_ylabel(f"rows of {name}")
            axes.spines[:].set_visible(False)
        panels[0, column].set_title(f"A scale {title}")
        panels[1, column].set_xlabel("K")
    figure.supxlabel("The elements of one box, such as the orange one, share a scale.", size=10)
    return figure


def lined_up(acc: float, products: Sequence[float]) -> Figure:
    """The bits of positive terms, and the place where an accumulator this large cuts them off."""
    terms = {"accumulator": acc, **{f"+ {x:g}": x for x in products}}
    last = math.frexp(max(terms.values()))[1] - 1 - fp8_model.KEPT_BITS
    figure, axes = canvas(9, 1.1 + 0.36 * len(terms))
    for row, value in enumerate(terms.values()):
        for place in range(-8, math.frexp(value)[1]):
            bit = int(value / 2.0**place) % 2
            colour = (BLUE if place >= last else RED) if bit else PALE
            axes.add_patch(Rectangle((place - 0.46, row - 0.42), 0.92, 0.84, fc=colour))
            ink = "white" if bit else GREY
            axes.text(place, row, bit, ha="center", va="center", color=ink)
    axes.axvline(last - 0.5, color="black", linestyle="--")
    lost = sum(x % 2.0**last for x in products) / sum(products)
    axes.set_title(
        f"Beside {acc:g}, what is right of the line is cut off: {lost:.0%} of the products"
    )
    axes.set(xlim=(15.6, -8.6), ylim=(len(terms) - 0.5, -0.5))
    axes.set_xticks(range(-8, 16, 2), [f"$2^{{{place}}}$" for place in range(-8, 16, 2)])
    axes.set_yticks(range(len(terms)), list(terms))
    return figure


def part_timelines() -> Figure:
    """Two K blocks of one consumer, in one part and in two. A sketch: the lengths are made up."""
    figure, panels = canvas(8.5, 3.2, 2)
    for axes, count in zip(panels, (1, 2), strict=True):
        multiply, add, start = 6 / count, 3 / count, 0.0
        for _ in range(2):
            for part, colour in enumerate((BLUE, ORANGE)[:count]):
                done = start + (part + 1) * multiply
                axes.barh([0, 1], [multiply, add], 0.8, [done - multiply, done], color=colour)
            start = done + add
            axes.axvline(start, color="black", linewidth=0.8)
        axes.set(yticks=[0, 1], yticklabels=["WGMMAs", "additions"], xticks=[], xlim=(0, 18.2))
        axes.set(ylim=(1.6, -0.6), title="In one part" if count == 1 else "In two parts")
    panels[1].set_xlabel("time, for two K blocks of one consumer (a sketch)")
    return figure


def errors_by_depth(measured: Mapping[str, Any]) -> Figure:
    """The `fp8-accumulation` study."""
    looks = {
        "not promoted": (RED, "-"),
        "torch._scaled_mm, fast": (RED, "x"),
        "promoted": (BLUE, "-"),
        "torch._scaled_mm": (BLUE, "o"),
    }
    figure, panels = canvas(9, 3.4, 1, 2)
    depths = measured["depths"]
    for axes, (kind, errors) in zip(panels, measured["errors"].items(), strict=True):
        for name, (colour, mark) in looks.items():
            axes.loglog(depths, errors[name], mark, color=colour, label=name, fillstyle="none")
        axes.set(title=kind, xlabel="K", ylim=(5e-5, 1))
        axes.set_xticks(depths, [f"{k:,}" for k in depths])
        axes.minorticks_off()
    panels[0].set_ylabel("‖error‖ / ‖exact product‖")
    panels[0].legend(frameon=False)
    return figure


def expert_tiles(sizes: Sequence[int], block_m: int) -> Figure:
    """The experts' rows, end to end, and under them the rows that each row of tiles loads."""
    figure, axes = canvas(9, 3.2)
    start, tile = 0, 0
    for expert, size in enumerate(sizes):
        colour = SERIES[expert % len(SERIES)]
        axes.barh(-1.3, size, left=start, color=colour)
        if size:
            axes.text(start + size / 2, -1.9, f"expert {expert}", ha="center", size=9)
        else:
            axes.text(start, -2.6, f"expert {expert} is empty\n|", ha="center", va="center", size=9)
        for top in range(start, start + size, block_m):
            axes.barh(tile, block_m, left=top, color="white", edgecolor=GREY, hatch="///")
            axes.barh(tile, min(block_m, start + size - top), left=top, color=colour)
            tile += 1
        start += size
    axes.set(yticks=range(tile), ylim=(tile - 0.4, -3.4), xlabel="row of A", ylabel="row of tiles")
    wasted = Patch(fc="white", ec=GREY, hatch="///", label="multiplied, but not to be stored")
    axes.legend(handles=[wasted], frameon=False, loc="lower left")
    return figure


def by_expert_size(measured: Mapping[str, Any]) -> Figure:
    """The `grouped-gemm` study."""
    figure, axes = canvas(7.5, 3.2)
    places = np.arange(len(measured["rows"]))
    for shift, name, colour in ((-0.2, "loop of addmm", GREY), (0.2, "grouped", BLUE)):
        times = [one[name] for one in measured["microseconds"]]
        axes.bar_label(axes.bar(places + shift, times, 0.4, color=colour, label=name), fmt="%.0f")
    axes.set_xticks(places, [f"{rows / 64:,.0f}" for rows in measured["rows"]])
    axes.set(xlabel="rows of the average expert", ylabel="µs for all 64")
    axes.legend(frameon=False, loc="upper left")
    return figure
