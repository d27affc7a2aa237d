"""A learner's folder: copies of the lessons and labs, and the verdicts on their answers."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path

from cutecamp.core import content
from cutecamp.errors import InputError
from cutecamp.storage import files
from cutecamp.storage.verdicts import Store

FORMAT_VERSION = 1
START_PAGE = "course/start.ipynb"
_STATE = ".cutecamp"


@dataclass
class Changes:
    added: list[str] = field(default_factory=list)
    updated: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    """Edited by the learner, and different in this release too."""


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def default(cls) -> "Workspace":
        """The one that we are in, or else the one in the home folder."""
        return cls.around(Path.cwd()) or cls(Path.home() / "cutecamp-workspace")

    @classmethod
    def around(cls, path: Path) -> "Workspace | None":
        path = path.resolve()
        return next((cls(p) for p in (path, *path.parents) if (p / _STATE).is_dir()), None)

    @property
    def store(self) -> Store:
        return Store(self.root / _STATE / "results")

    def fill(self, solutions: bool = False) -> Changes:
        """Copy what is missing, and renew the files that are still exactly as they were copied."""
        if self.root.resolve() == content.ROOT:
            raise InputError(f"{self.root} holds the course's originals. Choose another folder.")
        manifest = self.root / _STATE / "workspace.json"
        changes = Changes()
        try:
            copied = files.read_json(manifest, FORMAT_VERSION, "copied")
            for name in _shipped(solutions):
                original, target = (content.ROOT / name).read_bytes(), self.root / name
                present = _digest(target.read_bytes()) if target.exists() else None
                if present not in (None, copied.get(name), _digest(original)):
                    if copied.get(name) != _digest(original):
                        changes.kept.append(name)
                    continue
                if present != _digest(original):
                    files.write_atomically(target, original)
                    (changes.updated if present else changes.added).append(name)
                copied[name] = _digest(original)
            files.write_json(manifest, FORMAT_VERSION, {"copied": copied})
        except OSError as error:
            raise InputError(f"Can't make a workspace in {self.root}: {error.strerror}.") from None
        return changes


def notebooks_in(folder: Path) -> list[Path]:
    """All below `folder` but hidden ones, such as checkpoints, and a workspace's solved labs."""
    skipped = "solutions" if (folder / _STATE).is_dir() else None
    found = (path.relative_to(folder) for path in folder.rglob("*.ipynb"))
    return sorted(
        folder / path
        for path in found
        if path.parts[0] != skipped and not any(part.startswith(".") for part in path.parts)
    )


def _shipped(solutions: bool) -> list[str]:
    folders = ["course", "exercises", *(["solutions"] if solutions else [])]
    notebooks = [path for name in folders for path in notebooks_in(content.ROOT / name)]
    settings = ["nbgrader_config.py", "exercises/nbgrader_config.py"]
    return [
        *(name for name in settings if (content.ROOT / name).is_file()),
        *(path.relative_to(content.ROOT).as_posix() for path in notebooks),
    ]


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
