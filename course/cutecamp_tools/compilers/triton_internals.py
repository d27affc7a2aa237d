"""Compiling without a GPU, and hooks round launches. This reaches into Triton's internals."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from typing import Any
from unittest import mock

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import make_backend
from triton.runtime import cache, driver
from triton.runtime.autotuner import Autotuner
from triton.runtime.errors import OutOfResources
from triton.runtime.jit import JITFunction

from cutecamp_tools.compiled import CompiledKernel

Around = Callable[..., AbstractContextManager[Any]]


def compile_launch(
    launcher: Callable[..., Any], *arguments: Any, arch: str = "sm_90"
) -> CompiledKernel:
    """Call a launcher on CPU tensors, and compile its kernel for `arch` instead of running it."""
    kernels = next(compile_variants(launcher, arguments, arch))
    if len(kernels) != 1:
        raise ValueError(f"The launcher must launch one kernel, not {len(kernels)}.")
    return kernels[0]


def compile_variants(
    launcher: Callable[..., Any], arguments: Sequence[Any], arch: str
) -> Iterator[list[CompiledKernel]]:
    """The kernels that one call launches, for each of `autotune`'s configurations in turn."""
    if triton.knobs.runtime.interpret:
        raise RuntimeError("Triton is interpreting here. Begin the cell with `%%worker --compile`.")
    for index in itertools.count():
        kernels, count = _compile_variant(launcher, arguments, arch, index)
        yield kernels
        if index + 1 >= count:
            return


def warm_compiler() -> None:
    """Triton hashes its own libraries before it compiles anything, which takes a second."""
    cache.triton_key()
    make_backend(GPUTarget("cuda", 90, 32)).hash()


def first_configuration() -> AbstractContextManager[Any]:
    """Have `autotune` time nothing, and take the first configuration that fits."""
    return mock.patch.object(Autotuner, "run", _run_first_that_fits)


def rotate_configurations(values: Iterable[Any]) -> int:
    """Move the first configuration of each autotuned kernel here to the back. Returns how many
    the one with the most has."""
    tuners = [value for value in values if isinstance(value, Autotuner)]
    for tuner in tuners:
        tuner.configs = [*tuner.configs[1:], tuner.configs[0]]
    return max((len(tuner.configs) for tuner in tuners), default=1)


def run_every_configuration(tuner: Autotuner, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
    for config in _configurations(tuner, args, kwargs):
        _run_configuration(tuner, config, args, kwargs)


def never_autotune() -> None:
    """`first_configuration` for good: the interpreter has nothing to time with."""
    Autotuner.run = _run_first_that_fits


@contextmanager
def around_launches(around: Around) -> Iterator[None]:
    """Enter `around(arguments)` for each launch, and for each of the autotuner's trials."""
    with ExitStack() as stack:
        for owner, name in ((JITFunction, "run"), (Autotuner, "_bench")):
            stack.enter_context(_wrap(owner, name, lambda *a, **k: around((a[1:], k))))
        yield


@contextmanager
def around_compiling(around: Around) -> Iterator[None]:
    with (
        _wrap(JITFunction, "_do_compile", lambda *_, **__: around()),
        _wrap(Autotuner, "_bench", lambda *_, **__: around()),
    ):
        yield


class CompileOnlyDriver:
    """As much of a GPU as the compiler asks for."""

    def __init__(self, arch: str) -> None:
        self._capability = int(re.sub(r"\D", "", arch))

    def get_current_target(self) -> GPUTarget:
        return GPUTarget("cuda", self._capability, 32)

    def get_current_device(self) -> str:
        return f"sm_{self._capability}"  # Kernels are cached by device, so targets must differ.

    def get_current_stream(self, device: str) -> int:
        return 0


def _compile_variant(
    launcher: Callable[..., Any], arguments: Sequence[Any], arch: str, index: int
) -> tuple[list[CompiledKernel], int]:
    kernels: list[CompiledKernel] = []
    counts = [1]
    launch = JITFunction.run
    # A subclass that is active already may answer more of the launcher's questions.
    kind = (
        type(driver._active) if isinstance(driver._active, CompileOnlyDriver) else CompileOnlyDriver
    )

    def compile_only(function: JITFunction, *args: Any, **kwargs: Any) -> Any:
        kernel = launch(function, *args, **{**kwargs, "warmup": True})
        kernels.append(
            CompiledKernel(kernel.asm["ptx"], kernel.asm["cubin"], kernel.metadata.shared)
        )
        return kernel

    def choose(tuner: Autotuner, *args: Any, **kwargs: Any) -> Any:
        configs = _configurations(tuner, args, kwargs)
        counts.append(len(configs))
        return _run_configuration(tuner, configs[index % len(configs)], args, kwargs)

    with (
        mock.patch.object(driver, "_active", kind(arch)),
        mock.patch.object(JITFunction, "run", compile_only),
        mock.patch.object(Autotuner, "run", choose),
    ):
        launcher(*arguments)
    return kernels, max(counts)


def _run_first_that_fits(tuner: Autotuner, *args: Any, **kwargs: Any) -> Any:
    *others, last = _configurations(tuner, args, kwargs)
    for config in others:
        with suppress(OutOfResources):
            return _run_configuration(tuner, config, args, kwargs)
    return _run_configuration(tuner, last, args, kwargs)


def _configurations(tuner: Autotuner, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
    tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
    return list(tuner.prune_configs(kwargs))


def _run_configuration(
    tuner: Autotuner, config: triton.Config, args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    tuner.best_config = config
    if config.pre_hook:
        config.pre_hook({**tuner.nargs, **kwargs, **config.all_kwargs()})
    return tuner.fn.run(*args, **kwargs, **config.all_kwargs())


def _wrap(owner: type, name: str, around: Around) -> AbstractContextManager[Any]:
    original = getattr(owner, name)

    def wrapped(*args: Any, **kwargs: Any) -> Any:
        with around(*args, **kwargs):
            return original(*args, **kwargs)

    return mock.patch.object(owner, name, wrapped)
