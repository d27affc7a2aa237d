"""Going through `submitted/`, one learner at a time."""

from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path

from nbgrader.api import Gradebook, SubmittedAssignment

from cutecamp.cohort.course import Course
from cutecamp.cohort.handins import labs
from cutecamp.cohort.handins.handin import Handin, Reader
from cutecamp.cohort.roster import SAFE_ID

Place = tuple[str, str]
"""A student and an assignment."""


class Survey:
    def __init__(
        self, course: Course, book: Gradebook, current: Callable[[str], Sequence[labs.Lab]]
    ) -> None:
        """`current` gives a day's labs."""
        self._course = course
        self._days, self._released = course.assignments, course.released
        known = [lab for day in self._days for lab in labs.released(course, day)]
        self._reader = Reader(self._days, known, current)
        self.problems: list[str] = []
        """With what lies in `submitted/`, apart from any hand-in's own."""
        entries = ((a, s) for a in book.assignments for s in _students_of(book, a.id))
        self.in_gradebook: set[Place] = {(student, a.name) for a, student in entries}
        self.roster = {student.id for student in book.students}
        self.folders: dict[str, list[Path]] = dict(self._find())
        """By student."""
        book.db.expunge_all()

    def handins(self, student: str, days: Collection[str] = ()) -> list[Handin]:
        """With `days`, only those for these days or filed under them."""
        return [
            handin
            for handin in self._reader.read(student, self.folders[student])
            if not handin.is_misfiled or self._is_due(handin)
            if not days or _days_of(handin) & set(days)
        ]

    def _is_due(self, handin: Handin) -> bool:
        """A slip in one folder's name must not put a day to come in everyone's grades."""
        place = handin.student, handin.assignment
        return handin.assignment in self._released or place in self.in_gradebook

    def _find(self) -> Iterator[tuple[str, list[Path]]]:
        alike = {name.casefold().lstrip("0"): name for name in self.roster}
        for student, paths in self._course.submitted():
            is_safe = SAFE_ID.fullmatch(student)
            folders = [path for path in paths if path.is_dir() and is_safe]
            for path in paths:
                if path not in folders or path.name not in self._days:
                    where = student if path.name == student else f"{student}/{path.name}"
                    fate = "any lab in it goes to its own day" if path in folders else "not graded"
                    self.problems.append(f"{where} is not a folder STUDENT/dayN; {fate}.")
            if student not in self.roster and (meant := alike.get(student.casefold().lstrip("0"))):
                self.problems += [
                    f"{student}/{path.name} is not graded. If it is {meant}'s, rename it."
                    for path in folders
                ]
            elif folders:
                yield student, folders


def _students_of(book: Gradebook, assignment_id: str) -> list[str]:
    rows = book.db.query(SubmittedAssignment.student_id).filter_by(assignment_id=assignment_id)
    return [student for (student,) in rows]


def _days_of(handin: Handin) -> set[str]:
    return {handin.assignment, *(name.partition("/")[0] for name in handin.files.values())}
