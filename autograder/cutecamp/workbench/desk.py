"""A worker with a project loaded, and what one verb is asked to do there."""

import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

from cutecamp.core.attempt import Progress, quietly
from cutecamp.errors import Failure, InputError, NotMeasured
from cutecamp.gpu import lock
from cutecamp.gpu.machine import Gpu
from cutecamp.workbench.project import UNUSABLE, Project
from cutecamp.worker import forks
from cutecamp.worker.references import in_worker
from cutecamp.worker.session import Session

with in_worker():
    from cutecamp.workbench.tasks import loading

SECONDS = 30.0
"""For one call of the kernel, unless the user says otherwise. Compiling has its own deadline."""
PATIENCE = 4
"""Importing, drawing inputs, the reference and the comparison get so many times as long."""
BORROW = "`cutecamp connect HOST` borrows one from any machine that `ssh` reaches."

_REWORDED = {
    r"\bThe answer's\b": "Your code's",
    r"\b(The|An) answer\b": "Your code",
    r"\b(the|your) answer\b": "your code",
    r"\bThe grader's\b": "The",
    r"\bthe grader\b": "the workbench",
}


@dataclass
class Request:
    project: Project
    gpu: Gpu | None
    seed: int = 0
    seconds: float = SECONDS
    pictures: bool = True
    progress: Progress = quietly
    printed: list[str] = field(default_factory=list)
    """By each worker so far."""

    @contextmanager
    def desk(self, on_gpu: bool = True, arch: str | None = None) -> Iterator["Desk"]:
        """With an `arch`, what the DSL compiles is kept for reading."""
        self.progress("starting a worker")
        with Desk(self, self.gpu if on_gpu else None) as desk:
            try:
                desk.open(arch)
                yield desk
            finally:
                self.printed.append(desk.output)


class Desk(Session):
    """Raises `InputError` for a file that does not keep to the interface."""

    def __init__(self, request: Request, gpu: Gpu | None) -> None:
        super().__init__(forks.runtime_for(request.project.language, bool(gpu)), bool(gpu))
        self.request, self.gpu = request, gpu

    def open(self, arch: str | None) -> None:
        project = self.request.project
        self._sources |= project.paths(self._folder)
        with self.turn():
            self.slowly(
                loading.load,
                sent=project.message(),
                device="cuda" if self.gpu else "cpu",
                seed=self.request.seed,
                arch=arch,
            )

    def turn(self, alone: bool = False) -> AbstractContextManager[None]:
        if self.gpu is None:
            return nullcontext()
        return self.during(lock.Turn(self.gpu, self.request.progress, alone))

    def promptly(self, task: Callable[..., Any], **keywords: Any) -> Any:
        """For a task that calls the kernel."""
        return self._ask(self.request.seconds, task, keywords)

    def slowly(self, task: Callable[..., Any], **keywords: Any) -> Any:
        return self._ask(PATIENCE * self.request.seconds, task, keywords)

    def _ask(self, seconds: float, task: Callable[..., Any], keywords: dict[str, Any]) -> Any:
        try:
            return self.call_within(seconds, task, **keywords)
        except Failure as failure:
            if str(failure).startswith(UNUSABLE):
                raise InputError(str(failure).removeprefix(UNUSABLE)) from None
            more = "\nIf it only needs longer, raise the `timeout`." * self.timed_out
            if str(failure).startswith("Compiling timed out"):  # That deadline is fixed.
                more = "\nOr give `autotune` fewer configurations: its trials count as compiling."
            raise Failure(_reworded(failure) + more) from None
        except NotMeasured as reason:
            raise NotMeasured(_reworded(reason)) from None


def architecture(gpu: Gpu | None, given: str | None = None) -> str:
    """The one that is given, or else this GPU's, or else an H100's."""
    major, minor = gpu.capability if gpu else (9, 0)
    if not (found := re.fullmatch(r"sm_(8[0679]|90|1[0-2]\d)a?", given or f"sm_{major}{minor}")):
        raise InputError(f"{given!r} is no architecture from sm_80 on. An H100's is sm_90a.")
    return f"sm_{found[1]}{'a' * (int(found[1]) >= 90)}"


def _reworded(error: Exception) -> str:
    """A worker speaks of answers. Indented lines quote the user's code, and stay as they are."""
    lines = str(error).split("\n")
    for pattern, words in _REWORDED.items():
        lines = [line if line[:1] == " " else re.sub(pattern, words, line) for line in lines]
    return "\n".join(lines)
