"""Where attention's time goes: a model of three schedules, and charts of the measurements."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from cutecamp_tools.figures import style
from cutecamp_tools.figures.boxes import tint

PRODUCT = 512
"""Cycles of an SM's tensor cores for one consumer's 64 × 128 × 128."""
_SHOWN = 7200
_COLOURS = {
    "Q·Kᵀ": tint(style.SKY, 0.8),
    "P·V": tint(style.GREEN, 0.6),
    "softmax": tint(style.ORANGE, 0.9),
    "tensor cores idle": tint(style.GREY, 0.35),
}
_LIBRARIES = {"PyTorch flash": tint(style.GREY, 0.5), "cuDNN": style.GREY}


class _Schedule(NamedTuple):
    consumers: int
    softmax_at: int
    """Cycles from the start of a turn."""


_SCHEDULES = {
    "one consumer": _Schedule(1, 2 * PRODUCT),
    "ping-pong": _Schedule(2, 2 * PRODUCT),
    "overlap": _Schedule(2, PRODUCT),
}


def timelines(*names: str, softmax: int = 1300) -> Figure:
    """A model of the named schedules, in which a softmax always takes `softmax` cycles."""
    lanes = sum(_SCHEDULES[name].consumers for name in names)
    figure, panels = style.canvas(10, 0.8 + 0.5 * (len(names) + lanes), rows=len(names))
    for axes, name in zip(np.atleast_1d(panels), names, strict=True):
        consumers, softmax_at = _SCHEDULES[name]
        needed = consumers * 2 * PRODUCT
        period = max(needed, softmax_at + softmax)
        busy = np.zeros(_SHOWN, bool)
        for consumer in range(consumers):
            first = consumer * period // 2 - period
            for block, start in enumerate(range(first, _SHOWN, period), 1):
                busy[max(start, 0) : max(start + 2 * PRODUCT, 0)] = True
                bars = (
                    ("Q·Kᵀ", f"S{block}", -0.2, start, PRODUCT),
                    ("P·V", f"PV{block - 1}", -0.2, start + PRODUCT, PRODUCT),
                    ("softmax", f"S{block} → P{block}", 0.2, start + softmax_at, softmax),
                )
                for kind, text, lane, left, width in bars:
                    y, middle = consumer + lane, left + width / 2
                    axes.barh(y, width, 0.36, left, color=_COLOURS[kind])
                    if 300 < middle < _SHOWN - 300 or 0 <= left <= _SHOWN - width:
                        axes.text(middle, y, text, ha="center", va="center_baseline", size=9)
        idle = _COLOURS["tensor cores idle"]
        axes.fill_between(range(_SHOWN), -0.5, 1.5, where=~busy, color=idle, lw=0, zorder=0)
        axes.set_yticks(range(consumers), [f"consumer {i}" for i in range(consumers)])
        axes.set(xlim=(0, _SHOWN), ylim=(consumers - 0.5, -0.5))
        axes.set_title(f"{name}: the tensor cores are {needed / period:.0%} busy", loc="left")
    axes.set_xlabel(f"cycles, in a model whose softmax takes {softmax:,}")
    patches = [Patch(color=colour, label=name) for name, colour in _COLOURS.items()]
    figure.legend(handles=patches, loc="outside upper right", ncols=4, frameon=False)
    return figure


def by_length(results: Mapping[str, Mapping[str, Mapping[str, float]]]) -> Figure:
    """The `attention-unfused` study: speed, and memory beyond Q, K, V and the output."""
    lengths = sorted(results, key=int)
    colours = {"unfused": style.RED, "PyTorch flash": tint(style.GREY, 0.6), "Triton": style.BLUE}
    figure, panels = style.canvas(10, 3.3, columns=2)
    for axes, key, unit in zip(
        panels, ("tflops", "mib"), ("TFLOP/s", "temporary MiB"), strict=True
    ):
        for place, (name, colour) in enumerate(colours.items()):
            middles = np.arange(len(lengths)) + 0.29 * (place - 1)
            heights = [results[length][key][name] for length in lengths]
            bars = axes.bar(middles, heights, 0.27, color=colour, label=name)
            axes.bar_label(bars, fmt="%.0f", fontsize=9)
        axes.set_xticks(range(len(lengths)), lengths)
        axes.set(xlabel="length, for 16 heads of 128", ylabel=unit)
    handles, _ = axes.get_legend_handles_labels()
    figure.legend(handles=handles, loc="outside upper right", ncols=3, frameon=False)
    return figure


def steps(results: Mapping[str, Mapping[str, float]], order: tuple[str, ...]) -> Figure:
    """The `attention-steps` study: our steps in this order, under the two libraries."""
    names = [*_LIBRARIES, *order]
    figure, panels = style.canvas(10, 0.42 * len(names) + 0.9, columns=2)
    longest = max(rate for rates in results.values() for rate in rates.values())
    for axes, kind in zip(panels, ("plain", "causal"), strict=True):
        rates = results[kind]
        colours = [_LIBRARIES.get(name, style.BLUE) for name in names]
        bars = axes.barh(names, [rates[name] for name in names], 0.7, color=colours)
        labels = [f"{rates[name]:.0f}, {rates[name] / rates['cuDNN']:.2f}×" for name in names]
        axes.bar_label(bars, labels, padding=3, fontsize=9)
        axes.invert_yaxis()
        axes.set(xlim=(0, 1.22 * longest), xlabel="TFLOP/s, and the ratio to cuDNN")
        axes.set_title(kind, loc="left")
    return figure
