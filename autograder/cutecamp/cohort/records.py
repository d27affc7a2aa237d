"""What is kept of each hand-in as it was last graded, beside its verdicts and its grades."""

import datetime
import secrets
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from cutecamp.cohort.course import Course
from cutecamp.cohort.handins.handin import Handin, Notice
from cutecamp.cohort.verdicts import Verdicts
from cutecamp.core import catalog
from cutecamp.core.answer import Answer, Source
from cutecamp.core.results import Result
from cutecamp.errors import InputError
from cutecamp.storage import files

FORMAT_VERSION = 1


@dataclass
class Record:
    student: str
    assignment: str
    answers: dict[str, Answer] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    notices: list[Notice] = field(default_factory=list)
    times: dict[str, datetime.datetime] = field(default_factory=dict)
    other_pages: list[tuple[str, str, str]] = field(default_factory=list)
    """These five are as in `Handin`."""
    shown: dict[str, str] = field(default_factory=dict)
    """A digest of each answer and reply that formgrader shows, by `LAB/ID`."""
    marked: dict[str, tuple[str, float, bool]] = field(default_factory=dict)
    """For each manual grade: the digest of what it was given for, itself, and if it is flagged."""
    secret: str = field(default_factory=lambda: secrets.token_hex(32))
    """Stands in for the exchange's, in work that was put in `submitted/` by hand."""

    def update(self, handin: Handin) -> None:
        self.answers = {k: Answer(a.sources, a.note) for k, a in handin.answers.items()}
        self.files, self.notices = handin.files, list(handin.notices)
        self.times, self.other_pages = handin.times, handin.other_pages


def load(course: Course, student: str, assignment: str) -> Record | None:
    """None if there is none, or none that can be read: grading makes it again."""
    with suppress(files.Damaged, KeyError, TypeError, ValueError, AttributeError):
        if data := files.read_json(_path(course, student, assignment), FORMAT_VERSION, "handin"):
            data["answers"] = {
                name: Answer(tuple(Source(**source) for source in saved["sources"]), saved["note"])
                for name, saved in data["answers"].items()
            }
            data["notices"] = [Notice(*notice) for notice in data["notices"]]
            data["times"] = {
                k: datetime.datetime.fromisoformat(v) for k, v in data["times"].items()
            }
            return Record(**data | {"student": student, "assignment": assignment})
    return None


def save(course: Course, record: Record) -> None:
    data = asdict(record) | {"times": {k: time.isoformat() for k, time in record.times.items()}}
    files.write_json(
        _path(course, record.student, record.assignment), FORMAT_VERSION, {"handin": data}
    )


def graded(course: Course) -> Iterator[tuple[Record, list[Result]]]:
    """Every hand-in with its results, by student, one at a time. Reads no notebook."""
    days = course.assignments
    for path in sorted((course.state / "handins").glob("*/*.json")):
        with suppress(InputError):  # From a later release, which grading has reported.
            if path.stem in days and (record := load(course, path.parent.name, path.stem)):
                answers = {k: a for k, a in record.answers.items() if k in catalog.exercises()}
                yield record, Verdicts(course, record.student, path.stem, answers).results()


def _path(course: Course, student: str, assignment: str) -> Path:
    return course.state / "handins" / student / f"{assignment}.json"
