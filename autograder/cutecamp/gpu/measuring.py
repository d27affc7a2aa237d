"""Running a lesson's measurement, or finding it in the GPU record."""

from typing import Any

from cutecamp.core import catalog
from cutecamp.core.attempt import quietly
from cutecamp.core.exercise import Study
from cutecamp.errors import Failure, NotMeasured
from cutecamp.gpu import lock
from cutecamp.gpu.machine import HARDWARE, Gpu, this_machine
from cutecamp.worker.references import address, in_worker
from cutecamp.worker.session import Session
from cutecamp_tools import record

with in_worker():
    from cutecamp.worker.tasks import study as study_tasks

STUDY_SECONDS = 300.0


def run(study: Study, gpu: Gpu) -> Any:
    with Session(study.language, on_gpu=True) as session:
        session.call_within(STUDY_SECONDS, study_tasks.prepare, task=address(study.task))
        with session.during(lock.exclusive(gpu, quietly)):
            return session.call_within(STUDY_SECONDS, study_tasks.run, task=address(study.task))


def is_recorded(name: str) -> bool:
    return name in record.cards()[record.MAIN_CARD]["studies"]


def is_live(name: str) -> bool:
    """Whether to take the measurement where a GPU can."""
    return catalog.study(name).live or not is_recorded(name)


def live_or_recorded(name: str) -> tuple[Any, str]:
    """The data, or None if there is none, and a sentence on where it came from."""
    study, machine = catalog.study(name), this_machine()
    why = ""
    if is_live(name) and machine.gpu and machine.can_run(study.needs):
        try:
            return run(study, machine.gpu), f"Measured just now, on this {machine.gpu.name}."
        except (Failure, NotMeasured) as error:
            why = f" It could not be measured here: {error}"
    if not is_recorded(name):
        how = f"It needs {HARDWARE[study.needs]}; `cutecamp connect HOST` borrows one."
        return None, "The course has no record of this measurement." + (why or f" {how}")
    recorded = record.entry("studies", name)
    return recorded["data"], record.label(recorded) + why
