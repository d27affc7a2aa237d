"""What the checker found, as plain data."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from cutecamp_tools.pipeline_checker.events import Event

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Outcome = Literal[
    "passed",
    "state limit",
    "deadlock",
    "early read",
    "overwrite",
    "missing fence",
    "byte count",
    "barrier misuse",
    "exited block",
    "out of turn",
]


@dataclass(frozen=True, repr=False)
class Report:
    """As the last line of a notebook cell, it shows its message and, on a fault, its timeline."""

    outcome: Outcome
    message: str
    states: int
    lanes: tuple[str, ...]
    schedule: tuple[Event, ...]
    """The shortest that fails. After a pass, one of the many that succeed."""

    @property
    def passed(self) -> bool:
        return self.outcome == "passed"

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        if self.outcome in ("passed", "state limit"):
            return f"{self.outcome.capitalize()}. {self.message}"
        steps = sum(event.mark != "stuck" for event in self.schedule)
        when = "after" if self.outcome == "deadlock" else "at"
        return f"{self.outcome.capitalize()}, {when} step {steps}.\n{self.message}"

    def listing(self) -> str:
        """The whole schedule, a step to a line."""
        width = max(map(len, self.lanes), default=0)
        return "\n".join(
            f"{number:>3}  {event.lane:<{width}}  {event.text}"
            + f"  ← {event.mark}" * bool(event.mark)
            for number, event in enumerate(self.schedule, 1)
        )

    def draw(self) -> "Figure":
        from cutecamp_tools.pipeline_checker.timeline import draw

        if not self.schedule:
            raise ValueError("The search stopped at its limit, so there is no schedule to draw.")
        return draw(self.schedule, self.lanes, None if self.passed else self.outcome)

    def _ipython_display_(self) -> Any:
        from IPython.display import display

        print(self)
        if self.schedule and not self.passed:
            display(self.draw())
