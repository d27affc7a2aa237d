"""What one learner handed in for one day."""

import datetime
import re
from dataclasses import dataclass, field
from pathlib import Path

from nbgrader.coursedir import CourseDirectory
from nbgrader.utils import parse_utc

from cutecamp.errors import InputError
from cutecamp.notebook import cells
from cutecamp.storage.workspace import notebooks_in

MAX_NOTEBOOKS = 30
STAMPS = ("timestamp.txt", "submission_secret.txt")
"""What nbgrader's exchange adds to a submission, and looks for beside its feedback."""
_RENAMED = re.compile(r"\.ipynb(\.json|\.txt)?$", re.IGNORECASE)
"""A browser or a mail program may add an ending."""
_EXPORTS = (".py", ".html", ".pdf", ".docx", ".zip", ".gz", ".tgz", ".tar", ".rar", ".7z")
"""What a learner may hand in by mistake for a notebook."""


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
    def read(cls, folders: CourseDirectory, student: str, assignment: str) -> "Handin":
        handin = cls(student, assignment)
        folder = Path(folders.format_path(folders.submitted_directory, student, assignment))
        release = Path(folders.format_path(folders.release_directory, ".", assignment))
        paths = [p for p in notebooks_in(folder) if not p.stem.endswith("-checkpoint")]
        others = sorted(set(folder.glob("[!.]*")) - set(folder.glob("*.ipynb")))
        paths += [path for path in others if _RENAMED.search(path.name)]
        own = {path.name for path in release.glob("*.ipynb")}
        paths.sort(key=lambda path: path.name not in own)
        for number, path in enumerate(paths):
            name = _name(path, folder)
            try:
                if number >= MAX_NOTEBOOKS:
                    raise InputError(f"{name} is past the limit of {MAX_NOTEBOOKS} notebooks.")
                if not _is_own_file(path, folder):
                    raise InputError(f"{name} is a link or a folder, not a notebook.")
                handin.notebooks.append(cells.read(path, name))
            except InputError as error:
                handin.problems.append(str(error))
        if unread := [_name(p, folder) for p in others if p.suffix.lower() in _EXPORTS]:
            names = ", ".join(unread[:MAX_NOTEBOOKS])
            handin.problems.append(f"Only notebooks are graded, so not {names}.")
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


def _name(path: Path, folder: Path) -> str:
    return path.relative_to(folder).as_posix().encode(errors="replace").decode()


def _is_own_file(path: Path, folder: Path) -> bool:
    """A link could point at the solutions, or at another learner's work."""
    return path.is_file() and path.resolve() == folder.resolve() / path.relative_to(folder)
