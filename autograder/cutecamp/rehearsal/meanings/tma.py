"""TMA: a box of coordinates, clipped to a matrix, to or from shared memory."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from cutlass import BFloat16, Float16
from cutlass.cute.nvgpu import cpasync
from cutlass.tensor_utils import TensorMapManager

from cutecamp.rehearsal.findings import NotFollowed, Slip
from cutecamp.rehearsal.machine.accesses import TMA_LOAD, TMA_STORE, Span
from cutecamp.rehearsal.machine.memory import Addresses, Shared
from cutecamp.rehearsal.machine.threads import Mask, Warp, now
from cutecamp.rehearsal.meanings import waits
from cutecamp.rehearsal.meanings.table import means, method
from cutecamp.rehearsal.terms import LEDGER, ZERO, hashes
from cutecamp.rehearsal.values.layouts import Layout, Swizzle, leaves, size_of
from cutecamp.rehearsal.values.numbers import agreed, lanes_of
from cutecamp.rehearsal.values.questions import Static
from cutecamp.rehearsal.values.tensors import Coordinates, Pointer, Tensor, identity, plain

_LOADS = (cpasync.CopyBulkTensorTileG2SOp, cpasync.CopyBulkTensorTileG2SMulticastOp)


@dataclass(frozen=True, eq=False)
class Atom:
    op: Static
    matrix: Tensor
    box: int
    """Elements."""
    sharers: int
    swizzle: Swizzle | None

    @property
    def value_type(self) -> Any:
        return self.matrix.dtype


@means(cpasync.make_tiled_tma_atom)
def _make_atom(
    op: Static, gmem_tensor: Tensor, smem_layout_: Any, cta_tiler: Any, num_multicast: int = 1
) -> tuple[Atom, Tensor]:
    if type(op.real) not in (*_LOADS, cpasync.CopyBulkTensorTileS2GOp):
        raise NotFollowed(f"a copy with `{type(op.real).__name__}`")
    box = size_of(plain(getattr(cta_tiler, "shape", cta_tiler)))
    if isinstance(cta_tiler, tuple):
        _require_no_transpose(gmem_tensor, getattr(smem_layout_, "outer", smem_layout_))
    swizzle = getattr(smem_layout_, "inner", None)
    return Atom(op, gmem_tensor, box, num_multicast, swizzle), identity(gmem_tensor.shape)


def _contiguous_modes(layout: Layout) -> list[int]:
    return [
        number
        for number, mode in enumerate(layout.modes())
        if any(
            n > 1 and d == 1 for n, d in zip(*map(leaves, (mode.shape, mode.stride)), strict=True)
        )
    ]


def _require_no_transpose(matrix: Tensor, tile: Layout) -> None:
    """The DSL makes such an atom, and TMA then takes the wrong mode's stride to be 1."""
    there, here = _contiguous_modes(matrix.layout), _contiguous_modes(tile)
    if there and here and here[0] not in there:
        raise Slip(
            f"{LEDGER.place} makes an atom whose tile is contiguous in mode {here[0]}, for a view "
            f"of {matrix.memory} that is contiguous in mode {there[0]}. TMA can't transpose: the "
            "same mode must have a stride of 1 in both. A layout with no strides is column-major, "
            "and the tile is cut from the tensor's first modes.",
            LEDGER.place,
        )


@means(cpasync.tma_partition)
def _partition(
    atom: Atom, cta_coord: Any, cta_layout: Layout, smem_tensor: Tensor, gmem_tensor: Tensor
) -> tuple[Tensor, ...]:
    tensors = smem_tensor, gmem_tensor
    here, there = (tensor.layout.sizes()[0] for tensor in tensors)
    whole_boxes = here == atom.box or (atom.sharers == 1 and here % atom.box == 0)
    if size_of(cta_layout.shape) != atom.sharers or here != there or not whole_boxes:
        raise NotFollowed("a TMA partition that differs from its atom's box or cluster")
    share = cta_layout.at(plain(cta_coord))[0], atom.sharers
    return tuple(Tensor(replace(x.iterator.moved(0), share=share), x.layout) for x in tensors)


def copy(
    atom: Atom,
    src: Tensor,
    dst: Tensor,
    tma_bar_ptr: Pointer | None = None,
    mcast_mask: Any = None,
    tma_desc_ptr: Pointer | None = None,
    cache_policy: Any = None,
) -> None:
    """Each warp that gets here issues it once."""
    loads = isinstance(atom.op.real, _LOADS)
    shared, box = (dst, src) if loads else (src, dst)
    if not (isinstance(shared.memory, Shared) and isinstance(box.memory, Coordinates)):
        raise NotFollowed("a TMA copy between these tensors")
    if shared.iterator.share != box.iterator.share or not shared.iterator.share:
        raise NotFollowed("a TMA copy between tensors that were not partitioned together")
    shared.addresses()
    index, sharers = shared.iterator.share
    cuts = box.iterator.cuts + shared.iterator.cuts
    if not 0 <= index < sharers:
        raise Slip(
            f"{LEDGER.place} copies slice {index} of a tile that {sharers} blocks share.",
            LEDGER.place,
            related=cuts,
        )
    offsets, span, steps = _share(shared.layout, box.layout, box.memory, atom.box, index, sharers)
    matrix = atom.matrix if tma_desc_ptr is None else _described(tma_desc_ptr)
    if loads:
        shared.memory.loaded_type = matrix.dtype
    elif now.team.notes.get("fences"):  # A kernel that only moves bits may call them anything.
        require_same_halves(shared, matrix.dtype)
    for warp, lanes in now.team.active():
        now.spend(offsets.size // 256)
        start = agreed(shared.iterator.offset, lanes)
        corner = box.memory.unpack(agreed(box.iterator.offset, lanes))
        addresses, inside = _clipped(matrix, [a + b for a, b in zip(corner, steps, strict=True)])
        here = span._replace(low=span.low + start, high=span.high + start)
        places = _as_threads_see(offsets + start, atom, shared.iterator)
        try:
            shared.memory.require_inside(np.array([here.low, here.high - 1]), "reaches")
            if loads and tma_bar_ptr:
                cells = np.full(inside.shape, ZERO)
                matrix.memory.require_inside(addresses, "reads")
                cells[inside] = matrix.memory.cells[addresses]
                cells = LEDGER.move(cells, cuts)
                barrier = tma_bar_ptr, agreed(tma_bar_ptr.offset, lanes)
                for rank in _ranks(mcast_mask, lanes):
                    _land(shared.memory.in_rank(rank), places, here, cells, barrier, warp)
            else:
                warp.groups[TMA_STORE][-1].append(shared.memory.record(TMA_STORE, here, [warp]))
                cells = LEDGER.move(shared.memory.cells[places[inside]], cuts)
                matrix.memory.require_inside(addresses, "writes")
                matrix.memory.put(addresses, cells)
        except Slip as slip:
            slip.related += cuts
            raise


def _as_threads_see(offsets: Addresses, atom: Atom, buffer: Pointer) -> Addresses:
    """TMA swizzles as its atom says, and the threads as their pointer does."""
    ours, theirs = (x if x and x.num_bits else None for x in (atom.swizzle, buffer.swizzle))
    if ours == theirs or (ours and (ours.num_base, ours.num_shift) != (4, 3)):
        return offsets
    now.team.block.oddities[LEDGER.place] = (
        f"The atom of {LEDGER.place} has {ours or 'no swizzle'}, and {buffer.memory} has "
        f"{theirs or 'no swizzle'}, both counted in bytes. Make the atom from the whole layout, "
        "and allocate with `layout.outer` and `swizzle=layout.inner`."
    )
    itemsize = buffer.dtype.width // 8
    addresses = offsets * itemsize
    for swizzle in filter(None, (ours, theirs)):
        addresses = swizzle.of(addresses)
    return np.asarray(addresses // itemsize)


def require_same_halves(shared: Tensor, in_matrix: Any) -> None:
    if {shared.dtype, in_matrix} == {Float16, BFloat16}:
        raise Slip(
            f"{LEDGER.place} takes {shared.memory} to hold {shared.dtype}, but its matrix is "
            f"{in_matrix}, and TMA converts nothing. Take the types from the tensors.",
            LEDGER.place,
        )


@cache
def _share(
    shared: Layout, box: Layout, space: Coordinates, size: int, index: int, sharers: int
) -> tuple[Addresses, Span, list[Addresses]]:
    """One block's slice of each tile: its offsets, and its coordinates from the corner."""
    order = np.argsort(shared.offsets()[:size]).reshape(sharers, -1)[index]
    offsets, packed = (x.offsets().reshape(-1, size)[:, order].ravel() for x in (shared, box))
    return offsets, Span.of(offsets), space.unpack(packed)


def _clipped(matrix: Tensor, coordinates: list[Addresses]) -> tuple[Addresses, Mask]:
    inside, addresses = np.ones(coordinates[0].shape, bool), agreed(matrix.iterator.offset)
    for along, mode in zip(coordinates, matrix.layout.modes(), strict=True):
        inside &= (along >= 0) & (along < mode.shape)
        addresses = addresses + along * mode.stride
    return np.asarray(addresses)[inside], inside


def _ranks(mask: Any, lanes: Any) -> list[int]:
    if mask is None:
        return [now.team.block.rank]
    bits = agreed(lanes_of(mask), lanes)
    return [rank for rank in range(16) if bits >> rank & 1]


def _land(
    memory: Shared, addresses: Addresses, span: Span, cells: Any, barrier: Any, warp: Warp
) -> None:
    counter = waits.mbarrier(barrier[0], barrier[1], warp, memory.block.rank)
    changes = bool((hashes(memory.cells[addresses]) != hashes(cells)).any())
    access = memory.record(TMA_LOAD, span, [warp], changes, counter)
    counter.deliver(access, addresses.size * memory.width // 8)
    memory.put(addresses, cells)


method(TensorMapManager, "get_tensormap_ptr")(lambda _, ptr, address_space=None: ptr)


def _slot(pointer: Pointer) -> int:
    return agreed(pointer.offset) * int(pointer.dtype.width)


@means(cpasync.copy_tensormap)
def _copy_tensormap(tma_atom: Atom, tensormap_ptr: Pointer) -> None:
    _update(tma_atom, tma_atom.matrix, tensormap_ptr)


@means(cpasync.update_tma_descriptor)
def _update(tma_atom: Atom, gmem_tensor: Tensor, tma_desc_ptr: Pointer) -> None:
    tma_desc_ptr.memory.tensor_maps[_slot(tma_desc_ptr)] = gmem_tensor, LEDGER.place


@means(cpasync.cp_fence_tma_desc_release)
def _publish(tma_desc_global_ptr: Pointer, tma_desc_shared_ptr: Pointer) -> None:
    if not isinstance(tma_desc_shared_ptr.memory, Shared):
        raise Slip(
            f"{LEDGER.place} has its pointers the wrong way round: global memory's comes first, "
            "and the draft in shared memory second.",
            LEDGER.place,
        )
    matrix, _ = tma_desc_shared_ptr.memory.tensor_maps[_slot(tma_desc_shared_ptr)]
    tma_desc_global_ptr.memory.tensor_maps[_slot(tma_desc_global_ptr)] = matrix, LEDGER.place


@means(cpasync.fence_tma_desc_acquire)
def _acquire(tma_desc_ptr: Pointer) -> None:
    memory, slot = tma_desc_ptr.memory, _slot(tma_desc_ptr)
    now.team.notes[memory, slot] = memory.tensor_maps.get(slot)


def _described(pointer: Pointer) -> Tensor:
    here, memory, slot = LEDGER.place, pointer.memory, _slot(pointer)
    if isinstance(memory, Shared) or slot not in memory.tensor_maps:
        raise Slip(
            f"{here} takes its descriptor from {memory}, where `cp_fence_tma_desc_release` has "
            "published none. TMA reads descriptors from global memory only.",
            here,
        )
    published = memory.tensor_maps[slot]
    if now.team.notes.get((memory, slot)) is not published:
        raise Slip(
            f"{here} uses the descriptor that {published[1]} rewrote, and TMA may still hold the "
            f"old one. No `fence_tma_desc_acquire` of it lies between {published[1]} and {here}.",
            here,
            published[1],
        )
    matrix: Tensor = memory.tensor_maps[slot][0]
    return matrix
