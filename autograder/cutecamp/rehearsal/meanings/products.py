"""`mma.sync` and WGMMA: which terms of A meet which of B, and what they are added to."""

import copy
from functools import cache
from typing import Any

import cutlass
import cutlass.cute as cute
import numpy as np
from cutlass.cute.nvgpu import warpgroup

from cutecamp.rehearsal.findings import NotFollowed, Slip
from cutecamp.rehearsal.machine.accesses import WGMMA, Access, Span
from cutecamp.rehearsal.machine.memory import Registers, Shared
from cutecamp.rehearsal.machine.threads import WARP, WARPGROUP, now
from cutecamp.rehearsal.meanings.table import means, method
from cutecamp.rehearsal.meanings.tma import require_same_halves
from cutecamp.rehearsal.terms import LEDGER, Cells
from cutecamp.rehearsal.values.layouts import Layout
from cutecamp.rehearsal.values.numbers import agreed
from cutecamp.rehearsal.values.questions import Static, ask
from cutecamp.rehearsal.values.tensors import Tensor


class Mma(Static):
    """A TiledMma. Each team has its own setting of `ACCUMULATE`, which starts as the host's."""

    on_host = False

    @property
    def accumulates(self) -> bool:
        return bool(now.team.notes.get(self, self.on_host))


@method(cute.MmaAtom, "set")
def _set(mma: Mma, modifier: Any, value: Any) -> None:
    if modifier is not warpgroup.Field.ACCUMULATE:
        raise NotFollowed(f"the field {modifier}")
    now.team.notes[mma] = value = bool(value)
    now.team.notes["set at"] = LEDGER.place.lines[-1:]
    if now.team.lanes == 1:
        mma.on_host = value


means(cutlass.extract_mlir_values)(lambda obj: obj)


@means(cutlass.new_from_mlir_values)
def _copy_of(obj: Any, values: Any) -> Any:
    twin = copy.copy(values)
    if isinstance(values, Mma):
        twin.on_host = values.accumulates
    return twin


@means(cute.gemm, cute.mma_atom_call)
def _gemm(atom: Any, d: Tensor, a: Tensor, b: Tensor, c: Tensor) -> None:
    mma = getattr(atom, "whole", atom)
    op, team = mma.real.op, now.team
    if (op.a_dtype if hasattr(op, "a_dtype") else op.ab_dtype) is not a.dtype or (
        op.b_dtype if hasattr(op, "b_dtype") else op.ab_dtype
    ) is not b.dtype:
        raise Slip(
            f"{LEDGER.place} multiplies {a.dtype} by {b.dtype}, with an MMA that was made for "
            "other types. Take the types from the tensors.",
            LEDGER.place,
        )
    is_wgmma = hasattr(op, "a_src")
    threads = WARPGROUP if is_wgmma else WARP
    if team.lanes % threads or not (team.mask is None or team.mask.all()):
        first = team.warps[0].index // 4 * 4
        deserted = any(warp.exited for warp in team.block.warps[first : first + 4])
        if is_wgmma and (team.lanes == WARPGROUP or deserted):
            raise Slip(
                f"{LEDGER.place} is reached by {team} alone, and all 128 threads of a warpgroup "
                "must issue a WGMMA together.",
                LEDGER.place,
            )
        raise NotFollowed("an MMA that only some of the threads issue")
    m, n, k = ask(getattr, mma, "shape_mnk")
    _, down, across = (*c.layout.sizes(), 1, 1)[:3]
    if len(c.layout.sizes()) == 2:
        raise NotFollowed("an MMA on an accumulator of two modes")
    left = _operand(mma, a, "A", (m, k), down, threads)
    right = _operand(mma, b, "B", (n, k), across, threads)
    owners = _owners(ask(getattr, mma, "tv_layout_C"), m, n, down, across)
    before = _gathered(_held(c, is_wgmma, writes=c.memory is d.memory), owners)
    kept = not is_wgmma or mma.accumulates
    dropped = None if kept or c.memory.is_read else before
    sums, d.memory.is_read = LEDGER.product(left, right, before if kept else None, dropped), False
    LEDGER.find(int(sums.flat[0]))[0].cuts = team.notes.get("set at", ())
    now.spend(sums.size // 256)
    cells = sums.reshape(len(sums), -1).take(owners[0], 1).reshape(team.lanes, -1)
    if not is_wgmma:
        d.write(cells)
        return
    if c.memory is not d.memory:
        _held(d, is_wgmma, writes=True)
    d.memory.cells[:, d.addresses()[0]] = cells


def _operand(
    mma: Mma, tensor: Tensor, name: str, atom: tuple[int, int], repeats: int, threads: int
) -> Cells:
    """(groups of threads, rows, K)."""
    sizes = (*tensor.layout.sizes(), 1, 1)
    if sizes[1] != repeats or len(sizes) > 5:
        raise NotFollowed("an MMA on operands of these shapes")
    if not isinstance(tensor.memory, Shared):
        owners = _owners(ask(getattr, mma, f"tv_layout_{name}"), *atom, repeats, sizes[2])
        return _gathered(_held(tensor, threads == WARPGROUP, writes=False), owners)
    require_same_halves(tensor, tensor.memory.loaded_type)
    tensor.addresses()
    offsets, span = _descriptor(tensor.layout, atom, repeats)
    if np.ptp(tensor.iterator.offset):
        raise Slip(
            f"The threads of a warpgroup give the WGMMA at {LEDGER.place} different parts of "
            f"{tensor.memory}. All 128 must name the same tile: is an index worked out by warp?",
            LEDGER.place,
            related=tensor.iterator.cuts,
        )
    start, memory = agreed(tensor.iterator.offset), tensor.memory
    span = span._replace(low=span.low + start, high=span.high + start)
    try:
        memory.require_inside(np.array([span.low, span.high - 1]), "reads")
        _put_in_flight(memory.record(WGMMA, span, now.team.warps))
    except Slip as slip:
        slip.related += tensor.iterator.cuts
        raise
    return LEDGER.move(memory.cells.take(offsets + start), tensor.iterator.cuts)


@cache
def _descriptor(layout: Layout, atom: tuple[int, int], repeats: int) -> tuple[Any, Span]:
    rows, depth = atom
    offsets = layout.offsets().reshape(-1, repeats, depth, rows).transpose(1, 3, 0, 2)
    return offsets.reshape(1, repeats * rows, -1).copy(), Span.of(offsets)


@cache
def _owners(tv: Layout, rows: int, columns: int, down: int, across: int) -> tuple[Any, Any]:
    """Where each (thread, value) lies in the matrix that repeats of the atom make, and back."""
    threads, _ = tv.sizes()
    column, row = np.divmod(tv.offsets().reshape(-1, threads).T[:, None, None], rows)
    row = row + rows * np.arange(down)[:, None]
    column = column + columns * np.arange(across)[:, None, None]
    places = (row * (columns * across) + column).ravel()
    return places, np.argsort(places).reshape(rows * down, columns * across)


def _gathered(cells: Cells, owners: tuple[Any, Any]) -> Cells:
    return np.asarray(cells.reshape(-1, owners[0].size).take(owners[1], 1))


def _held(tensor: Tensor, is_wgmma: bool, writes: bool) -> Cells:
    memory = tensor.memory
    if not isinstance(memory, Registers):
        raise NotFollowed("an MMA whose fragment is not in registers")
    if not is_wgmma:
        return tensor.read()
    [slots] = tensor.addresses()
    memory.require_inside(slots, "uses")
    fences = now.team.notes.get("fences", 0)
    if not fences or (memory.touched and memory.touched[0] == fences and not memory.in_flight):
        written = (
            f", and {memory.touched[1]} has written {memory}" if fences and memory.touched else ""
        )
        raise Slip(
            f"No `warpgroup.fence()` comes before the WGMMA at {LEDGER.place}{written}"
            f"{' since the last' if fences else ''}. Call it before each batch.",
            LEDGER.place,
        )
    access = Access(WGMMA, Span.of(slots), now.team.warps)
    memory.in_flight = [entry for entry in memory.in_flight if not entry[0].done]
    memory.in_flight.append((access, writes))
    _put_in_flight(access)
    return np.asarray(memory.cells.take(slots, 1))


def _put_in_flight(access: Access) -> None:
    for warp in now.team.warps:
        warp.groups[WGMMA][-1].append(access)
