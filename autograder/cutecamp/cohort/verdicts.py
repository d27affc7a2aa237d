"""What is known about a hand-in's answers, as plain data that can be stored and sent."""

import base64
import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from cutecamp.core import catalog, grading
from cutecamp.core.answer import Answer
from cutecamp.core.exercise import Check, Exercise, Kind
from cutecamp.core.results import Result, Verdict
from cutecamp.gpu.machine import Needs, installed_version
from cutecamp.storage import files

FORMAT_VERSION = 1
Saved = dict[str, dict[str, Any]]
"""An exercise's verdicts as plain data, by kind."""
_KEPT = ("status", "message", "gpu", "figures", "output")


class Verdicts:
    """The stored verdicts on one hand-in. Each counts only for the very text that earned it."""

    def __init__(self, path: Path, answers: dict[str, Answer]) -> None:
        self._path = path
        self._stored = files.read_json(self._path, FORMAT_VERSION, "exercises")
        self.answers = answers

    def saved(self, exercise_id: str) -> Saved:
        entry = self._stored.get(exercise_id, {})
        if entry.get("key") != key(exercise_id, self.answers[exercise_id]):
            return {}
        marks = {check.kind: _mark(check) for check in catalog.exercise(exercise_id).checks}
        return {kind: v for kind, v in entry["checks"].items() if v.get("mark") == marks.get(kind)}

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
        | {"png": base64.b64encode(_png(verdict)).decode(), "mark": _mark(verdict.check)}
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


def _mark(check: Check) -> float | None:
    """The instructor's pass mark. A new one voids the verdict on speed, and no other."""
    return getattr(check, "fixed_mark", None)


def _png(verdict: Verdict) -> bytes:
    try:
        return verdict.png or b""
    except Exception:  # A picture of a very strange result is not worth the verdict.
        return b""
