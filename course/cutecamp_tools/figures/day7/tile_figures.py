"""Pictures for the tile library: both kinds of tile, the template, and Blackwell's data path."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from cutecamp_tools.figures import style
from cutecamp_tools.figures.boxes import arrow, box, label, sheet, tint


def chunks(addresses: Mapping[str, Any]) -> Figure:
    """Shared tiles, each given as the byte address of every 16-byte chunk, (row, chunk)."""
    grids = {title: np.asarray(grid) // 16 for title, grid in addresses.items()}
    widths = [grid.shape[1] for grid in grids.values()]
    figure, axes = sheet(0.33 * sum(widths) + 0.5 * (len(grids) - 1), 3.35)
    left = 0.0
    for title, grid in grids.items():
        label(axes, (left + 0.165 * grid.shape[1], 0.12), title, font=11)
        for (row, column), chunk in np.ndenumerate(grid):
            corner = (left + 0.33 * column, 0.35 + 0.33 * row)
            box(axes, corner, (0.33, 0.33), str(chunk), style.SERIES[chunk % 8], 8)
        for edge in np.flatnonzero(np.diff(grid[0]) > 1) + 1:  # Where the next panel begins.
            axes.plot([left + 0.33 * edge] * 2, (0.35, 0.35 + 0.33 * len(grid)), "k", lw=2.5)
        left += 0.33 * grid.shape[1] + 0.5
    key = "A cell is 16 bytes. Its number is its place in memory, and its colour its four banks."
    label(axes, (0, 3.22), key, "left")
    return figure


def owners(threads: Any, thread: int) -> Figure:
    """The thread that holds each element of a register tile, with one thread's in bold."""
    grid = np.asarray(threads, int)
    figure, axes = style.canvas(0.3 * grid.shape[1] + 1, 0.22 * grid.shape[0] + 0.9)
    strength = np.where(grid == thread, 1, np.where(grid // 4 == thread // 4, 0.5, 0.15))
    colours = [
        [tint((style.SKY, style.ORANGE)[t // 32 % 2], s) for t, s in zip(*row, strict=True)]
        for row in zip(grid, strength, strict=True)
    ]
    axes.imshow(colours, aspect="auto")
    for (row, column), owner in np.ndenumerate(grid):
        weight = "bold" if owner == thread else "normal"
        axes.text(column, row, owner, ha="center", va="center", fontsize=8, weight=weight)
    title = f"The first {len(grid)} rows; a colour for each warp. Thread {thread}'s rows stand out."
    axes.set(xticks=range(0, grid.shape[1], 8), yticks=range(0, grid.shape[0], 8))
    axes.set(xlabel="column", ylabel="row", title=title)
    return figure


def template() -> Figure:
    """One task of each role. The program's methods are in colour, the template's part in grey."""
    figure, axes = sheet(10, 3.1)
    roles = (
        ("producer\n(one warp)", ("", "wait until the\nstage is empty", "load", "arrive on\nfull")),
        (
            "each consumer\n(a warpgroup)",
            ("setup", "wait until the\nstage is full", "compute", "arrive on\nempty", "finish"),
        ),
    )
    for row, (role, steps) in enumerate(roles):
        top = 0.55 + 1.35 * row
        label(axes, (0.6, top + 0.35), role)
        for column, step in enumerate(steps):
            left, is_hook = 1.45 + 1.75 * column, "\n" not in step
            if step:
                colour = style.ORANGE if is_hook else style.PALE
                box(axes, (left, top), (1.4, 0.7), step, colour, 12 if is_hook else 10)
            if column and steps[column - 1]:
                arrow(axes, (left - 0.35, top + 0.35), (left, top + 0.35))
    label(axes, (9.85, 0.9), "orange: the program\ngrey: the template", "right")
    arrow(axes, (7.2, 1.25), (4.2, 1.9))
    arrow(axes, (7.2, 1.9), (4.2, 1.25))
    for left, right, edge, text, turn in (
        (3.2, 8.1, 0.33, "for each step", -1),
        (1.45, 9.85, 2.82, "for each task", 1),
    ):
        tick = edge - 0.1 * turn
        axes.plot((left, left, right, right), (tick, edge, edge, tick), color="black", lw=1)
        label(axes, ((left + right) / 2, edge + 0.17 * turn), text, font=11)
    return figure


def generations() -> Figure:
    """Where the operands and the sums of one 256 × 256 patch lie, in a cluster of two blocks."""
    figure, axes = sheet(10, 3.75)
    designs = (
        ("Hopper: two blocks, B multicast", "all of B\n256 rows", "registers", "WGMMA"),
        ("Blackwell: a CTA pair", "half of B\n128 rows", "tensor memory", ""),
    )
    for side, (title, b, home, instruction) in enumerate(designs):
        label(axes, (2.3 + 5.4 * side, 0.12), title, font=11)
        for block in range(2):
            left = 5.4 * side + 2.4 * block
            label(axes, (left + 1.1, 0.5), f"SM {block}: shared memory")
            box(axes, (left, 0.68), (0.85, 0.7), "its A\n128 rows", style.SKY, 9)
            box(axes, (left + 0.85, 0.68), (0.85 if side else 1.35, 0.7), b, style.GREEN, 9)
            arrow(axes, (left + 1.1, 1.38), (left + 1.1, 1.85))
            if instruction:
                box(axes, (left, 1.85), (2.2, 0.6), f"{instruction}, from 2 × 128 threads", font=9)
            arrow(axes, (left + 1.1, 2.45), (left + 1.1, 2.95))
            box(axes, (left, 2.95), (2.2, 0.7), f"128 × 256 sums\nin {home}", style.ORANGE)
    box(axes, (5.4, 1.85), (4.6, 0.6), "one tcgen05.mma, from one thread of SM 0", font=9)
    return figure
