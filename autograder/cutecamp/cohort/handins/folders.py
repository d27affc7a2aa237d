"""The files in one folder of `submitted/`."""

import datetime
import re
from dataclasses import dataclass, field
from pathlib import Path

from cutecamp.cohort.handins import attempts, times
from cutecamp.errors import InputError
from cutecamp.notebook import cells
from cutecamp.storage.workspace import notebooks_in

MAX_NOTEBOOKS = 30
TIMESTAMP, SECRET = "timestamp.txt", "submission_secret.txt"
"""What nbgrader's exchange adds to a submission, and looks for beside its feedback."""
MARKED_LATE = ".marked-late"
"""Left by `cohort import` where Canvas said so."""
_RENAMED = re.compile(r"\.ipynb(\.json|\.txt)?$", re.IGNORECASE)
"""A browser or a mail program may add an ending."""
_EXPORTS = {".py", ".html", ".pdf", ".docx", ".odt", ".md", ".txt"}
_EXPORTS |= {".zip", ".gz", ".tgz", ".tar", ".rar", ".7z"}
"""What a learner may hand in by mistake for a notebook."""


@dataclass(eq=False)
class Folder:
    path: Path
    notebooks: list[cells.Submission] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """Each names a file that could not be used."""
    stamps: dict[str, str] = field(default_factory=dict)
    timestamp: datetime.datetime | None = None
    unclear_time: str = ""
    """Why there is no timestamp, although there is a file for it."""
    stems: list[str] = field(default_factory=list)
    """The names under which the exchange will look for feedback."""

    @classmethod
    def read(cls, path: Path, labs: list[str]) -> "Folder":
        """If there are too many notebooks, the latest of those named after `labs` are read."""
        folder = cls(path, stems=sorted(p.stem for p in path.glob("[!.]*.ipynb")))
        paths = [p for p in notebooks_in(path) if not p.stem.endswith("-checkpoint")]
        others = sorted(set(path.glob("[!.]*")) - set(path.glob("*.ipynb")))
        paths += [p for p in others if _RENAMED.search(p.name)]
        names = {p: p.relative_to(path).as_posix().encode(errors="replace").decode() for p in paths}
        paths.sort(key=lambda p: _priority(names[p], labs), reverse=True)
        for file in paths[:MAX_NOTEBOOKS]:
            try:
                if not folder._holds(file):
                    raise InputError(f"{names[file]} is a link or a folder, not a notebook.")
                folder.notebooks.append(cells.read(file, names[file]))
            except InputError as error:
                folder.problems.append(str(error))
        folder.notebooks.sort(key=lambda notebook: notebook.name)
        if beyond := [names[file] for file in paths[MAX_NOTEBOOKS:]]:
            folder.problems.append(f"Past the limit of {MAX_NOTEBOOKS} notebooks: {_some(beyond)}.")
        others = [p for p in others if p.name not in (TIMESTAMP, SECRET) and p not in names]
        if unread := [p.name for p in others if p.suffix.lower() in _EXPORTS]:
            folder.problems.append(f"Only notebooks are graded, so not {_some(unread)}.")
        if not paths:
            folder.problems.append("There is no notebook in this submission.")
        folder._read_stamps()
        return folder

    def _read_stamps(self) -> None:
        for name in (TIMESTAMP, SECRET):
            if self._holds(self.path / name):
                with (self.path / name).open(encoding="utf-8-sig", errors="replace") as file:
                    if (text := file.read(1000)).strip():
                        self.stamps[name] = text
        try:
            self.timestamp = times.parse(self.stamps.get(TIMESTAMP))
        except times.Unclear as error:
            del self.stamps[TIMESTAMP]
            self.unclear_time = f"No late penalty applies until {TIMESTAMP} is mended. {error}"
        if not (self.timestamp or self.unclear_time) and (self.path / MARKED_LATE).exists():
            self.unclear_time = (
                f"Canvas marks this as late, but not by how much. No late penalty applies until "
                f"its time is in {TIMESTAMP}."
            )

    def _holds(self, file: Path) -> bool:
        """A link could point at the solutions, or at another learner's work."""
        inside = self.path.resolve() / file.relative_to(self.path)
        return file.is_file() and file.resolve() == inside


def _priority(name: str, labs: list[str]) -> tuple[bool, attempts.Rank]:
    lab = next((lab for lab in labs if lab in name), None)
    return lab is not None, attempts.rank(name, lab or "/")


def _some(names: list[str]) -> str:
    return ", ".join(names[:MAX_NOTEBOOKS]).encode(errors="replace").decode()
