"""A model of a K loop on `cp.async`, written from the PTX manual: its races and its timeline.

A program is the list of steps that every thread of a block takes:

    ("copy", tile, stage)      start copying this thread's share of a K tile into a stage
    ("commit",)                close a group of the copies started since the last commit
    ("wait", n)                wait until at most the newest n of this thread's groups are pending
    ("barrier",)               `sync_threads`
    ("multiply", tile, stage)  read the whole stage, other threads' shares included

Time is counted in multiplications. A copy takes `latency`, and nothing else takes any time.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

Step = tuple[Any, ...]

LATENCY = 1.8
_NUMBERS = {"copy": 2, "commit": 0, "wait": 1, "barrier": 0, "multiply": 2}


@dataclass
class Copy:
    tile: int
    stage: int
    started: float
    lands: float
    group: int | None = None
    waited: bool = False
    shared: bool = False
    """A barrier has followed the wait, so every thread's share has landed."""
    read: float | None = None
    """When its multiplication began."""
    released: bool = False
    """A barrier has followed the multiplication, so every thread has finished reading."""


@dataclass
class Trace:
    copies: list[Copy] = field(default_factory=list)
    multiplied: list[int] = field(default_factory=list)
    in_flight: list[set[int]] = field(default_factory=list)
    """During each multiplication, the tiles that were started and not yet waited for."""
    groups: int = 0
    time: float = 0.0
    race: str | None = None
    """The first step that is unsafe, and why. The trace ends there."""


def run(program: Sequence[Step], latency: float = LATENCY) -> Trace:
    """Races are found from the order of the steps alone, so a short latency hides none."""
    trace = Trace()
    for number, step in enumerate(program):
        if not _well_formed(step):
            raise ValueError(
                f"Step {number} is {step!r}. A step is a tuple: ('copy', tile, stage), "
                "('commit',), ('wait', n), ('barrier',) or ('multiply', tile, stage), with no "
                "number below 0."
            )
        if race := _take(trace, step, latency):
            trace.race = f"Step {number}, {tuple(step)}: {race}"
            break
    return trace


def _well_formed(step: Any) -> bool:
    return (
        isinstance(step, tuple | list)
        and len(step) > 0
        and _NUMBERS.get(str(step[0])) == len(step) - 1
        and all(isinstance(number, int) and number >= 0 for number in step[1:])
    )


def _take(trace: Trace, step: Step, latency: float) -> str | None:
    match step:
        case ("copy", tile, stage):
            if race := _unsafe_to_overwrite(_newest(trace, stage)):
                return race
            trace.copies.append(Copy(tile, stage, trace.time, trace.time + latency))
        case ("commit",):
            for copy in trace.copies:
                if copy.group is None:
                    copy.group = trace.groups
            trace.groups += 1
        case ("wait", pending):
            for copy in trace.copies:
                if copy.group is not None and copy.group < trace.groups - pending:
                    copy.waited, trace.time = True, max(trace.time, copy.lands)
        case ("barrier",):
            for copy in trace.copies:
                copy.shared, copy.released = copy.waited, copy.read is not None
        case ("multiply", tile, stage):
            held = _newest(trace, stage)
            if held is None or held.tile != tile:
                return f"stage {stage} holds {f'tile {held.tile}' if held else 'nothing'}."
            if race := _unsafe_to_read(held, trace.groups):
                return race
            held.read, held.released = trace.time, False
            trace.multiplied.append(tile)
            trace.in_flight.append({copy.tile for copy in trace.copies if not copy.waited})
            trace.time += 1
    return None


def _newest(trace: Trace, stage: int) -> Copy | None:
    return next((copy for copy in reversed(trace.copies) if copy.stage == stage), None)


def _unsafe_to_overwrite(held: Copy | None) -> str | None:
    if held is None or held.released:
        return None
    if held.read is None:
        return f"the stage still holds tile {held.tile}, which has not been multiplied."
    return (
        f"slower warps may still be reading tile {held.tile} from this stage. A barrier must come "
        "between a multiplication and the next copy into its stage."
    )


def _unsafe_to_read(held: Copy, groups: int) -> str | None:
    if held.group is None:
        return f"tile {held.tile} is in no group, so no wait covers it. Commit after the copy."
    if not held.waited:
        return (
            f"tile {held.tile} may not have landed. It is in group {held.group}, the newest is "
            f"group {groups - 1}, and no wait so far reaches back to it."
        )
    if not held.shared:
        return (
            f"this thread's share of tile {held.tile} has landed, but other threads' may not have. "
            "A barrier must come after the wait."
        )
    return None
