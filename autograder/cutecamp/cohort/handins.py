"""What one learner handed in for one day, and what is already known about it."""

import base64
import datetime
import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from nbgrader.utils import parse_utc

from cutecamp import catalog, files, grading
from cutecamp.answer import Answer
from cutecamp.cohort.course import FORMAT_VERSION, Course
from cutecamp.errors import InputError
from cutecamp.exercise import Exercise, Kind
from cutecamp.machine import Needs, installed_version
from cutecamp.notebook import cells
from cutecamp.results import Result, Verdict
from cutecamp.workspace import notebooks_in

MAX_NOTEBOOKS = 30
STAMPS = ("timestamp.txt", "submission_secret.txt")
"""What nbgrader's exchange adds to a submission, and looks for beside its feedback."""

Saved = dict[str, dict[str, Any]]
"""An exercise's verdicts as plain data, by kind."""
_KEPT = ("status", "message", "gpu", "figures", "output")


@dataclass
class Handin:
    student: str
    assignment: str
    notebooks: list[cells.Submission] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """Each names a file that could not be used."""
    stamps: dict[str, bytes] = field(default_factory=dict)
    timestamp: datetime.datetime | None = None

    @classmethod
    def read(cls, course: Course, student: str, assignment: str) -> "Handin":
        handin, folder = cls(student, assignment), course.path("submitted", assignment, student)
        paths = [p for p in notebooks_in(folder) if not p.stem.endswith("-checkpoint")]
        own = {path.name for path in course.path("release", assignment).glob("*.ipynb")}
        paths.sort(key=lambda path: path.name not in own)
        for number, path in enumerate(paths):
            name = path.relative_to(folder).as_posix().encode(errors="replace").decode()
            try:
                if number >= MAX_NOTEBOOKS:
                    raise InputError(f"{name} is past the limit of {MAX_NOTEBOOKS} notebooks.")
                if not _is_own_file(path, folder):
                    raise InputError(f"{name} is a link or a folder, not a notebook.")
                handin.notebooks.append(cells.read(path, name))
            except InputError as error:
                handin.problems.append(str(error))
        if not paths:
            handin.problems.append("There is no notebook in this submission.")
        handin._read_stamps(folder)
        return handin

    def _read_stamps(self, folder: Path) -> None:
        for name in STAMPS:
            if _is_own_file(folder / name, folder):
                with (folder / name).open("rb") as file:
                    self.stamps[name] = file.read(1000)
        try:
            self.timestamp = parse_utc(self.stamps.get(STAMPS[0], b"").decode().strip() or None)
        except (ValueError, OverflowError):
            del self.stamps[STAMPS[0]]
            self.problems.append(f"{STAMPS[0]} holds no date, so no late penalty can apply.")


class Verdicts:
    """The stored verdicts on one hand-in. Each counts only for the very text that earned it."""

    def __init__(self, course: Course, handin: Handin, exercises: Iterable[Exercise]) -> None:
        self._path = course.state / "verdicts" / handin.student / f"{handin.assignment}.json"
        self._stored = files.read_json(self._path, FORMAT_VERSION, "exercises")
        self.answers = {e.id: cells.answer(handin.notebooks, e.id) for e in exercises}

    def saved(self, exercise_id: str) -> Saved:
        entry = self._stored.get(exercise_id, {})
        is_current = entry.get("key") == key(exercise_id, self.answers[exercise_id])
        return dict(entry["checks"]) if is_current else {}

    def results(self) -> list[Result]:
        return [
            grading.recall(e := catalog.exercise(name), answer, restore(e, self.saved(name)))
            for name, answer in self.answers.items()
        ]

    def forget(self, can_run: set[Needs]) -> None:
        """Drop the verdicts that can be earned again. A CPU does not drop what a GPU found."""
        for name in self.answers:
            saved, checks = self.saved(name), catalog.exercise(name).checks
            for check in checks:
                by_gpu = saved.get(check.kind, {}).get("gpu")
                if check.needs in can_run and (not by_gpu or "sm80" in can_run):
                    saved.pop(check.kind, None)
            self._stored[name] = {"key": key(name, self.answers[name]), "checks": saved}
        self.add({})

    def add(self, entries: dict[str, dict[str, Any]]) -> None:
        self._stored |= entries
        files.write_json(self._path, FORMAT_VERSION, {"exercises": self._stored})


def key(exercise_id: str, answer: Answer) -> str:
    rules = catalog.changes().rules_of(exercise_id), installed_version("cutecamp")
    text = ascii([*rules, *(source.text for source in answer.sources)])
    return hashlib.sha256(text.encode()).hexdigest()


def save(verdicts: Iterable[Verdict]) -> Saved:
    return {
        verdict.check.kind: {name: getattr(verdict, name) for name in _KEPT}
        | {"png": base64.b64encode(_png(verdict)).decode()}
        for verdict in verdicts
    }


def restore(exercise: Exercise, saved: Saved) -> dict[Kind, Verdict]:
    return {
        check.kind: Verdict(
            check,
            **{name: saved[check.kind][name] for name in _KEPT},
            picture=base64.b64decode(saved[check.kind]["png"]) or None,
        )
        for check in exercise.checks
        if check.kind in saved
    }


def _png(verdict: Verdict) -> bytes:
    try:
        return verdict.png or b""
    except Exception:  # A picture of a very strange result is not worth the verdict.
        return b""


def _is_own_file(path: Path, folder: Path) -> bool:
    """A link could point at the solutions, or at another learner's work."""
    return path.is_file() and path.resolve() == folder.resolve() / path.relative_to(folder)
