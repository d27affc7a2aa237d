"""The correctness check of a TV layout or a TiledMMA: every thread's every value, against the DSL.

The answer is traced in one worker, and the DSL's own atom in another that never sees the answer.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from cutecamp.core.attempt import Attempt
from cutecamp.core.exercise import Check, Kind
from cutecamp.errors import Failure
from cutecamp.worker.references import in_worker
from cutecamp.worker.session import Session
from cutecamp_tools.figures.day1 import ownership_figures
from cutecamp_tools.models.ownership import Ownership

with in_worker():
    from cutecamp.worker.tasks import ownership as ownership_tasks

MAX_DRAWN = 2**13
CRASH = (
    "The compiler aborts on some impossible layouts. Does a permutation repeat or skip an index, "
    "or is something divided by a size that does not go into it?"
)


@dataclass(frozen=True)
class Puzzle:
    function: str
    """A key of `cutecamp_tools.compilers.mma_puzzles.PUZZLES`."""
    arguments: tuple[Any, ...]
    hint: str
    shown_as: str | None = None
    """How to write the call in a message, if not in full."""


@dataclass(frozen=True, kw_only=True)
class OwnershipCheck(Check):
    kind: ClassVar[Kind] = "correct"
    puzzles: Callable[[np.random.Generator], Iterable[Puzzle]]
    """Simplest first: the first that fails is the one reported."""

    def run(self, attempt: Attempt) -> str:
        puzzles = list(self.puzzles(attempt.rng))
        with attempt.session() as session, Session("cute", on_gpu=False) as oracle:
            for number, puzzle in enumerate(puzzles, 1):
                written = ", ".join(map(repr, puzzle.arguments))
                call = puzzle.shown_as or f"`{puzzle.function}({written})`"
                attempt.progress(f"tracing case {number} of {len(puzzles)}")
                request: dict[str, Any] = {
                    "function": puzzle.function,
                    "arguments": puzzle.arguments,
                }
                right = Ownership(**oracle.call(ownership_tasks.trace, of_answer=False, **request))
                try:
                    got = Ownership(
                        **session.call(ownership_tasks.trace, of_answer=True, **request)
                    )
                except Failure as failure:
                    cause = f"\n{CRASH}" if "crashed" in str(failure) else ""
                    raise Failure(f"In {call}:\n{failure}{cause}") from None
                if found := _difference(got, right):
                    message, thread = found
                    panels = {"yours": got, "right": right}
                    drawable = got.shape[0] * got.shape[1] <= MAX_DRAWN
                    picture = partial(ownership_figures.draw, panels, thread) if drawable else None
                    raise Failure(f"In {call}: {message}\n{puzzle.hint}", picture)
        return f"In all {len(puzzles)} cases, every thread holds what the DSL gives it."


def _difference(got: Ownership, right: Ownership) -> tuple[str, int] | None:
    """What is wrong, and the thread that shows it."""
    if got.shape != right.shape:
        return "the tile is {} × {}, and should be {} × {}.".format(*got.shape, *right.shape), 0
    if got.elements.shape != right.elements.shape:
        counts = "there are {} threads with {} values each, and there should be {} with {}."
        return counts.format(*got.elements.shape, *right.elements.shape), 0
    wrong = np.argwhere(got.elements != right.elements)
    if not len(wrong):
        return None
    thread, value = map(int, wrong[0])
    where = (
        f"value {value} of thread {thread} is at ({', '.join(right.axes)}) = "
        f"{got.coordinate(thread, value)}, and should be at {right.coordinate(thread, value)}."
    )
    return f"{where} {_pattern(got, right)}".strip(), thread


def _pattern(got: Ownership, right: Ownership) -> str:
    ours, theirs = got.elements, right.elements
    if not right.rule_every and np.array_equal(ours, right.transposed().elements):
        rows, (row, column) = right.shape[0], right.axes
        return (
            "Your indices are row-major. A TV layout gives the column-major index, "
            f"{row} + {rows} × {column}, however the tile lies in memory."
        )
    if np.array_equal(np.sort(ours), np.sort(theirs)):
        return "Each thread has the right elements, in the wrong order."
    if sorted(ours.tolist()) == sorted(theirs.tolist()):
        return "The shares are right, but they go to the wrong threads."
    if np.array_equal(ours[0], theirs[0]):
        return "Thread 0 is right, so look at how the other threads are placed."
    if np.array_equal(ours[:, 0], theirs[:, 0]):
        return "Every thread's first value is right, so look at the steps from value to value."
    return ""
