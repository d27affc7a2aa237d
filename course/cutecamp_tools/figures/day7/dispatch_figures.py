"""Pictures for lesson 7.3: a call's route, its timeline, and what the host costs."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure

from cutecamp_tools.figures.style import BLUE, GREEN, GREY, ORANGE, PALE, SKY, canvas

_ROWS = ("Autocast", "Autograd", "ADInplaceOrView", "Python", "backend")


def timeline(trace: Mapping[str, Sequence[Sequence[Any]]]) -> Figure:
    """`trace` is the study `call-trace`."""
    levels = 1 + max(depth for *_, depth in trace["host"])
    end = max(event[2] for events in trace.values() for event in events)
    figure, axes = canvas(10, 1.6 + 0.4 * levels)
    for name, start, stop, depth in trace["host"]:
        colour = ORANGE if "Launch" in name else SKY
        axes.barh(depth, stop - start, 0.9, start, color=colour, edgecolor="white")
        label = "launch" if "Launch" in name else name.removeprefix("aten::")
        if stop - start > 0.008 * end * len(label):
            axes.text((start + stop) / 2, depth, label, ha="center", va="center", fontsize=9)
        else:
            axes.text(stop, depth, f" {label}", va="center", fontsize=9)
    for name, start, stop in trace["gpu"]:
        axes.barh(levels + 0.5, stop - start, 0.9, start, color=GREEN)
        axes.text(stop, levels + 1.1, name, ha="right", va="top", fontsize=8)
    axes.set_yticks([0, levels + 0.5], ["host", "GPU"])
    axes.set(xlabel="µs, with the profiler on", xlim=(0, 1.01 * end), ylim=(levels + 1.9, -0.6))
    return figure


def routes(found: Mapping[str, Sequence[str]]) -> Figure:
    """One column for each route that `dispatcher.observe` returned."""
    figure, axes = canvas(1.6 + 1.7 * len(found), 3.2)
    for column, route in enumerate(found.values()):
        *layers, last = route
        rows = [*map(_ROWS.index, layers), len(_ROWS) - 1]
        axes.plot([column] * len(_ROWS), range(len(_ROWS)), "o", color=PALE, markersize=15)
        axes.plot([column] * (len(rows) + 1), [-0.7, *rows], color=BLUE)
        axes.plot([column] * len(layers), rows[:-1], "o", color=BLUE, markersize=15)
        box = {"boxstyle": "round,pad=0.5", "facecolor": ORANGE, "edgecolor": "none"}
        axes.text(column, rows[-1], last, ha="center", va="center", bbox=box)
    axes.set_xticks(range(len(found)), list(found))
    axes.set_yticks(range(len(_ROWS)), _ROWS)
    axes.set(xlim=(-0.5, len(found) - 0.5), ylim=(len(_ROWS) - 0.5, -0.7))
    axes.set_xlabel("blue: this layer's kernel ran    grey: passed over")
    axes.xaxis.tick_top()
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    return figure


def steps(measured: Mapping[str, Mapping[str, float]]) -> Figure:
    """`measured` is the "steps" of the study `operator-costs`."""
    figure, axes = canvas(7.5, 4)
    batches = sorted(map(int, measured))
    for name in next(iter(measured.values())):
        axes.loglog(
            batches,
            [measured[str(batch)][name] for batch in batches],
            "o-" if "graph" in name else "s--",
            color=BLUE if name.startswith("ours") else GREY,
            label=name,
        )
    ticks = [100, 300, 1000, 3000, 10000]
    axes.set_xticks(batches, [f"{batch:,}" for batch in batches])
    axes.set_yticks(ticks, [f"{tick:,}" for tick in ticks])
    axes.minorticks_off()
    axes.set(xlabel="rows in the batch", ylabel="µs for both passes, by the clock")
    axes.legend(frameon=False)
    return figure


def beside_eager(races: Mapping[str, Mapping[str, Mapping[str, float]]]) -> Figure:
    """For each of two contenders and each K, its time and that of "eager" in the same run."""
    figure, axes = canvas(7.5, 3.4)
    for place, (name, by_depth) in enumerate(races.items()):
        depths = sorted(by_depth, key=int)
        lefts = [group + 0.32 * (place - 0.5) for group in range(len(depths))]
        ratios = [by_depth[k]["eager"] / by_depth[k][name] for k in depths]
        bars = axes.bar(lefts, ratios, 0.3, color=(ORANGE, BLUE)[place], label=name)
        axes.bar_label(bars, fmt="%.2f×", label_type="center", color=("black", "white")[place])
        axes.set_xticks(range(len(depths)), [f"K = {k}" for k in depths])
    axes.axhline(1, color=GREY, linestyle="--", label="eager")
    axes.set(ylabel="speed of both passes, beside eager")
    figure.legend(loc="outside right upper", frameon=False)
    return figure
