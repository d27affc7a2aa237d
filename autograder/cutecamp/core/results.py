"""The outcome of grading, and its JSON form."""

from dataclasses import dataclass, field
from typing import Any, Literal

from cutecamp.core.exercise import Check, Exercise
from cutecamp.errors import Picture

Status = Literal["passed", "failed", "not_attempted", "not_measured"]

WORST_FIRST: tuple[Status, ...] = ("failed", "not_attempted", "not_measured", "passed")
OUTDATED = "Pending: this check has changed"
"""How the message begins that stands in for a verdict from before the change."""


@dataclass(frozen=True)
class Verdict:
    check: Check
    status: Status
    message: str
    gpu: str | None = None
    """The name of the GPU that ran the answer, if one did."""
    figures: dict[str, float] = field(default_factory=dict)
    output: str = ""
    """What the answer printed."""
    picture: Picture | bytes | None = None
    """Bytes are a PNG image."""
    provisional: bool = False
    """From an interpreter or a model, which a run on a GPU outranks."""
    derived: bool = False
    """From the answer's text or its other verdicts, and so worked out afresh at each reading."""

    @property
    def png(self) -> bytes | None:
        if not callable(self.picture):
            return self.picture
        from cutecamp_tools.figures.style import png

        return png(self.picture())

    @property
    def score(self) -> int:
        return self.check.points if self.status == "passed" else 0

    def as_json(self) -> dict[str, Any]:
        return {
            "kind": self.check.kind,
            "status": self.status,
            "score": self.score,
            "max_score": self.check.points,
            "message": self.message,
        }


@dataclass(frozen=True)
class Result:
    exercise: Exercise
    verdicts: tuple[Verdict, ...]
    note: str = ""

    @property
    def status(self) -> Status:
        return min((verdict.status for verdict in self.verdicts), key=WORST_FIRST.index)

    @property
    def score(self) -> int:
        return sum(verdict.score for verdict in self.verdicts)

    @property
    def unmeasured_points(self) -> int:
        return sum(v.check.points for v in self.verdicts if v.status == "not_measured")

    def as_json(self) -> dict[str, Any]:
        return {
            "id": self.exercise.id,
            "status": self.status,
            "score": self.score,
            "max_score": self.exercise.points,
            "checks": [verdict.as_json() for verdict in self.verdicts],
        }
