"""The build check of an answer that calls `cute.compile` itself."""

from dataclasses import dataclass, replace

from cutecamp.checks.build import BuildCheck
from cutecamp.checks.operands import Call, Case
from cutecamp.core.attempt import Attempt
from cutecamp.errors import Failure
from cutecamp.worker.references import in_worker

with in_worker():
    from cutecamp.exercises.day1.without_helpers import tasks


@dataclass(frozen=True, kw_only=True)
class OwnBuildCheck(BuildCheck):
    """First, the argument checks that TVM FFI compiled must let the contract's tensors by."""

    accepted: tuple[Case, ...]

    def run(self, attempt: Attempt) -> str:
        hidden = replace(attempt, machine=replace(attempt.machine, present=None))
        try:
            with hidden.session() as session:
                attempt.progress("trying its argument checks")
                for case in self.accepted:
                    sent = Call(case, attempt.rng).message()
                    if refusal := session.call(tasks.refusal, entry=self.entry, sent=sent):
                        raise Failure(
                            f"The compiled function refuses {case.label}:\n{refusal}\n"
                            f"Likely cause: {case.suspect}"
                        )
        except Failure:
            attempt.output += hidden.output
            raise
        return f"{super().run(attempt)}\nIts argument checks accept the contract's tensors."
