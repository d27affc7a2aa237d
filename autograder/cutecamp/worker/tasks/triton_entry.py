"""Running and compiling a Triton answer: a kernel and its plain Python launcher."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from cutecamp.worker import job
from cutecamp.worker.interpreter import execution
from cutecamp.worker.interpreter.inspection import Inspection, compiler
from cutecamp.worker.tasks.own_work import OwnWork
from cutecamp.worker.tasks.tensors import Arguments
from cutecamp_tools.compiled import CompiledKernel
from cutecamp_tools.compilers import triton_internals


def interpret_every_launch() -> None:
    execution.install()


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


def inspected(
    arguments: Arguments, zeroed: Sequence[str] = ()
) -> AbstractContextManager[Inspection]:
    """Inside, each launch is compiled before it is interpreted, and watched."""
    return Inspection(arguments.buffers, zeroed).active()


def finish_compiling() -> None:
    compiler.finish()


def build(entry: str, arguments: Arguments, arch: str) -> Iterator[list[CompiledKernel]]:
    """The kernels of one call, for each of `autotune`'s configurations in turn."""
    launcher = getattr(job.answer, entry)
    with triton_internals.around_compiling(job.compiling):
        yield from triton_internals.compile_variants(launcher, arguments.values, arch)
