"""Can the speed grades be trusted? No reference may fail, and no lower rung may pass.

    python benchmarks/grade_trust.py [--times N] [--jobs J] [--skip-correct] [ID...]

Each speed exercise is given two answers: its reference, and that of the rung before it. Both take
the exercise's other checks once. Each that passes those then takes the whole speed check N times,
with new inputs, a new worker and the recorded pass mark, as a learner's answer would.
`--skip-correct` takes both answers for correct, which saves time straight after `cutecamp bench`.

Exits with 1 if a reference does not pass every time, or a lower rung does not fail every time.
"""

import argparse
import multiprocessing
import os
import sys
import time
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor, as_completed
from typing import NamedTuple

from cutecamp.checks.speed import SpeedCheck
from cutecamp.core import catalog
from cutecamp.core.answer import reference_answer
from cutecamp.core.exercise import Kind
from cutecamp.core.grading import grade
from cutecamp.core.results import Status, Verdict
from cutecamp.gpu.machine import this_machine
from cutecamp.worker import forks

REASON_WIDTH = 150


class Entry(NamedTuple):
    """The reference answer of `answer`, handed in for `exercise`."""

    exercise: str
    answer: str


class Outcome(NamedTuple):
    kind: Kind
    status: Status
    message: str
    ratio: float | None


def speed_checks() -> dict[str, SpeedCheck]:
    last = {name: exercise.checks[-1] for name, exercise in catalog.exercises().items()}
    return {name: check for name, check in last.items() if isinstance(check, SpeedCheck)}


def rung_before(name: str) -> str | None:
    """The one that the check names, or else the latest whose answer can be called in the same way.

    Failing that, a rung of the ladder has the one below it in its language.
    """
    checks = speed_checks()
    check, language = checks[name], catalog.exercise(name).language
    earlier = list(checks)[: list(checks).index(name)]
    earlier = [x for x in reversed(earlier) if catalog.exercise(x).language == language]
    alike = [x for x in earlier if _signature(checks[x]) == _signature(check)]
    on_ladder = [x for x in earlier if checks[x].rung and check.rung]
    return check.previous or next(iter([*alike, *on_ladder]), None)


def _signature(check: SpeedCheck) -> list[str]:
    return [check.entry, *(getattr(x, "name", "a number") for x in check.case.arguments)]


def run_checks(entry: Entry, kinds: tuple[Kind, ...]) -> Outcome:
    """Takes the other kinds as passed. Returns the first check that did not pass, if any."""
    exercise = catalog.exercise(entry.exercise)
    answer = reference_answer(catalog.exercise(entry.answer))
    others = [check for check in exercise.checks if check.kind not in kinds]
    known = {check.kind: Verdict(check, "passed", "") for check in others}
    result = grade(exercise, answer, known=known, pending_only=True)
    verdict = next((v for v in result.verdicts if v.status != "passed"), result.verdicts[-1])
    return Outcome(
        verdict.check.kind, verdict.status, verdict.message, verdict.figures.get("ratio")
    )


def outcomes(
    entries: list[Entry], admission: tuple[Kind, ...], times: int, processes: Executor
) -> Iterator[tuple[Entry, list[Outcome]]]:
    """In order. Races are queued last, since each makes every correctness case wait."""
    first = {processes.submit(run_checks, entry, admission): entry for entry in entries}
    deciding = {}
    for done in as_completed(first):
        entry, admitted = first[done], done.result().status == "passed"
        races = [processes.submit(run_checks, entry, ("speed",)) for _ in range(times * admitted)]
        deciding[entry] = races or [done]
    for entry in entries:
        yield entry, [future.result() for future in deciding[entry]]


def describe(found: list[Outcome], wanted: Status) -> str:
    """How often it went as it should, the range of its ratios, and the reason if it is no ratio."""
    right = sum(outcome.status == wanted for outcome in found)
    text = f"{wanted} {right} of {len(found)}"
    if ratios := [outcome.ratio for outcome in found if outcome.ratio is not None]:
        text += f", {min(ratios):.2f} to {max(ratios):.2f}×"
    for outcome in found:
        if outcome.status != "passed" and (outcome.ratio is None or outcome.status != "failed"):
            reason = " ".join(outcome.message.split())[:REASON_WIDTH]
            return f"{text} ({outcome.kind}, {outcome.status}: {reason})"
    return text


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("ids", nargs="*", metavar="ID", help="default: every speed exercise")
    parser.add_argument("--times", type=int, default=5, help="speed checks for each answer")
    parser.add_argument("--jobs", type=int, default=4, help="checks at once; up to one per core")
    parser.add_argument("--skip-correct", action="store_true", help="omit the correctness check")
    options, checks, gpu = parser.parse_args(), speed_checks(), this_machine().gpu
    if unknown := [name for name in options.ids if name not in checks]:
        parser.error(f"`{unknown[0]}` is no speed exercise. There are: {', '.join(checks)}.")
    if min(options.times, options.jobs) < 1:
        parser.error("--times and --jobs must be at least 1.")
    if gpu is None:
        parser.error("There is no usable GPU here.")
    # The last days' checks take longest on the CPU. Run last, they would leave the GPU idle.
    lower = {name: rung_before(name) for name in options.ids or reversed(checks)}
    entries = [Entry(name, x) for name, below in lower.items() for x in (name, below) if x]
    admission: tuple[Kind, ...] = ("build",) if options.skip_correct else ("correct", "build")
    plan = f"{' and '.join(admission)} once, speed {options.times} times"
    print(f"{gpu.name}, {len(lower)} exercises: {plan}", flush=True)
    began, faults, line = time.monotonic(), 0, ""
    os.environ |= forks.ONE_THREAD  # For NumPy's references, since there is a job on each core.
    with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn")) as processes:
        for (name, answer), found in outcomes(entries, admission, options.times, processes):
            wanted: Status = "passed" if answer == name else "failed"
            sound = all(outcome.status == wanted for outcome in found)
            faults += not sound
            summary = "FAULT: " * (not sound) + describe(found, wanted)
            if answer == name:
                mark = checks[name].mark(name, gpu.card)
                line = f"{name:<26} mark {f'{mark:.2f}×' if mark else 'none'}; {summary}"
            else:
                line += f"; {answer} {summary}"
            if answer == (lower[name] or name):
                print(line, flush=True)
    print(f"{faults} faults in {time.monotonic() - began:.0f} s")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
