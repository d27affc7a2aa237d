"""The instructor's report: the class at a glance, from the hand-ins' records."""

import datetime
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from nbgrader.api import Assignment, Gradebook

from cutecamp.cohort import records
from cutecamp.cohort.course import Course
from cutecamp.cohort.pages import likeness
from cutecamp.cohort.pages.feedback import name_of
from cutecamp.cohort.pages.templates import render
from cutecamp.cohort.records import Mark, Record

LEADERS = 10
COMMON_FAILURES = 3
RECENT_DAYS = 2
BEHIND = 0.5
"""Below this share of the recent days' judged points, a learner is falling behind."""
STATES = {
    "passed": ("✓", "Passed"),
    "partly": ("(✓)", "Passed all that was measured"),
    "failed": ("✗", "Failed"),
    "not_attempted": ("–", "Not attempted"),
    "not_measured": ("?", "Not measured"),
    "to_review": ("✎", "Waits for you"),
    "marked": ("●", "Marked by you"),
}


class Row(NamedTuple):
    """One learner's day."""

    squares: dict[tuple[str, str], tuple[str, float]]
    """The state and the score, by lab and id."""
    total: float
    score: float
    judged: float
    """The points that wait for neither a machine nor the instructor."""


@dataclass
class Day:
    is_due: bool = True
    columns: dict[tuple[str, str], float] = field(default_factory=dict)
    """Each grade's maximum, by lab and id."""
    rows: dict[str, Row] = field(default_factory=dict)


@dataclass
class Outcomes:
    """Of one exercise."""

    states: Counter[str] = field(default_factory=Counter)
    failures: Counter[str] = field(default_factory=Counter)
    leaders: list[tuple[float, str, str]] = field(default_factory=list)
    shapes: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    @property
    def rate(self) -> float | None:
        judged = self.states.total() - self.states["not_measured"]
        return (self.states["passed"] + self.states["partly"]) / judged if judged else None

    @property
    def ease(self) -> tuple[bool, float]:
        """What nobody has been judged on says least, and so comes last."""
        is_untried = not any(self.states[state] for state in ("passed", "partly", "failed"))
        return is_untried, self.rate or 0.0

    def add(self, student: str, mark: Mark) -> None:
        self.states[mark.state] += 1
        if mark.state == "failed":
            self.failures[mark.why] += 1
        if mark.ratio:
            entrants = [*self.leaders, (mark.ratio, student, mark.gpu or "")]
            self.leaders = sorted(entrants, reverse=True)[:LEADERS]
        if mark.shape:
            self.shapes[mark.shape].append(student)


class Report:
    def __init__(self, names: Mapping[str, str], days: Mapping[str, Day]) -> None:
        """`names` are the whole roster's, by id."""
        self.names, self.days = dict(names), defaultdict(Day, days)
        self.problems: list[str] = []
        self.exercises: dict[str, Outcomes] = defaultdict(Outcomes)
        self.late: list[tuple[str, str, float, float]] = []
        self.unread: dict[tuple[str, str, str], list[str]] = defaultdict(list)
        self.needs_gpu: Counter[str] = Counter()
        self.unmeasured = 0

    def add(self, record: Record) -> None:
        student, day = record.student, self.days[record.assignment]
        self.names.setdefault(student, student)
        day.columns |= {(mark.lab, mark.id): mark.most for mark in record.marks}
        squares = {(mark.lab, mark.id): (mark.state, mark.score) for mark in record.marks}
        judged = record.most - record.unmeasured - record.to_review
        day.rows[student] = Row(squares, record.total, record.total + record.penalty, judged)
        self.problems += [f"{student}/{record.assignment}: {n.text}" for n in record.notices]
        if record.seconds_late:
            self.late.append((student, record.assignment, record.seconds_late, record.penalty))
        for mark in record.marks:
            if mark.is_exercise:
                self.exercises[mark.id].add(student, mark)
            if mark.state == "to_review":
                self.unread[record.assignment, mark.lab, mark.id].append(student)
            self.needs_gpu[record.assignment] += mark.needs_gpu
            self.unmeasured += mark.unmeasured - mark.needs_gpu

    def absent(self) -> dict[str, list[str]]:
        """By day, those with no hand-in or an untouched one."""
        found = {
            name: [student for student in self.names if not _has_work(day.rows.get(student))]
            for name, day in sorted(self.days.items())
        }
        return {name: students for name, students in found.items() if students}

    def behind(self) -> list[tuple[float, str]]:
        """Each with their share. Points that are not judged yet count neither way."""
        due = [day for _, day in sorted(self.days.items()) if day.is_due and day.rows]
        shares = []
        for student in self.names:
            rows = [
                day.rows.get(student) or Row({}, 0, 0, sum(day.columns.values()))
                for day in due[-RECENT_DAYS:]
            ]
            if judged := sum(row.judged for row in rows):
                shares.append((sum(row.score for row in rows) / judged, student))
        return sorted(pair for pair in shares if pair[0] < BEHIND)

    def alike(self) -> list[tuple[str, bool, list[str]]]:
        """An exercise, whether the code is the public solution's, and who handed it in."""
        groups = []
        for name, outcomes in self.exercises.items():
            public = likeness.public_shape(name) if outcomes.shapes else None
            for shape, students in outcomes.shapes.items():
                if shape == public or len(students) > 1:
                    groups.append((name, shape == public, students))
        return groups

    def html(self, folder_of: Callable[[str, str], str]) -> str:
        """`folder_of` gives the way to a student's feedback for a day."""
        hardest = sorted(self.exercises.items(), key=lambda item: item[1].ease)
        values = {"states": STATES, "hardest": hardest, "common": COMMON_FAILURES}
        return render("report.html", title="Cohort report", r=self, folder_of=folder_of, **values)


def html(course: Course, book: Gradebook, problems: Sequence[str]) -> str:
    now = datetime.datetime.now(datetime.UTC).replace(tzinfo=None)
    due = dict(book.db.query(Assignment.name, Assignment.duedate).tuples().all())
    students: Iterable[tuple[str, str]] = ((s.id, name_of(s)) for s in book.students)
    report = Report(dict(sorted(students)), {name: Day() for name in course.released})
    report.problems += problems
    for record in records.graded(course):
        report.add(record)
    with_late_work = {day for _, day, *_ in report.late}
    for name, day in report.days.items():
        day.is_due = not due.get(name) or due[name] <= now or name in with_late_work
    return report.html(lambda s, day: os.path.relpath(course.path("feedback", day, s), course.root))


def _has_work(row: Row | None) -> bool:
    return row is not None and any(state != "not_attempted" for state, _ in row.squares.values())
