"""The gradebook as CSV: our own, or as Canvas's or Moodle's gradebook imports it."""

import csv
import datetime
import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, TextIO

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


def write_for(system: str, book: Gradebook, released: Sequence[str], out: TextIO) -> list[str]:
    """A row for each student and a column for each day. Returns what has no column there."""
    now = datetime.datetime.now(datetime.UTC).replace(tzinfo=None)
    days = {
        name: list(rows) for name, rows in groupby(_rows(book, released), lambda r: r["assignment"])
    }
    is_open = {a.name: bool(a.duedate and a.duedate > now) for a in book.assignments}
    table: list[list[object]]
    if system == "canvas":  # Its importer wants these five columns, in this order.
        most = [rows[0]["max_score"] for rows in days.values()]
        table = [["Student", "ID", "SIS User ID", "SIS Login ID", "Section", *days]]
        table += [["    Points Possible", "", "", "", "", *most]]
    else:
        table = [["First name", "Last name", "Username", "Email address", *days]]
    for number, student in enumerate(sorted(book.students, key=lambda student: student.id)):
        name = ", ".join(filter(None, [student.last_name, student.first_name])) or student.id
        who = [name, student.lms_user_id, "", student.id, ""]
        if system == "moodle":
            who = [student.first_name, student.last_name, student.id, student.email]
        scores = (
            rows[number].get("score", "" if is_open[day] else 0) for day, rows in days.items()
        )
        table.append([*who, *(round(x, 2) if isinstance(x, float) else x for x in scores)])
    csv.writer(out, lineterminator="\n").writerows(map(_cell, row) for row in table)
    return [
        f"{points:g} points across the class are {what}, and count as 0 in this file."
        for column, what in (("not_measured", "not measured"), ("to_review", "not marked yet"))
        if (points := sum(row.get(column, 0) for rows in days.values() for row in rows))
    ]


def _rows(book: Gradebook, released: Sequence[str]) -> Iterator[dict[str, Any]]:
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
