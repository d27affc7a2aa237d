"""A workspace's verdicts, one small file for each answer, named by the answer's fingerprint.

An edit that is undone finds its verdicts again, and copying one workspace over another merges
them. `encode` and `decode` serve a cohort's files too.
"""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cutecamp.core import revisions
from cutecamp.core.answer import Answer
from cutecamp.core.exercise import Check, Exercise, Kind
from cutecamp.core.results import OUTDATED, WORST_FIRST, Verdict
from cutecamp.errors import InputError
from cutecamp.gpu.machine import HARDWARE
from cutecamp.storage import files

FORMAT_VERSION = 2
Saved = dict[str, Any]
"""One verdict as plain data."""

_FIELDS: dict[str, Any] = {
    "status": str,
    "message": str,
    "gpu": str | None,
    "figures": dict,
    "provisional": bool,
    "derived": bool,
}
_DERIVED_IN_1 = re.compile(r"^Counts once|^Line \d+ of .* which this exercise does not allow")
_MACHINE_FAULT_IN_1 = re.compile(r"it was killed|crashed: Terminated|\(code None\)|No space left")
_SXM_MARK_IN_1 = re.compile(r"(?s)(PCIe|NVL|MIG).*too slow: .* on the H[12]00 \(")


def encode(exercise: Exercise, verdict: Verdict) -> Saved:
    fields = {name: getattr(verdict, name) for name in _FIELDS}
    return fields | {"key": revisions.key(exercise, verdict.check)}


def decode(exercise: Exercise, check: Check, saved: Mapping[str, Any]) -> Verdict:
    """The verdict, or `not_measured` with the reason if the check has changed since.

    Takes version 1's form too.
    """
    saved = upgrade(exercise, check, saved)
    measured = saved["status"] in ("passed", "failed") and not saved["derived"]
    if measured and (why := revisions.why_outdated(exercise, check, saved["key"])):
        where = "" if check.needs == "cpu" else f" on {HARDWARE[check.needs]}"
        message = f"{OUTDATED} since it {saved['status']} this answer. {why}"
        return Verdict(check, "not_measured", f"{message} Check it again{where}.")
    return Verdict(check, **{name: saved[name] for name in _FIELDS})


def upgrade(exercise: Exercise, check: Check, saved: Mapping[str, Any]) -> Saved:
    """A verdict of either version, in this version's form."""
    if "key" in saved:
        return dict(saved)
    message, failed = saved["message"], saved["status"] == "failed"
    upgraded = {
        **saved,
        "key": revisions.first_key(exercise, check, message),
        "provisional": not saved["gpu"] and check.best_on != check.needs,
        "derived": failed and bool(_DERIVED_IN_1.search(message)),
    }
    if failed and _MACHINE_FAULT_IN_1.search(message):
        doubt = "The last run may have failed through a fault of the machine."
    elif failed and _SXM_MARK_IN_1.search(f"{saved['gpu']} {message}"):
        doubt = "The last timing was judged by another card's pass mark."
    else:
        return upgraded
    return upgraded | {"status": "not_measured", "message": f"{doubt} Check it again."}


@dataclass(frozen=True)
class Store:
    folder: Path

    def load(self, exercise: Exercise, answer: Answer) -> dict[Kind, Verdict]:
        """A file that can't be read leaves each check `not_measured`, with the reason."""
        try:
            saved = self._find(exercise, answer)
        except InputError as error:
            return {c.kind: Verdict(c, "not_measured", str(error)) for c in exercise.checks}
        checks = (check for check in exercise.checks if check.kind in saved)
        return {check.kind: decode(exercise, check, saved[check.kind]) for check in checks}

    def save(self, exercise: Exercise, answer: Answer, verdicts: Iterable[Verdict]) -> str:
        """Adds those that were measured. Returns what the learner should be told, if anything."""
        path, note = self._path(exercise, answer.fingerprint), ""
        fresh = {
            verdict.check.kind: encode(exercise, verdict)
            for verdict in verdicts
            if verdict.status in ("passed", "failed")
        }
        try:
            try:
                saved = self._find(exercise, answer)
            except files.Damaged:
                saved, aside = {}, path.replace(path.with_suffix(".damaged"))
                note = f"This answer's earlier verdicts were damaged, and are set aside as {aside}."
            if saved | fresh != saved:
                files.write_json(path, FORMAT_VERSION, {"checks": saved | fresh})
        except InputError as error:
            return f"This verdict was not saved. {error}"
        except OSError as error:
            return (
                f"This verdict was not saved, so your progress won't show it: can't write in "
                f"{self.folder} ({error.strerror})."
            )
        return note

    def best_ratio(self, exercise: Exercise) -> float | None:
        """The highest speed that any correct answer to this exercise has reached."""
        ratios = []
        for path in (self.folder / exercise.id).glob("*.json"):
            with suppress(InputError):
                if speed := _read(path, exercise).get("speed"):
                    ratios.append(decode(exercise, exercise.checks[-1], speed).figures.get("ratio"))
        return max(filter(None, ratios), default=None)

    def _find(self, exercise: Exercise, answer: Answer) -> dict[str, Saved]:
        path = self._path(exercise, answer.fingerprint)
        if saved := _read(path, exercise):
            return saved
        # Version 1 ran every helpers cell, and one that the answer does not use could fail it.
        for name in answer.released_fingerprints:
            with suppress(InputError):
                found = _read(self._path(exercise, name), exercise)
                if saved := {k: v for k, v in found.items() if v["status"] == "passed"}:
                    _keep(path, saved)
                    return saved
        return {}

    def _path(self, exercise: Exercise, fingerprint: str) -> Path:
        return self.folder / exercise.id / f"{fingerprint}.json"


def _read(path: Path, exercise: Exercise) -> dict[str, Saved]:
    """Migrates a file of version 1 in place, so that its verdicts keep the key that they get."""
    saved = files.read_json(path, FORMAT_VERSION, "checks")
    try:
        upgraded = {
            check.kind: _validated(upgrade(exercise, check, saved[check.kind]))
            for check in exercise.checks
            if check.kind in saved
        }
    except (KeyError, TypeError, ValueError) as error:
        raise files.Damaged(path, error) from None
    if saved | upgraded != saved:
        _keep(path, saved | upgraded)
    return saved | upgraded


def _validated(saved: Saved) -> Saved:
    well_typed = all(isinstance(saved[k], kind) for k, kind in {**_FIELDS, "key": str}.items())
    if not well_typed or saved["status"] not in WORST_FIRST:
        raise ValueError("not a verdict")
    return saved | {"figures": {name: float(x) for name, x in saved["figures"].items()}}


def _keep(path: Path, saved: dict[str, Saved]) -> None:
    with suppress(OSError):  # A read-only workspace is migrated again at each reading.
        files.write_json(path, FORMAT_VERSION, {"checks": saved})
