"""Day 4's pictures, other than the trees themselves."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from cutecamp_kernels.evt import host
from cutecamp_tools.figures.boxes import arrow, box, label, sheet
from cutecamp_tools.figures.style import BLUE, GREY, ORANGE, PALE, RED, SERIES, SKY, YELLOW, canvas

E4M3_MAX = 448.0


def draw_times(
    times: Mapping[str, Mapping[str, float]], title: str, groups: Sequence[str] = ()
) -> Figure:
    """Microseconds: a group of bars for each inner key, quickest first unless `groups` says."""
    groups = groups or sorted(times[min(times)], key=times[min(times)].__getitem__)
    figure, axes = canvas(7.5, 1.1 + 0.3 * len(groups) * (len(times) + 0.5))
    height = 0.8 / len(times)
    for i, (name, series) in enumerate(sorted(times.items())):
        places = np.arange(len(groups)) - 0.4 + height * (i + 0.5)
        bars = axes.barh(places, [series[g] for g in groups], height, color=SERIES[i], label=name)
        axes.bar_label(bars, fmt="%.0f", padding=3, fontsize=9)
    axes.set_yticks(range(len(groups)), groups)
    axes.invert_yaxis()
    axes.margins(x=0.08)
    axes.set(xlabel="µs (less is better)", title=title)
    figure.legend(loc="outside right upper", frameon=False)
    return figure


def draw_fragment(thread: int) -> Figure:
    """The elements of a tile that one thread holds, and the fragment that they make."""
    (thread_shape, (value_shape, *_)), (thread_stride, (value_stride, *_)) = host.OWNERS
    first = np.dot(np.unravel_index(thread, thread_shape, order="F"), thread_stride)
    places = [first + np.dot(x, value_stride) for x in itertools.product(*map(range, value_shape))]
    rows, columns = np.unravel_index(places, host.TILE, order="F")
    width = 4 * host.FRAGMENT_COLUMNS
    held = np.zeros(host.TILE)
    held[rows, columns] = 1 + columns // width
    colours = ListedColormap([PALE, BLUE, RED])
    figure, (whole, packed) = canvas(8, 5.3, rows=2)
    whole.get_gridspec().set_height_ratios([5, 1])
    whole.imshow(held, cmap=colours, vmin=0, vmax=2, interpolation="nearest")
    whole.axvline(width - 0.5, color="black", lw=1)
    whole.set(title=f"Thread {thread}'s elements of a {host.TILE[0]} × {host.TILE[1]} tile")
    whole.set_xticks([width / 2, 1.5 * width], ["subtile 0", "subtile 1"])
    own_rows, own_columns = np.unique(rows), np.unique(columns)[: host.FRAGMENT_COLUMNS]
    packed.pcolormesh(np.ones((2, len(own_columns))), cmap=colours, vmin=0, vmax=2, ec="white")
    packed.set_xticks(np.arange(len(own_columns)) + 0.5, own_columns)
    packed.set_yticks([0.5, 1.5], [f"row {row}" for row in own_rows])
    packed.invert_yaxis()
    packed.set(title="Its fragment of subtile 0, as a node sees it", xlabel="column")
    return figure


def draw_calls(calls: Sequence[tuple[str, int | None]], title: str) -> Figure:
    """A timeline of (callback, subtile) pairs. What belongs to the whole tile has no subtile."""
    colours = {"previsit": SKY, "visit": YELLOW, "reduce": ORANGE, "mainloop": GREY}
    subtiles = sorted({subtile for _, subtile in calls if subtile is not None})
    figure, axes = canvas(10, 1 + 0.42 * (1 + len(subtiles)))
    x = 0.0
    for name, subtile in calls:
        width = 0.3 + len(name) * (0.3 if name == "mainloop" else 0.2)
        lane = 0 if subtile is None else subtile + 1
        axes.add_patch(Rectangle((x, lane - 0.4), width, 0.8, fc=colours.get(name, PALE), ec="k"))
        axes.text(x + width / 2, lane, name, ha="center", va="center", fontsize=8)
        x += width
    axes.set_yticks(range(1 + len(subtiles)), ["tile", *(f"subtile {i}" for i in subtiles)])
    axes.set(xlim=(-0.1, x + 0.1), ylim=(len(subtiles) + 0.6, -0.6), xticks=[])
    axes.set(xlabel="one thread's program order (not to scale) →", title=title)
    return figure


def draw_matrices(matrices: Mapping[str, Any], edge: tuple[int, int] | None = None) -> Figure:
    """Small matrices with their values. `edge` outlines the first rows and columns as real."""
    heights, widths = zip(*(matrix.shape for matrix in matrices.values()), strict=True)
    cell = min(0.4, 8.5 / sum(widths))
    size = cell * sum(widths) + 0.4 * len(widths), cell * max(heights) + 0.5
    figure, axes = canvas(*size, columns=len(matrices))
    figure.axes[0].get_gridspec().set_width_ratios(widths)  # type: ignore[union-attr]
    figure.set_layout_engine("constrained", w_pad=0.2)
    for one, (title, matrix) in zip(np.atleast_1d(axes), matrices.items(), strict=True):
        values = np.asarray(matrix, dtype=float)
        limit = 1.7 * max(np.abs(values[np.isfinite(values)]).max(initial=0), 1e-9)
        one.imshow(values, cmap="PuOr_r", vmin=-limit, vmax=limit)
        for (row, column), value in np.ndenumerate(values):
            text = f"{value:.3g}".replace("inf", "∞").replace("-", "−")
            one.text(column, row, text, ha="center", va="center", fontsize=9)
        if edge:
            one.add_patch(Rectangle((-0.5, -0.5), *edge[::-1], fill=False, lw=2.5, clip_on=False))
        one.set_title(title, fontsize=10)
        one.set_axis_off()
    return figure


def draw_butterfly(values: Sequence[int]) -> Figure:
    """A sum over a power of two of lanes: each one's value after each shuffle."""
    lanes = len(values)
    if lanes.bit_count() != 1:
        raise ValueError(f"A butterfly needs a power of two of lanes, not {lanes}.")
    masks = [1 << bit for bit in range(lanes.bit_length() - 1)]
    left, pitch, drop, width, height = 2.5, 1.1, 0.95, 0.7, 0.38
    figure, axes = sheet(left + pitch * lanes - 0.5, 0.35 + drop * len(masks) + height)
    for step, mask in enumerate([0, *masks]):
        top = 0.35 + drop * step
        if mask:
            values = [values[lane] + values[lane ^ mask] for lane in range(lanes)]
        name = f"after adding lane ^ {mask}'s" if mask else "its own sum"
        label(axes, (0, top + height / 2), name, "left")
        for lane, value in enumerate(values):
            x = left + pitch * lane
            colour = ORANGE if step == len(masks) else SKY
            box(axes, (x - width / 2, top), (width, height), str(value), colour, font=11)
            if not mask:
                label(axes, (x, 0.15), f"lane {lane}")
                continue
            above = top - drop + height
            axes.plot((x, x), (above, top), color=GREY, lw=1, ls=":")
            arrow(axes, (left + pitch * (lane ^ mask), above), (x, top))
    return figure


def draw_curves(x: Any, curves: Mapping[str, Any]) -> Figure:
    figure, axes = canvas(6, 3)
    for (name, y), colour, dashes in zip(curves.items(), SERIES, ("-", "--", ":"), strict=False):
        axes.plot(x, y, dashes, color=colour, label=name, lw=2)
    axes.axhline(0, color=GREY, lw=0.5)
    axes.set_xlabel("x")
    axes.legend(frameon=False)
    return figure


def draw_e4m3(values: torch.Tensor, scale: float) -> Figure:
    """Where scaled values fall among the numbers of E4M3, and what rounding them loses."""
    scaled = values.flatten().float() * scale
    restored = scaled.clamp(-E4M3_MAX, E4M3_MAX).to(torch.float8_e4m3fn).float()
    error = float((restored - scaled).norm() / scaled.norm())
    figure, axes = canvas(7.5, 2.7)
    axes.hist(scaled.abs().numpy(), np.logspace(-5, 5, 100), color=BLUE, label="|value| × scale")
    numbers = torch.arange(1, 127, dtype=torch.uint8).view(torch.float8_e4m3fn).float()
    along = axes.get_xaxis_transform()
    axes.vlines(numbers, 0.92, 1, color="black", lw=0.6, transform=along, label="E4M3's numbers")
    axes.axvspan(1e-5, 2**-10, color=PALE, zorder=0, label="becomes 0")
    axes.axvspan(E4M3_MAX, 1e5, color=ORANGE, alpha=0.4, zorder=0, label="becomes 448")
    axes.margins(y=0.2)
    axes.set(xscale="log", xlim=(1e-5, 1e5), yticks=[])
    axes.set_title(f"Scale {scale:,.10g}: relative error {error:.1%}")
    figure.legend(loc="outside right upper", frameon=False)
    return figure
