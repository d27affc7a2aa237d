"""Running a host API: plain Python on PyTorch tensors, which launches one `CompiledEntry`."""

from collections import Counter
from collections.abc import Callable
from typing import Any
from unittest import mock

import torch

from cutecamp.errors import Failure
from cutecamp.worker import job
from cutecamp.worker.tasks.own_work import OwnWork
from cutecamp.worker.tasks.tensors import Arguments
from cutecamp_kernels.launch import CompiledEntry

MAX_COMPILATIONS = 2
"""For each element type: enough to choose between two kernels."""

_compile, _launch = CompiledEntry.__init__, CompiledEntry.__call__
_compilations: Counter[torch.dtype] = Counter()


def bind(entry: str, arguments: Arguments, tune: bool) -> Callable[..., None]:
    """The function, watched."""
    function = getattr(job.answer, entry)

    def call(*values: Any) -> None:
        own_work, launches = OwnWork(list(values)), 0

        def compile_(*given: Any, **named: Any) -> None:
            _compilations[values[0].dtype] += 1
            if _compilations[values[0].dtype] > MAX_COMPILATIONS:
                raise Failure(
                    f"`{entry}` compiles again and again. Cache the kernel under its types: "
                    "sizes and strides are run-time values."
                )
            with job.compiling():
                _compile(*given, **named)

        def launch(kernel: CompiledEntry, *given: Any) -> None:
            nonlocal launches
            if (launches := launches + 1) > 1:
                raise Failure(f"`{entry}` launches more than once. One kernel must do the batch.")
            with own_work.launch(given):
                _launch(kernel, *given)

        with (
            mock.patch.multiple(CompiledEntry, __init__=compile_, __call__=launch),
            own_work.watching(),
        ):
            function(*values)

    if tune:  # Compile now, before the GPU is taken for timing.
        call(*arguments.values)
    return call


def refuses(entry: str, sent: list[Any]) -> bool:
    """Does the function raise `ValueError` for these arguments? Its kernel is never launched."""
    arguments = Arguments.receive(sent, "cuda")
    try:
        with mock.patch.object(CompiledEntry, "__call__"), job.compiling():
            getattr(job.answer, entry)(*arguments.values)
    except ValueError:
        return True
    return False


def bmm(a: torch.Tensor, b: torch.Tensor, bias: torch.Tensor, out: torch.Tensor) -> None:
    """The baseline: cuBLAS's bare product, with no bias and no activation."""
    torch.bmm(a, b.mT, out=out)
