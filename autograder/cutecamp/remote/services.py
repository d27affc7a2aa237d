"""What a laptop can ask of the far end. Each takes a `Progress`, and returns only data."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from cutecamp.commands import doctor
from cutecamp.core import catalog
from cutecamp.core.answer import Answer, Source
from cutecamp.core.attempt import Progress
from cutecamp.core.exercise import Language
from cutecamp.core.running import Runner
from cutecamp.errors import Failure, NotMeasured
from cutecamp.gpu import measuring
from cutecamp.gpu.machine import Needs, this_machine
from cutecamp.notebook import running
from cutecamp.remote import messages
from cutecamp.workbench import verbs
from cutecamp.workbench.reports import Report
from cutecamp.worker import forks

Sources = list[dict[str, str]]


def warm(progress: Progress, language: Language) -> None:
    forks.warm(forks.runtime_for(language, this_machine().gpu is not None))


def check(
    progress: Progress,
    exercise_id: str,
    kind: str,
    sources: Sources,
    seed: int | None,
    ran_right: bool,
    pictures: bool,
) -> dict[str, Any]:
    """The fields of a verdict. Inputs are drawn and judged here, so no array crosses the link."""
    exercise = catalog.exercise(exercise_id)
    answer = Answer(tuple(Source(**source) for source in sources))
    runner = Runner(exercise, answer, this_machine(), forks.SHARED, progress)
    verdict = runner.run(next(c for c in exercise.checks if c.kind == kind), seed, ran_right)
    png = verdict.png if pictures else None
    return vars(verdict) | {"check": None, "picture": png if png and messages.is_png(png) else None}


def cell(progress: Progress, sources: Sources, needs: Needs, compile_only: bool) -> running.Outcome:
    shown, error = running.cell([Source(**source) for source in sources], needs, compile_only)
    room = messages.LINE_LIMIT // 2
    for index, part in enumerate(shown):
        if isinstance(part, bytes):
            if len(part) > room or not messages.is_png(part):
                shown[index] = "(A picture was too large to send.)\n"
            room -= len(shown[index])
    return shown, error


def study(progress: Progress, name: str) -> tuple[Any, str | None]:
    """The data, or else why there is none."""
    gpu = this_machine().gpu
    assert gpu is not None
    try:
        return measuring.run(catalog.study(name), gpu), None
    except (Failure, NotMeasured) as error:
        return None, str(error)


def workbench(progress: Progress, **asked: Any) -> Report | str:
    found = verbs.run(progress, **asked)
    if isinstance(found, str):
        return found
    found = replace(found, pictures=list(filter(messages.is_png, found.pictures)))
    if len(messages.line("", {"value": found})) > messages.LINE_LIMIT // 2:
        note = "The report or the machine code is too large to send. Run this on the host itself."
        return replace(found, kernels=[], packed=[], message=f"{found.message}\n{note}")
    return found


def findings(progress: Progress) -> list[doctor.Finding]:
    return list(doctor.examine(as_host=True))


BY_NAME: dict[str, Callable[..., Any]] = {
    service.__name__: service for service in (warm, check, cell, study, workbench, findings)
}
