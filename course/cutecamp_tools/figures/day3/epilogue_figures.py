"""Day 3's charts and diagrams. Times are in microseconds."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from cutecamp_tools.figures import style

Row = Mapping[str, Any]

FLOOR, BASELINE = "mainloop alone", "addmm_"
CAPACITY_KB, STAGE_KB = 227, 48
_ORDER = ("direct", "TMA store", "pipelined", "Triton, pointers", "Triton, subtiled", BASELINE)


def share(rows: Sequence[Row]) -> Figure:
    """What the direct epilogue adds to the mainloop, by K."""
    figure, axes = style.canvas(8.5, 3)
    labels = [f"K = {row['k']}" for row in rows]
    floors, extras = [row[FLOOR] for row in rows], [row["direct"] - row[FLOOR] for row in rows]
    axes.barh(labels, floors, color=style.GREY, label="the mainloop, with no epilogue at all")
    bars = axes.barh(
        labels, extras, left=floors, color=style.ORANGE, label="what the epilogue adds"
    )
    shares = (f"+{x:.0f} µs: {x / row['direct']:.0%}" for x, row in zip(extras, rows, strict=True))
    axes.bar_label(bars, list(shares), padding=4)
    axes.set(xlabel="µs for 8192 × 8192 × K", xlim=(0, 1.22 * max(row["direct"] for row in rows)))
    axes.invert_yaxis()
    axes.legend(frameon=False, loc="upper right")
    return figure


def rungs(panels: Mapping[str, Mapping[str, float]], without: Sequence[str] = ()) -> Figure:
    """Day 3's ladder: for each panel's contenders, the time and the speed beside `addmm_`."""
    shown = {
        title: [name for name in _ORDER if name in times and name not in without]
        for title, times in panels.items()
    }
    tallest = max(map(len, shown.values()))
    longest = max(panels[title][name] for title, names in shown.items() for name in names)
    figure, _ = style.canvas(3.5 + 3.3 * len(panels), 1.2 + 0.4 * tallest, columns=len(panels))
    for axes, (title, names) in zip(figure.axes, shown.items(), strict=True):
        times = panels[title]
        colours = [style.GREY if name == BASELINE else style.BLUE for name in names]
        bars = axes.barh(names, [times[name] for name in names], color=colours)
        texts = [f"{times[name]:.0f} µs, {times[BASELINE] / times[name]:.2f}×" for name in names]
        axes.bar_label(bars, texts, padding=4)
        axes.set(xlim=(0, 1.5 * longest), title=title, xlabel="µs for 8192 × 8192 × 512")
        axes.invert_yaxis()
        if FLOOR in times:
            axes.axvline(times[FLOOR], color=style.ORANGE, linestyle="--", linewidth=2)
            axes.set_xlabel(f"{axes.get_xlabel()} (dashed: the {FLOOR})")
    return figure


def sweep(rows: Sequence[Row]) -> Figure:
    """Each configuration's shared memory beside its time."""
    figure, (left, right) = style.canvas(10.5, 1.3 + 0.42 * len(rows), columns=2)
    _memory(left, [(row["stages"], row["store_n"], row["store_stages"]) for row in rows])
    bars = right.barh(range(len(rows)), [row["microseconds"] for row in rows], color=style.BLUE)
    right.bar_label(bars, fmt="%.0f", padding=4)
    right.set(yticks=[], ylim=left.get_ylim(), xlabel="µs for 8192 × 8192 × 512")
    right.margins(x=0.1)
    return figure


def memory(stages: int = 4, store_n: int = 64, store_stages: int = 2) -> Figure:
    """A block's shared memory, with a 128 × 256 × 64 tile of FP16 and two consumers."""
    figure, axes = style.canvas(9, 1.4)
    _memory(axes, [(stages, store_n, store_stages)])
    return figure


def slabs(store_n: int = 64) -> Figure:
    """A tile, its two slabs and their subtiles, with the accumulator values that each holds."""
    figure, axes = style.canvas(8.5, 3.6)
    for consumer, colour in enumerate((style.SKY, style.ORANGE)):
        for subtile in range(256 // store_n):
            left, top = subtile * store_n, 64 * consumer
            axes.add_patch(Rectangle((left, top), store_n, 64, fc=colour, ec="white", lw=3))
            text = f"subtile {subtile}\nvalues\n{left // 2} to {(left + store_n) // 2 - 1}"
            axes.text(left + store_n / 2, top + 32, text, ha="center", va="center", size=9)
        axes.text(259, 64 * consumer + 32, f"the slab of\nconsumer {consumer}", va="center")
    axes.set(xlim=(0, 256), ylim=(128, 0), xticks=range(0, 257, store_n), yticks=(0, 64, 128))
    axes.set(xlabel="column of the tile", ylabel="row")
    return figure


def _memory(axes: Any, choices: Sequence[tuple[int, int, int]]) -> None:
    widest = float(CAPACITY_KB)
    for row, (stages, store_n, store_stages) in enumerate(choices):
        buffer_kb = 64 * store_n * 2 / 1024
        pieces = [(STAGE_KB, style.GREY)] * stages + [(buffer_kb, style.ORANGE)] * 2 * store_stages
        used = 0.0
        for size, colour in pieces:
            axes.barh(row, size, left=used, color=colour, edgecolor="white", linewidth=0.6)
            used += size
        widest = max(widest, used)
        verdict = "" if used < CAPACITY_KB else ": too much"
        axes.text(3, row, f"{used:.0f} KB{verdict}", color="white", va="center", weight="bold")
    labels = [f"{stages} stages; {count} × (64 × {n})" for stages, n, count in choices]
    axes.axvline(CAPACITY_KB, color=style.RED)
    axes.set_yticks(range(len(choices)), labels)
    axes.set(xlim=(0, widest + 4), ylim=(len(choices) - 0.4, -0.6))
    axes.set_xlabel("KB: A and B (grey), epilogue (orange), limit (red)")
