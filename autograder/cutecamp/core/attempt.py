"""What a check is given: the answer, the machine, random numbers and a way to start workers."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from cutecamp.core.answer import Answer
from cutecamp.core.exercise import Exercise
from cutecamp.gpu.machine import Gpu, Machine
from cutecamp.worker.forks import SHARED, Pool, Runtime, runtime_for
from cutecamp.worker.session import Session

Progress = Callable[[str], None]


def quietly(_: str) -> None:
    """The `Progress` of a caller that shows none."""


@dataclass
class Attempt:
    exercise: Exercise
    answer: Answer
    machine: Machine
    rng: np.random.Generator
    progress: Progress = quietly
    pool: Pool = SHARED
    """Where the answer runs."""
    output: str = ""
    """What the answer has printed so far."""
    gpu: Gpu | None = None
    """Set by a check that runs the answer on the GPU."""
    figures: dict[str, float] = field(default_factory=dict)
    """Numbers that a check wants kept, pass or fail, such as a speed ratio."""
    ran_right: bool = False
    """Whether a GPU has found this answer correct. No model of a GPU may then fail it."""
    provisional: bool = False
    """Set by a check whose failure rests on such a model."""
    stopped: bool = False
    """Whether the answer failed to load, or ran out of time."""

    @contextmanager
    def session(self, runtime: Runtime | None = None) -> Iterator[Session]:
        """A fresh worker process with the answer loaded."""
        on_gpu = self.machine.gpu is not None
        self.progress("starting a worker")
        runtime = runtime or runtime_for(self.exercise.language, on_gpu)
        with Session(runtime, on_gpu, self.pool) as session:
            try:
                self.stopped = True
                session.load(self.answer.sources, self.exercise.defines)
                self.stopped = False
                yield session
            finally:
                self.output += session.output
                self.stopped |= session.timed_out
