"""Painting descriptors and loads."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from numpy.typing import NDArray

from cutecamp_tools import layouts
from cutecamp_tools.figures import boxes, style
from cutecamp_tools.models.tma import CHUNK, OUTSIDE, Descriptor, landing_order, sources

MAX_RULES = 80
MAX_LABELLED_ROWS, MAX_LABELLED_CHUNKS = 16, 8
_ZERO_SHADE = 0.3


def draw(descriptors: Descriptor | Mapping[str, Descriptor]) -> Figure:
    """The first two dimensions of a descriptor, or of several by title, cut into boxes."""
    return _tilings(descriptors if isinstance(descriptors, Mapping) else {"": descriptors})


def draw_load(descriptor: Descriptor, corner: Sequence[int], mark: int | None = None) -> Figure:
    """One box over its tensor, and what it leaves in shared memory.

    `corner` is in elements, with dimension 0 first. `mark` rings that byte of shared memory.
    """
    if len(descriptor.box) < 2 or set(descriptor.box[2:]) - {1}:
        raise ValueError(f"Only a box of two dimensions can be drawn, not {descriptor.box}.")
    return _load(descriptor, corner, mark)


def _tilings(named: Mapping[str, Descriptor]) -> Figure:
    figure, _ = style.canvas(5.2 * len(named), 3.9, columns=len(named))
    for axes, (title, descriptor) in zip(figure.axes, named.items(), strict=True):
        _tensor(axes, descriptor, (0, 0))
        fields = (
            f"dims {descriptor.dims}, strides {descriptor.strides} bytes\n"
            f"box {descriptor.box}, {_swizzle(descriptor)}"
        )
        axes.set_title(f"{title}\n{fields}".strip(), size=10, loc="left")
    return figure


def _load(descriptor: Descriptor, corner: Sequence[int], mark: int | None) -> Figure:
    width, height = descriptor.box[:2]
    order = landing_order(descriptor)
    outside = sources(descriptor, corner) == OUTSIDE
    figure, (whole, before, after) = style.canvas(11.5, 3.6 if height <= 8 else 4.6, columns=3)
    _tensor(whole, descriptor, corner)
    whole.set_title(f"The tensor, and the box at {tuple(corner)}", size=10, loc="left")

    in_order = np.argsort(order)
    _chunks(before, descriptor, order[in_order], outside[in_order], "out")
    before.set_title("The box in global memory, in 16-byte chunks", size=10, loc="left")
    before.set(xlabel="coordinate 0", ylabel="coordinate 1")
    _ticks(before, descriptor, corner[:2], (1, 1))

    _chunks(after, descriptor, order, outside, "0")
    after.set_title(f"Shared memory, {_swizzle(descriptor)}", size=10, loc="left")
    after.set(xlabel="+ bytes", ylabel="byte offset")
    _ticks(after, descriptor, (0, 0), (descriptor.itemsize, width * descriptor.itemsize))

    if mark is not None:
        slot = mark // descriptor.itemsize
        for axes, index in ((before, order[slot]), (after, slot)):
            row, column = divmod(index, width)
            axes.plot(column + 0.5, row + 0.5, "o", ms=15, mfc="none", mec=style.RED, mew=2.5)
    figure.supxlabel(
        "A chunk is labelled with its row in the box and a letter for its place in that row. "
        "Dark: outside the tensor, and filled with zeros.",
        size=9,
        color="#444444",
    )
    return figure


def _tensor(axes: Any, descriptor: Descriptor, corner: Sequence[int]) -> None:
    """To scale along each axis, with the grid of boxes that starts at the origin."""
    (across, down), (width, height) = (*descriptor.dims, 1)[:2], (*descriptor.box, 1)[:2]
    right, bottom = across + -across % width, down + -down % height
    axes.add_patch(Rectangle((0, 0), across, down, fc=boxes.tint(style.SKY), ec="black"))
    if max(right // width, bottom // height) <= MAX_RULES:
        axes.vlines(range(0, right + 1, width), 0, bottom, style.GREY, lw=0.5)
        axes.hlines(range(0, bottom + 1, height), 0, right, style.GREY, lw=0.5)
    x, y = corner[:2]
    axes.add_patch(Rectangle((x, y), width, height, fc=(style.ORANGE, 0.5), ec=style.RED, lw=2))
    left, top = min(x, 0), min(y, 0)
    right, bottom = max(right, x + width), max(bottom, y + height)
    margin_x, margin_y = 0.02 * (right - left), 0.02 * (bottom - top)
    axes.set(xlim=(left - margin_x, right + margin_x), ylim=(bottom + margin_y, top - margin_y))
    axes.set(xticks=(0, across), yticks=(0, down))
    axes.set(xlabel="dimension 0 (contiguous)", ylabel="dimension 1")
    axes.spines[:].set_visible(False)


def _chunks(
    axes: Any,
    descriptor: Descriptor,
    indices: NDArray[np.int64],
    outside: NDArray[np.bool_],
    blank: str,
) -> None:
    """`indices` gives, for each cell in reading order, which element of the box it shows."""
    width, height = descriptor.box[:2]
    each = CHUNK // descriptor.itemsize
    rows, columns = np.divmod(indices.reshape(height, width), width)
    outside = outside.reshape(height, width)
    colours = layouts.categories(columns // each)
    colours[outside] = _ZERO_SHADE
    axes.imshow(colours, extent=(0, width, height, 0), aspect="auto", interpolation="nearest")
    axes.spines[:].set_visible(True)
    if height > MAX_LABELLED_ROWS or width // each > MAX_LABELLED_CHUNKS:
        return
    axes.vlines(range(each, width, each), 0, height, "white", lw=1)
    axes.hlines(range(1, height), 0, width, "white", lw=1)
    for row in range(height):
        for start in range(0, width, each):
            inside = np.count_nonzero(~outside[row, start : start + each])
            name = f"{rows[row, start]}{chr(ord('a') + columns[row, start] // each)}"
            text, ink = (name, "black") if inside else (blank, "white")
            middle = start + (inside or each) / 2
            axes.text(middle, row + 0.5, text, ha="center", va="center", size=9, c=ink)


def _ticks(axes: Any, descriptor: Descriptor, start: Sequence[int], scale: Sequence[int]) -> None:
    width, height = descriptor.box[:2]
    each = CHUNK // descriptor.itemsize
    across = np.arange(0, width, each * -(-width // each // MAX_LABELLED_CHUNKS))
    down = np.arange(0, height, -(-height // MAX_LABELLED_ROWS))
    axes.set_xticks(across, start[0] + scale[0] * across)
    axes.set_yticks(down + 0.5, start[1] + scale[1] * down)
    axes.tick_params(labelsize=8)


def _swizzle(descriptor: Descriptor) -> str:
    return f"{descriptor.swizzle}-byte swizzle" if descriptor.swizzle else "no swizzle"
