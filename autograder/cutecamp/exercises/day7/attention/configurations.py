"""The correctness check of a Triton kernel whose logic depends on its block sizes."""

from collections.abc import Callable
from dataclasses import dataclass

from numpy.random import Generator

from cutecamp.checks.build import MAX_CONFIGURATIONS
from cutecamp.checks.kernel import KernelCheck
from cutecamp.checks.operands import Call, Case
from cutecamp.core.attempt import Attempt
from cutecamp.errors import Failure
from cutecamp.worker.references import in_worker

with in_worker():
    from cutecamp.exercises.day7.attention import configuration_tasks


@dataclass(frozen=True, kw_only=True)
class EveryConfiguration(KernelCheck):
    """All the cases with the first configuration, and then one with each of the others."""

    with_each: Callable[[Generator], Case]

    def run(self, attempt: Attempt) -> str:
        passed, case = super().run(attempt), self.with_each(attempt.rng)
        with attempt.session() as session:
            for number in range(2, MAX_CONFIGURATIONS + 1):
                if number > session.call(configuration_tasks.rotate):
                    break
                attempt.progress(f"configuration {number}, {case.label}")
                try:
                    self._try(Call(case, attempt.rng), attempt, session)
                except Failure as failure:
                    raise Failure(
                        f"Your first configuration is right, but `autotune` may pick number "
                        f"{number}. With that, {case.label}:\n{failure}",
                        failure.picture,
                    ) from None
        return passed
