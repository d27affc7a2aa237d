"""The steps of `verify`, one case at a time."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch

from cutecamp.checks import interpreted
from cutecamp.checks.compare import Mismatch
from cutecamp.errors import Failure
from cutecamp.workbench.tasks import cases, launchers
from cutecamp.workbench.tasks.judging import Problem
from cutecamp.worker import job
from cutecamp.worker.tasks.kernels import GPU_RUNS
from cutecamp.worker.tasks.tensors import distinct, download

Verdict = dict[str, Any] | None
"""None if all is right, and else the `message` and perhaps a `picture`."""

_cases: Iterator[cases.Case] | None = None
_case: cases.Case
_problem: Problem
_runs: Any
_returns_its_own = False
"""Whether `kernel` returned a tensor that is none of its arguments."""


def next_case() -> dict[str, Any] | None:
    global _cases, _case
    _cases = _cases or cases.each()
    if (case := next(_cases, None)) is None:
        return None
    _case = case
    return {
        "label": case.label,
        "elements": case.elements,
        "is_entry": launchers.is_entry(job.answer.kernel),
        "configurations": launchers.configurations(),
    }


def compile_only() -> bool:
    """All that can be done for a CuTe kernel without a GPU. False if it needed none after all."""
    solved = _case.outline()
    launchers.require_fit("kernel", job.answer.kernel, solved)
    values = _case.bare_arguments(solved)
    function = launchers.bind(job.answer.kernel, values)
    if launchers.is_entry(job.answer.kernel):
        return True
    try:
        with launchers.launching(tune=False):
            function(*values)
    except launchers.NeedsGpu:
        return True
    return False


def solve() -> tuple[bool, bool]:
    """Whether there is any element to compare, and whether any is finite and not 0."""
    global _problem
    _problem = Problem(_case)
    launchers.require_fit("kernel", job.answer.kernel, _problem.solved)
    expected = _problem.expected().values()
    return bool(expected), any(x.values.any() for x in expected)


def run() -> None:
    global _runs
    first = _problem.arguments()
    runs = [first, *(first.copy() for _ in range(GPU_RUNS - 1))]
    with launchers.launching(tune=False):
        function = launchers.bind(job.answer.kernel, first.values)
        for arguments in runs:
            _call(function, arguments.values)
            torch.cuda.synchronize()
    _runs = [download(outcome) for outcome in distinct(runs)]


def judge(picture: bool) -> Verdict:
    return verdict(lambda: _problem.judge(_runs), picture)


def interpret(seconds: float, picture: bool) -> Verdict:
    """Raises `NotMeasured` as soon as it is clear that the programs would take over `seconds`."""
    from cutecamp.workbench.tasks import interpreting
    from cutecamp.worker.tasks import triton_entry

    if not job.stand_in:
        triton_entry.interpret_every_launch()

    def run(zeroed: Sequence[str] = ()) -> dict[str, Any]:
        arguments = _problem.arguments()
        with launchers.launching(tune=False), triton_entry.inspected(arguments, zeroed) as watched:
            _call(job.answer.kernel, arguments.values)
        return {"runs": [arguments.changed()], **watched.findings()}

    def examine() -> None:
        with interpreting.within(seconds), interpreting.exact_fp8():
            reply = interpreted.examine(run, _problem.judge)
        try:
            _problem.judge(reply["runs"])
        except Mismatch as mismatch:
            lines = filter(None, [str(mismatch), reply["note"]])
            raise Failure("\n".join(lines), mismatch.picture) from None

    return verdict(examine, picture)


def finish_compiling() -> bool:
    """The slow end of Triton's compiler. Returns whether there was any Triton kernel."""
    from cutecamp.workbench.tasks import interpreting
    from cutecamp.worker.tasks import triton_entry

    triton_entry.finish_compiling()
    return interpreting.programs > 0


def verdict(check: Callable[[], None], picture: bool) -> Verdict:
    try:
        check()
    except Failure as failure:
        if failure.picture is None and not isinstance(failure, Mismatch):
            raise  # The worker adds the line that it came from.
        found: dict[str, Any] = {"message": str(failure)}
        if _returns_its_own and "never written" in str(failure):
            found["message"] += (
                "\n`kernel` returned a new tensor, which is ignored. Write to the outputs that it "
                "is given."
            )
        if picture and failure.picture:
            from cutecamp_tools.figures.style import png

            with job.compiling():  # Nor is drawing the kernel's time.
                found["picture"] = np.frombuffer(png(failure.picture()), np.uint8)
        return found
    return None


def _call(function: Callable[..., Any], values: list[Any]) -> None:
    global _returns_its_own
    given, returned = (
        {x.untyped_storage().data_ptr() for x in cases.tensors_in(some)}
        for some in (values, function(*values))
    )
    _returns_its_own = bool(returned - given)
