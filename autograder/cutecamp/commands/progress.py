"""`cutecamp progress`: points so far, from the saved notebooks and the stored verdicts."""

import sys
from collections.abc import Iterable, Mapping
from itertools import groupby
from pathlib import Path

from cutecamp.core import catalog, content, grading
from cutecamp.core.results import OUTDATED, Result, Verdict
from cutecamp.errors import InputError
from cutecamp.gpu.machine import this_machine
from cutecamp.notebook import cells
from cutecamp.storage.workspace import Workspace, notebooks_in

BAR = 20


def report(workspace: Workspace, on_screen: Mapping[Path, cells.Submission] | None = None) -> None:
    """`on_screen` stands in for the saved files of those notebooks."""
    results = _results(workspace, on_screen or {})
    for day, group in groupby(results, lambda result: result.exercise.day):
        verdicts = [verdict for result in group for verdict in result.verdicts]
        score = sum(verdict.score for verdict in verdicts)
        here = _points(filter(_measurable, verdicts))
        filled = BAR * score // max(here, 1)
        line = f"Day {day}  {'█' * filled}{'░' * (BAR - filled)}  {score} of {here} points"
        if elsewhere := _points(verdicts) - here:
            line += f"; {elsewhere} more not measured on this machine"
        print(line)
    for result in results:
        if reason := next(filter(_is_outdated, result.verdicts), None):
            print(f"`{result.exercise.id}`: {reason.message}")
    print(f"\nNext: {_next_step(results)}")


def _results(workspace: Workspace, on_screen: Mapping[Path, cells.Submission]) -> list[Result]:
    """The best result for each exercise, since a learner may keep copies of a lab."""
    found: dict[str, list[Result]] = {name: [] for name in catalog.exercises()}
    for exercise in catalog.exercises().values():
        if content.lab_path("exercises", exercise.lab).is_file():  # A handout lacks later days.
            found[exercise.id].append(grading.recall(exercise, cells.answer([], exercise.id), {}))
    for path in notebooks_in(workspace.root):
        try:
            submission = on_screen.get(path.resolve()) or cells.read(path)
            for exercise in submission.exercises:
                answer = cells.answer([submission], exercise.id)
                known = workspace.store.load(exercise, answer)
                found[exercise.id].append(grading.recall(exercise, answer, known))
        except InputError as error:
            print(f"Warning: {error}", file=sys.stderr)
    return [
        max(rs, key=lambda r: (r.score, r.status != "not_attempted")) for rs in found.values() if rs
    ]


def _measurable(verdict: Verdict) -> bool:
    return this_machine().can_run(verdict.check.needs) or verdict.status in ("passed", "failed")


def _is_outdated(verdict: Verdict) -> bool:
    return verdict.status == "not_measured" and verdict.message.startswith(OUTDATED)


def _points(verdicts: Iterable[Verdict]) -> int:
    return sum(verdict.check.points for verdict in verdicts)


def _next_step(results: list[Result]) -> str:
    """An optional exercise that has not been begun waits until the others are done."""
    in_turn = sorted(results, key=lambda r: r.exercise.is_optional and r.status == "not_attempted")
    for result in in_turn:
        exercise = result.exercise
        lab = f"day{exercise.day}/{exercise.lab}.ipynb"
        if result.status == "not_attempted":
            return f"`{exercise.id}` in exercises/{lab}. Its lesson is course/{lab}."
        if result.status == "failed":
            return f"mend `{exercise.id}` in exercises/{lab}."
        if any(grading.is_pending(v, this_machine().can_run) for v in result.verdicts):
            return f"check `{exercise.id}` in exercises/{lab}."
    if any(result.unmeasured_points for result in results):
        return (
            "the rest needs a GPU that is not here. `cutecamp connect HOST` borrows an SSH host's; "
            "then run `cutecamp check --pending .`"
        )
    if len(results) < len(catalog.exercises()):
        return "nothing yet. Every exercise that has been released has passed."
    return "nothing. Every exercise has passed."
