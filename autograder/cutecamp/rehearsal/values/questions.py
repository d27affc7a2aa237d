"""Layout questions, put to the real DSL with constants for arguments, and remembered."""

import enum
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import cutlass
import cutlass.cute as cute
import numpy as np
from cutlass._mlir import ir
from cutlass.cutlass_dsl import CuTeDSL

from cutecamp.rehearsal.findings import NotFollowed
from cutecamp.rehearsal.machine.memory import Global
from cutecamp.rehearsal.machine.threads import WARP, now
from cutecamp.rehearsal.values.layouts import Layout, Swizzle, Swizzled, leaves
from cutecamp.rehearsal.values.numbers import Data, Int, agreed, convert
from cutecamp.rehearsal.values.tensors import RADIX, Coordinates, Pointer, Tensor

_answers: dict[Any, Any] = {}


class Static:
    """One of the DSL's compile-time objects, such as an atom. Only the DSL looks inside it."""

    def __init__(self, real: Any) -> None:
        self.real = real


@cache
def _scratch() -> tuple[Any, Any]:
    context = ir.Context()
    context.enable_multithreading(False)
    with context, ir.Location.unknown():
        return context, ir.Module.create()


@contextmanager
def _tracing() -> Iterator[None]:
    """Only here can the DSL build anything, so no call to it can pass unnoticed elsewhere."""
    context, module = _scratch()
    settings = CuTeDSL._get_dsl().envar
    # The DSL refuses Hopper's atoms unless that is its target, whatever card this machine has.
    target, settings.arch = settings.arch, "sm_90a"
    try:
        with context, ir.Location.unknown(), ir.InsertionPoint(module.body):
            yield
    finally:
        settings.arch = target


def ask(function: Callable[..., Any], *arguments: Any, **named: Any) -> Any:
    """A tensor goes in as its layout alone, and comes out as (offset, layout)."""
    key = function, _key(arguments), _key(tuple(named.items()))
    if key not in _answers:
        with _tracing():
            result = function(*_real(arguments), **{k: _real(v) for k, v in named.items()})
            _answers[key] = _plain(result)
    return _answers[key]


def ask_view(function: Callable[..., Any], tensor: Tensor, *arguments: Any, **named: Any) -> Tensor:
    """`function(tensor, ...)`, where that is another view of the same memory."""
    return _view(tensor, *ask(function, tensor, *arguments, **named))


def ask_by_thread(
    function: Callable[..., Any], tensor: Tensor, thread: Any, *arguments: Any
) -> Tensor:
    """`function(tensor, thread, ...)` for each lane's own `thread`."""

    def at(one: int) -> tuple[int, Layout]:
        found: tuple[int, Layout] = ask(function, tensor, one, *arguments)
        return found

    if not isinstance(thread, np.ndarray):
        return _view(tensor, *at(int(thread)))
    key = function, _key((tensor, arguments)), thread.tobytes()
    if key not in _answers:
        _answers[key] = _offsets(lambda one: at(one)[0], thread)
    return _view(tensor, _answers[key], at(0)[1])


def _offsets(at: Callable[[int], int], thread: Any) -> Any:
    """Nearly always each bit of the lane adds its own part, which saves most of the questions."""
    lanes = np.arange(WARP)
    within: Any = sum((lanes >> bit & 1) * (at(1 << bit) - at(0)) for bit in range(5))
    warps, which = np.unique(thread // WARP, return_inverse=True)
    guess = np.array([at(int(warp) * WARP) for warp in warps])[which] + within[thread % WARP]
    samples = [len(thread) - 1, *(i % len(thread) for i in (15, 27, 54, 93))]
    if all(at(int(thread[i])) == guess[i] for i in samples):
        return guess
    return np.array([at(int(one)) for one in thread])


def _view(tensor: Tensor, offset: Any, layout: Layout) -> Tensor:
    view = tensor.view(offset, layout)
    if isinstance(tensor.memory, Global | Coordinates) and not tensor.guessed:
        view.guessed = 1 in leaves(layout.shape)
    return view


def _key(value: Any) -> Any:
    kind = type(value)
    if kind is tuple or kind is list:
        return kind, *map(_key, value)
    if kind is Int:
        return agreed(value.lanes)
    if kind is Tensor:
        return value.layout, value.memory if isinstance(value.memory, Coordinates) else None
    if kind is Data or kind is Pointer:
        raise NotFollowed("this call of the DSL's")
    if isinstance(value, Static):
        return id(value.real)
    return (kind, value) if kind is bool or kind is float else value


def _real(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return (list if isinstance(value, list) else tuple)(map(_real, value))
    if isinstance(value, Int):
        return agreed(value.lanes)
    if isinstance(value, Static):
        return value.real
    if isinstance(value, Layout):
        if max(map(abs, leaves(value.stride)), default=0) >= 2**28:
            raise NotFollowed("arithmetic on the layout of a tensor of coordinates")
        return cute.make_layout(value.shape, stride=value.stride)
    if isinstance(value, Swizzle):
        return cute.make_swizzle(value.num_bits, value.num_base, value.num_shift)
    if isinstance(value, Swizzled):
        return cute.make_composed_layout(_real(value.inner), value.offset, _real(value.outer))
    if not isinstance(value, Tensor):
        return value
    space = value.memory
    if not isinstance(space, Coordinates) or not space.rank:
        return cute.make_tensor(0, _real(value.layout))
    layout = cute.make_layout(value.shape, stride=_basis(value.stride, space))
    return cute.make_tensor((0,) * space.rank, layout)


def _basis(stride: Any, space: Coordinates) -> Any:
    if isinstance(stride, tuple):
        return tuple(_basis(part, space) for part in stride)
    steps = [cute.ScaledBasis(x, [mode]) for mode, x in enumerate(space.unpack(stride)) if x]
    if len(steps) > 1:
        raise NotFollowed("a diagonal of a tensor of coordinates")
    return steps[0] if steps else 0


def _stride(real: Any) -> Any:
    if isinstance(real, tuple):
        return tuple(map(_stride, real))
    if isinstance(real, cute.ScaledBasis):
        [mode] = real.mode
        return _plain(real.value) * RADIX**mode
    return _plain(real)


def _plain(real: Any) -> Any:
    if real is None or isinstance(real, int | float | str | type | enum.Enum):
        return real
    if isinstance(real, tuple | list):
        return tuple(map(_plain, real))
    if isinstance(real, cutlass.Numeric) and isinstance(real.value, int | float):
        return real.value if not real.dtype.is_float else float(real.value)
    if isinstance(real, cute.Tensor):
        start = real.iterator
        digits = leaves(start) if isinstance(start, tuple | int) else [0]
        return sum(_plain(x) * RADIX**i for i, x in enumerate(digits)), _plain(real.layout)
    if isinstance(real, cute.ComposedLayout):
        if not isinstance(real.inner, cute.Swizzle) or real.offset != 0:
            raise NotFollowed("a composed layout that is not a plain swizzle")
        return Swizzled(_plain(real.inner), 0, _plain(real.outer))
    if isinstance(real, cute.Layout):
        return Layout(_plain(real.shape), _stride(real.stride))
    if isinstance(real, cute.Swizzle):
        return Swizzle(real.num_bits, real.num_base, real.num_shift)
    if isinstance(real, cutlass.Numeric | ir.Value | cute.Pointer):
        raise NotFollowed("this call of the DSL's")
    return Static(real)


def adopt(value: Any) -> Any:
    """A constant that the answer made when it was loaded, such as `Int32(0)`."""
    if isinstance(value, cutlass.Numeric):
        now.spend(1)
        return convert(value.value, type(value))
    return value
