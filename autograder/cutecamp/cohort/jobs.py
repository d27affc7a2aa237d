"""Grading one hand-in. A job holds text and returns plain data, so it can run anywhere."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cutecamp.cohort import verdicts
from cutecamp.core import catalog, grading
from cutecamp.core.answer import Answer
from cutecamp.gpu.machine import HARDWARE, Needs, this_machine
from cutecamp.worker import forks, sandbox


@dataclass(frozen=True)
class Job:
    student: str
    assignment: str
    answers: dict[str, tuple[Answer, verdicts.Saved]]
    """With the verdicts that each has already, by exercise id."""
    syllabus: Path
    hidden: tuple[Path, ...] | None
    """What the sandbox must hide, or None for no sandbox."""


@dataclass(frozen=True)
class Outcome:
    entries: dict[str, dict[str, Any]]
    errors: list[str]
    seconds: float


@dataclass(frozen=True)
class Abilities:
    can_run: frozenset[Needs]
    sandbox_problem: str | None


def abilities() -> Abilities:
    return Abilities(frozenset(filter(this_machine().can_run, HARDWARE)), sandbox.problem())


def run(job: Job) -> Outcome:
    """Each hand-in has a sandbox of its own, so nothing that it leaves behind meets another."""
    began, entries, errors = time.monotonic(), {}, []
    catalog.follow(job.syllabus)
    with forks.Pool(sandbox.command(job.hidden) if job.hidden else ()) as pool:
        for name, (answer, saved) in job.answers.items():
            exercise = catalog.exercise(name)
            known = verdicts.restore(exercise, saved)
            try:
                result = grading.grade(
                    exercise,
                    answer,
                    known={kind: v for kind, v in known.items() if v.status != "not_measured"},
                    pending_only=True,
                    pool=pool,
                )
            except Exception as error:  # One exercise must not cost the others their verdicts.
                errors.append(f"{name}: {error!r}")
                continue
            checks = verdicts.save(result.verdicts)
            entries[name] = {"key": verdicts.key(name, answer), "checks": checks}
    return Outcome(entries, errors, time.monotonic() - began)
