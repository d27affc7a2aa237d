"""The picture on a failed check: which elements of an output are wrong, and how."""

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from cutecamp_tools.figures import style

MAX_PIXELS = 400
_LEGEND = {
    "right": style.PALE,
    "slightly off": style.SKY,
    "wrong": style.RED,
    "NaN or infinite": "black",
    "never written": style.YELLOW,
    "written out of bounds": style.PURPLE,
}


def draw_errors(states: NDArray[np.int8], title: str) -> Figure:
    """`states` is a matrix of indices into the legend above."""
    rows, columns = states.shape
    to_scale = 0.25 <= rows / columns <= 4
    width = min(3.3 + 2.7 * columns / rows, 7.5) if to_scale else 7.5
    figure, axes = style.canvas(width, 1.6 if rows == 1 else 3.4)
    axes.imshow(
        _shrink(states),
        cmap=ListedColormap(list(_LEGEND.values())),
        vmin=-0.5,
        vmax=len(_LEGEND) - 0.5,
        extent=(0, columns, rows, 0),
        aspect="equal" if to_scale else "auto",
        interpolation="nearest",
    )
    axes.set(title=title, xlabel="element" if rows == 1 else "column", ylabel="row" * (rows > 1))
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.yaxis.set_major_locator(MaxNLocator(6, integer=True))
    if rows == 1:
        axes.set_yticks([])
    shown = [item for state, item in enumerate(_LEGEND.items()) if (states == state).any()]
    handles = [Patch(facecolor=colour, edgecolor=style.GREY, label=name) for name, colour in shown]
    figure.legend(handles=handles, loc="outside right center", frameon=False)
    return figure


def _shrink(states: NDArray[np.int8]) -> NDArray[np.int8]:
    """Keep the worst state of each patch, so that one wrong element in millions still shows."""
    for axis, size in enumerate(states.shape):
        states = np.maximum.reduceat(states, range(0, size, -(-size // MAX_PIXELS)), axis)
    return states
