"""A model, not a measurement, of a producer and a consumer that share a ring of stages.

Time is counted in units of one K block's multiplication.
"""

from typing import NamedTuple

from matplotlib.figure import Figure

from cutecamp_tools.figures import style
from cutecamp_tools.figures.boxes import tint

LATENCY = 2.0
"""From asking for a K block to having it."""
TRANSFER = 0.5
"""The least time between two loads."""
STORE = 2.0
"""The epilogue of one tile."""


class Step(NamedTuple):
    """When one K block is asked for, starts to be multiplied, and gives its stage back."""

    requested: float
    started: float
    released: float


def simulate(stages: int, tiles: int, k_blocks: int) -> list[Step]:
    steps: list[Step] = []
    consumer_free = 0.0
    for step in range(tiles * k_blocks):
        stage_free = steps[step - stages].released if step >= stages else 0.0
        requested = max(stage_free, steps[-1].requested + TRANSFER) if steps else 0.0
        started = max(requested + LATENCY, consumer_free)
        steps.append(Step(requested, started, started + 1))
        consumer_free = started + 1 + (STORE if (step + 1) % k_blocks == 0 else 0)
    return steps


def timeline(stages: int, tiles: int = 2, k_blocks: int = 6) -> Figure:
    """What each stage holds, and what the consumers do. Bars are labelled with `step`."""
    steps = simulate(stages, tiles, k_blocks)
    figure, axes = style.canvas(9.5, 0.36 * stages + 1.7)

    def bar(row: int, start: float, end: float, colour: str, text: str, name: str) -> None:
        known = name in axes.get_legend_handles_labels()[1]
        axes.barh(
            row, end - start, 0.8, start,
            color=tint(colour, 0.6), edgecolor="white", label=None if known else name,
        )  # fmt: skip
        axes.text((start + end) / 2, row, text, ha="center", va="center", fontsize=9)

    for number, step in enumerate(steps):
        stage, arrived = number % stages, step.requested + LATENCY
        bar(stage, step.requested, arrived, style.BLUE, str(number), "loading")
        bar(stage, arrived, step.started, style.GREY, "", "full, waiting")
        for row in (stage, stages):
            bar(row, step.started, step.released, style.ORANGE, str(number), "multiplying")
        if (number + 1) % k_blocks == 0:
            bar(stages, step.released, step.released + STORE, style.GREEN, "store", "epilogue")
    axes.set_yticks(range(stages + 1), [*(f"stage {i}" for i in range(stages)), "consumers"])
    axes.axhline(stages - 0.5, color=style.GREY, lw=0.8)
    axes.invert_yaxis()
    axes.set_xlabel("time, in K blocks")
    total = steps[-1].released + STORE
    axes.set_xticks(range(0, int(total) + 1, 2))
    axes.set_title(f"A {stages}-stage model: done at time {total:g}", loc="left")
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    return figure
