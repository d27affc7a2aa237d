"""Running one check: which inputs it draws, and what becomes of a fault of the machine."""

import hashlib
import re
from dataclasses import dataclass, replace

import numpy as np

from cutecamp.core.answer import Answer
from cutecamp.core.attempt import Attempt, Progress
from cutecamp.core.exercise import Check, Exercise
from cutecamp.core.results import Verdict
from cutecamp.errors import Failure, MachineFault, NotMeasured
from cutecamp.gpu.machine import Machine
from cutecamp.worker.forks import Pool

SEEDS = 10**12
"""So many that nobody can search for an answer that is fitted to its own inputs."""
_ON_ANY_INPUT = re.compile(r"^(Name|Import|ModuleNotFound|NotImplemented)Error\b", re.MULTILINE)
_CASE_COUNT = re.compile(r"\bof \d+")


def own_seed(exercise: Exercise, answer: Answer) -> int:
    """The same code always meets the same inputs, and any edit of it meets new ones."""
    digest = hashlib.sha256(f"{exercise.id} {answer.fingerprint}".encode())
    return int(digest.hexdigest(), 16) % SEEDS


@dataclass(frozen=True)
class Runner:
    exercise: Exercise
    answer: Answer
    machine: Machine
    pool: Pool
    progress: Progress

    def run(self, check: Check, seed: int | None, ran_right: bool) -> Verdict:
        """With no `seed`, takes the answer's own, and names it if a failure depends on it."""
        drawn = own_seed(self.exercise, self.answer) if seed is None else seed
        attempt, outcome = self._try(check, drawn, ran_right)
        if isinstance(first := outcome, MachineFault):
            self.progress(f"{check.kind}: trying again after a fault of the machine")
            attempt, outcome = self._try(check, drawn, ran_right)
            if isinstance(outcome, MachineFault) and first.if_repeated and outcome.if_repeated:
                outcome = Failure(outcome.if_repeated)
        if isinstance(outcome, Failure):
            is_named = seed is None and self._inputs_matter(check, attempt, drawn, str(outcome))
            advice = self._advice(drawn) if is_named else ""
            hints = (hint for sign, hint in self.exercise.hints if re.search(sign, str(outcome)))
            message = "\n".join([str(outcome), *hints]) + advice
            verdict = Verdict(check, "failed", message, picture=outcome.picture)
        else:
            verdict = Verdict(
                check, "passed" if isinstance(outcome, str) else "not_measured", str(outcome)
            )
        return replace(
            verdict,
            gpu=attempt.gpu.name if attempt.gpu else None,
            output=attempt.output,
            figures=attempt.figures,
            provisional=attempt.provisional or not self.machine.can_run(check.best_on),
        )

    def _try(
        self, check: Check, seed: int, ran_right: bool
    ) -> tuple[Attempt, str | Failure | NotMeasured]:
        attempt = Attempt(
            self.exercise,
            self.answer,
            self.machine,
            np.random.default_rng(seed),
            progress=lambda step: self.progress(f"{check.kind}: {step}"),
            pool=self.pool,
            ran_right=ran_right,
        )
        try:
            return attempt, check.run(attempt)
        except (Failure, NotMeasured) as outcome:
            return attempt, outcome

    def _inputs_matter(self, check: Check, attempt: Attempt, seed: int, message: str) -> bool:
        """Whether another seed would have given another message."""
        unused = np.random.default_rng(seed).bit_generator.state == attempt.rng.bit_generator.state
        if check.kind != "correct" or unused or attempt.stopped or _ON_ANY_INPUT.search(message):
            return False
        own, other = (
            check.labels(np.random.default_rng(x), attempt.gpu is not None)
            for x in (seed, seed + 1)
        )
        if own:
            return any(label in message for label in own[1:] if label not in other)
        again = str(self._try(check, seed + 1, attempt.ran_right)[1])
        return _CASE_COUNT.sub("", again) != _CASE_COUNT.sub("", message)

    def _advice(self, seed: int) -> str:
        return (
            f"\nThese inputs change when your code does. To keep them while you mend it, run "
            f'`cutecamp.check("{self.exercise.id}", seed={seed})` in a new cell, or add '
            f"`--seed {seed}` to `cutecamp check`."
        )
