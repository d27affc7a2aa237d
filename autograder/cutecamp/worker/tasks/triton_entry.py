"""Running and compiling a Triton answer: a kernel and its plain Python launcher."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import triton

from cutecamp.worker import job
from cutecamp.worker.tasks.own_work import OwnWork
from cutecamp.worker.tasks.stray_access import StrayAccesses
from cutecamp.worker.tasks.tensors import Arguments
from cutecamp_tools.compiled import CompiledKernel
from cutecamp_tools.compilers import triton_internals

if triton.knobs.runtime.interpret:
    triton_internals.never_autotune()


def bind(entry: str, arguments: Arguments, tune: bool) -> Callable[..., None]:
    """The launcher, watched. Unless `tune`, `autotune` takes the first configuration that fits."""
    launcher = getattr(job.answer, entry)

    def launch(*values: Any) -> None:
        own_work = OwnWork([value for value in values if hasattr(value, "data_ptr")])
        with (
            triton_internals.around_launches(own_work.launch),
            triton_internals.around_compiling(job.compiling),
            nullcontext() if tune else triton_internals.first_configuration(),
            own_work.watching(),
        ):
            launcher(*values)

    return launch


@contextmanager
def interpreted(arguments: Arguments) -> Iterator[StrayAccesses]:
    stray = StrayAccesses(arguments.buffers)
    with triton_internals.on_interpreted_access(stray.observe):
        yield stray


def build(entry: str, arguments: Arguments, arch: str) -> Iterator[list[CompiledKernel]]:
    """The kernels of one call, for each of `autotune`'s configurations in turn."""
    launcher = getattr(job.answer, entry)
    with triton_internals.around_compiling(job.compiling):
        yield from triton_internals.compile_variants(launcher, arguments.values, arch)
