"""Checks of a host API: the grader calls plain Python, which compiles and launches for itself."""

from dataclasses import dataclass, replace

from cutecamp.checks.kernel import KernelCheck
from cutecamp.checks.operands import Call, Case
from cutecamp.checks.speed import SpeedCheck
from cutecamp.core.attempt import Attempt
from cutecamp.errors import Failure, NotMeasured
from cutecamp.gpu import lock
from cutecamp.worker.references import in_worker

with in_worker():
    from cutecamp.exercises.day6.whole_kernel import tasks


@dataclass(frozen=True, kw_only=True)
class HostCheck(KernelCheck):
    refused: Case
    """Arguments for which the function must raise `ValueError`."""

    def run(self, attempt: Attempt) -> str:
        passed = super().run(attempt)
        assert attempt.gpu is not None
        with (
            attempt.session() as session,
            session.during(lock.shared(attempt.gpu, attempt.progress)),
        ):
            sent = Call(self.refused, attempt.rng).message()
            task = tasks.refuses
            if not session.call(task, entry=self.entry, sent=sent):
                raise Failure(
                    f"{passed} But `{self.entry}` raised no `ValueError` for "
                    f"{self.refused.label}. {self.refused.suspect}"
                )
        return f"{passed} Bad input is refused."


@dataclass(frozen=True, kw_only=True)
class WorstShapeCheck(SpeedCheck):
    """Races a host API on several shapes, and is judged by the worst. `case` only names the set."""

    shapes: tuple[Case, ...]
    """Each one's ratio is kept as a figure, under its label."""

    def run(self, attempt: Attempt) -> str:
        try:
            return f"{super().run(attempt)}\n{self._listing(attempt)}"
        except (Failure, NotMeasured) as verdict:
            if "ratio" not in attempt.figures:
                raise
            raise type(verdict)(f"{verdict}\n{self._listing(attempt)}") from None

    def measure(self, attempt: Attempt, mark: float | None = None) -> float:
        found = {}
        for case in self.shapes:
            SpeedCheck.measure(replace(self, case=case), attempt, mark)
            found[case.label], attempt.figures = attempt.figures, {}
        attempt.figures |= min(found.values(), key=lambda figures: figures["ratio"])
        attempt.figures |= {label: figures["ratio"] for label, figures in found.items()}
        return attempt.figures["ratio"]

    def _listing(self, attempt: Attempt) -> str:
        return "\n".join(f"{attempt.figures[x.label]:.2f}× at {x.label}" for x in self.shapes)
