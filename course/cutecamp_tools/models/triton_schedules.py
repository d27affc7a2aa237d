"""Lesson and lab 0.3's models of what happens when: stages, waves and the order of tiles."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from cutecamp_tools.figures import style

Tile = tuple[int, int]
Span = tuple[float, float]
"""A start and an end."""


def stage_timeline(stages: int, steps: int, latency: float) -> list[tuple[Span, Span]]:
    """A model of the K loop: the load and the multiply of each step.

    A multiply takes one unit of time and a load `latency` units. Loads may overlap one another,
    but each needs a free stage, and a stage is free again only when its multiply has ended.
    """
    if stages < 1:
        raise ValueError(f"A K loop needs at least one stage, not {stages}.")
    timeline: list[tuple[Span, Span]] = []
    for step in range(steps):
        free = timeline[step - stages][1][1] if step >= stages else 0
        start = max(free + latency, timeline[-1][1][1] if timeline else 0)
        timeline.append(((free, free + latency), (start, start + 1)))
    return timeline


def draw_stages(depths: Sequence[int], steps: int = 6, latency: float = 2) -> Figure:
    """`stage_timeline` for each number of stages. Bars carry the number of their K step."""
    figure, axes = style.canvas(8.5, 0.9 + 0.3 * sum(depth + 1.6 for depth in depths))
    top = 0.0
    labels: dict[float, str] = {}

    def bar(span: Span, row: float, step: int, colour: str) -> None:
        axes.barh(row, span[1] - span[0], 0.9, span[0], color=colour, edgecolor="white")
        axes.text(sum(span) / 2, row, step, ha="center", va="center", fontsize=9)

    for depth in depths:
        timeline = stage_timeline(depth, steps, latency)
        for step, (load, multiply) in enumerate(timeline):
            bar(load, top + step % depth, step, style.SKY)
            bar(multiply, top + depth, step, style.ORANGE)
        axes.text(timeline[-1][1][1] + 0.2, top + depth, f"num_stages={depth}", va="center")
        labels |= {top + stage: f"load into stage {stage}" for stage in range(depth)}
        labels[top + depth] = "multiply"
        top += depth + 1.6
    axes.set_yticks(list(labels), list(labels.values()))
    axes.set(xlabel=f"time (a model: a load takes as long as {latency:g} multiplies)")
    axes.set_xlim(0, 1.15 * axes.get_xlim()[1])
    axes.locator_params("x", integer=True)
    axes.invert_yaxis()
    return figure


def draw_waves(tile_counts: Sequence[int], sms: int) -> Figure:
    """Equal tiles dealt out to SMs that hold one program each."""
    waves = [-(-count // sms) for count in tile_counts]
    figure, _ = style.canvas(2.8 * len(tile_counts), 0.25 * sms + 1.1, columns=len(tile_counts))
    for axes, count, needed in zip(figure.axes, tile_counts, waves, strict=True):
        for slot in range(needed * sms):
            wave, sm = divmod(slot, sms)
            colour = style.SKY if slot < count else style.PALE
            axes.barh(sm, 1, 0.9, wave, color=colour, edgecolor="white")
            label = str(slot) if slot < count else "idle"
            axes.text(wave + 0.5, sm, label, ha="center", va="center", fontsize=9)
        axes.set_title(f"{count} tiles: {count / (needed * sms):.0%} busy", fontsize=10)
        axes.set(xlim=(0, max(waves)), ylim=(sms - 0.5, -0.5), xlabel="time, in waves")
        axes.set_xticks(range(max(waves) + 1))
        axes.set_yticks(range(sms), [f"SM {sm}" for sm in range(sms)])
    return figure


def grouped(tiles_m: int, tiles_n: int, group_m: int) -> list[Tile]:
    """Every (row, column), in grouped order. `group_m` = 1 is row order."""
    if group_m < 1:
        raise ValueError(f"A band is at least one tile high, not {group_m}.")
    tiles = [(row, column) for row in range(tiles_m) for column in range(tiles_n)]
    return sorted(tiles, key=lambda tile: (tile[0] // group_m, tile[1], tile[0]))


def draw_orders(orders: Mapping[str, Sequence[Tile]], running: int = 0) -> Figure:
    """Each tile with the number of its program. The first `running` programs are highlighted,
    with the panels of `a` (to the left) and of `b` (above) that they read."""
    rows, columns = (1 + max(t[axis] for o in orders.values() for t in o) for axis in (0, 1))
    figure, _ = style.canvas(
        len(orders) * max(0.38 * columns + 1.2, 3.4), 0.38 * rows + 1.7, columns=len(orders)
    )
    figure.set_layout_engine("compressed", wspace=0.1)
    for axes, (title, order) in zip(figure.axes, orders.items(), strict=True):
        programs: dict[Tile, list[int]] = {}
        for program, (row, column) in enumerate(order):
            programs.setdefault((row, column), []).append(program)
        for (row, column), (next_row, next_column) in pairwise(order):
            if next_column >= column:  # The jumps back to the left edge would hide the pattern.
                path = (column + 0.5, next_column + 0.5), (row + 0.5, next_row + 0.5)
                axes.plot(*path, color="white", linewidth=5, solid_capstyle="round")
        for (row, column), here in programs.items():
            colour = to_rgba(style.GREEN, 0.5) if here[0] < running else style.PALE
            axes.add_patch(Rectangle((column, row), 1, 1, facecolor=colour, edgecolor=style.GREY))
            label = "\n".join(map(str, here[:2]))  # A wrong order may visit a tile twice.
            axes.text(column + 0.5, row + 0.5, label, ha="center", va="center", fontsize=9)
        if running:
            of_a, of_b = ({tile[axis] for tile in order[:running]} for axis in (0, 1))
            for row in range(rows):
                colour = style.BLUE if row in of_a else style.PALE
                axes.add_patch(Rectangle((-1.4, row), 1.1, 1, facecolor=colour, edgecolor="white"))
            for column in range(columns):
                colour = style.ORANGE if column in of_b else style.PALE
                panel = Rectangle((column, -1.4), 1, 1.1, facecolor=colour, edgecolor="white")
                axes.add_patch(panel)
            title += f"\nreads {len(of_a)} of a's panels and {len(of_b)} of b's"
        edge = -1.5 if running else 0
        axes.set(xlim=(edge, columns), ylim=(rows, edge), aspect="equal")
        axes.set_title(title, fontsize=10)
        axes.axis("off")
    return figure
