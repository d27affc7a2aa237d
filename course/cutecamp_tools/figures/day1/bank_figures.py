"""Pictures of the bank model: where a tile lies in the banks, and who queues at each."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from cutecamp_tools.figures import style
from cutecamp_tools.layouts import Swizzled, plain, table
from cutecamp_tools.models import banks

LANES = 32
MAX_COLUMNS = 32


def draw_access(addresses: Iterable[int], width: int = 4) -> Figure:
    """One warp's access, phase by phase. Lane i has `width` bytes at its byte address."""
    phases = banks.phases(addresses, width)
    figure, _ = style.canvas(3 + 2 * len(phases), 2.6, 1, len(phases))
    for number, (axes, phase) in enumerate(zip(figure.axes, phases, strict=True)):
        _queues(axes, phase, width, number * len(phases[0]), _tallest(phases, width))
    total = sum(max(banks.queues(phase, width)) for phase in phases)
    figure.suptitle(f"{_count(total)}, in the bank model", size=11)
    return figure


def draw_banks(
    layouts: Mapping[str, Any], itemsize: int = 4, width: int = 4, column: int = 0
) -> Figure:
    """(rows, columns) layouts side by side, by title, while lane i reads row i of one column.

    A cell is `width` bytes, so `column` counts accesses and not elements. Only the rows of the
    first phase are drawn.
    """
    starts = {name: _vector_starts(layout, itemsize, width) for name, layout in layouts.items()}
    for name, addresses in starts.items():
        if not 0 <= column < min(addresses.shape[1], MAX_COLUMNS):
            raise ValueError(f"`{name}` has no column {column} of {width} bytes to draw.")
    phases = {name: banks.phases(grid[:, column], width) for name, grid in starts.items()}
    tallest = _tallest([first for first, *_ in phases.values()], width)
    figure, _ = style.canvas(min(5.4 * len(starts), 11), 7 if width <= 4 else 5.2, 2, len(starts))
    figure.axes[0].get_gridspec().set_height_ratios([3 if width <= 4 else 2, 1])  # type: ignore[union-attr]
    above, below = figure.axes[: len(starts)], figure.axes[len(starts) :]
    for (name, grid), top, bottom in zip(starts.items(), above, below, strict=True):
        first = phases[name][0]
        _tile(top, grid[: len(first), :MAX_COLUMNS], column, width)
        top.set_title(f"{name}\n{plain(layouts[name])}", size=10)
        _queues(bottom, first, width, 0, tallest)
    return figure


def swizzle_sliders(layout: Any, itemsize: int = 4, width: int = 4) -> Any:
    """`draw_banks` before and after a swizzle, with sliders for B, M, S and the column."""
    import ipywidgets

    layout = plain(layout)
    columns = min(_vector_starts(layout, itemsize, width).shape[1], MAX_COLUMNS)
    whole = max(width // itemsize, 1).bit_length() - 1  # The least M that keeps an access together.
    ranges = ("B", 0, 5), ("M", whole, 5), ("S", 3, 7), ("column", 0, columns - 1)
    sliders = [
        ipywidgets.IntSlider(value, 0, most, description=name, continuous_update=False)
        for name, value, most in ranges
    ]
    message, picture = ipywidgets.Label(), ipywidgets.Image(format="png")

    def redraw(_: Any = None) -> None:
        bits, base, shift, column = (slider.value for slider in sliders)
        both = {"before": layout, "after": Swizzled((bits, base, shift), 0, layout)}
        try:
            if shift < bits:
                raise ValueError("S must be at least B, or the two groups of bits overlap.")
            picture.value = style.png(draw_banks(both, itemsize, width, column))
            message.value, picture.layout.display = "", None
        except ValueError as error:
            message.value, picture.layout.display = str(error), "none"

    for slider in sliders:
        slider.observe(redraw, "value")
    redraw()
    rows = ipywidgets.HBox(sliders[:2]), ipywidgets.HBox(sliders[2:])
    return ipywidgets.VBox([*rows, message, picture])


def _vector_starts(layout: Any, itemsize: int, width: int) -> Any:
    """The byte address of each `width` bytes of the first 32 rows."""
    elements, vector = table(layout)[:LANES], max(width // itemsize, 1)
    if width % itemsize or elements.shape[1] % vector:
        raise ValueError(f"Rows of {plain(layout)} do not divide into accesses of {width} bytes.")
    vectors = elements.reshape(len(elements), -1, vector)
    if (np.diff(vectors) != 1).any():
        raise ValueError(
            f"In {plain(layout)} the {vector} elements of one access are not neighbours in memory. "
            f"A swizzle needs 2^M ≥ {vector}."
        )
    return vectors[..., 0] * itemsize


def _colours(numbers: Any) -> Any:
    return 0.3 + 0.7 * colormaps["viridis"](np.asarray(numbers) / (banks.BANKS - 1))[..., :3]


def _tile(axes: Any, addresses: Any, column: int, width: int) -> None:
    numbers = addresses // banks.WORD % banks.BANKS
    rows, columns = numbers.shape
    axes.imshow(_colours(numbers), aspect="auto")
    for (row, at), number in np.ndenumerate(numbers):
        if columns <= 16 or at == column:
            span = f"–{number + width // banks.WORD - 1}" if width > 4 and columns <= 8 else ""
            ink = "white" if number < 8 else "black"
            size = 9 if rows <= 16 else 7
            axes.text(at, row, f"{number}{span}", ha="center", va="center", size=size, color=ink)
    outline = Rectangle((column - 0.5, -0.5), 1, rows, fill=False, color=style.RED, linewidth=2)
    axes.add_patch(outline).set_clip_on(False)
    axes.set(
        xlabel=f"column of {width} bytes; colour and number give the bank", ylabel="row = lane"
    )
    axes.set(
        xticks=range(0, columns, max(columns // 8, 1)), yticks=range(0, rows, max(rows // 8, 1))
    )


def _queues(axes: Any, phase: list[int], width: int, first_lane: int, tallest: int) -> None:
    queues, numbers = banks.queues(phase, width), np.arange(banks.BANKS)
    axes.bar(numbers, queues, color=_colours(numbers), edgecolor="#444444", linewidth=0.4)
    lanes = f"lanes {first_lane} to {first_lane + len(phase) - 1}"
    axes.set_title(f"{lanes}: {_count(max(queues))}", size=10)
    axes.set(xlabel="bank", ylabel="words wanted", xlim=(-1, banks.BANKS), ylim=(0, tallest * 1.05))
    axes.set(xticks=range(0, banks.BANKS, 4), yticks=sorted({0, tallest // 2, tallest}))


def _tallest(phases: list[list[int]], width: int) -> int:
    return max(max(banks.queues(phase, width)) for phase in phases)


def _count(wavefronts: int) -> str:
    return f"{wavefronts} wavefront{'s' * (wavefronts > 1)}"
