"""Making tensors, and cutting them up."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import cutlass
import cutlass.cute as cute
from cutlass.memory import SmemAllocator
from cutlass.tensor_utils import LayoutEnum

from cutecamp.rehearsal.findings import NotFollowed
from cutecamp.rehearsal.machine.memory import Shared
from cutecamp.rehearsal.machine.threads import now
from cutecamp.rehearsal.meanings.table import MEANINGS, means, method
from cutecamp.rehearsal.values.layouts import Layout, Swizzle, Swizzled, leaves, size_of
from cutecamp.rehearsal.values.numbers import Int, integer, raw
from cutecamp.rehearsal.values.questions import Static, ask, ask_by_thread, ask_view
from cutecamp.rehearsal.values.tensors import (
    Coordinates,
    Pointer,
    Tensor,
    identity,
    plain,
    recast,
    registers,
)


def _as_layout(value: Any) -> Any:
    return value if isinstance(value, Layout | Swizzled) else Layout.compact(plain(value))


@means(cute.make_layout)
def _make_layout(shape: Any, *, stride: Any = None) -> Any:
    return _as_layout(shape) if stride is None else Layout(plain(shape), plain(stride))


@means(cute.make_tensor)
def _make_tensor(iterator: Pointer, layout: Any) -> Tensor:
    layout = _as_layout(layout)
    if isinstance(layout, Swizzled):
        if iterator.swizzle:
            raise NotFollowed("a swizzle of a swizzle")
        to_bytes = (iterator.dtype.width // 8).bit_length() - 1
        swizzle = replace(layout.inner, num_base=layout.inner.num_base + to_bytes)
        iterator, layout = replace(iterator, swizzle=swizzle), layout.outer
    return Tensor(iterator.moved(0), layout)


means(cute.make_identity_tensor)(lambda shape: identity(plain(shape)))


@means(cute.make_rmem_tensor)
def _make_rmem_tensor(layout_or_shape: Any, dtype: Any) -> Tensor:
    return registers(_as_layout(layout_or_shape), dtype)


def _on_memory(function: Any, layout: Layout, dtype: Any, *before: Any) -> Any:
    """For the questions that the DSL answers only of a tensor that has a pointer."""
    pointer = cute.make_ptr(dtype, 0, cutlass.AddressSpace.smem, assumed_align=1024)
    return function(*before, cute.make_tensor(pointer, layout))


def _like(function: Any) -> Callable[..., Any]:
    def like(src: Any, dtype: Any = None) -> Any:
        if isinstance(src, Layout):
            return ask(function, src)
        if not isinstance(src, Tensor) or isinstance(src.memory, Coordinates):
            return registers(Layout.compact(src.shape), dtype or src.dtype)
        return registers(ask(_on_memory, function, src.layout, src.dtype)[1], dtype or src.dtype)

    return like


means(cute.make_rmem_tensor_like)(_like(cute.make_rmem_tensor_like))
means(cute.make_fragment_like)(_like(cute.make_fragment_like))


@means(LayoutEnum.from_tensor)
def _from_tensor(tensor: Tensor) -> Any:
    return ask(_on_memory, LayoutEnum.from_tensor, tensor.layout, cutlass.Float16)


@means(cute.recast_ptr)
def _recast_ptr(ptr: Pointer, swizzle_: Swizzle | None = None, dtype: Any = None) -> Pointer:
    return replace(recast(ptr, dtype or ptr.dtype), swizzle=swizzle_)


@means(cute.recast_tensor)
def _recast_tensor(src: Tensor, dtype: Any) -> Tensor:
    layout = ask(cute.recast_layout, dtype.width, src.dtype.width, src.layout)
    return Tensor(recast(src.iterator, dtype), layout)


@means(SmemAllocator)
class _Allocator:
    def allocate(self, size_or_type: Any, byte_alignment: int = 1) -> Pointer:
        if not isinstance(size_or_type, int):
            raise NotFollowed("shared memory laid out by a `cute.struct`")
        return self._pointer(size_or_type, cutlass.Int8, untyped=True)

    def allocate_array(self, element_type: Any, num_elems: int = 1, byte_alignment: int = 1) -> Any:
        return self._pointer(num_elems, element_type)

    def allocate_tensor(
        self, element_type: Any, layout: Any, byte_alignment: int = 1, swizzle: Any = None
    ) -> Tensor:
        layout = _as_layout(layout)
        size = int(getattr(layout, "outer", layout).offsets().max()) + 1
        return _make_tensor(replace(self._pointer(size, element_type), swizzle=swizzle), layout)

    def _pointer(self, size: int, dtype: Any, untyped: bool = False) -> Pointer:
        """Teams that come to the same call by the same way get the same memory."""
        team, path = now.team, tuple(now.team.path)
        team.notes[path] = team.notes.get(path, 0) + 1
        key, memories = (path, team.notes[path]), team.block.memories
        if key not in memories:
            memories[key] = Shared(size, dtype, team.block, key)
            memories[key].untyped = untyped
        return Pointer(memories[key], 0, dtype)


def _divided(layout: Layout, tiler: Any) -> tuple[list[Layout], list[Layout]] | None:
    """(tile's modes, the rest), if flat modes are cut into boxes.

    The DSL would give a stride of 0 to a mode that has one tile here. In a kernel it cannot know
    that, and a block whose tile lies past the edge depends on the true stride.
    """
    modes = layout.modes()
    if isinstance(tiler, Layout) and tiler.stride == 1:
        tiler = tiler.shape
    boxes = tiler if isinstance(tiler, tuple) else (tiler,)
    if len(boxes) > len(modes) or (not isinstance(tiler, tuple) and len(modes) > 1):
        return None
    pairs = list(zip(modes, boxes, strict=False))
    if not all(isinstance(mode.shape, int) and isinstance(box, int) for mode, box in pairs):
        return None
    tile = [Layout(box, mode.stride * (box > 1)) for mode, box in pairs]
    rest = [Layout(-(-mode.shape // box), mode.stride * box) for mode, box in pairs]
    return tile, rest + modes[len(boxes) :]


_ARRANGEMENTS: dict[Any, Callable[[list[Layout], list[Layout]], list[Layout]]] = {
    cute.zipped_divide: lambda tile, rest: [Layout.of(tile), Layout.of(rest)],
    cute.tiled_divide: lambda tile, rest: [Layout.of(tile), *rest],
    cute.flat_divide: lambda tile, rest: tile + rest,
    cute.logical_divide: lambda tile, rest: [
        *(Layout.of(list(pair)) for pair in zip(tile, rest, strict=False)),
        *rest[len(tile) :],
    ],
}


def _divide(function: Any, target: Any, tiler: Any) -> Any:
    if not isinstance(target, Tensor):
        return ask(function, target, tiler)
    tiler = plain(tiler)
    if isinstance(tiler, tuple) and (parts := _divided(target.layout, tiler)):
        return target.view(0, Layout.of(_ARRANGEMENTS[function](*parts)))
    return ask_view(function, target, tiler)


for _function in _ARRANGEMENTS:
    means(_function)(functools.partial(_divide, _function))


@means(cute.local_tile)
def _local_tile(input: Tensor, tiler: Any, coord: Any, proj: Any = None) -> Any:
    tiler = plain(tiler)
    if proj is not None:
        kept = [i for i, keep in enumerate(proj) if keep is not None]
        tiler, coord = (tuple(whole[i] for i in kept) for whole in (tiler, coord))
    zipped = _divide(cute.zipped_divide, input, tiler)
    if isinstance(coord, tuple):
        coord += (None,) * (len(zipped.layout[1].modes()) - len(coord))
    return zipped[(None,) * len(tiler) if isinstance(tiler, tuple) else None, coord]


def _local_partition(target: Any, index: int, tiler: Any, proj: Any) -> Any:
    return cute.local_partition(target, tiler, cutlass.Int32(index), proj)


means(cute.local_partition)(
    lambda target, tiler, index, proj=1: ask_by_thread(
        _local_partition, target, raw(index), tiler, proj
    )
)


def _same_memory(function: Any) -> Callable[..., Any]:
    def view(first: Any, *arguments: Any, **named: Any) -> Any:
        question = ask_view if isinstance(first, Tensor) else ask
        return question(function, first, *arguments, **named)

    return view


for _function in (cute.composition, cute.coalesce, cute.flatten, cute.filter_zeros):
    means(_function)(_same_memory(_function))


def _of_modes(function: Any, rearrange: Callable[..., list[Layout]]) -> None:
    def meaning(input: Any, *arguments: Any, **named: Any) -> Any:
        if not isinstance(input, Tensor | Layout):
            return ask(function, input, *arguments, **named)
        if isinstance(input, Layout):
            return Layout.of(rearrange(input.modes(), *arguments, **named))
        return input.view(0, Layout.of(rearrange(input.layout.modes(), *arguments, **named)))

    means(function)(meaning)


def _grouped(modes: list[Layout], begin: int, end: int | None = None) -> list[Layout]:
    return [*modes[:begin], Layout.of(modes[begin:end]), *(modes[end:] if end else ())]


_of_modes(cute.group_modes, _grouped)
_of_modes(cute.select, lambda modes, mode: [modes[i] for i in mode])


@means(cute.slice_)
def _slice(src: Any, coord: Any) -> Any:
    return src[coord] if isinstance(src, Tensor) else ask(cute.slice_, src, coord)


@means(cute.domain_offset)
def _domain_offset(coord: Any, tensor: Tensor) -> Tensor:
    return tensor.view(tensor.layout.at(raw(coord))[0], tensor.layout)


@means(cute.crd2idx)
def evaluate(coord: Any, layout: Any) -> Any:
    if isinstance(layout, Swizzled):
        raise NotFollowed("an offset worked out from a swizzled layout")
    offset, rest = _as_layout(layout).at(raw(coord))
    return rest or (integer(offset) if any(type(x) is Int for x in leaves(coord)) else offset)


@means(cute.idx2crd)
def _idx2crd(idx: Any, shape: Any) -> Any:
    if not isinstance(shape, tuple):
        return idx
    parts = []
    for mode in plain(shape)[:-1]:
        parts.append(_idx2crd(idx % size_of(mode), mode))
        idx = idx // size_of(mode)
    return *parts, _idx2crd(idx, shape[-1])


def _of_layout(function: Any) -> Callable[..., Any]:
    def meaning(*arguments: Any, **named: Any) -> Any:
        layouts = (Layout.compact(x.shape) if isinstance(x, Tensor) else x for x in arguments)
        return ask(function, *layouts, **named)

    return meaning


for _function in (cute.rank, cute.depth, cute.shape):
    means(_function)(_of_layout(_function))
means(cute.cosize)(lambda a, mode=(): ask(cute.cosize, getattr(a, "layout", a), mode=list(mode)))


@means(cute.make_layout_image_mask)
def _image_mask(lay: Layout, coord: Any, mode: int) -> Int:
    offset, rest = lay.at(tuple(None if i == mode else x for i, x in enumerate(plain(coord))))
    ranks = set(offset + (rest or Layout(1, 0)).offsets())
    return Int(sum(1 << int(rank) for rank in ranks), cutlass.Int16)


MEANINGS[id(cute.nvgpu.cpasync.create_tma_multicast_mask)] = (
    lambda cta_layout_vmnk, cta_coord_vmnk, mcast_mode: _image_mask(
        cta_layout_vmnk, cta_coord_vmnk, mcast_mode
    )
)


class Slice:
    """A thread's slice of a TiledMma or a TiledCopy."""

    def __init__(self, whole: Static, thread: Any) -> None:
        self.whole, self.thr_idx = whole, thread

    def __getattr__(self, name: str) -> Any:
        if name in ("partition_A", "partition_B", "partition_C", "partition_S", "partition_D"):
            return lambda tensor: ask_by_thread(
                _partition, tensor, raw(self.thr_idx), self.whole, name
            )
        return now.team.call(getattr, self.whole, name)


def _partition(tensor: Any, thread: int, whole: Any, name: str) -> Any:
    return getattr(whole.get_slice(thread), name)(tensor)


def _retile(tensor: Any, tiled_copy: Any) -> Any:
    return tiled_copy.retile(tensor)


method(cute.Atom, "get_slice")(lambda whole, thr_idx: Slice(whole, thr_idx))
method(cute.TiledCopy, "retile")(lambda whole, src: ask_view(_retile, src, whole))


def _fragment(whole: Any, name: str, shape: Any, layout: Any, dtype: Any) -> Any:
    make = getattr(whole, f"make_fragment_{name}")
    made = make(shape) if layout is None else _on_memory(make, layout, dtype)
    return made.layout, made.element_type


def _make_fragment(name: str, whole: Static, input: Any) -> Tensor:
    op = whole.real.op
    if hasattr(op, "a_src") and (name == "B" or (name == "A" and op.a_src.name == "SMEM")):
        if not isinstance(input.memory, Shared):
            raise NotFollowed("a WGMMA descriptor of anything but shared memory")
        return input.view(0, input.layout)  # type: ignore[no-any-return]
    if isinstance(input, Tensor) and name != "C":
        return registers(*ask(_fragment, whole, name, None, input.layout, input.dtype))
    shape = plain(getattr(input, "shape", input))
    return registers(*ask(_fragment, whole, name, shape, None, None))


for _name in "ABC":
    method(cute.MmaAtom, f"make_fragment_{_name}")(functools.partial(_make_fragment, _name))
