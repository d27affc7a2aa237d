"""The tasks behind the three kernel checks: run, compile and time an answer's entry."""

import importlib
import itertools
import pkgutil
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import Any

import torch

from cutecamp.core.exercise import Language
from cutecamp.worker import job
from cutecamp.worker.tasks.tensors import Arguments, Buffer, Storages, distinct, download
from cutecamp.worker.tasks.timer import Contenders, Race, copies_needed
from cutecamp_tools.compiled import CompiledKernel

GPU_RUNS = 3
"""A race seldom ends the same way three times."""

_variants: Iterator[list[CompiledKernel]]
_contenders: Contenders
_race: Race
_sets: list[Arguments]
_outcomes: list[list[Buffer]]
_shifts = itertools.count(1)


def interpret(entry: str, sent: list[Any], zeroed: Sequence[str] = ()) -> dict[str, Any]:
    from cutecamp.worker.tasks import triton_entry  # A CuTe worker does without Triton.

    arguments = Arguments.receive(sent, "cpu")
    with triton_entry.inspected(arguments, zeroed) as inspection:
        triton_entry.bind(entry, arguments, tune=False)(*arguments.values)
    return {"runs": [arguments.changed()], **inspection.findings()}


def finish_compiling() -> None:
    """The slow end of the compiler, for the kernels that were interpreted and found right."""
    from cutecamp.worker.tasks import triton_entry

    triton_entry.finish_compiling()


def run(language: Language, entry: str, sent: list[Any], bind: str | None) -> dict[str, Any]:
    first = _on_gpu(sent)
    function = _binder(language, bind)(entry, first, tune=False)
    runs = [first, *(first.copy() for _ in range(GPU_RUNS - 1))]
    for arguments in runs:
        function(*arguments.values)
        torch.cuda.synchronize()
    reply: dict[str, Any] = {"runs": [download(outcome) for outcome in distinct(runs)]}
    if language == "cute" and not bind:
        reply["on_stream"] = _uses_current_stream(function, first)
    return reply


def start_build(language: Language, entry: str, sent: list[Any], arch: str) -> None:
    global _variants
    _variants = _language(language).build(entry, Arguments.receive(sent, "cpu"), arch)


def next_build(sass: bool = False) -> list[dict[str, Any]] | None:
    """The kernels of the next configuration, or None after the last."""
    if (kernels := next(_variants, None)) is None:
        return None
    return [
        {"ptx": k.ptx, "stack": k.stack_bytes, "shared": k.shared_bytes, "sass": sass and k.sass}
        for k in kernels
    ]


def load_race(sent: list[Any], baseline: str) -> None:
    """All that needs no turn on the GPU: receiving operands and loading libraries takes seconds."""
    global _contenders, _sets
    _sets = [_on_gpu(sent)]
    _contenders = {"baseline": pkgutil.resolve_name(baseline)}
    # A kernel's first use loads its module, which takes a tenth of a second.
    square = torch.empty(64, 64, dtype=torch.float16, device="cuda")
    torch.mm(square, square)
    for buffer in _sets[0].buffers:
        few = buffer.storage[:64]
        torch.equal(few, few.roll(1))


def prepare_race(language: Language, entry: str, bind: str | None) -> None:
    """All that needs no quiet GPU."""
    global _contenders
    first = _sets[0]
    _sets.extend(first.copy() for _ in range(copies_needed(first.values) - 1))
    _scramble()  # Until `finish_race` the inputs are not the grader's: a saved result is wrong.
    function = _binder(language, bind)(entry, first, tune=True)
    _contenders = {"answer": function, **_contenders}
    _contenders["baseline"](*first.values)
    torch.cuda.synchronize()


def start_race() -> None:
    global _race
    _race = Race(_contenders, [arguments.values for arguments in _sets])


def race_rounds() -> dict[str, list[float]]:
    return _race.rounds()


def race_afresh() -> float:
    """The answer's seconds per call on inputs that it has never seen, and unwritten outputs."""
    _scramble()
    return _race.replay("answer")


def finish_race() -> None:
    """Run the very launches that were timed on the grader's inputs."""
    global _outcomes
    for arguments in _sets:
        arguments.reset()
    _race.replay("answer")
    _outcomes = distinct(_sets)


def race_outputs() -> list[Storages]:
    """What `finish_race` left. Sending it can take longer than the race, and needs no turn."""
    return [download(outcome) for outcome in _outcomes]


def _scramble() -> None:
    for arguments in _sets:
        arguments.scramble(next(_shifts))


def _binder(language: Language, bind: str | None) -> Callable[..., Callable[..., None]]:
    binder: Callable[..., Any] = pkgutil.resolve_name(bind) if bind else _language(language).bind
    return binder


def _language(language: Language) -> ModuleType:
    return importlib.import_module(f"cutecamp.worker.tasks.{language}_entry")


def _on_gpu(sent: list[Any]) -> Arguments:
    with job.compiling(), job.off_gpu():  # Starting CUDA is not the answer's time either.
        return Arguments.receive(sent, "cuda")


def _uses_current_stream(function: Callable[..., None], arguments: Arguments) -> bool:
    """A launch on any other stream is missing from a CUDA graph."""
    race = Race({"answer": function}, [arguments.values])
    arguments.reset()
    race.replay("answer")
    return bool(arguments.changed_buffers())
