"""The ladder: each rung of the GEMM, the learner's beside the reference's."""

from typing import TYPE_CHECKING

from cutecamp.checks.speed import SpeedCheck
from cutecamp.core import catalog
from cutecamp.gpu import calibration
from cutecamp.gpu.machine import this_machine
from cutecamp.storage.verdicts import Store
from cutecamp_tools import record
from cutecamp_tools.figures.ladder import Rung, draw_ladder

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def rungs(store: Store | None, card: str) -> list[Rung]:
    found = []
    for exercise in catalog.exercises().values():
        check = exercise.checks[-1]
        if isinstance(check, SpeedCheck) and check.rung:
            reference = calibration.reference_figures(exercise.id, card) or {}
            found.append(
                Rung(
                    label=f"{exercise.lab.partition('-')[0]}  {check.rung}",
                    series="Triton" if exercise.language == "triton" else "CuTe DSL",
                    reference=reference.get("ratio"),
                    own=store.best_ratio(exercise) if store else None,
                )
            )
    return found


def draw(store: Store | None) -> "Figure":
    """The reference's bars are this card's if it has been timed, and else the main card's."""
    gpu = this_machine().gpu
    timed = gpu and any(rung.reference for rung in rungs(None, gpu.card))
    card = gpu.card if gpu and timed else record.MAIN_CARD
    return draw_ladder(rungs(store, card), card)
