"""Lesson 8.4's pictures: a layer, where its time goes, the gated tile, times and losses."""

from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure

from cutecamp_tools.figures import style
from cutecamp_tools.figures.boxes import arrow, box, label, sheet, tint

_COLOURS = {
    "q, k, v, o and down": style.GREY,
    "SwiGLU": style.BLUE,
    "attention": style.YELLOW,
    "RMSNorm": style.ORANGE,
    "rotary": style.GREEN,
    "residual": style.PURPLE,
}
_PROJECTIONS, *_ = _COLOURS
_BRANCHES = (
    (
        ("RMSNorm", "RMSNorm"),
        ("q, k and v", _PROJECTIONS),
        ("rotary", "rotary"),
        ("attention", "attention"),
        ("o", _PROJECTIONS),
    ),
    (("RMSNorm", "RMSNorm"), ("SwiGLU\nsilu(gate) × up", "SwiGLU"), ("down", _PROJECTIONS)),
)


def layer() -> Figure:
    """A layer's two branches, in the colours that `shares` gives their parts."""
    figure, axes = sheet(9.2, 2.5)
    for row, (branch, names) in enumerate(zip(_BRANCHES, ("xh", "hy"), strict=True)):
        top, pitch = 0.4 + 1.3 * row, 7.25 / len(branch)
        label(axes, (0.1, top + 0.3), names[0], font=12)
        for place, (text, part) in enumerate(branch):
            left = 0.75 + pitch * place
            arrow(axes, (left - 0.3 - 0.2 * (place == 0), top + 0.3), (left, top + 0.3))
            box(axes, (left, top), (pitch - 0.3, 0.6), text, _COLOURS[part])
        arrow(axes, (7.7, top + 0.3), (8.0, top + 0.3))
        box(axes, (8.0, top), (0.6, 0.6), "+", _COLOURS["residual"], font=14)
        axes.plot([0.42, 0.42, 8.3], [top + 0.3, top - 0.3, top - 0.3], color="black", lw=1.2)
        arrow(axes, (8.3, top - 0.33), (8.3, top))
        arrow(axes, (8.6, top + 0.3), (8.95, top + 0.3))
        label(axes, (9.1, top + 0.3), names[1], font=12)
    return figure


def shares(times: Mapping[str, Mapping[str, float]], unit: str) -> Figure:
    """A bar of parts for `times["before"]`, and one more as each of `times["after"]` goes in."""
    bars = {"eager PyTorch": dict(times["before"])}
    for name, value in times["after"].items():
        bars[f"+ our {name}"] = [*bars.values()][-1] | {name: value}
    figure, axes = style.canvas(9, 0.5 * len(bars) + 1.3)
    longest = max(sum(parts.values()) for parts in bars.values())
    for row, parts in enumerate(bars.values()):
        left = 0.0
        for name, colour in _COLOURS.items():
            shown = {"color": tint(colour, 0.6), "edgecolor": "white", "label": name * (row == 0)}
            axes.barh(row, parts[name], left=left, **shown)
            if parts[name] > 0.03 * longest:
                axes.text(
                    left + parts[name] / 2, row, f"{parts[name]:.1f}", ha="center", va="center"
                )
            left += parts[name]
        axes.text(left + 0.01 * longest, row, f"{left:.1f}", va="center", weight="bold")
    axes.set(xlabel=unit, xlim=(0, 1.08 * longest))
    axes.set_yticks(range(len(bars)), list(bars))
    axes.invert_yaxis()
    figure.legend(loc="outside upper right", ncols=len(_COLOURS), frameon=False, fontsize=9)
    return figure


def gated_tile() -> Figure:
    """A stage and an accumulator with both weights side by side, and the narrow store."""
    figure, axes = sheet(9.4, 3.1)
    box(axes, (0.1, 1.4), (0.9, 1.5), "sA\n128 rows\nof X")
    label(axes, (3.1, 0.12), "sB, a stage of 256 rows, drawn transposed")
    for half, (name, colour) in enumerate((("G", style.ORANGE), ("U", style.BLUE))):
        left = 1.3 + 1.8 * half
        box(axes, (left, 0.3), (1.8, 0.7), f"128 rows of {name}", colour)
        arrow(axes, (left + 0.9, 1.0), (left + 0.9, 1.4))
        box(axes, (left, 1.4), (1.8, 1.5), f"X·{name}ᵀ\n\n", colour)
    arrow(axes, (1.0, 2.15), (1.3, 2.15))
    box(axes, (7.3, 1.4), (1.8, 1.5), "a tile of D\n128 × 128\n\n", style.GREEN)
    label(axes, (6.1, 1.9), "silu(left) × right")
    arrow(axes, (4.9, 2.15), (7.3, 2.15))
    for left in (1.3, 3.1, 7.3):
        axes.plot(left + 0.5, 2.6, "ks")
    label(axes, (6.1, 2.6), "the three squares are\nin one thread's registers", font=9)
    return figure


def times(found: Mapping[str, float], unit: str, baseline: str) -> Figure:
    """A bar for each contender, slowest first, with its speed beside that of `baseline`."""
    found = dict(sorted(found.items(), key=lambda item: -item[1]))
    figure, axes = style.canvas(8.5, 0.36 * len(found) + 0.8)
    colours = [style.GREY if name == baseline else style.BLUE for name in found]
    bars = axes.barh(list(found), list(found.values()), color=colours)
    labels = [f"{value:.3g}  ({found[baseline] / value:.2f}×)" for value in found.values()]
    axes.bar_label(bars, labels, padding=4, size=9)
    axes.set(xlabel=f"{unit}; shorter is better", xlim=(0, 1.22 * max(found.values())))
    axes.invert_yaxis()
    return figure


def losses(theirs: Sequence[float], ours: Sequence[float]) -> Figure:
    figure, axes = style.canvas(7.5, 3)
    axes.plot(theirs, color=style.GREY, lw=4, alpha=0.5, label="PyTorch's kernels")
    axes.plot(ours, "o", color=style.BLUE, ms=4, label="yours")
    axes.set(xlabel="step", ylabel="loss", ylim=(0, None))
    axes.legend(frameon=False)
    return figure
