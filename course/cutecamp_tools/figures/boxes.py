"""Labelled boxes and arrows, for diagrams that have no axes."""

from typing import Any

from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from cutecamp_tools.figures import style

Point = tuple[float, float]


def sheet(width: float, height: float) -> tuple[Figure, Any]:
    """A blank figure whose coordinates are inches, from the top left corner."""
    figure, axes = style.canvas(width, height)
    axes.set(xlim=(-0.02, width + 0.02), ylim=(height + 0.02, -0.02))
    axes.axis("off")
    return figure, axes


def tint(colour: str, strength: float = 0.35) -> tuple[float, float, float]:
    """The colour, paled until black text reads well on it."""
    red, green, blue = (1 - strength * (1 - channel) for channel in to_rgb(colour))
    return red, green, blue


def box(
    axes: Any, corner: Point, size: Point, text: str = "", colour: str = style.PALE, font: int = 10
) -> None:
    axes.add_patch(Rectangle(corner, *size, facecolor=tint(colour), edgecolor=style.GREY, lw=0.8))
    label(axes, (corner[0] + size[0] / 2, corner[1] + size[1] / 2), text, font=font)


def label(axes: Any, at: Point, text: str, align: str = "center", font: int = 10) -> None:
    axes.text(*at, text, ha=align, va="center", fontsize=font)


def arrow(axes: Any, start: Point, end: Point) -> None:
    axes.annotate("", end, start, arrowprops={"arrowstyle": "-|>", "color": "black", "lw": 1.2})
