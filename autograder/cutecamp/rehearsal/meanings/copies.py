"""Copies that threads make: plain ones, `cp.async`, `ldmatrix`, `stmatrix` and remote stores."""

from functools import cache
from typing import Any

import cutlass.cute as cute
import numpy as np
from cutlass.cute import arch
from cutlass.cute.nvgpu import CopyUniversalOp, cpasync, warp

from cutecamp.rehearsal.findings import NotFollowed, Slip
from cutecamp.rehearsal.machine.accesses import CP_ASYNC, REMOTE_STORE, Span
from cutecamp.rehearsal.machine.memory import UNSET
from cutecamp.rehearsal.machine.threads import WARP, Mask, now
from cutecamp.rehearsal.meanings import tma, waits
from cutecamp.rehearsal.meanings.table import means
from cutecamp.rehearsal.terms import LEDGER, ZERO
from cutecamp.rehearsal.values.layouts import Layout, size_of
from cutecamp.rehearsal.values.numbers import data, lanes_of
from cutecamp.rehearsal.values.questions import ask
from cutecamp.rehearsal.values.tensors import Pointer, Tensor, active


@means(cute.autovec_copy, cute.basic_copy)
def _move(src: Tensor, dst: Tensor, on: Mask | None = None, **_: Any) -> None:
    if size_of(src.shape) != size_of(dst.shape) or src.memory.integer != dst.memory.integer:
        raise NotFollowed("a copy between tensors of different sizes or kinds")
    dst.write(src.read(on), on)


means(cute.basic_copy_if)(lambda pred, src, dst: _move(src, dst, _enabled(pred, src, 1)))


@means(cute.copy, cute.copy_atom_call)
def _copy(
    atom: Any,
    src: Tensor,
    dst: Tensor,
    *,
    pred: Any = None,
    unroll_factor: Any = None,
    **named: Any,
) -> None:
    if isinstance(atom, tma.Atom):
        tma.copy(atom, src, dst, **named)
        return
    atom = getattr(atom, "whole", atom)
    op = atom.real.op
    source, target = (ask(getattr, atom, f"layout_{side}_tv") for side in ("src", "dst"))
    on = None if pred is None else _enabled(pred, src, source.sizes()[1])
    if isinstance(op, CopyUniversalOp):
        _move(src, dst, on)
    elif isinstance(op, cpasync.CopyG2SOp):
        _cp_async(src, dst, on)
    elif isinstance(op, warp.LdMatrix8x8x16bOp | warp.StMatrix8x8x16bOp) and on is None:
        _exchange(src, dst, source, target)
    else:
        raise NotFollowed(f"a copy with `{type(op).__name__}`")


def _enabled(pred: Tensor, src: Tensor, vector: int) -> Mask:
    """A predicate has one flag for each instruction."""
    flags = pred.read()
    if flags.shape[1] * vector != size_of(src.shape):
        raise NotFollowed("a predicate that has not one flag for each vector")
    if ((flags if now.team.mask is None else flags[now.team.mask]) == UNSET).any():
        raise Slip(
            f"{LEDGER.place} uses a predicate of which some flags were never set.",
            LEDGER.place,
            pred.memory.place,
        )
    return np.repeat(flags != 0, vector, 1)


def _cp_async(src: Tensor, dst: Tensor, on: Mask | None) -> None:
    """Where its predicate is false it reads nothing, and writes zeros."""
    cells = src.read(on)
    cells = LEDGER.move(cells if on is None else np.where(on, cells, ZERO), dst.iterator.cuts)
    for access in dst.memory.write_as(CP_ASYNC, dst.addresses(), active(None), cells):
        access.warps[0].groups[CP_ASYNC][-1].append(access)


@cache
def _route(source: Layout, target: Layout) -> Any:
    """For each (value, lane) that receives, the (value, lane) that gives."""
    if sorted(source.offsets()) != list(range(size_of(target.shape))):
        raise NotFollowed("an `ldmatrix` or `stmatrix` of fewer than four matrices")
    return np.argsort(source.offsets())[target.offsets()]


def _exchange(src: Tensor, dst: Tensor, source: Layout, target: Layout) -> None:
    if any(len(lanes) < WARP for _, lanes in now.team.active()):
        raise NotFollowed("an `ldmatrix` or `stmatrix` by part of a warp")
    route, values, cells = _route(source, target), source.sizes()[1], src.read()
    by_warp = cells.reshape(-1, WARP, cells.shape[1] // values, values).transpose(0, 2, 3, 1)
    routed = by_warp.reshape(*by_warp.shape[:2], -1)[..., route].reshape(by_warp.shape)
    dst.write(routed.transpose(0, 3, 1, 2).reshape(cells.shape))


@means(arch.store_async_dsmem)
def _store_async(smem_ptr: Pointer, value: Any, mbar_ptr: Pointer, peer_cta_rank: Any) -> None:
    if smem_ptr.memory.integer or smem_ptr.dtype.width != 32:
        raise NotFollowed("a remote store of anything but one FP32 value")
    cells = LEDGER.move(data(value).cells, smem_ptr.cuts)[:, 0]
    threads = waits.each_thread(smem_ptr.offset, mbar_ptr.offset, lanes_of(peer_cta_rank), cells)
    for issuer, _, address, barrier, rank, cell in threads:
        memory = smem_ptr.memory.in_rank(rank)
        memory.require_inside(np.array([address]), "writes")
        counter = waits.mbarrier(mbar_ptr, barrier, issuer, rank)
        span = Span(address, address + 1, 1)
        counter.deliver(memory.record(REMOTE_STORE, span, [issuer], barrier=counter), 4)
        memory.put(np.array([address]), np.array([cell]))
