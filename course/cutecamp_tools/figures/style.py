"""One look for every figure. The colours are Okabe and Ito's, which colour-blind readers can tell
apart."""

import io
from typing import Any

from matplotlib.figure import Figure

BLUE = "#0072B2"
ORANGE = "#E69F00"
GREEN = "#009E73"
RED = "#D55E00"
SKY = "#56B4E9"
PURPLE = "#CC79A7"
YELLOW = "#F0E442"
GREY = "#8C8C8C"
PALE = "#E8E8E8"
SERIES = (BLUE, ORANGE, GREEN, RED, SKY, PURPLE, YELLOW, GREY)


class Drawing(Figure):
    """A figure that shows itself as a cell's result, with no help from `pyplot`."""

    def _repr_png_(self) -> bytes:
        return png(self)


def canvas(width: float, height: float, rows: int = 1, columns: int = 1) -> tuple[Figure, Any]:
    """A figure, sized in inches, and its axes: one, or an array of them."""
    figure = Drawing(figsize=(width, height), dpi=100, layout="constrained", facecolor="white")
    axes = figure.subplots(rows, columns)
    for one in figure.axes:
        one.spines[["top", "right"]].set_visible(False)
    return figure, axes


def png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png")
    return buffer.getvalue()
