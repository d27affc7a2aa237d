"""What is kept of each hand-in as it was last graded, beside its verdicts and its grades."""

import datetime
import secrets
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from cutecamp.cohort.course import Course
from cutecamp.cohort.handins.handin import Handin, Notice
from cutecamp.errors import InputError
from cutecamp.storage import files

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Mark:
    """One grade, as the pages show it."""

    lab: str
    id: str
    state: str
    """A key of `report.STATES`."""
    score: float
    most: float
    is_exercise: bool = False
    by_hand: bool = False
    unmeasured: int = 0
    needs_gpu: int = 0
    """The part of `unmeasured` that waits for one."""
    why: str = ""
    """The gist of its failure."""
    ratio: float | None = None
    gpu: str | None = None
    shape: str = ""
    """See `likeness.shape`."""


@dataclass
class Record:
    student: str
    assignment: str
    marks: list[Mark] = field(default_factory=list)
    penalty: float = 0.0
    seconds_late: float = 0.0
    files: dict[str, str] = field(default_factory=dict)
    notices: list[Notice] = field(default_factory=list)
    times: dict[str, datetime.datetime] = field(default_factory=dict)
    other_pages: list[tuple[str, str, str]] = field(default_factory=list)
    """These four are as in `Handin`."""
    shown: dict[str, str] = field(default_factory=dict)
    """A digest of each answer and reply that formgrader shows, by `LAB/ID`."""
    marked: dict[str, tuple[str, float, bool]] = field(default_factory=dict)
    """For each manual grade: the digest of what it was given for, itself, and if it is flagged."""
    secret: str = field(default_factory=lambda: secrets.token_hex(32))
    """Stands in for the exchange's, in work that was put in `submitted/` by hand."""

    @property
    def total(self) -> float:
        return max(sum(mark.score for mark in self.marks) - self.penalty, 0.0)

    @property
    def most(self) -> float:
        return sum(mark.most for mark in self.marks)

    @property
    def unmeasured(self) -> int:
        return sum(mark.unmeasured for mark in self.marks)

    @property
    def to_review(self) -> float:
        return sum(mark.most for mark in self.marks if mark.state == "to_review")

    def update(self, handin: Handin) -> None:
        self.files, self.notices = handin.files, list(handin.notices)
        self.times, self.other_pages = handin.times, handin.other_pages


def load(course: Course, student: str, assignment: str) -> Record | None:
    """None if there is none, or none that can be read: grading makes it again."""
    with suppress(files.Damaged, KeyError, TypeError, ValueError, AttributeError):
        if data := files.read_json(_path(course, student, assignment), FORMAT_VERSION, "handin"):
            data["marks"] = [Mark(**mark) for mark in data["marks"]]
            data["notices"] = [Notice(*notice) for notice in data["notices"]]
            data["times"] = {
                k: datetime.datetime.fromisoformat(v) for k, v in data["times"].items()
            }
            data.update(student=student, assignment=assignment)
            return Record(**data)
    return None


def save(course: Course, record: Record) -> None:
    data = asdict(record) | {"times": {k: time.isoformat() for k, time in record.times.items()}}
    files.write_json(
        _path(course, record.student, record.assignment), FORMAT_VERSION, {"handin": data}
    )


def graded(course: Course) -> Iterator[Record]:
    """By student, one at a time."""
    days = course.assignments
    for path in sorted((course.state / "handins").glob("*/*.json")):
        with suppress(InputError):  # From a later release, which grading has reported.
            if path.stem in days and (record := load(course, path.parent.name, path.stem)):
                yield record


def _path(course: Course, student: str, assignment: str) -> Path:
    return course.state / "handins" / student / f"{assignment}.json"
