"""A timing model of one consumer's epilogue, with one ring of buffers for both C and D.

Every duration is fixed, so memory never gets slower with load. It shows where the waits come from,
and predicts no real time.
"""

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAINLOOP, LOAD, COMPUTE, STORE = 24, 8, 1, 1
"""A tile's K loop; a load's trip; the threads' work on a subtile; a store's read of its buffer."""


class Subtile(NamedTuple):
    """When each thing starts."""

    load: int
    compute: int
    store: int


def simulate(stages: int, subtiles: int = 8, tiles: int = 2, lag: int = 1) -> list[Subtile]:
    """After each store, the consumer waits for the one `lag` before it, and releases that stage."""
    if not 0 <= lag < stages:
        raise ValueError(f"A lag of {lag} needs more than {lag} stages, or the ring deadlocks.")
    done: list[Subtile] = []
    released: list[int] = []
    now = 0
    for step in range(subtiles * tiles):
        now += MAINLOOP * (step % subtiles == 0)
        load = released[step - stages] if step >= stages else 0
        compute = max(now, load + LOAD)
        now = compute + COMPUTE
        done.append(Subtile(load, compute, now))
        if step >= lag:
            now = max(now, done[step - lag].store + STORE)
            released.append(now)
    return done


def draw(stages: int = 4, lag: int = 1, subtiles: int = 8) -> "Figure":
    """Two tiles: a row for the consumer, and one for each buffer."""
    from matplotlib.patches import Patch

    from cutecamp_tools.figures import style

    steps = simulate(stages, subtiles, 2, lag)
    figure, axes = style.canvas(10, 1.55 + 0.27 * stages)
    key = {
        "mainloop": style.GREY,
        "C is loading": style.SKY,
        "C is ready": style.PALE,
        "threads make D": style.ORANGE,
        "D is being stored": style.GREEN,
    }

    def bar(row: int, start: int, length: int, what: str) -> None:
        axes.barh(row, length, left=start, color=key[what], edgecolor="white", linewidth=0.5)

    for step, (load, compute, store) in enumerate(steps):
        row = 1 + step % stages
        if step % subtiles == 0:
            bar(0, steps[step - 1].store + STORE * (lag == 0) if step else 0, MAINLOOP, "mainloop")
        bar(row, load, LOAD, "C is loading")
        bar(row, load + LOAD, compute - load - LOAD, "C is ready")
        bar(0, compute, COMPUTE, "threads make D")
        bar(row, compute, COMPUTE, "threads make D")
        bar(row, store, STORE, "D is being stored")
        axes.text(load + LOAD / 2, row, f"C{step}", ha="center", va="center", size=8)
    end = steps[-1].store
    axes.set_yticks(range(stages + 1), ["consumer", *(f"buffer {i}" for i in range(stages))])
    axes.set(xlim=(0, max(end + 2, 170)), ylim=(stages + 0.6, -0.6))
    idle = end - 2 * (MAINLOOP + subtiles * COMPUTE)
    axes.set_title(
        f"Model: {stages} buffers, lag {lag}. The consumer waits for {idle} ticks",
        loc="left",
        size=10,
    )
    handles = [Patch(color=colour, label=label) for label, colour in key.items()]
    figure.legend(handles=handles, loc="outside lower center", ncols=5, frameon=False)
    return figure
