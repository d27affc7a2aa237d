"""The steps of `race`, round the course's timer."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch

from cutecamp.errors import Failure, NotMeasured
from cutecamp.workbench.tasks import cases, launchers, loading, verify
from cutecamp.workbench.tasks.judging import Problem
from cutecamp.workbench.tasks.loading import Unusable
from cutecamp.worker import job
from cutecamp.worker.tasks import baselines, timer
from cutecamp.worker.tasks.tensors import Arguments, distinct, download

_case: cases.Case
_problem: Problem
_sets: list[Arguments]
_contenders: dict[str, Callable[..., Any]] = {}
_returned: dict[str, dict[int, Any]] = {}
"""For contenders that return their outputs, as `reference` does: those of each set."""
_race: timer.Race
_outcomes: Any


def choose(case: int | None, rivals: list[str]) -> dict[str, Any]:
    """The case, and the least work that it takes. This needs no GPU."""
    global _case
    _case = cases.chosen(case)
    solved = _case.outline()
    launchers.require_fit("kernel", job.answer.kernel, solved)
    for name in rivals:
        rival = loading.function(name, "A rival is a function like `kernel`, or like `reference`.")
        if not _returns(rival, solved):
            launchers.require_fit(name, rival, solved)
    read = cases.tensors_in(_case.inputs)
    written = [*solved.outputs, *solved.changed.values()]
    moved = sum(map(cases.distinct_bytes, [*read, *written]))
    operands = [x for x in read if x.is_floating_point() and x.ndim > 1]
    return {
        "label": f"case {_case.number}: {_case.label}",
        "bytes": _stated("bytes") if "bytes" in loading.options else float(moved),
        "flops": _stated("flops") if "flops" in loading.options else _counted_flops(),
        "itemsize": min((x.itemsize for x in operands), default=2),
    }


def prepare() -> None:
    global _problem, _sets
    _problem = Problem(_case)
    if not _problem.expected():
        raise NotMeasured("Its outputs have no elements, so there is nothing to time.")
    _sets = [first := _problem.arguments()]
    _sets += [first.copy() for _ in range(timer.copies_needed(cases.tensors_in(first.values)) - 1)]


def enter(name: str) -> str:
    """Compile and tune a contender, and see that it can be recorded. Returns its configuration."""
    function = getattr(job.answer, name)
    _sets[0].reset()
    with launchers.launching(tune=True):
        if name == "reference" or (name != "kernel" and _returns(function, _problem.solved)):
            _contenders[name] = _keeping(function, _returned.setdefault(name, {}))
        else:
            _require_stream(name, function)
            _contenders[name] = launchers.bind(function, _sets[0].values)
        timer.Race({name: _contenders[name]}, [_sets[0].values])
    return launchers.configuration()


def rounds() -> dict[str, list[float]]:
    global _race
    _race = timer.Race(_contenders, [arguments.values for arguments in _sets])
    return _race.rounds()


def replay(name: str) -> bool:
    """Run the very launches that were timed, on fresh inputs and unwritten outputs.

    Returns whether they wrote anything.
    """
    global _outcomes
    for arguments in _sets:
        arguments.reset()
    if name not in _returned:
        _race.replay(name)
        _outcomes = distinct(_sets)
        return any(_outcomes)
    outputs = _sets[0].values[len(_case.inputs) :]
    if [x.shape for x in _results(name)] != [x.shape for x in outputs]:
        _outcomes = None
        return True
    for output, result in zip(outputs, _results(name), strict=True):
        if result.dtype == output.dtype and 0 not in result.stride():
            with torch.inference_mode():  # It may have been made in that mode.
                result.copy_(output)
    _sets[0].reset()  # A result may be a view of an input.
    _race.replay(name)
    for output, result in zip(outputs, _results(name), strict=True):
        output.copy_(result)
    _outcomes = distinct(_sets[:1])
    return any(_outcomes)


def judge(picture: bool) -> verify.Verdict:
    if _outcomes is None:
        return {"message": "It does not return tensors of the same shapes as `reference`."}
    return verify.verdict(lambda: _problem.judge(list(map(download, _outcomes))), picture)


def ceilings() -> tuple[float, float]:
    """For a card with no data sheet here: a plain copy's bytes, and cuBLAS's FLOPs, a second."""
    size, side = 2**26, 4096

    def halves(*shape: int) -> list[torch.Tensor]:
        return list(torch.randn(*shape, dtype=torch.float16, device=loading.device))

    copy = timer.median_seconds({"": baselines.plain_copy}, lambda: halves(2, size))[""]
    product = timer.median_seconds({"": baselines.gemm}, lambda: halves(3, side, side))[""]
    return 4 * size / copy, 2 * side**3 / product


def _keeping(function: Callable[..., Any], kept: dict[int, Any]) -> Callable[..., None]:
    """A result that was dropped would leave its memory to the next call, and so stay in L2."""

    def call(*values: Any) -> None:
        kept[_identity(values)] = function(*values[: len(_case.inputs)])

    return call


def _identity(values: Any) -> int:
    return next(id(x) for x in cases.tensors_in(values) if x.numel())


def _results(name: str) -> list[torch.Tensor]:
    """What a contender returned for the first set, less the operands that change in place."""
    operands = [x.view for x in _sets[0].buffers if x.role == "inout"]
    returned = cases.tensors_in(_returned[name][_identity(_sets[0].values)])
    return [x.detach() for x in returned if not any(x is operand for operand in operands)]


def _returns(function: Any, solved: cases.Solved) -> bool:
    if launchers.is_entry(function) or type(function).__module__.startswith("triton."):
        return False
    return bool(solved.outputs) and launchers.takes(function, len(solved.inputs))


def _require_stream(name: str, function: Any) -> None:
    if launchers.is_entry(function):
        from cutecamp.workbench.tasks import entries

        if not entries.takes_stream(function, len(_sets[0].values)):
            raise Failure(
                f"`{name}` takes no stream, so its launch can't be recorded for timing. Give it a "
                "last parameter `stream`, and pass `stream=stream` to `launch`."
            )


def _stated(key: str) -> float:
    stated = loading.options[key]
    value = stated(*_case.inputs) if callable(stated) else stated
    if not isinstance(value, int | float) or not 0 <= value < float("inf"):
        raise Unusable(f"`WORKBENCH`'s {key} must give a number, and gave {value!r}.")
    return float(value)


def _counted_flops() -> float:
    """PyTorch counts those of the reference's products, convolutions and attention."""
    from torch.utils._python_dispatch import TorchDispatchMode
    from torch.utils.flop_counter import flop_registry

    total = 0

    class Counting(TorchDispatchMode):
        """`FlopCounterMode` would import `torch._dynamo`, which takes seconds."""

        @classmethod
        def _should_skip_dynamo(cls) -> bool:
            return False

        def __torch_dispatch__(
            self, op: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            nonlocal total
            result = op(*args, **(kwargs or {}))
            if formula := flop_registry.get(op.overloadpacket):
                total += formula(*args, **(kwargs or {}), out_val=result)
            return result

    for device in ("meta", loading.device):
        with suppress(Failure), warnings.catch_warnings(action="ignore"), Counting():
            total = 0
            _case.solve(device)
            break
    return float(total)
