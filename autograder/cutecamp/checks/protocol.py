"""The correctness check of a protocol: the worker lists what the roles do, and we explore it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from cutecamp.core.attempt import Attempt
from cutecamp.core.exercise import Check, Kind
from cutecamp.errors import Failure
from cutecamp.worker.references import Task, address, in_worker
from cutecamp.worker.session import Session
from cutecamp_tools.pipeline_checker import explore
from cutecamp_tools.pipeline_checker.report import Outcome
from cutecamp_tools.pipeline_checker.tracing import Program

with in_worker():
    from cutecamp.worker.tasks import protocols

_WORK = {
    "tma_load": "loads {} by TMA",
    "tma_store": "stores {} by TMA",
    "mma": "multiplies {}",
    "read": "reads {}",
    "write": "writes {}",
}


@dataclass(frozen=True)
class Scenario:
    function: str
    """What the answer defines. Unless there is a `model`, it returns a `Kernel`."""
    arguments: Mapping[str, Any]
    """Passed by keyword."""
    work: Mapping[str, Iterable[str]]
    """For `tma_load`, `tma_store`, `mma`, `read` or `write`: labels that each block must use."""
    hints: Mapping[Outcome, str] = field(default_factory=dict)
    demand: Callable[[Program], str | None] | None = None
    """Given a protocol that is safe, may say what else is wrong with it."""
    model: Task | None = None
    """If the answer is only a part: given the part and `arguments`, it returns the `Kernel`."""


@dataclass(frozen=True, kw_only=True)
class ProtocolCheck(Check):
    kind: ClassVar[Kind] = "correct"
    scenarios: tuple[Scenario, ...]
    """Smallest first: the first that fails is the one drawn."""

    def run(self, attempt: Attempt) -> str:
        """A model in plain Python is graded as Python, and told if a kernel would differ."""
        compiled = attempt.exercise.language == "cute"
        with attempt.session() as session:
            for scenario in self.scenarios:
                attempt.progress(f"exploring {_call(scenario)}")
                _prove(scenario, session, as_a_kernel=compiled)
            caution = "" if compiled else self._caution(session)
        return f"Safe in every schedule of all {len(self.scenarios)} configurations.{caution}"

    def _caution(self, session: Session) -> str:
        try:
            for scenario in self.scenarios:
                _trace(scenario, session, as_a_kernel=True)
        except Failure as failure:
            return (
                f" That holds in Python only: the same lines would be wrong in a kernel.\n{failure}"
            )
        return ""


def _call(scenario: Scenario) -> str:
    written = ", ".join(f"{key}={value!r}" for key, value in scenario.arguments.items())
    if scenario.model is None:
        return f"`{scenario.function}({written})`"
    inside = ", ".join(filter(None, (scenario.function, written)))
    return f"`{address(scenario.model).rpartition(':')[2]}({inside})`"


def _trace(scenario: Scenario, session: Session, as_a_kernel: bool) -> Any:
    model = address(scenario.model) if scenario.model else None
    arguments = dict(scenario.arguments)
    return session.call(protocols.trace, scenario.function, arguments, model, as_a_kernel)


def _prove(scenario: Scenario, session: Session, as_a_kernel: bool) -> None:
    try:
        _judge(scenario, _trace(scenario, session, as_a_kernel))
    except Failure as failure:
        raise Failure(f"In {_call(scenario)}:\n{failure}", failure.picture) from None
    except (LookupError, TypeError, ValueError) as error:
        raise Failure(f"In {_call(scenario)}:\nThe model can't be checked: {error}") from None


def _judge(scenario: Scenario, program: Program) -> None:
    report = explore(program)
    if not report.passed:
        message = f"{report}\n{scenario.hints.get(report.outcome, '')}".strip()
        raise Failure(message, report.draw if report.schedule else None)
    for block in range(len(program["setup"])):
        done = {
            (call["verb"], data)
            for role in program["roles"]
            for call in role["calls"]
            for _, _, data in call.get("operands", ())
            if role["block"] == block
        }
        for verb, labels in scenario.work.items():
            if missing := next((data for data in labels if (verb, data) not in done), None):
                raise Failure(f"It is safe, but no role {_WORK[verb].format(missing)}.")
    if scenario.demand and (lack := scenario.demand(program)):
        raise Failure(f"It is safe, but {lack}")
