"""A workspace's verdicts, one small file for each answer, named by the answer's fingerprint.

An edit that is undone finds its verdicts again, and copying one workspace over another merges
them.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from cutecamp.core.answer import Answer
from cutecamp.core.exercise import Exercise, Kind
from cutecamp.core.results import Verdict
from cutecamp.storage import files

FORMAT_VERSION = 1
_KEPT = ("status", "message", "gpu", "figures")


@dataclass(frozen=True)
class Store:
    folder: Path

    def load(self, exercise: Exercise, answer: Answer) -> dict[Kind, Verdict]:
        saved = files.read_json(self._path(exercise, answer), FORMAT_VERSION, "checks")
        return {
            check.kind: Verdict(check, **{name: saved[check.kind][name] for name in _KEPT})
            for check in exercise.checks
            if check.kind in saved
        }

    def save(self, exercise: Exercise, answer: Answer, verdicts: Iterable[Verdict]) -> None:
        checks = {
            verdict.check.kind: {name: getattr(verdict, name) for name in _KEPT}
            for verdict in verdicts
            if verdict.status in ("passed", "failed")
        }
        files.write_json(self._path(exercise, answer), FORMAT_VERSION, {"checks": checks})

    def best_ratio(self, exercise: Exercise) -> float | None:
        """The highest speed that any correct answer to this exercise has reached."""
        paths = (self.folder / exercise.id).glob("*.json")
        saved = (files.read_json(path, FORMAT_VERSION, "checks") for path in paths)
        ratios = (checks.get("speed", {}).get("figures", {}).get("ratio") for checks in saved)
        return max(filter(None, ratios), default=None)

    def _path(self, exercise: Exercise, answer: Answer) -> Path:
        return self.folder / exercise.id / f"{answer.fingerprint}.json"
