"""The workbench's picture of a race or a sweep, under the card's ceilings."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter

from cutecamp_tools.figures import style

_MARKERS = "osD^vP*X"


class Result(NamedTuple):
    seconds: float
    bytes: float
    flops: float


Results = Mapping[str, Mapping[str, Result]]
"""By the point of the sweep, and then by contender."""


def draw(results: Results, card: str, bandwidth: float, peak: float) -> Figure:
    """Each contender's share of the roofline; and the roofline itself, if there is arithmetic."""
    every = [result for point in results.values() for result in point.values()]
    names = list(dict.fromkeys(name for point in results.values() for name in point))
    looks = {
        name: {"color": style.SERIES[n % 8], "marker": _MARKERS[n % 8], "label": _plain(name)}
        for n, name in enumerate(names)
    }
    computes = all(result.flops and result.bytes for result in every)
    height = 3.6 if computes or len(results) > 1 else 1.3 + 0.4 * len(names)
    figure, _ = style.canvas(10.5 if computes else 8, height, columns=1 + computes)
    shares = {
        label: {n: 100 * max(x.bytes / bandwidth, x.flops / peak) / x.seconds for n, x in p.items()}
        for label, p in results.items()
    }
    (_sweep if len(results) > 1 else _bars)(figure.axes[0], shares, looks)
    figure.axes[0].set_title(f"Share of the {card}'s roofline")
    if computes:
        _roofline(figure.axes[1], results, looks, bandwidth, peak)
    return figure


def _bars(axes: Any, shares: dict[str, dict[str, float]], looks: dict[str, Any]) -> None:
    (point,) = shares.values()
    colours = [looks[name]["color"] for name in point]
    bars = axes.barh(list(map(_plain, point)), list(point.values()), 0.6, color=colours)
    axes.bar_label(bars, [f"{share:.0f}%" for share in point.values()], padding=4)
    axes.axvline(100, color=style.GREY, ls="--")
    axes.set(xlim=(0, 1.12 * max(100, *point.values())), xlabel="% (longer is faster)")
    axes.invert_yaxis()


def _sweep(axes: Any, shares: dict[str, dict[str, float]], looks: dict[str, Any]) -> None:
    for name, look in looks.items():
        axes.plot([point.get(name, float("nan")) for point in shares.values()], **look)
    axes.axhline(100, color=style.GREY, ls="--")
    axes.set_xticks(range(len(shares)), list(map(_plain, shares)), rotation=25, ha="right", size=9)
    axes.set(ylim=(0, None), ylabel="% (higher is faster)")
    axes.legend(frameon=False)


def _roofline(
    axes: Any, results: Results, looks: dict[str, Any], bandwidth: float, peak: float
) -> None:
    ridge, places = peak / bandwidth, []
    for name, look in looks.items():
        own = [point[name] for point in results.values() if name in point]
        places += (across := [x.flops / x.bytes for x in own])
        axes.loglog(across, [x.flops / x.seconds / 1e12 for x in own], ls="", **look)
    ends = (min(ridge, *places) / 8, ridge, max(ridge, *places) * 8)
    axes.loglog(ends, [min(x * bandwidth, peak) / 1e12 for x in ends], color=style.GREY, ls="--")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.set(title="The roofline", xlabel="FLOP per byte", ylabel="TFLOP/s")
    axes.legend(frameon=False, loc="lower right")


def _plain(text: str) -> str:
    """Between two dollar signs Matplotlib would look for a formula."""
    return text.replace("$", r"\$")
