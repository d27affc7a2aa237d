"""Summing up each grade of a hand-in, so that the report needs no notebook and no verdict."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from nbgrader.api import SubmittedNotebook

from cutecamp.cohort.handins.handin import Handin
from cutecamp.cohort.handins.labs import Lab
from cutecamp.cohort.lateness import score_of
from cutecamp.cohort.pages import likeness
from cutecamp.cohort.records import Mark
from cutecamp.core.results import Result, Verdict
from cutecamp.notebook import cells


def of_lab(
    entry: SubmittedNotebook, lab: Lab, handin: Handin, results: Mapping[str, Result]
) -> Iterator[Mark]:
    """In the lab's order. A manual grade settles an exercise, whatever its checks said."""
    grades = {grade.name: grade for grade in entry.grades}
    given = {cells.grade_id(cell): cell.source for cell in lab.master.cells}
    for name in filter(grades.__contains__, given):
        grade = grades[name]
        state = "to_review" if grade.auto_score is None else "not_attempted"
        mark = Mark(lab.name, name, state, score_of(grade), grade.cell.max_score)
        if result := results.get(name):
            starter = given[name + cells.ANSWER_SUFFIX]
            mark = with_result(mark, result)
            mark = replace(mark, shape=likeness.shape(handin.answers[name], starter))
        if grade.manual_score is not None:
            is_full = grade.manual_score >= mark.most
            state = "passed" if is_full else "failed" if result else "marked"
            why = "" if is_full else mark.why or "Marked down by hand."
            mark = replace(mark, state=state, why=why, by_hand=True, unmeasured=0, needs_gpu=0)
        yield mark


def with_result(mark: Mark, result: Result) -> Mark:
    waiting = [verdict.check for verdict in result.verdicts if verdict.status == "not_measured"]
    failed = [verdict for verdict in result.verdicts if verdict.status == "failed"]
    is_right = result.status == "not_measured" and result.verdicts[0].status == "passed"
    return replace(
        mark,
        state="partly" if is_right else result.status,
        is_exercise=True,
        unmeasured=result.unmeasured_points,
        needs_gpu=sum(check.points for check in waiting if check.best_on != "cpu"),
        why=_gist(failed[0]) if failed else "",
        ratio=result.verdicts[-1].figures.get("ratio"),
        gpu=result.verdicts[-1].gpu,
    )


def _gist(verdict: Verdict) -> str:
    """What a failure has in common with others like it: its explanation, less the numbers."""
    lines = [line for line in verdict.message.splitlines() if "seed=" not in line]
    causes = [line for line in lines if line.startswith("Likely cause")]
    general = [line for line in lines if not line.startswith((" ", "Case ", "In `", "`"))]
    return re.sub(r"(?<!\w)\d([\d,.]*\d)?", "…", [*causes, *general, *lines, ""][0])[:200]
