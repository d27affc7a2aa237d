"""Pictures for lessons 5.1 and 5.3: an SM's budgets, the ring, and a measured K loop."""

from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure
from matplotlib.patches import Patch

from cutecamp_tools.figures import style
from cutecamp_tools.figures.boxes import arrow, box, label, sheet, tint

SM_REGISTERS = 512
"""For each of 128 threads."""
SM_KILOBYTES = 228

_Segments = list[tuple[float, str, str]]


def registers(rows: Mapping[str, Sequence[int]], accumulator: int, blocks: int = 1) -> Figure:
    """For each title, the count of every warpgroup of one block, the producer's first."""
    bars: dict[str, _Segments] = {}
    for title, (producer, *consumers) in rows.items():
        bars[title] = [(producer, style.BLUE, f"producer\n{producer}")]
        for count in consumers:
            bars[title].append((accumulator, style.ORANGE, f"accumulator\n{accumulator}"))
            bars[title].append((count - accumulator, style.YELLOW, f"other\n{count - accumulator}"))
        bars[title] = [segment for segment in bars[title] if segment[0]] * blocks
    return _stack(bars, SM_REGISTERS, "registers for each thread of a warpgroup")


def shared_memory(depths: Sequence[int], stage: int, epilogue: int) -> Figure:
    """Two blocks laid end to end, for each number of stages. Sizes are in KB."""
    bars: dict[str, _Segments] = {}
    for stages in depths:
        bars[f"{stages} stages"] = []
        for colour in (style.BLUE, style.PURPLE):
            bars[f"{stages} stages"] += [(stage, colour, f"{i}") for i in range(stages)]
            bars[f"{stages} stages"] += [(epilogue, style.GREEN, "sD"), (1, style.GREY, "")]
    return _stack(bars, SM_KILOBYTES, "KB of shared memory, for two blocks")


def _stack(bars: Mapping[str, _Segments], limit: int, unit: str) -> Figure:
    figure, axes = style.canvas(10, 0.62 * len(bars) + 0.95)
    for row, segments in enumerate(bars.values()):
        left = 0.0
        for size, colour, text in segments:
            axes.barh(row, size, 0.8, left, color=tint(colour, 0.5), edgecolor="white")
            axes.text(left + size / 2, row, text, ha="center", va="center", size=9)
            left += size
    axes.axvline(limit, color=style.RED, lw=2)
    axes.text(limit, 1.02, f"an SM has {limit}", ha="center", transform=axes.get_xaxis_transform())
    axes.set_yticks(range(len(bars)), list(bars))
    axes.invert_yaxis()
    axes.set(xlabel=unit, xlim=(0, max(axes.get_xlim()[1], 1.08 * limit)))
    return figure


def ring(stages: int, acquired: int, released: int) -> Figure:
    """The ring, when the producer has acquired and the consumer has released so many K blocks."""
    if not 0 <= released <= acquired <= released + stages:
        raise ValueError(
            f"With {released} released, the producer can have acquired {released} to "
            f"{released + stages}, not {acquired}."
        )
    width, left = 1.5, 0.6
    figure, axes = sheet(2 * left + width * stages, 2.6)
    held = {k % stages: k for k in range(released, acquired)}
    for stage in range(stages):
        text = f"K block {held[stage]}" if stage in held else "empty"
        colour = style.SKY if stage in held else "white"
        box(axes, (left + width * stage, 0.95), (width, 0.7), f"stage {stage}\n{text}", colour)
    waits = (
        " waits" if acquired == released + stages else "",
        " waits" if acquired == released else "",
    )
    for name, step, start, wait, (text_y, tail, head) in (
        ("producer", acquired, 1, waits[0], (0.25, 0.55, 0.95)),
        ("consumer", released, 0, waits[1], (2.35, 2.05, 1.65)),
    ):
        lap, index = divmod(step, stages)
        middle = left + width * (index + 0.5)
        label(axes, (middle, text_y), f"{name}{wait}\nindex {index}, phase {(lap + start) % 2}")
        arrow(axes, (middle, tail), (middle, head))
    return figure


def clocks(recorded: Mapping[str, Mapping[str, str]]) -> Figure:
    """The `clocks` of the study `ring-depth`: a panel for each number of stages."""
    figure, _ = style.canvas(10, 2.1 * len(recorded) + 0.7, rows=len(recorded))
    kinds = {
        "asked for": style.BLUE,
        "held by the consumer": style.ORANGE,
        "consumer waits for data": "black",
    }
    for axes, (depth, events) in zip(figure.axes, recorded.items(), strict=True):
        stages = int(depth)
        issued, waiting, started, released = (
            [int(cycle) / 1000 for cycle in events[name].split()]
            for name in ("issued", "waiting", "started", "released")
        )
        for step in range(len(issued)):
            spans = (
                (step % stages, issued[step], started[step]),
                (step % stages, started[step], released[step]),
                (stages, max(waiting[step], 0), started[step]),
            )
            for (row, start, end), colour in zip(spans, kinds.values(), strict=True):
                axes.barh(row, end - start, 0.8, start, color=tint(colour, 0.6))
            middle = (started[step] + released[step]) / 2
            axes.text(middle, step % stages, str(step), ha="center", va="center", size=9)
        axes.set_yticks(range(stages + 1), [*(f"stage {i}" for i in range(stages)), "waits"])
        axes.invert_yaxis()
        axes.set_title(f"{stages} stages: {released[-1] * 1000:,.0f} cycles", loc="left", size=11)
    end = max(axes.get_xlim()[1] for axes in figure.axes)
    for axes in figure.axes:
        axes.set_xlim(0, end)
    figure.axes[-1].set_xlabel("thousands of cycles, on the SM's own clock")
    handles = [Patch(fc=tint(colour, 0.6), label=kind) for kind, colour in kinds.items()]
    figure.legend(handles=handles, loc="outside lower center", ncols=3, frameon=False)
    return figure
