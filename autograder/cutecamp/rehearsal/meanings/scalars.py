"""Who a thread is, arithmetic, and what the lanes of a warp pass to each other."""

import builtins
import functools
import math
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import cutlass
import cutlass.cute as cute
import numpy as np
from cutlass import Boolean
from cutlass.cute import arch

from cutecamp.rehearsal.findings import NotFollowed
from cutecamp.rehearsal.machine.threads import WARP, now
from cutecamp.rehearsal.meanings.table import means
from cutecamp.rehearsal.values.layouts import Layout, Swizzled, size_of
from cutecamp.rehearsal.values.numbers import (
    Data,
    Int,
    choose,
    data,
    function,
    integer,
    lanes_of,
    power,
    uniform,
)
from cutecamp.rehearsal.values.questions import Static, ask
from cutecamp.rehearsal.values.tensors import Pointer, Tensor


@dataclass(frozen=True)
class Loop:
    """A loop that is made at run time, so that its bounds may differ from lane to lane."""

    start: Any
    stop: Any
    step: Any

    def __iter__(self) -> Iterator[Int]:
        return map(Int, range(uniform(self.start), uniform(self.stop), uniform(self.step)))


@means(cutlass.range)
def run_time_loop(*bounds: Any, **_: Any) -> Loop:
    return Loop(*{1: (0, *bounds, 1), 2: (*bounds, 1)}.get(len(bounds), bounds))


means(cutlass.range_constexpr)(range)
means(cutlass.const_expr, cute.assume)(lambda value, *_, **__: value)
means(cutlass.select_, cute.where)(
    lambda cond, if_value, else_value: choose(cond, if_value, else_value)
)


@means(
    builtins.print,
    cute.printf,
    cute.print_tensor,
    cute.prefetch,
    cute.nvgpu.cpasync.prefetch_descriptor,
    arch.mbarrier_init_fence,
    arch.sync_warp,
    arch.fence_acq_rel_cta,
    arch.fence_acq_rel_cluster,
    arch.fence_acq_rel_gpu,
    arch.griddepcontrol_wait,
    arch.griddepcontrol_launch_dependents,
)
def _nothing(*_: Any, **__: Any) -> None:
    """These move no data, and order nothing between warps."""


def _ints(values: Any) -> tuple[Int, ...]:
    return tuple(map(integer, values))


@means(arch.thread_idx)
def _thread_idx() -> tuple[Int, ...]:
    team = now.team
    if "thread" not in team.notes:
        team.notes["thread"] = _ints(np.unravel_index(team.threads, team.block.grid.block, "F"))
    found: tuple[Int, ...] = team.notes["thread"]
    return found


def _in_clusters(operation: Callable[[int, int], int], sizes: Any) -> tuple[Int, ...]:
    return _ints(map(operation, sizes, now.team.block.grid.cluster))


means(arch.lane_idx)(lambda: Int(now.team.threads % WARP))
means(arch.warp_idx)(lambda: integer(now.team.threads // WARP))
means(arch.block_idx)(lambda: _ints(now.team.block.index))
means(arch.block_dim)(lambda: _ints(now.team.block.grid.block))
means(arch.grid_dim)(lambda: _ints(now.team.block.grid.shape))
means(arch.cluster_idx)(lambda: _in_clusters(operator.floordiv, now.team.block.index))
means(arch.cluster_dim)(lambda: _in_clusters(operator.floordiv, now.team.block.grid.shape))
means(arch.block_in_cluster_idx)(lambda: _in_clusters(operator.mod, now.team.block.index))
means(arch.block_in_cluster_dim)(lambda: _ints(now.team.block.grid.cluster))
means(arch.block_idx_in_cluster)(lambda: Int(now.team.block.rank))
means(arch.cluster_size)(lambda: Int(len(now.team.block.cluster)))


@means(arch.elect_one)
@contextmanager
def elect_one() -> Iterator[None]:
    elected = np.zeros(now.team.lanes, bool)
    elected[[lanes[0] for _, lanes in now.team.active()]] = True
    with now.team.only(elected):
        yield


def _from_lanes(value: Any, source: Callable[[Any], Any]) -> Any:
    """Each lane gets the value of the lane of its warp that `source` names."""
    lanes = np.arange(now.team.lanes)
    others = lanes // WARP * WARP + source(lanes % WARP) % WARP
    if isinstance(value, Data):
        return (
            Data(value.cells[others], value.dtype, value.shape) if value.cells[1:].size else value
        )
    if isinstance(value, Int) and isinstance(value.lanes, np.ndarray):
        return integer(value.lanes[others], value.dtype)
    return value


def _shuffle(source: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def shuffle(value: Any, offset: Any, mask: Any = -1, mask_and_clamp: Any = 31) -> Any:
        if uniform(mask_and_clamp) != 31:
            raise NotFollowed("a shuffle within part of a warp")
        return _from_lanes(value, lambda lane: source(lane, lanes_of(offset)))

    return shuffle


_butterfly = means(arch.shuffle_sync_bfly)(_shuffle(operator.xor))
means(arch.shuffle_sync)(_shuffle(lambda lane, offset: offset + 0 * lane))
means(arch.shuffle_sync_down)(
    _shuffle(lambda lane, by: np.where(lane + by < WARP, lane + by, lane))
)
means(arch.make_warp_uniform)(lambda value: _from_lanes(value, np.zeros_like))


@means(arch.warp_reduction)
def _warp_reduction(val: Any, op: Any, threads_in_group: int = WARP) -> Any:
    while threads_in_group := threads_in_group // 2:
        val = now.team.call(op, val, _butterfly(val, threads_in_group))
    return val


def _extreme(kind: str) -> Callable[..., Any]:
    def extreme(*values: Any, **named: Any) -> Any:
        values = tuple(values[0]) if len(values) == 1 else values
        if not any(isinstance(value, Int | Data) for value in values):
            return getattr(builtins, kind)(values, key=named.get("key"))
        if any(isinstance(value, Data | float) for value in values):
            return functools.reduce(functools.partial(function, kind), values)
        first = operator.lt if kind == "min" else operator.gt
        return functools.reduce(lambda a, b: choose(first(a, b), a, b), values)

    return extreme


means(builtins.min, cutlass.min, cute.math.min, arch.fmin)(_extreme("min"))
_maximum = means(builtins.max, cutlass.max, cute.math.max, arch.fmax)(_extreme("max"))
means(arch.warp_reduction_sum)(functools.partial(_warp_reduction, op=operator.add))
means(arch.warp_reduction_max)(functools.partial(_warp_reduction, op=_maximum))


def _named(kind: str) -> Callable[..., Data]:
    return lambda x, *_, **__: function(kind, x)


for _name in ("sqrt", "exp", "exp2", "log", "log2", "tanh", "erf"):
    means(getattr(cute.math, _name))(_named(_name))
means(cute.math.rsqrt)(lambda x, *_, **__: power(x, -0.5))
means(cute.math.rcp, arch.rcp_approx)(_named("inverse"))
means(cute.math.abs, cute.math.absf)(lambda x, **_: abs(x))
means(cute.math.fma)(lambda a, b, c, **_: a * b + c)
means(cutlass.and_)(lambda *flags: functools.reduce(operator.and_, flags))
means(cutlass.or_)(lambda *flags: functools.reduce(operator.or_, flags))
means(cutlass.not_)(lambda flag: flag == 0)


@means(cute.full)
def _full(shape: Any, fill_value: Any, dtype: Any) -> Data:
    if not dtype.is_float:
        raise NotFollowed("a vector of integers")
    return Data(data(fill_value).cells, dtype).broadcast_to(shape)


@means(cute.full_like)
def _full_like(a: Any, fill_value: Any, dtype: Any = None) -> Data:
    return _full(a.shape, fill_value, dtype or a.dtype)


means(cute.zeros_like)(lambda a, dtype=None: _full_like(a, 0.0, dtype))
means(cute.ones_like)(lambda a, dtype=None: _full_like(a, 1.0, dtype))


@means(cute.ceil_div)
def _ceil_div(input: Any, tiler: Any) -> Any:
    if all(isinstance(x, int | Int) for x in (input, tiler)):
        total = input + tiler - 1
        return (total - total % tiler) // tiler
    return ask(cute.ceil_div, input, tiler)


@means(cute.elem_less)
def _elem_less(lhs: Any, rhs: Any) -> Any:
    if isinstance(lhs, tuple) and isinstance(rhs, tuple) and len(lhs) == len(rhs):
        flags = functools.reduce(operator.and_, (x.lanes for x in map(_elem_less, lhs, rhs)))
        return Int(flags, Boolean)
    return Int(1 * (lanes_of(lhs) < lanes_of(rhs)), Boolean)


@means(cute.size)
def _size(value: Any, mode: Any = ()) -> Any:
    if isinstance(value, Static):
        return ask(cute.size, value, mode=list(mode))
    shape = getattr(value, "shape", value)
    for index in mode:
        shape = shape[index] if isinstance(shape, tuple) else shape
    return _product(shape)


def _product(shape: Any) -> Any:
    return math.prod(map(_product, shape)) if isinstance(shape, tuple) else shape


@means(cute.product_each)
def _product_each(shape: Any) -> tuple[int, ...]:
    return tuple(map(size_of, shape if isinstance(shape, tuple) else (shape,)))


_KINDS = {
    Tensor: cute.Tensor,
    Pointer: cute.Pointer,
    Layout: cute.Layout,
    Swizzled: cute.ComposedLayout,
}


@means(builtins.isinstance)
def _isinstance(value: Any, kinds: Any) -> bool:
    if isinstance(value, Data) and value.shape is not None:
        return issubclass(cute.TensorSSA, kinds)
    if isinstance(value, Int | Data):
        return issubclass(value.dtype, kinds)
    if type(value) in _KINDS:
        return issubclass(_KINDS[type(value)], kinds)
    return isinstance(value.real if isinstance(value, Static) else value, kinds)


@means(builtins.type)
def _type(value: Any) -> Any:
    scalar = isinstance(value, Int) or (isinstance(value, Data) and value.shape is None)
    return value.dtype if scalar else type(value)


def _followed(function: Any) -> Callable[..., Any]:
    return functools.partial(now.team.call, function)


means(builtins.map)(lambda function, *items: map(_followed(function), *items))
means(functools.reduce)(lambda function, *rest: functools.reduce(_followed(function), *rest))
