"""Calling the user's `kernel`, or a rival, on PyTorch tensors, whichever kind of function it is."""

import inspect
import re
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from cutecamp.errors import Failure, NotMeasured
from cutecamp.workbench.reports import counted
from cutecamp.workbench.tasks import cases, loading
from cutecamp.workbench.tasks.cases import Solved
from cutecamp.workbench.tasks.loading import Unusable
from cutecamp.worker import job, tracebacks

_NO_GPU = re.compile(
    r"cudaError(InsufficientDriver|NoDevice)|CUDA_ERROR_(NO_DEVICE|NOT_INITIALIZED)"
    r"|device_type|launches a kernel, so its tensors"
)
_WANTS_GPU = re.compile(r"is_cuda|(CUDA|GPU) (device|tensor)|on (cuda|(a|the|one) GPU)", re.I)


class NeedsGpu(NotMeasured):
    """A plain function got as far as launching what the DSL had compiled for it."""


def is_entry(function: Any) -> bool:
    """Whether it is `@cute.jit`, or an object whose `__call__` is."""
    return _decorated_as(function) == "jit"


def takes(function: Any, how_many: int) -> bool:
    """Whether it can be called with so many arguments, and a stream if it is an entry."""
    try:
        signature = inspect.signature(function)
    except ValueError:  # One of PyTorch's own.
        return True
    ways: list[tuple[int, dict[str, None]]] = [(how_many, {})]
    if is_entry(function):
        named = "stream" in signature.parameters
        ways = [(how_many, {"stream": None})] if named else [(how_many + 1, {}), *ways]
    return any(_binds(signature, *way) for way in ways)


def require_fit(name: str, function: Any, solved: Solved) -> None:
    if inspect.isclass(function):
        made = f"{name} = {function.__name__}(…)"
        raise Unusable(f"`{name}` is a class. Make an object of it, as in `{made}`.")
    if _decorated_as(function) == "kernel":
        raise Unusable(f"`{name}` is a `@cute.kernel`. Name the `@cute.jit` that launches it so.")
    if type(function).__module__.startswith("triton."):
        raise Unusable(
            f"`{name}` is a `@triton.jit` function, which needs a grid. Rename it, and let "
            f"`{name}(*inputs, *outputs)` be a plain function that launches it."
        )
    inputs, outputs = len(solved.inputs), len(solved.outputs)
    if takes(function, inputs + outputs):
        return
    parameters = ", ".join(inspect.signature(function).parameters)
    lines = [
        f"`{name}({parameters})` can't be called with the case's {counted(inputs, 'input')}, then "
        f"the {counted(outputs, 'output')} that `reference` returns"
        f"{', then the stream' * is_entry(function)}."
    ]
    if solved.in_place:
        changed = " and ".join(f"`{cases.names(function, inputs)[n]}`" for n in solved.in_place)
        lines.append(f"`reference` changes {changed} in place, so that is passed only once.")
    elif takes(function, inputs):
        lines.append(
            "The workbench allocates the outputs: take them as arguments, and write to them. If "
            "the kernel works in place, have `reference` do so too, as in `x.add_(y)`."
        )
    raise Unusable("\n".join(lines))


def bind(function: Any, values: Sequence[Any]) -> Callable[..., Any]:
    """Something to call with arguments like these. An entry is compiled now."""
    if not is_entry(function):
        return function  # type: ignore[no-any-return]
    from cutecamp.workbench.tasks import entries

    return entries.bind(function, values)


@contextmanager
def launching(tune: bool) -> Iterator[None]:
    """Unless `tune`, `autotune` takes its first configuration that fits."""
    with ExitStack() as stack:
        if "triton" in sys.modules:
            from cutecamp_tools.compilers import triton_internals

            stack.enter_context(triton_internals.around_compiling(job.compiling))
            if not tune:
                stack.enter_context(triton_internals.first_configuration())
        try:
            yield
        except Exception as error:
            if loading.device != "cpu" or isinstance(error, Failure | NotMeasured):
                raise
            if _NO_GPU.search(str(error)):
                raise NeedsGpu("It compiles, but its launch needs a GPU.") from None
            # Only the user's own files are told that a CPU tensor is on a GPU.
            last = traceback.extract_tb(error.__traceback__)[-1]
            if last.filename not in job.labels and _WANTS_GPU.search(f"{error} {last.line}"):
                words = tracebacks.describe(error, job.labels, advise=False)
                raise NotMeasured(f"It calls a library that needs a GPU. {words}") from None
            raise


def tuners() -> list[Any]:
    """The user's `triton.autotune` kernels, under any other decorators."""
    if (module := sys.modules.get("triton.runtime.autotuner")) is None:
        return []
    found = {}
    for value in (value for own in loading.modules for value in vars(own).values()):
        while isinstance(value, module.Heuristics):
            value = value.fn
        if isinstance(value, module.Autotuner):
            found[id(value)] = value
    return list(found.values())


def configurations() -> int:
    return max((len(tuner.configs) for tuner in tuners()), default=1)


def put_first(index: int) -> None:
    """Have each autotuned kernel try this configuration before its others."""
    for tuner in tuners():
        listed = vars(tuner).setdefault("as_listed", list(tuner.configs))
        tuner.configs = [*listed[index % len(listed) :], *listed[: index % len(listed)]]


def configuration() -> str:
    """What the autotuned kernels last ran with. It is forgotten, so ask once for each call."""
    parts = []
    for tuner in tuners():
        if config := vars(tuner).pop("best_config", None):
            chosen = config.kwargs | {
                "num_warps": config.num_warps,
                "num_stages": config.num_stages,
            }
            parts.append(", ".join(f"{name}={value}" for name, value in chosen.items()))
    return "; ".join(parts)


def _binds(signature: inspect.Signature, how_many: int, keywords: dict[str, None]) -> bool:
    try:
        signature.bind(*[None] * how_many, **keywords)
    except TypeError:
        return False
    return True


def _decorated_as(function: Any) -> str | None:
    while isinstance(function, partial):
        function = function.func
    kinds = (getattr(x, "_decorator_kind", None) for x in (function, type(function).__call__))
    return next(filter(None, kinds), None)
