"""Running and compiling a CuTe DSL answer: a `@cute.jit` entry that takes tensors and a stream."""

import pkgutil
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

from cutlass._mlir_helpers.op import set_verify_trace

from cutecamp.errors import Failure
from cutecamp.worker import job, tracebacks
from cutecamp.worker.tasks.tensors import Arguments, Buffer
from cutecamp_kernels.launch import CompiledEntry, TensorType
from cutecamp_tools.compiled import CompiledKernel

OWN_COMPILER = "(options)"
"""Ends an entry that calls `cute.compile` itself, and returns a function of PyTorch tensors."""


def bind(entry: str, arguments: Arguments, tune: bool) -> Callable[..., None]:
    """One compilation serves every call with the same types, whatever the sizes."""
    if entry.endswith(OWN_COMPILER):
        return compiled_by_answer(entry, "")  # type: ignore[no-any-return]
    return _compile(entry, _types(arguments), "")


def build(entry: str, arguments: Arguments, arch: str) -> Iterator[list[CompiledKernel]]:
    options = f"--gpu-arch {arch} --keep-ptx --keep-cubin --dump-dir {Path.cwd()}"
    if entry.endswith(OWN_COMPILER):
        compiled = compiled_by_answer(entry, options)
        if not (compiled.__ptx__ and compiled.__cubin__):
            raise Failure(
                f"`{entry}` kept no code. Add the `options` that it is given to your own, and "
                "pass them all to `cute.compile`."
            )
    else:
        compiled = _compile(entry, _types(arguments), options).compiled
    yield [CompiledKernel(compiled.__ptx__, compiled.__cubin__)]


@cache
def compiled_by_answer(entry: str, options: str) -> Any:
    with job.compiling():
        compiled = getattr(job.answer, entry.removesuffix(OWN_COMPILER))(options)
    if not hasattr(compiled, "kernel_info"):
        raise Failure(f"`{entry}` must return what `cute.compile` returns, not {compiled!r}.")
    if not compiled.kernel_info:
        raise Failure(
            f"What `{entry}` compiles launches no kernel. Calling a `@cute.kernel` only prepares "
            "it: `.launch(...)` on the result starts it."
        )
    return compiled


@cache
def _compile(entry: str, types: tuple[TensorType | type, ...], options: str) -> CompiledEntry:
    with job.compiling():
        try:
            compiled = CompiledEntry(_entry(entry), types, options)
        except Exception as error:
            if not tracebacks.places(error, job.labels):
                _raise_with_lines(entry, types, options)
            raise
    if not compiled.compiled.kernel_info:
        raise Failure(
            f"`{entry}` launches no kernel. Calling a `@cute.kernel` only prepares it: "
            "`.launch(...)` on the result starts it."
        )
    return compiled


def _raise_with_lines(entry: str, types: tuple[TensorType | type, ...], options: str) -> None:
    """An error found after tracing names no line, unless the DSL is asked to keep track of them.

    That is slow, so it is asked only once the answer has failed.
    """
    set_verify_trace(True)
    try:
        CompiledEntry(_entry(entry), types, f"{options} --generate-line-info")
    except Exception as error:
        if tracebacks.places(error, job.labels):
            raise


def _entry(name: str) -> Any:
    """The answer's own, or a given `module:function` that takes the whole answer first."""
    if ":" in name:
        return partial(pkgutil.resolve_name(name), job.answer)
    return getattr(job.answer, name)


def _types(arguments: Arguments) -> tuple[TensorType | type, ...]:
    return tuple(
        _tensor_type(item) if isinstance(item, Buffer) else type(item) for item in arguments.items
    )


def _tensor_type(buffer: Buffer) -> TensorType:
    view = buffer.view
    if buffer.alignment is None:
        return TensorType(view.dtype, view.ndim, None, view.itemsize)
    return TensorType(view.dtype, view.ndim, view.stride().index(1), buffer.alignment)
