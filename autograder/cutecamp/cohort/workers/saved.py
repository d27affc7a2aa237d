"""An exercise's verdicts as plain data, with their output and pictures, to store and to send."""

import base64
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from cutecamp.core.exercise import Exercise, Kind
from cutecamp.core.results import WORST_FIRST, Verdict
from cutecamp.storage import verdicts

Saved = dict[str, dict[str, Any]]
"""By the kind of check."""


def save(exercise: Exercise, found: Iterable[Verdict]) -> Saved:
    return {
        verdict.check.kind: verdicts.encode(exercise, verdict)
        | {name: _writable(getattr(verdict, name)) for name in ("message", "output")}
        | {"png": base64.b64encode(_png(verdict)).decode()}
        for verdict in found
    }


def restore(exercise: Exercise, saved: Saved) -> dict[Kind, Verdict]:
    """A verdict on an earlier version of its check comes back as `not_measured`."""
    restored = {}
    for check in exercise.checks:
        if data := saved.get(check.kind):
            verdict = verdicts.decode(exercise, check, data)
            if verdict.status == data["status"]:
                picture = base64.b64decode(data["png"]) or None
                verdict = replace(verdict, output=str(data["output"]), picture=picture)
            if verdict.status not in WORST_FIRST or not isinstance(verdict.message, str):
                raise ValueError("not a verdict")
            figures = {name: float(value) for name, value in verdict.figures.items()}
            restored[check.kind] = replace(verdict, figures=figures)
    return restored


def _writable(text: str) -> str:
    """An answer's exception can hold half of a surrogate pair."""
    return text.encode(errors="backslashreplace").decode()


def _png(verdict: Verdict) -> bytes:
    try:
        return verdict.png or b""
    except Exception:  # A picture of a very strange result is not worth the verdict.
        return b""
