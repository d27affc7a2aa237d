"""Comparing what was stored with the contract."""

from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import NDArray

from cutecamp.rehearsal.causes import cause_of
from cutecamp.rehearsal.findings import Line, Place, Slip, places
from cutecamp.rehearsal.formulas import Formula, same_function
from cutecamp.rehearsal.machine.memory import Global
from cutecamp.rehearsal.machine.threads import Grid, now
from cutecamp.rehearsal.terms import Cells, Terms, hashes
from cutecamp.rehearsal.wording import counted, element, listed

RIGHT, WRONG, UNWRITTEN = range(3)
_SAMPLES = 8
_COVERAGE = (
    "Is each count of blocks or tiles rounded up, and in its own mode? Does each index and test "
    "let every element through?"
)

Mistakes = Callable[[], Mapping[str, Terms]]
"""Each explanation, with the whole output that such an answer has. Called only on a failure."""


class WrongOutput(Slip):
    name: str
    states: NDArray[np.uint8]
    """`RIGHT`, `WRONG` or `UNWRITTEN`, for each element."""


def judge(
    memory: Global, expected: Cells, grids: list[Grid], mistakes: Mistakes, hint: str
) -> None:
    stored = memory.cells[memory.addresses]
    expected = np.broadcast_to(expected, stored.shape)
    if memory.integer:
        _judge_counters(memory, stored, expected)
        return
    states = np.where(hashes(stored) == hashes(expected), RIGHT, WRONG).astype(np.uint8)
    states[stored == memory.blank] = UNWRITTEN
    suspects = np.argwhere(states == WRONG)
    samples = (
        suspects[np.unique(np.linspace(0, len(suspects) - 1, _SAMPLES).astype(int))]
        if len(suspects)
        else ()
    )
    wrong = (i for i in map(tuple, samples) if not same_function(int(stored[i]), int(expected[i])))
    if (index := next(wrong, None)) is not None:
        count = int((states == WRONG).sum())
        slip = _wrong(memory, index, int(stored[index]), expected, count, mistakes)
    elif (states == UNWRITTEN).any():
        states[states == WRONG] = RIGHT
        slip = _unwritten(memory, states, grids, hint=hint)
    elif memory.overwritten:
        address, cell = memory.overwritten[0]
        index = tuple(np.argwhere(memory.addresses == address)[0])
        if same_function(cell, int(expected[index])):
            return
        slip = _wrong(memory, index, cell, expected, 0, mistakes)
        states[index] = WRONG
    else:
        return
    slip.name, slip.states = memory.name, states
    raise slip


def _judge_counters(memory: Global, stored: Cells, expected: Cells) -> None:
    for index in map(tuple, np.argwhere(stored != expected)):
        raise Slip(
            f"`{element(memory.name, index)}` is left at {stored[index]}, by "
            f"{places(memory.writers)}, and the next launch needs it at {expected[index]}.",
            *reversed(memory.writers),
        )


def _unwritten(
    memory: Global, states: NDArray[np.uint8], grids: list[Grid], hint: str
) -> WrongOutput:
    missed = np.argwhere(states == UNWRITTEN)
    first, last = (element(memory.name, index) for index in (missed[0], missed[-1]))
    launches = [f"{g.place} launches a grid of {g.shape} and blocks of {g.block}" for g in grids]
    if not grids:
        return WrongOutput(f"No kernel is launched, so nothing is written to {memory}.")
    if not memory.writers:
        text = f"Nothing is written to {memory}. Is its store reached, and aimed inside it?"
    else:
        text = (
            f"{counted(len(missed), 'element')} of {memory}, from `{first}` to `{last}`, "
            f"{'is' if len(missed) == 1 else 'are'} never written. No thread's store at "
            f"{places(memory.writers)} reaches there. {hint or _COVERAGE}"
        )
    remark, tests = _untaken()
    blamed = [*tests, *(grid.place for grid in grids), *memory.writers]
    return WrongOutput(f"{text} Here {listed(launches)}.{remark}", *blamed)


def _untaken() -> tuple[str, list[Place]]:
    tests = [place for place, taken in now.branches.items() if not taken][:3]
    return f" No thread ever enters the branch or loop at {places(tests)}." if tests else "", tests


def _wrong(
    memory: Global,
    index: tuple[int, ...],
    cell: int,
    expected: Cells,
    count: int,
    mistakes: Mistakes,
) -> WrongOutput:
    got, want = Formula(cell), Formula(int(expected[index]))
    name = element(memory.name, index)
    known = (why for why, x in mistakes().items() if same_function(cell, int(x.cells[index])))
    if mistake := next(known, None):
        facts = f"`{name}` is wrong: {mistake}"
    else:
        facts = f"`{name}` should be {want.text(want.sum)}\nand is {got.text(got.sum)}."
    if not count:
        facts += " Another warp stores the right value there, and either may come last."
    elif count > 1:
        facts += f"\n{count - 1:,} more of the {expected.size:,} elements differ too."
    cause, nodes = cause_of(got, want, memory.name, expected)
    blamed = [node.place for node in nodes if node.place.lines]
    related: list[Line] = [line for node in nodes for line in node.cuts]
    if mistake:
        return WrongOutput(facts, *blamed, related=related)
    remark, tests = _untaken() if cause.startswith(("It lacks", "It is zero")) else ("", [])
    return WrongOutput(f"{facts}\n{cause}{remark}", *tests, *blamed, related=related)
