"""The stored verdicts on one hand-in.

Each counts only for the very text that earned it, and only while its check stays the same.
"""

import hashlib
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from cutecamp.cohort.course import Course
from cutecamp.cohort.workers.saved import Saved, restore
from cutecamp.core import catalog, grading
from cutecamp.core.answer import Answer, Source
from cutecamp.core.results import Result
from cutecamp.gpu.machine import Needs
from cutecamp.storage import files, verdicts

FORMAT_VERSION = 2
_FIRST_RELEASE = "0.1.0"


class Verdicts:
    def __init__(
        self, course: Course, student: str, assignment: str, answers: Mapping[str, Answer]
    ) -> None:
        """What is damaged counts as absent. A file from a later release raises `InputError`."""
        self._path = course.state / "verdicts" / student / f"{assignment}.json"
        self.answers = answers
        self.was_damaged = self._is_altered = False
        try:
            self._stored = files.read_json(self._path, FORMAT_VERSION, "exercises")
        except files.Damaged:
            self._stored, self.was_damaged = {}, True
        for name in self._stored.keys() & answers:
            try:
                self._upgrade(name)
                restore(catalog.exercise(name), self.saved(name))
            except (KeyError, TypeError, ValueError, AttributeError):
                del self._stored[name]
                self.was_damaged = True

    def saved(self, exercise_id: str) -> Saved:
        entry = self._stored.get(exercise_id, {})
        is_current = entry.get("answer") == _key(self.answers[exercise_id])
        return dict(entry["checks"]) if is_current else {}

    def results(self) -> list[Result]:
        return [
            grading.recall(e := catalog.exercise(name), answer, restore(e, self.saved(name)))
            for name, answer in self.answers.items()
        ]

    def unseen(self, results: Iterable[Result]) -> list[str]:
        """The attempted exercises whose present text no worker has run."""
        return [
            r.exercise.id for r in results if r.unmeasured_points and not self.saved(r.exercise.id)
        ]

    def forget(self, can_run: Collection[Needs]) -> None:
        """Drop the verdicts that can be earned again. A CPU does not drop what a GPU found."""
        for name in self._stored.keys() & self.answers:
            saved = self.saved(name)
            for check in catalog.exercise(name).checks:
                by_gpu = saved.get(check.kind, {}).get("gpu")
                if check.needs in can_run and (not by_gpu or "sm80" in can_run):
                    saved.pop(check.kind, None)
            self._put(name, saved)

    def add(self, entries: Mapping[str, Saved]) -> None:
        """Write these, and whatever else has changed. A damaged file is kept beside the new."""
        for name, saved in entries.items():
            self._put(name, saved)
        if self.was_damaged and self._path.exists():
            files.write_atomically(self._path.with_suffix(".damaged"), self._path.read_bytes())
        if self._is_altered or self.was_damaged:
            files.write_json(self._path, FORMAT_VERSION, {"exercises": self._stored})
        self.was_damaged = self._is_altered = False

    def _put(self, name: str, saved: Saved) -> None:
        self._stored[name] = {"answer": _key(self.answers[name]), "checks": saved}
        self._is_altered = True

    def _upgrade(self, name: str) -> None:
        """Version 1 ran every helpers cell, and one that the answer did not use could fail it."""
        entry, answer, exercise = self._stored[name], self.answers[name], catalog.exercise(name)
        if "answer" in entry or entry["key"] not in _first_keys(name, answer):
            return
        had_more = len(answer.whole) > len(answer.sources)
        saved: dict[str, Any] = {}
        for check in exercise.checks:
            old = entry["checks"].get(check.kind)
            same_mark = old and old.get("mark") == getattr(check, "fixed_mark", None)
            if same_mark and (old["status"] == "passed" or not had_more):
                saved[check.kind] = verdicts.upgrade(exercise, check, old)
        self._put(name, saved)


def _key(answer: Answer) -> str:
    return _digest(source.text for source in answer.sources)


def _first_keys(exercise_id: str, answer: Answer) -> set[str]:
    """Version 1 put exactly one blank line above each cell's text."""
    sources: tuple[Source, ...] = answer.whole or answer.sources
    rules = catalog.changes().rules_of(exercise_id), _FIRST_RELEASE
    texts = [source.text for source in sources]
    shifted = ["\n" + text.lstrip("\n") for text in texts]
    return {_digest([*rules, *texts]), _digest([*rules, *shifted])}


def _digest(texts: Iterable[str]) -> str:
    return hashlib.sha256(ascii(list(texts)).encode()).hexdigest()
