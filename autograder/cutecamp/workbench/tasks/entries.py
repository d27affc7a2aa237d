"""Compiling a `@cute.jit` entry as the grader does, for whatever arguments a case has."""

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import cutlass
import cutlass.cute as cute
import torch
from cutlass.cute.runtime import make_ptr

from cutecamp.errors import Failure
from cutecamp.workbench.tasks import cases, loading
from cutecamp.workbench.tasks.loading import Unusable
from cutecamp.worker import job
from cutecamp.worker.tasks import cute_entry
from cutecamp_kernels.launch import ELEMENT_TYPES, TensorType

_ELEMENTS = ELEMENT_TYPES | {
    torch.float64: cutlass.Float64,
    torch.int16: cutlass.Int16,
    torch.int8: cutlass.Int8,
    torch.uint8: cutlass.Uint8,
    torch.uint16: cutlass.Uint16,
    torch.uint32: cutlass.Uint32,
    torch.uint64: cutlass.Uint64,
    torch.bool: cutlass.Uint8,
}

compiled_for = ""
"""What the last entry's compiler was told, in words."""
_needs_static: set[int] = set()
_adapters: dict[tuple[int, str], str] = {}


@dataclass(frozen=True)
class _Type(TensorType):
    fixed: tuple[tuple[int, ...], tuple[int, ...]] | None = None
    """The shape and the strides, if they are compiled in."""

    def pointer(self, address: int) -> cute.Pointer:
        space = cutlass.AddressSpace.gmem
        return make_ptr(_ELEMENTS[self.dtype], address, space, assumed_align=self.alignment)

    def tensor(self, pointer: cute.Pointer, shape: Any, strides: Any) -> cute.Tensor:
        if self.fixed is None:
            return super().tensor(pointer, shape, strides)
        return cute.make_tensor(pointer, cute.make_layout(self.fixed[0], stride=self.fixed[1]))


def bind(entry: Any, values: Sequence[Any]) -> Callable[..., None]:
    """Sizes are left to run time, unless the entry can't be compiled without them."""
    static = loading.options.get("static")
    if static is None and id(entry) not in _needs_static:
        try:
            return _bind(entry, values, static=False)
        except Exception as error:
            if isinstance(error, Failure):
                raise
            _needs_static.add(id(entry))
    return _bind(entry, values, static is None or bool(static))


def _bind(entry: Any, values: Sequence[Any], static: bool) -> Callable[..., None]:
    global compiled_for
    parameters = inspect.signature(entry).parameters
    names = cases.names(entry, len(values))
    types = {
        n: kind
        for n, (name, value) in enumerate(zip(names, values, strict=True))
        if (kind := _type(name, value, parameters.get(name), static))
    }
    constants = {n: value for n, value in enumerate(values) if n not in types}

    def adapter(*arguments: Any) -> None:
        *dynamic, stream = arguments
        merged = constants | dict(zip(types, dynamic, strict=True))
        ordered = [merged[n] for n in range(len(values))]
        if "stream" in parameters:
            entry(*ordered, stream=stream)
        else:
            entry(*ordered, *[stream] * takes_stream(entry, len(values)))

    # The grader compiles by name, and once for each name and types.
    name = _adapters.setdefault((id(entry), repr(constants)), f"__entry_{len(_adapters)}__")
    setattr(job.answer, name, adapter)
    try:
        compiled = cute_entry._compile(name, tuple(types.values()), "")
    except Failure as failure:
        raise Failure(str(failure).replace(f"`{name}`", "The `@cute.jit` entry")) from None
    compiled_for = _in_words(
        {names[n]: x for n, x in types.items() if isinstance(x, _Type)}, static
    )
    return lambda *given: compiled(*(_ranked(given[n]) for n in types))


def takes_stream(entry: Any, arguments: int) -> bool:
    parameters = list(inspect.signature(entry).parameters.values())
    return any(
        p.name == "stream"
        or p.kind == p.VAR_POSITIONAL
        or (n == arguments and p.default is p.empty)
        for n, p in enumerate(parameters)
    )


def _type(
    name: str, value: Any, parameter: inspect.Parameter | None, static: bool
) -> TensorType | type | None:
    """None for a constant of the compilation."""
    if not isinstance(value, torch.Tensor):
        if parameter and "Constexpr" in str(parameter.annotation):
            return None
        fits = type(value) is float or (type(value) is int and abs(value) < 2**31)
        return type(value) if fits else None
    if value.dtype not in _ELEMENTS:
        raise Unusable(f"`{name}` is {value.dtype}. Pass it as bytes, with `.view(torch.uint8)`.")
    value = _ranked(value)
    shape, strides = tuple(value.shape), value.stride()
    contiguous = max((mode for mode, stride in enumerate(strides) if stride == 1), default=None)
    steps = [s for mode, s in enumerate(strides) if mode != contiguous and shape[mode] > 1]
    steps += [int(value.storage_offset()), contiguous is None]
    most = max(loading.options.get("alignment", 16), value.itemsize)
    alignment = math.gcd(most, *(step * value.itemsize for step in steps))
    kind = _Type(value.dtype, value.ndim, contiguous, alignment)
    return replace(kind, fixed=(shape, strides)) if static else kind


def _ranked(value: Any) -> Any:
    """A tensor of no modes arrives as one of a single element."""
    return value.view(1) if isinstance(value, torch.Tensor) and not value.ndim else value


def _in_words(types: dict[str, _Type], static: bool) -> str:
    groups: dict[int, list[str]] = {}
    for name, kind in types.items():
        groups.setdefault(kind.alignment, []).append(f"`{name}`")
    aligned = [f"{', '.join(names)} aligned to {size} bytes" for size, names in groups.items()]
    return "; ".join([f"{'static' if static else 'dynamic'} shapes", *aligned])
