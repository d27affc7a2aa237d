"""The gradebook as CSV, with the points that were not measured or are still to be read."""

import csv
import re
from collections.abc import Iterator, Sequence
from typing import TextIO

from nbgrader.api import Gradebook, SubmittedAssignment

from cutecamp.notebook import cells
from cutecamp.notebook.nbgrader_glue import UNMEASURED

COLUMNS = (
    *("student_id", "assignment", "score", "max_score", "not_measured", "to_review"),
    *("late_penalty", "submitted", "timestamp", "last_name", "first_name", "email"),
)
_UNMEASURED = re.compile(UNMEASURED.format(r"(\d+)"))


def write(book: Gradebook, released: Sequence[str], out: TextIO) -> None:
    """A row for each student and each assignment that is released or has a submission."""
    writer = csv.DictWriter(out, COLUMNS, restval=0, lineterminator="\n")
    writer.writeheader()
    for row in _rows(book, released):
        writer.writerow({column: _cell(value) for column, value in row.items()})


def _rows(book: Gradebook, released: Sequence[str]) -> Iterator[dict[str, object]]:
    students = sorted(book.students, key=lambda student: student.id)
    for assignment in sorted(book.assignments, key=lambda assignment: assignment.name):
        submissions = {entry.student_id: entry for entry in assignment.submissions}
        for student in students if submissions or assignment.name in released else ():
            entry = submissions.get(student.id)
            yield {
                "student_id": student.id,
                "assignment": assignment.name,
                "max_score": assignment.max_score,
                "submitted": "yes" if entry else "no",
                "timestamp": entry and entry.timestamp,
                **{name: getattr(student, name) for name in ("last_name", "first_name", "email")},
                **(_points(entry) if entry else {}),
            }


def _points(entry: SubmittedAssignment) -> dict[str, float]:
    """A manual grade settles an exercise, whatever was not measured in it."""
    unmeasured = to_review = 0.0
    for notebook in entry.notebooks:
        notes = {
            c.name.removesuffix(cells.ANSWER_SUFFIX): c.auto_comment for c in notebook.comments
        }
        for grade in notebook.grades:
            if grade.manual_score is None and grade.auto_score is None:
                to_review += grade.max_score
            elif grade.manual_score is None:
                found = _UNMEASURED.match(notes.get(grade.name) or "")
                unmeasured += int(found[1]) if found else 0
    return {
        "score": max(entry.score - entry.late_submission_penalty, 0.0),
        "not_measured": unmeasured,
        "to_review": to_review,
        "late_penalty": entry.late_submission_penalty,
    }


def _cell(value: object) -> str:
    """A spreadsheet would run text that begins like a formula, unless an apostrophe comes first."""
    if isinstance(value, float):
        return f"{value:g}"
    text = "" if value is None else str(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
