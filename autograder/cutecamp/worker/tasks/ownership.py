"""Tracing an answer that describes who holds what, or asking the DSL the same question."""

from typing import Any

from cutecamp.worker import job
from cutecamp_tools.compilers import mma_puzzles
from cutecamp_tools.models import ownership


def trace(function: str, arguments: tuple[Any, ...], of_answer: bool) -> dict[str, Any]:
    """The fields of an `Ownership`."""
    answer = getattr(job.answer, function) if of_answer else None
    return vars(ownership.traced(lambda: mma_puzzles.PUZZLES[function](answer, *arguments)))
