"""Grading one hand-in. A job holds text and returns plain data, so it can run anywhere."""

import time
from dataclasses import dataclass
from pathlib import Path

from cutecamp.cohort.workers.saved import Saved, restore, save
from cutecamp.core import catalog, grading
from cutecamp.core.answer import Answer
from cutecamp.gpu.machine import HARDWARE, Machine, Needs, this_machine
from cutecamp.worker import forks, sandbox


@dataclass(frozen=True)
class Job:
    student: str
    assignment: str
    answers: dict[str, tuple[Answer, Saved]]
    """With the verdicts that each has already, by exercise id."""
    syllabus: Path
    hidden: tuple[Path, ...] | None
    """What the sandbox must hide, or None for no sandbox."""
    needs: frozenset[Needs] = frozenset()
    """What the machine that takes it must be able to run. Some machine can."""


@dataclass(frozen=True)
class Outcome:
    entries: dict[str, Saved]
    errors: list[str]
    seconds: float


@dataclass(frozen=True)
class Abilities:
    can_run: frozenset[Needs]
    sandbox_problem: str | None


def can_run(machine: Machine) -> frozenset[Needs]:
    return frozenset(filter(machine.can_run, HARDWARE))


def abilities() -> Abilities:
    return Abilities(can_run(this_machine()), sandbox.problem())


def run(job: Job) -> Outcome:
    """Each hand-in has a sandbox of its own, so nothing that it leaves behind meets another."""
    began, entries, errors = time.monotonic(), {}, []
    catalog.follow(job.syllabus)
    with forks.Pool(() if job.hidden is None else sandbox.command(job.hidden)) as pool:
        for name, (answer, saved) in job.answers.items():
            try:
                exercise = catalog.exercise(name)
                known = restore(exercise, saved)
                result = grading.grade(exercise, answer, known=known, pending_only=True, pool=pool)
                entries[name] = save(exercise, result.verdicts)
            except Exception as error:  # One exercise must not cost the others their verdicts.
                errors.append(f"{name}: {error!a}")
    return Outcome(entries, errors, time.monotonic() - began)
