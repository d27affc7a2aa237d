"""Grading one answer. The notebook, the command line and nbgrader all come through here."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from cutecamp.core import blanks, hunts, running, screening
from cutecamp.core.answer import Answer
from cutecamp.core.attempt import Progress, quietly
from cutecamp.core.exercise import Check, Exercise, Kind
from cutecamp.core.results import OUTDATED, Result, Verdict
from cutecamp.gpu.machine import HARDWARE, Machine, Needs, this_machine
from cutecamp.storage.verdicts import Store
from cutecamp.worker import forks

NEVER_RUN = "Compiles; never run. "
NOT_CHECKED = "Not checked yet."

Verdicts = dict[Kind, Verdict]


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
    run: Callable[[Check, int | None, bool], Verdict] | None = None,
) -> Result:
    """Run the checks that this machine can, and fill in the rest from `store` or `known`.

    With `pending_only`, only those run for which `is_pending` holds. The inputs are drawn from
    the answer's own seed, unless `seed` gives another. To be stored, a pass on that one must hold
    on the answer's own too. `run` takes the place of `Runner.run`, to run checks elsewhere.
    """
    if unfinished := _unfinished(exercise, answer):
        return unfinished
    machine = machine or this_machine()
    run = run or running.Runner(exercise, answer, machine, pool, progress).run
    refusal = screening.refusal(answer, exercise)
    stored = store.load(exercise, answer) if store else known or {}
    verdicts: Verdicts = {}
    for check in exercise.checks:
        earlier = _still_valid(stored.get(check.kind), verdicts)
        if not machine.can_run(check.needs):
            verdict = _elsewhere(check, stored.get(check.kind))
        elif earlier and pending_only and not is_pending(earlier, machine.can_run):
            verdict = earlier
        elif implied := _implied(check, refusal, verdicts):
            verdict = implied
        else:
            verdict = run(check, seed, _ran_right(verdicts))
            if store and seed is not None and (check.kind, verdict.status) == ("correct", "passed"):
                verdict = run(check, None, _ran_right(verdicts))
        verdicts[check.kind] = _prefer(verdict, earlier)
    note = store.save(exercise, answer, verdicts.values()) if store else ""
    return Result(exercise, _settle(verdicts, refusal), f"{answer.note} {note}".strip())


def recall(exercise: Exercise, answer: Answer, known: Mapping[Kind, Verdict]) -> Result:
    """What is already known about an answer, without running anything."""
    if unfinished := _unfinished(exercise, answer):
        return unfinished
    verdicts = {
        check.kind: known.get(check.kind) or Verdict(check, "not_measured", NOT_CHECKED)
        for check in exercise.checks
    }
    return Result(exercise, _settle(verdicts, screening.refusal(answer, exercise)), answer.note)


def is_pending(verdict: Verdict, can_run: Callable[[Needs], bool]) -> bool:
    """Whether a machine that can run this could measure the check, or give it the last word."""
    check = verdict.check
    if verdict.status == "not_measured":
        return can_run(check.needs)
    return verdict.provisional and check.best_on != check.needs and can_run(check.best_on)


def _unfinished(exercise: Exercise, answer: Answer) -> Result | None:
    untouched = hunts.is_untouched(exercise, answer.sources[-1].text)
    if message := hunts.UNTOUCHED if untouched else blanks.unfinished(answer):
        verdicts = tuple(Verdict(check, "not_attempted", message) for check in exercise.checks)
        return Result(exercise, verdicts, answer.note)
    return None


def _elsewhere(check: Check, stored: Verdict | None) -> Verdict:
    if stored and stored.status == "not_measured" and stored.message.startswith(OUTDATED):
        return stored
    return Verdict(check, "not_measured", f"Needs {HARDWARE[check.needs]}.")


def _ran_right(verdicts: Verdicts) -> bool:
    correct = verdicts.get("correct")
    return bool(correct and correct.status == "passed" and correct.gpu)


def _still_valid(verdict: Verdict | None, before: Verdicts) -> Verdict | None:
    """A stored verdict, if it was measured and a GPU has not shown a model's objection wrong."""
    if verdict is None or verdict.derived or verdict.status not in ("passed", "failed"):
        return None
    overruled = verdict.provisional and verdict.status == "failed" and _ran_right(before)
    return None if overruled else verdict


def _implied(check: Check, refusal: str | None, before: Verdicts) -> Verdict | None:
    """Build and speed points are for right answers; speed also needs the taught technique."""
    correct, build = before.get("correct"), before.get("build")
    if correct and correct.status == "failed":
        return Verdict(check, "failed", "Counts once the answer is correct.", derived=True)
    if build and build.status == "failed":
        return Verdict(check, "failed", "Counts once the build check passes.", derived=True)
    if refusal:
        return Verdict(check, "failed", refusal, derived=True)
    if correct and correct.status == "not_measured":
        if check.kind == "speed":
            return Verdict(check, "not_measured", "Is timed once it is known to be correct.")
        if correct.check.needs == "cpu":
            return Verdict(check, "not_measured", "Counts once the answer is known to be correct.")
    return None


def _prefer(fresh: Verdict, earlier: Verdict | None) -> Verdict:
    """A run that measured nothing, or ran on a CPU, does not replace what a GPU found."""
    if earlier is None:
        return fresh
    weaker = fresh.provisional and not earlier.provisional and fresh.check.kind == "correct"
    if fresh.status == "not_measured" or weaker or (earlier.gpu and not fresh.gpu):
        return earlier
    return fresh


def _settle(verdicts: Verdicts, refusal: str | None) -> tuple[Verdict, ...]:
    """Apply the rules between checks once more, since stored verdicts come from several runs."""
    settled: Verdicts = {}
    for kind, verdict in verdicts.items():
        check = verdict.check
        implied = _implied(check, refusal, settled)
        if verdict.status == "not_measured":
            verdict = implied if implied and refusal and check.needs == "cpu" else verdict
        elif not _still_valid(verdict, settled):
            verdict = implied or Verdict(check, "not_measured", NOT_CHECKED)
        elif implied and (verdict.status == "passed" or refusal):
            verdict = implied
        if kind == "build":
            unproven = verdict.status == "passed" and settled["correct"].status != "passed"
            message = verdict.message.removeprefix(NEVER_RUN)
            verdict = replace(verdict, message=NEVER_RUN * unproven + message)
        settled[kind] = verdict
    return tuple(settled.values())
