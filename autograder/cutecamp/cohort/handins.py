"""What one learner handed in for one day."""

import datetime
from dataclasses import dataclass, field
from pathlib import Path

from nbgrader.utils import parse_utc

from cutecamp.cohort.course import Course
from cutecamp.errors import InputError
from cutecamp.notebook import cells
from cutecamp.workspace import notebooks_in

MAX_NOTEBOOKS = 30
STAMPS = ("timestamp.txt", "submission_secret.txt")
"""What nbgrader's exchange adds to a submission, and looks for beside its feedback."""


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


def _is_own_file(path: Path, folder: Path) -> bool:
    """A link could point at the solutions, or at another learner's work."""
    return path.is_file() and path.resolve() == folder.resolve() / path.relative_to(folder)
