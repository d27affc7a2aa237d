"""The grader's side of the rehearsal: asking for it, and what its findings count for."""

from typing import Any

import numpy as np

from cutecamp.core import hunts
from cutecamp.core.attempt import Attempt
from cutecamp.core.exercise import Exercise
from cutecamp.errors import Failure, Picture
from cutecamp.worker.references import Task, address, in_worker
from cutecamp.worker.session import Session

with in_worker():
    from cutecamp.worker.tasks import rehearsal


def rehearse(contract: Task, attempt: Attempt, session: Session, only_hangs: bool) -> str:
    """Says what it found, or raises `Failure`. With `only_hangs`, any other slip is let by."""
    attempt.progress("rehearsing")
    given = sorted(given_lines(attempt.exercise))
    try:
        found = session.call(rehearsal.run, contract=address(contract), given=given)
    except Failure as failure:  # Nothing of the answer's runs there, so this is no fault of its.
        return f"Not checked for slips: the rehearsal stopped. {failure}"
    message: str = found["message"]
    if found["outcome"] == "shortfall":
        raise Failure(message)
    if found["outcome"] != "slip":
        return message
    if only_hangs and not found["hangs"]:
        return message
    return object_to(attempt, Failure(message, _picture(found)))


def object_to(attempt: Attempt, failure: Failure) -> str:
    """Fail an answer without having run it, unless a GPU has found it right."""
    if attempt.ran_right:
        return (
            "The GPU found it right, so this costs nothing, but a race can hide from any run. "
            f"{failure}"
        )
    attempt.provisional = True
    raise failure


def given_lines(exercise: Exercise) -> set[str]:
    """The starter's code: a slip is seldom there, except in a hunt."""
    starter = None if exercise.is_hunt else hunts.starter(exercise)
    return set(map(str.strip, (starter or "").splitlines()))


def _picture(found: dict[str, Any]) -> Picture | None:
    if "states" not in found:
        return None

    def draw() -> Any:
        from cutecamp_tools.figures.error_map import draw_errors

        states = np.array([0, 2, 4], np.int8)[found["states"]]  # Right, wrong, never written.
        title = f"{found['name']}, {' × '.join(map(str, states.shape))}"
        return draw_errors(states.reshape(-1, states.shape[-1]), title)

    return draw
