"""A learner's folder: copies of the lessons and labs, and the verdicts on their answers."""

import datetime
import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from cutecamp.core import content
from cutecamp.errors import InputError
from cutecamp.notebook import cells, moved, renewal
from cutecamp.storage import files, manifest, outputs
from cutecamp.storage.manifest import Given
from cutecamp.storage.verdicts import Store

START_PAGE = "course/start.ipynb"
_STATE = ".cutecamp"


@dataclass
class Changes:
    backups: Path
    """Where each updated file is kept as it was."""
    added: list[str] = field(default_factory=list)
    updated: list[str] = field(default_factory=list)
    kept: dict[str, str] = field(default_factory=dict)
    """The files that could not be renewed, and why."""
    notices: dict[str, list[str]] = field(default_factory=dict)
    """What the learner should know or do, by notebook."""


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def default(cls) -> "Workspace":
        """The one that we are in, or else the one in the home folder."""
        return cls.around(Path.cwd()) or cls(Path.home() / "cutecamp-workspace")

    @classmethod
    def existing(cls, folder: Path | None) -> "Workspace":
        """The one that holds `folder`, or else the default one."""
        path = folder.expanduser() if folder else cls.default().root
        if path.is_dir() and (workspace := cls.around(path)):
            return workspace
        raise InputError(f"{path} is not a workspace. `cutecamp lab` makes one.")

    @classmethod
    def around(cls, path: Path) -> "Workspace | None":
        path = path.resolve()
        return next((cls(p) for p in (path, *path.parents) if (p / _STATE).is_dir()), None)

    @property
    def store(self) -> Store:
        return Store(self.root / _STATE / "results")

    def new_backups(self) -> Path:
        """A name for one command's backups. The folder is made when it is first needed."""
        return self.root / _STATE / "backups" / f"{datetime.datetime.now():%Y-%m-%d-%H%M%S-%f}"

    def overwrite(self, name: str, data: bytes, backups: Path) -> None:
        path = (self.root / name).resolve()  # A link stays a link.
        files.write_atomically(backups / name, path.read_bytes())
        files.write_atomically(path, data)

    def fill(self, solutions: bool = False) -> Changes:
        """Copy what is missing, and renew whatever the learner has not edited, cell by cell."""
        if self.root.resolve() == content.ROOT:
            raise InputError(f"{self.root} holds the course's originals. Choose another folder.")
        changes = Changes(self.new_backups())
        try:
            self.root.mkdir(parents=True, exist_ok=True)
            self._fill(solutions, changes)
        except OSError as error:
            cause = f"{error.strerror} ({error.filename})" if error.filename else error.strerror
            raise InputError(
                f"Can't make or renew a workspace in {self.root}: {cause}. Nothing of yours is "
                "lost. Mend that, and run this again."
            ) from None
        return changes

    def _fill(self, solutions: bool, changes: Changes) -> None:
        path = self.root / _STATE / "workspace.json"
        saved = manifest.read(path)
        names = [
            name
            for name in _shipped()
            if solutions or not name.startswith("solutions/") or (self.root / name).exists()
        ]
        originals = {name: _original(content.ROOT / name) for name in names}
        before = {name: saved.get(name) or manifest.guess(name) for name in names}
        after = {name: _given(name, originals[name], before[name]) for name in names}
        # The new cells are made known first, so that none passes for an edit after a kill midway.
        interim = saved | {name: before[name].knowing(after[name]) for name in names}
        if interim != saved:
            manifest.write(path, interim)
        final = dict(interim)
        for name in names:
            try:
                self._renew(name, originals[name], before[name], after[name], changes)
                final[name] = after[name]
            except InputError as error:
                changes.kept[name] = str(error)
        if final != interim:
            manifest.write(path, final)
        if changes.updated:
            self._find_moved_imports(changes)

    def _renew(self, name: str, original: bytes, was: Given, now: Given, changes: Changes) -> None:
        """Raises `InputError` if the file has to stay as it is."""
        path = self.root / name
        if not path.exists():
            files.write_atomically(path, original)
            changes.added.append(name)
            return
        present = _digest(path.read_bytes())
        if present == now.file:
            return
        if present == was.file:
            renewed: bytes | None = original
        elif path.suffix == ".ipynb":
            renewed = self._merged(name, original, was, now, changes)
        elif was.file == now.file:
            renewed = None
        else:
            raise InputError("You have edited it.")
        if renewed:
            self.overwrite(name, renewed, changes.backups)
            changes.updated.append(name)

    def _merged(
        self, name: str, original: bytes, was: Given, now: Given, changes: Changes
    ) -> bytes | None:
        """The edited notebook with the course's changes, or None if there are none."""
        notebook = cells.load(self.root / name, "It")
        is_same = was.file == now.file
        if is_same and not renewal.is_stale(notebook["cells"], now):
            return None
        new = json.loads(original)["cells"]
        renewed = renewal.renew(notebook["cells"], new, now if is_same else was)
        if renewed is None:
            raise InputError("It has no cell in common with the course's.")
        if renewed.cells == notebook["cells"]:
            return None
        if renewed.notices:
            changes.notices[name] = renewed.notices
        self._migrate_verdicts(notebook["cells"])
        return cells.dump(notebook | {"cells": renewed.cells})

    def _migrate_verdicts(self, before: list[cells.Cell]) -> None:
        """A result file of version 1 is named after every helpers cell, and one may now change.

        Loading it gives it the name that depends only on what its answer uses.
        """
        with suppress(InputError):
            notebook = cells.parse(before)
            for exercise in notebook.exercises:
                self.store.load(exercise, cells.answer([notebook], exercise.id))

    def _find_moved_imports(self, changes: Changes) -> None:
        """In the notebooks that were not renewed: copies, and the learner's own."""
        for path in notebooks_in(self.root):
            name = path.relative_to(self.root).as_posix()
            if name not in (*changes.added, *changes.updated):
                with suppress(InputError):
                    if found := moved.in_notebook(cells.load(path)["cells"]):
                        changes.notices[name] = found


def notebooks_in(folder: Path) -> list[Path]:
    """All below `folder` but hidden ones, such as checkpoints, and a workspace's solved labs."""
    skipped = "solutions" if (folder / _STATE).is_dir() else None
    found = (path.relative_to(folder) for path in folder.rglob("*.ipynb"))
    return sorted(
        folder / path
        for path in found
        if path.parts[0] != skipped and not any(part.startswith(".") for part in path.parts)
    )


def _shipped() -> list[str]:
    folders = ["course", "exercises", "solutions"]
    notebooks = [path for name in folders for path in notebooks_in(content.ROOT / name)]
    settings = ["nbgrader_config.py", "exercises/nbgrader_config.py"]
    return [
        *(name for name in settings if (content.ROOT / name).is_file()),
        *(path.relative_to(content.ROOT).as_posix() for path in notebooks),
    ]


def _original(path: Path) -> bytes:
    is_lesson = path.is_relative_to(content.ROOT / "course")
    return cells.dump(outputs.filled(path)) if is_lesson else path.read_bytes()


def _given(name: str, original: bytes, before: Given) -> Given:
    """What the manifest is to say once this file has been renewed."""
    if before.file == _digest(original) and before.is_exact:
        return before
    found = renewal.digests(json.loads(original)["cells"]) if name.endswith(".ipynb") else {}
    return Given(_digest(original), found, is_exact=True).knowing(before)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
