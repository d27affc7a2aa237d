"""Pictures of attention's backward pass: its tiles, its registers and one step on Hopper."""

from matplotlib.figure import Figure

from cutecamp_tools.figures import style
from cutecamp_tools.figures.boxes import arrow, box, label, sheet

_BLOCKS = 5


def tiles(owner: int = 1, causal: bool = False) -> Figure:
    """The matrix of scores in tiles, as the owner of some queries and of some keys crosses it."""
    figure, axes = sheet(9.6, 4.3)
    cell, top = 0.52, 0.5
    for left, of_keys in ((0.75, False), (5.75, True)):
        title = "a block that owns keys" if of_keys else "a block that owns queries"
        label(axes, (left + _BLOCKS * cell / 2 + 0.3, 0.12), title, font=11)
        visited = [
            (row, column)
            for row in range(_BLOCKS)
            for column in range(_BLOCKS)
            if (column if of_keys else row) == owner and (column <= row or not causal)
        ]
        for row in range(_BLOCKS):
            for column in range(_BLOCKS if not causal else row + 1):
                colour = style.GREEN if (row, column) in visited else style.PALE
                text = "P\ndS" * ((row, column) in visited)
                box(axes, (left + column * cell, top + row * cell), (cell, cell), text, colour, 8)
        end = _BLOCKS * cell + 0.15
        for i in range(_BLOCKS):
            for name, touched, owned, corner, size in (
                ("dQ", any(i == row for row, _ in visited), not of_keys,
                 (left + end, top + i * cell), (0.6, cell)),
                ("dK\ndV", any(i == column for _, column in visited), of_keys,
                 (left + i * cell, top + end), (cell, 0.5)),
            ):  # fmt: skip
                colour = style.PALE if not touched else style.SKY if owned else style.ORANGE
                box(axes, corner, size, name * touched, colour, 8)
        label(axes, (left + _BLOCKS * cell / 2, 0.37), "keys →", font=9)
        label(axes, (left - 0.38, top + _BLOCKS * cell / 2), "queries\n↓", font=9)
    legend = {
        style.GREEN: "recomputed, used and forgotten",
        style.SKY: "summed in its registers",
        style.ORANGE: "other blocks add to it too",
    }
    for place, (colour, text) in enumerate(legend.items()):
        box(axes, (0.75 + 3.05 * place, 4.0), (0.25, 0.25), colour=colour)
        label(axes, (1.1 + 3.05 * place, 4.13), text, "left")
    return figure


def registers(queries: int = 64, keys: int = 64, head_size: int = 128) -> Figure:
    """A thread's accumulators, if its warpgroup has `keys` keys and takes `queries` at a step."""
    passes = {
        "forward,\nas in 7.1": [("O", 64, style.SKY), ("S", 64, style.GREEN)],
        "backward": [
            *((name, keys * head_size // 128, style.SKY) for name in ("dK", "dV")),
            *((name, keys * queries // 128, style.GREEN) for name in ("Sᵀ", "dPᵀ")),
        ],
    }
    figure, axes = style.canvas(9, 2.2)
    for name, parts in passes.items():
        left = 0
        for part, count, colour in parts:
            axes.barh(name, count, 0.7, left, color=colour, alpha=0.5, edgecolor="black")
            axes.text(left + count / 2, name, f"{part}\n{count}", ha="center", va="center", size=9)
            left += count
    axes.axvline(240, color=style.RED, ls="--")
    axes.set_title(f"the backward pass needs {left}, and a consumer has 240", loc="left")
    axes.set(xlabel="FP32 accumulator registers of one thread", xlim=(0, max(left, 256) + 8))
    axes.invert_yaxis()
    return figure


def step() -> Figure:
    """What the two consumers of the Hopper kernel make of one block of queries."""
    figure, axes = sheet(9.6, 4.2)
    for index, (top, colour) in enumerate(((0.35, style.SKY), (2.3, style.ORANGE))):
        keys = f"keys {64 * index} to {64 * index + 63}"
        label(axes, (0.0, top + 0.7), f"consumer {index}\n{keys}", "left", 9)
        for down, first, second, total in (
            (0.0, "Sᵀ = K·Qᵀ", "Pᵀ", "dV += Pᵀ·dO"),
            (0.9, "dPᵀ = V·dOᵀ", "dSᵀ", "dK += dSᵀ·Q"),
        ):
            y = top + (down if index == 0 else 0.9 - down)
            box(axes, (1.3, y), (1.25, 0.5), first, colour)
            box(axes, (3.0, y), (0.6, 0.5), second, "white")
            box(axes, (4.05, y), (1.35, 0.5), total, colour)
            arrow(axes, (2.55, y + 0.25), (3.0, y + 0.25))
            arrow(axes, (3.6, y + 0.25), (4.05, y + 0.25))
        start, end = (top + 0.5, top + 0.9) if index == 0 else (top + 0.9, top + 0.5)
        arrow(axes, (3.3, start), (3.3, end))
        y, bend = (1.75, 1.9) if index == 0 else (2.3, 2.15)
        axes.plot((3.3, 3.3, 5.7), (y, bend, bend), color="black", lw=1.2)
        arrow(axes, (5.6, bend), (6.0, bend))
        box(axes, (6.0, 1.325 + 0.7 * index), (0.9, 0.7), f"dSᵀ\n{keys[5:]}", colour, 9)
        columns = f"dQ = dS·K\ncolumns {64 * index} to {64 * index + 63}"
        box(axes, (7.6, top + 0.3), (1.9, 0.8), columns, colour)
        for half in (0, 1):
            arrow(axes, (6.9, 1.675 + 0.7 * half), (7.6, top + 0.6 + 0.2 * half))
    for middle, text in (
        (3.35, "in each consumer's registers"),
        (6.45, "shared memory"),
        (8.55, "added to global memory"),
    ):
        label(axes, (middle, 4.05), text)
    return figure
