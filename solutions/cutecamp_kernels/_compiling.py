"""Using the DSL's compiler: one thread at a time, and for the right GPU."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from typing import Any, TypeVar

import cutlass
import cutlass.cute as cute
import torch
from cutlass.cutlass_dsl import CuTeDSL

_Function = TypeVar("_Function", bound=Callable[..., Any])

_LOCK = threading.RLock()
"""The DSL keeps the program that it is tracing in one object for the whole process."""
_CHOOSES_REMAINDER = tuple(map(int, cutlass.__version__.split(".")[:2])) >= (4, 9)


@cache
def capability(device: int) -> tuple[int, int]:
    gpu = torch.cuda.get_device_properties(device)
    return gpu.major, gpu.minor


@cache
def multiprocessors(device: int) -> int:
    return int(torch.cuda.get_device_properties(device).multi_processor_count)


def architecture(device: int) -> str:
    major, minor = capability(device)
    return f"sm_{major}{minor}{'a' if major >= 9 else ''}"


@contextmanager
def compiler(device: int | None) -> Iterator[None]:
    """Have the DSL to oneself, set up for this GPU. With None it keeps its own setting.

    `--gpu-arch` is not enough. The DSL takes device 0's architecture for the machine's, and code
    for any other it compiles but will not run.
    """
    with _LOCK:
        if device is None:
            yield
            return
        settings = CuTeDSL._get_dsl().envar
        before, settings.arch = settings.arch, architecture(device)
        try:
            yield
        finally:
            settings.arch = before


def compile_jit(function: Any, *arguments: Any, options: str) -> Any:
    """`cute.compile`, with `%` as every DSL before 4.9 has it. Later ones warn unless told."""
    if _CHOOSES_REMAINDER and "--divmod-semantics" not in options:
        options += " --divmod-semantics=legacy"
    return cute.compile(function, *arguments, options=options)


def traced_a_kernel() -> bool:
    """Whether the program that is being traced has launched one so far."""
    return bool(CuTeDSL._get_dsl().num_kernels)


def once(build: _Function) -> _Function:
    """Like `functools.cache`, but threads that ask at the same time wait for one result."""
    results = cache(build)

    @cache
    @wraps(build)
    def shared(*key: Any) -> Any:
        with _LOCK:
            return results(*key)

    return shared  # type: ignore[return-value]
