"""Grading one answer. The notebook, the command line and nbgrader all come through here."""

import secrets
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from cutecamp.core import screening
from cutecamp.core.answer import Answer
from cutecamp.core.attempt import Attempt, Progress, quietly
from cutecamp.core.exercise import Check, Exercise, Kind
from cutecamp.core.results import Result, Verdict
from cutecamp.errors import Failure, NotMeasured
from cutecamp.gpu.machine import HARDWARE, Machine, this_machine
from cutecamp.storage.verdicts import Store
from cutecamp.worker import forks

NEVER_RUN = "Compiles; never run. "
SELF_CHECK_SEEDS = 10**6
"""A learner's checks draw seeds below this, and a cohort's grading draws them above."""


def grade(
    exercise: Exercise,
    answer: Answer,
    *,
    store: Store | None = None,
    known: Mapping[Kind, Verdict] | None = None,
    pending_only: bool = False,
    seed: int | None = None,
    progress: Progress = quietly,
    machine: Machine | None = None,
    pool: forks.Pool = forks.SHARED,
) -> Result:
    """Run the checks that this machine can, and fill in the rest from `store` or `known`.

    With `pending_only`, a check that has a stored verdict is not run again.
    """
    if unfinished := _unfinished(exercise, answer):
        return unfinished
    machine = machine or this_machine()
    seed = secrets.randbelow(SELF_CHECK_SEEDS) if seed is None else seed
    stored = store.load(exercise, answer) if store else known or {}
    verdicts: dict[Kind, Verdict] = {}
    for check in exercise.checks:
        earlier = stored.get(check.kind)
        if not machine.can_run(check.needs):
            verdict = Verdict(check, "not_measured", f"Needs {HARDWARE[check.needs]}.")
        elif earlier and pending_only:
            verdict = earlier
        elif blocked := _blocked(check, verdicts):
            verdict = blocked
        else:
            attempt = Attempt(exercise, answer, machine, np.random.default_rng(seed), pool=pool)
            verdict = _run(check, attempt, seed, progress)
        verdicts[check.kind] = _prefer(verdict, earlier)
    if store:
        store.save(exercise, answer, verdicts.values())
    return _settle(exercise, answer, verdicts)


def cohort_seed() -> int:
    return SELF_CHECK_SEEDS + secrets.randbelow(2**48)


def recall(exercise: Exercise, answer: Answer, known: Mapping[Kind, Verdict]) -> Result:
    """What is already known about an answer, without running anything."""
    if unfinished := _unfinished(exercise, answer):
        return unfinished
    unknown = {c.kind: Verdict(c, "not_measured", "Not checked yet.") for c in exercise.checks}
    return _settle(exercise, answer, {**unknown, **known})


def _unfinished(exercise: Exercise, answer: Answer) -> Result | None:
    if message := screening.unfinished(answer):
        verdicts = tuple(Verdict(check, "not_attempted", message) for check in exercise.checks)
        return Result(exercise, verdicts, answer.note)
    return None


def _blocked(check: Check, verdicts: dict[Kind, Verdict]) -> Verdict | None:
    """Build and speed points are for right answers; speed also needs the taught technique."""
    correct = verdicts.get("correct")
    if correct and correct.status == "failed":
        return Verdict(check, "failed", "Counts once the answer is correct.")
    if check.kind == "speed":
        if "build" in verdicts and verdicts["build"].status == "failed":
            return Verdict(check, "failed", "Counts once the build check passes.")
        if correct and correct.status == "not_measured":
            return Verdict(check, "not_measured", "Is timed once it is known to be correct.")
    return None


def _run(check: Check, attempt: Attempt, seed: int, progress: Progress) -> Verdict:
    attempt.progress = lambda step: progress(f"{check.kind}: {step}")
    try:
        screening.screen(attempt.answer, attempt.exercise.forbidden, attempt.exercise.allowed)
    except Failure as failure:
        return Verdict(check, "failed", str(failure))
    try:
        verdict = Verdict(check, "passed", check.run(attempt))
    except Failure as failure:
        repeat = (
            f"\nTo repeat these inputs, give `check` `seed={seed}`."
            if check.kind == "correct"
            else ""
        )
        verdict = Verdict(check, "failed", f"{failure}{repeat}", picture=failure.picture)
    except NotMeasured as reason:
        verdict = Verdict(check, "not_measured", str(reason))
    gpu = attempt.gpu.name if attempt.gpu else None
    return replace(verdict, gpu=gpu, output=attempt.output, figures=attempt.figures)


def _prefer(fresh: Verdict, earlier: Verdict | None) -> Verdict:
    """A run that measured nothing, or ran on a CPU, does not replace what a GPU found."""
    if earlier and (fresh.status == "not_measured" or (earlier.gpu and not fresh.gpu)):
        return earlier
    return fresh


def _settle(exercise: Exercise, answer: Answer, verdicts: dict[Kind, Verdict]) -> Result:
    """Apply the rules between checks once more, since stored verdicts come from several runs."""
    settled: dict[Kind, Verdict] = {}
    for kind, verdict in verdicts.items():
        if verdict.status == "passed":
            verdict = _blocked(verdict.check, settled) or verdict
        if kind == "build" and verdict.status == "passed" and settled["correct"].status != "passed":
            verdict = replace(verdict, message=NEVER_RUN + verdict.message.removeprefix(NEVER_RUN))
        elif kind == "build":
            verdict = replace(verdict, message=verdict.message.removeprefix(NEVER_RUN))
        settled[kind] = verdict
    return Result(exercise, tuple(settled.values()), answer.note)
