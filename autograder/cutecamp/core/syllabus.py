"""An instructor's changes to the course: a folder with `settings.toml` and exercises of their own.

The folder is named by an environment variable, so that the kernels and workers that a grading
command starts find it too. A cohort's build of the package carries its own copy.
"""

import hashlib
import math
import os
import runpy
import tomllib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from cutecamp.core import content
from cutecamp.core.exercise import Exercise
from cutecamp.errors import InputError

FORMAT_VERSION = 1
VARIABLE = "CUTECAMP_SYLLABUS"
SETTINGS = "settings.toml"


@dataclass(frozen=True)
class Syllabus:
    folder: Path | None = None
    changes: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By exercise id."""
    own: tuple[Exercise, ...] = ()
    own_digest: str = ""

    @property
    def dropped(self) -> set[str]:
        return {name for name, change in self.changes.items() if change.get("drop")}

    def rules_of(self, exercise_id: str) -> str:
        """Changes with the definition of an instructor's own exercise."""
        return self.own_digest * any(exercise.id == exercise_id for exercise in self.own)

    def apply(self, exercises: list[Exercise]) -> list[Exercise]:
        everything = [*exercises, *self.own]
        ids = [exercise.id for exercise in everything]
        if twice := [exercise.id for exercise in self.own if ids.count(exercise.id) > 1]:
            raise InputError(f"{self.folder}: the exercise id `{twice[0]}` is already taken.")
        if unknown := self.changes.keys() - ids:
            raise InputError(f"{self.folder}/{SETTINGS}: there is no exercise `{min(unknown)}`.")
        try:
            changed = [_change(e, self.changes.get(e.id, {})) for e in everything]
        except ValueError as error:
            raise InputError(f"{self.folder}/{SETTINGS}: {error}.") from None
        return [exercise for exercise in changed if exercise.id not in self.dropped]


def location() -> Path:
    return Path(os.environ.get(VARIABLE) or content.ROOT / "syllabus")


def find() -> Syllabus:
    folder = location()
    if VARIABLE not in os.environ and not folder.is_dir():
        return Syllabus()
    modules = sorted(folder.glob("*.py"))
    digest = hashlib.sha256(b"\0".join(path.read_bytes() for path in modules)).hexdigest()
    own = tuple(exercise for path in modules for exercise in _own_exercises(path))
    return Syllabus(folder, _read_changes(folder / SETTINGS), own, digest)


def _read_changes(path: Path) -> dict[str, dict[str, Any]]:
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Can't read {path}: {error}") from None
    if settings.pop("version", None) != FORMAT_VERSION:
        raise InputError(f"{path} must say `version = {FORMAT_VERSION}`.")
    changes = settings.pop("exercises", {})
    if settings or not isinstance(changes, dict):
        raise InputError(f"{path}: each setting belongs under a heading `[exercises.ID]`.")
    for name, change in changes.items():
        if not isinstance(change, dict) or change.keys() - {"drop", "points", "mark"}:
            raise InputError(f"{path}: `[exercises.{name}]` takes `drop`, `points` and `mark`.")
    return changes


def _own_exercises(path: Path) -> list[Exercise]:
    try:
        exercises = list(runpy.run_path(str(path))["EXERCISES"])
    except Exception as error:
        raise InputError(f"Can't load EXERCISES from {path}: {error!r}") from None
    if not all(isinstance(exercise, Exercise) for exercise in exercises):
        raise InputError(f"{path}: EXERCISES must be a list of `Exercise`s.")
    return exercises


def _change(exercise: Exercise, change: dict[str, Any]) -> Exercise:
    checks: dict[str, Any] = {check.kind: check for check in exercise.checks}
    points = change.get("points", {})
    if not isinstance(change.get("drop", False), bool):
        raise ValueError(f"{exercise.id}: `drop` is true or false")
    if not isinstance(points, dict) or points.keys() - checks.keys():
        raise ValueError(f"{exercise.id}: `points` is a table with keys among {', '.join(checks)}")
    for kind, value in points.items():
        if type(value) is not int or value < (kind == "correct"):
            raise ValueError(f"{exercise.id}: points are whole numbers, at least 1 for `correct`")
        checks[kind] = replace(checks[kind], points=value)
    if (mark := change.get("mark")) is not None:
        if "speed" not in checks or type(mark) not in (int, float) or not 0 < mark < math.inf:
            raise ValueError(f"{exercise.id}: `mark` is a positive ratio, for a speed check")
        checks["speed"] = replace(checks["speed"], fixed_mark=float(mark))
    return replace(exercise, checks=tuple(check for check in checks.values() if check.points))
