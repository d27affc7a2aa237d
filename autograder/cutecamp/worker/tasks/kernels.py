"""The tasks behind the three kernel checks: run, compile and time an answer's entry."""

import importlib
import pkgutil
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import torch

from cutecamp.worker import job
from cutecamp.worker.tasks.tensors import Arguments, Storages, distinct
from cutecamp.worker.tasks.timer import Contenders, Race, copies_needed
from cutecamp_tools.compiled import CompiledKernel

GPU_RUNS = 3
"""A race seldom ends the same way three times."""

_variants: Iterator[list[CompiledKernel]]
_contenders: Contenders
_race: Race
_sets: list[Arguments]


def interpret(entry: str, sent: list[Any]) -> dict[str, Any]:
    arguments, triton_entry = Arguments.receive(sent, "cpu"), _language("triton")
    with triton_entry.interpreted(arguments) as stray:
        triton_entry.bind(entry, arguments, tune=False)(*arguments.values)
    return {"runs": [arguments.changed()], "note": stray.first}


def run(language: str, entry: str, sent: list[Any]) -> dict[str, Any]:
    first = _on_gpu(sent)
    function = _language(language).bind(entry, first, tune=False)
    runs = [first, *(first.copy() for _ in range(GPU_RUNS - 1))]
    for arguments in runs:
        function(*arguments.values)
        torch.cuda.synchronize()
    reply: dict[str, Any] = {"runs": distinct(runs)}
    if language == "cute":
        reply["on_stream"] = _uses_current_stream(function, first)
    return reply


def start_build(language: str, entry: str, sent: list[Any], arch: str) -> None:
    global _variants
    _variants = _language(language).build(entry, Arguments.receive(sent, "cpu"), arch)


def next_build() -> list[dict[str, Any]] | None:
    """The kernels of the next configuration, or None after the last."""
    if (kernels := next(_variants, None)) is None:
        return None
    return [{"ptx": k.ptx, "stack": k.stack_bytes, "shared": k.shared_bytes} for k in kernels]


def prepare_race(language: str, entry: str, sent: list[Any], baseline: str) -> None:
    """All that needs no quiet GPU."""
    global _contenders, _sets
    first = _on_gpu(sent)
    _sets = [first, *(first.copy() for _ in range(copies_needed(first.values) - 1))]
    # Until `race_outputs`, the inputs are not the grader's: a remembered result will be wrong.
    for shift, arguments in enumerate(_sets, 1):
        for buffer in arguments.buffers:
            buffer.view.copy_(buffer.view.roll(shift, 0))
    function = _language(language).bind(entry, first, tune=True)
    _contenders = {"answer": function, "baseline": pkgutil.resolve_name(baseline)}
    _contenders["baseline"](*first.values)
    torch.cuda.synchronize()


def start_race() -> None:
    global _race
    _race = Race(_contenders, [arguments.values for arguments in _sets])


def race_rounds() -> dict[str, list[float]]:
    return _race.rounds()


def race_outputs() -> list[Storages]:
    """What the very launches that were timed make of the grader's inputs."""
    for arguments in _sets:
        arguments.reset()
    _race.replay("answer")
    return distinct(_sets)


def _language(language: str) -> ModuleType:
    return importlib.import_module(f"cutecamp.worker.tasks.{language}_entry")


def _on_gpu(sent: list[Any]) -> Arguments:
    with job.compiling(), job.off_gpu():  # Starting CUDA is not the answer's time either.
        return Arguments.receive(sent, "cuda")


def _uses_current_stream(function: Callable[..., None], arguments: Arguments) -> bool:
    """A launch on any other stream is missing from a CUDA graph."""
    race = Race({"answer": function}, [arguments.values])
    arguments.reset()
    race.replay("answer")
    return bool(arguments.changed())
