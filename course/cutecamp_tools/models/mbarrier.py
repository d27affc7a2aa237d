"""A model of one mbarrier, written from the PTX manual: its arrivals, its bytes and its phase.

An event is a name and a number of bytes:

    ("arrive", 0)     a thread arrives
    ("expect", 2048)  a thread announces bytes and then arrives, as `mbarrier_arrive_and_expect_tx`
    ("land", 1024)    TMA reports bytes that it has written
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Event = tuple[str, int]

_EFFECTS = {"arrive": (1, 0), "expect": (1, 1), "land": (0, -1)}
"""The arrivals that each event makes, and the sign with which its bytes count."""


class State(NamedTuple):
    phase: int
    """The phase in progress, which is also how many are complete."""
    arrivals: int
    """Still awaited."""
    bytes: int
    """Announced and not yet landed. Negative if bytes have landed before their announcement."""

    def passes(self, parity: int) -> bool:
        """Whether `mbarrier_wait(barrier, parity)` would return at once."""
        return self.phase % 2 != parity


def run(count: int, events: Sequence[Event]) -> list[State]:
    """The state of a barrier initialized to `count` arrivals, and then that after each event."""
    if count < 1:
        raise ValueError(f"An mbarrier counts at least one arrival, not {count}.")
    states = [State(0, count, 0)]
    for number, (name, size) in enumerate(events):
        if name not in _EFFECTS:
            raise ValueError(f"Event {number} is {name!r}, and must be one of {tuple(_EFFECTS)}.")
        (arrives, sign), now = _EFFECTS[name], states[-1]
        if arrives > now.arrivals:
            raise ValueError(
                f"Event {number} is one arrival too many: phase {now.phase} has had its {count}, "
                "and awaits only bytes. On a GPU the result is undefined."
            )
        after = State(now.phase, now.arrivals - arrives, now.bytes + sign * size)
        states.append(after if after.arrivals or after.bytes else State(now.phase + 1, count, 0))
    return states


def draw(count: int, events: Sequence[Event]) -> "Figure":
    """Time runs to the right. Each column is the barrier just after the event above it."""
    from cutecamp_tools.figures import boxes, style

    states = run(count, events)
    left, top, width, height = 1.5, 0.6, min(1.05, 10 / len(states)), 0.38
    figure, axes = boxes.sheet(left + width * len(states), top + 5 * height + 0.1)
    rows = ("arrivals awaited", "bytes awaited", "phase", "wait on parity 0", "wait on parity 1")
    for row, name in enumerate(rows):
        boxes.label(axes, (left - 0.1, top + (row + 0.5) * height), name, align="right")
    headings = [f"init\ncount {count}"]
    headings += [name if name == "arrive" else f"{name}\n{size:,}" for name, size in events]
    for column, (heading, state) in enumerate(zip(headings, states, strict=True)):
        x = left + column * width
        boxes.label(axes, (x + width / 2, top / 2), heading)
        cells = [
            (f"{awaited:,}", style.ORANGE if awaited else "white")
            for awaited in (state.arrivals, state.bytes)
        ]
        cells.append((str(state.phase), (style.SKY, style.PURPLE)[state.phase % 2]))
        cells += [
            ("passes", style.GREEN) if state.passes(parity) else ("blocks", style.PALE)
            for parity in (0, 1)
        ]
        for row, (text, colour) in enumerate(cells):
            boxes.box(axes, (x, top + row * height), (width, height), text, colour)
        if column and state.phase != states[column - 1].phase:
            axes.plot((x, x), (0.05, top + 5 * height), color="black", lw=2.5)
    return figure
