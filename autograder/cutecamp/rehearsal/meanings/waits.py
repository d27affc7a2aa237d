"""Barriers, mbarriers, fences, and the groups in which asynchronous work is waited for."""

import functools
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
from cutlass import Boolean
from cutlass.cute import arch
from cutlass.cute.nvgpu import warpgroup

from cutecamp.rehearsal.findings import NotFollowed, Slip
from cutecamp.rehearsal.machine.accesses import CP_ASYNC, TMA_STORE, WGMMA, WRITE
from cutecamp.rehearsal.machine.barriers import Barrier, Mbarrier, label
from cutecamp.rehearsal.machine.memory import Global, Shared
from cutecamp.rehearsal.machine.threads import Warp, new_clock, now
from cutecamp.rehearsal.meanings.table import means
from cutecamp.rehearsal.terms import LEDGER
from cutecamp.rehearsal.values.numbers import (
    Int,
    agreed,
    integer,
    lanes_of,
    require_parity,
    uniform,
)
from cutecamp.rehearsal.values.tensors import Pointer


def each_thread(*values: Any) -> Iterator[tuple[Any, ...]]:
    """(warp, lane, each value in that lane) for every active lane."""
    columns = [np.broadcast_to(value, now.team.lanes).tolist() for value in values]
    for warp, lanes in now.team.active():
        for lane in lanes.tolist():
            yield warp, lane, *(column[lane] for column in columns)


def _address(pointer: Pointer, offset: int) -> tuple[Shared, int]:
    memory = pointer.memory
    if not isinstance(memory, Shared) or pointer.dtype.width != 64:
        raise NotFollowed("an mbarrier that is not an `Int64` of shared memory")
    if memory.width != 64:
        raise NotFollowed("an mbarrier among other data")
    if not 0 <= offset < memory.size:
        raise Slip(
            f"{LEDGER.place} uses mbarrier {offset} of {memory}, which has room for "
            f"{memory.size}. Is the stage taken modulo the number of stages, and never negative?",
            LEDGER.place,
            related=pointer.cuts,
        )
    return memory, offset


def mbarrier(pointer: Pointer, offset: int, warp: Warp, rank: int | None = None) -> Mbarrier:
    memory, address = _address(pointer, offset)
    memory = memory if rank is None else memory.in_rank(rank)
    if address not in memory.mbarriers:
        whose = "" if memory.block is warp.block else f" of {memory.block}"
        raise Slip(
            f"{LEDGER.place} uses mbarrier {label(memory, address)}{whose}, which may not have "
            "been initialized yet. One thread must call `mbarrier_init` on it, and a barrier for "
            f"the whole {'cluster' if whose else 'block'} must follow.",
            LEDGER.place,
            *(other.place for other in list(memory.mbarriers.values())[:1]),
            related=pointer.cuts,
        )
    found: Mbarrier = memory.mbarriers[address]
    found.require_known(warp)
    return found


@means(arch.mbarrier_init)
def mbarrier_init(mbar_ptr: Pointer, cnt: Any) -> None:
    for warp, _, offset, count in each_thread(mbar_ptr.offset, lanes_of(cnt)):
        memory, address = _address(mbar_ptr, offset)
        if count < 1:
            raise Slip(f"{LEDGER.place} gives an mbarrier a count of {count}.", LEDGER.place)
        if not (known := memory.mbarriers.get(address)):
            memory.mbarriers[address] = Mbarrier(memory, address, count, warp)
        else:
            known.initialize_again(count)


def _signal(pointer: Pointer, rank: Any, arrivals: Any, size: Any) -> None:
    ranks = now.team.block.rank if rank is None else lanes_of(rank)
    threads = each_thread(pointer.offset, ranks, lanes_of(arrivals), lanes_of(size))
    alike = Counter((warp, *rest) for warp, _, *rest in threads)
    signals, totals = [], Counter[Mbarrier]()
    for (warp, offset, rank, arrivals, size), lanes in alike.items():
        barrier = mbarrier(pointer, offset, warp, rank)
        signals.append((barrier, warp, arrivals * lanes, size * lanes))
        totals[barrier] += arrivals * lanes
    for barrier, warp, arrivals, size in signals:
        if totals[barrier] > barrier.count:
            raise barrier.too_many(totals[barrier], [LEDGER.place])
        if size:
            barrier.announce(size)
        if arrivals:
            barrier.arrive(warp, arrivals)


@means(arch.mbarrier_arrive)
def mbarrier_arrive(
    mbar_ptr: Pointer, peer_cta_rank_in_cluster: Any = None, arrive_count: Any = 1, **_: Any
) -> None:
    _signal(mbar_ptr, peer_cta_rank_in_cluster, arrive_count, 0)


@means(arch.mbarrier_arrive_and_expect_tx)
def arrive_and_expect(mbar_ptr: Pointer, bytes: Any, peer_cta_rank_in_cluster: Any = None) -> None:
    _signal(mbar_ptr, peer_cta_rank_in_cluster, 1, bytes)


@means(arch.mbarrier_expect_tx)
def _expect(mbar_ptr: Pointer, bytes: Any, peer_cta_rank_in_cluster: Any = None) -> None:
    _signal(mbar_ptr, peer_cta_rank_in_cluster, 0, bytes)


def _awaited(pointer: Pointer, phase: Any) -> list[tuple[Mbarrier, Warp, int]]:
    waits = []
    for warp, lanes in now.team.active():
        require_parity(parity := agreed(lanes_of(phase), lanes))
        waits.append((mbarrier(pointer, agreed(pointer.offset, lanes), warp), warp, parity))
    return waits


@means(arch.mbarrier_wait)
def mbarrier_wait(mbar_ptr: Pointer, phase: Any) -> None:
    for barrier, warp, parity in _awaited(mbar_ptr, phase):
        now.team.wait((barrier, warp, parity), functools.partial(barrier.passes, parity))
        barrier.seen_by(warp, parity)


@means(arch.mbarrier_try_wait, arch.mbarrier_test_wait)
def mbarrier_try_wait(mbar_ptr: Pointer, phase: Any) -> Int:
    waits = _awaited(mbar_ptr, phase)
    if not all(barrier.passes(parity) for barrier, _, parity in waits):
        now.spend(20)
        now.team.give_way()
        return Int(0, Boolean)
    for barrier, warp, parity in waits:
        barrier.seen_by(warp, parity)
    return Int(1, Boolean)


def _arrive_at_named(barrier_id: Any, number_of_threads: Any) -> tuple[Barrier, dict[Warp, Any]]:
    block, number = now.team.block, 0 if barrier_id is None else uniform(barrier_id)
    threads = None if number_of_threads is None else uniform(number_of_threads)
    if not 0 <= number < 16 or (threads is not None and (threads < 32 or threads % 32)):
        raise Slip(
            f"{LEDGER.place} asks for barrier {number} with {threads or 'all'} threads. A block "
            "has barriers 0 to 15, and each counts whole warps.",
            LEDGER.place,
        )
    if number not in block.barriers:
        block.barriers[number] = Barrier(f"barrier {number}", [block])
    barrier = block.barriers[number]
    return barrier, {warp: barrier.arrive(warp, threads) for warp, _ in now.team.active()}


@means(arch.barrier, arch.sync_threads)
def sync(barrier_id: Any = None, number_of_threads: Any = None, aligned: bool = True) -> None:
    barrier, rounds = _arrive_at_named(barrier_id, number_of_threads)
    barrier.wait(rounds)


@means(arch.barrier_arrive)
def arrive(barrier_id: Any = None, number_of_threads: Any = None, aligned: bool = True) -> None:
    _arrive_at_named(barrier_id, number_of_threads)


@means(arch.cluster_arrive, arch.cluster_arrive_relaxed)
def cluster_arrive(aligned: Any = None) -> None:
    team, first = now.team, now.team.block.cluster[0]
    if "cluster" not in first.barriers:
        first.barriers["cluster"] = Barrier("the cluster's barrier", first.cluster)
    for warp, _ in team.active():
        team.notes["cluster", warp] = first.barriers["cluster"].arrive(warp, None)


@means(arch.cluster_wait)
def cluster_wait() -> None:
    team = now.team
    rounds = {warp: team.notes.pop(("cluster", warp), None) for warp, _ in team.active()}
    if None in rounds.values():
        raise Slip(
            f"{LEDGER.place} would wait for ever: no `cluster_arrive` comes before it.",
            LEDGER.place,
        )
    team.block.cluster[0].barriers["cluster"].wait(rounds)


def _commit(kind: str) -> None:
    for warp, _ in now.team.active():
        for access in warp.groups[kind][-1]:
            access.committed = LEDGER.place
        warp.groups[kind].append([])


def _wait_for_groups(kind: str, pending: Any) -> None:
    count = uniform(pending)
    for warp, _ in now.team.active():
        groups = warp.groups[kind]
        while len(groups) > count + 1:
            for access in groups.pop(0):
                access.done.append(warp.stamp())
                access.finished_at = LEDGER.place
        for access in (access for group in groups for access in group):
            access.skipped_by = LEDGER.place, count


means(arch.cp_async_commit_group)(lambda: _commit(CP_ASYNC))
means(arch.cp_async_bulk_commit_group)(lambda: _commit(TMA_STORE))
means(warpgroup.commit_group)(lambda: _commit(WGMMA))
means(arch.cp_async_wait_group)(lambda n: _wait_for_groups(CP_ASYNC, n))
means(arch.cp_async_bulk_wait_group)(lambda group, read=None: _wait_for_groups(TMA_STORE, group))
means(warpgroup.wait_group)(lambda group: _wait_for_groups(WGMMA, group))


@means(warpgroup.fence)
def _wgmma_fence() -> None:
    now.team.notes["fences"] = now.team.notes.get("fences", 0) + 1


@means(arch.fence_proxy, arch.fence_view_async_shared)
def _fence_proxy(kind: Any = "async", **_: Any) -> None:
    if str(kind) in ("alias", "async.global"):
        return
    warps = [warp for warp, _ in now.team.active()]
    for memory in now.team.block.memories.values():
        for access in memory.history.accesses:
            if access.kind in (WRITE, CP_ASYNC) and len(access.fenced) < 64:
                access.fenced += [warp.stamp() for warp in warps if warp.knows(access.done)]
    for warp in warps:
        warp.clock[warp.agent] += 1


@means(
    arch.setmaxregister_decrease,
    arch.setmaxregister_increase,
    arch.warpgroup_reg_alloc,
    arch.warpgroup_reg_dealloc,
)
def _set_registers(reg_count: int) -> None:
    for warp, _ in now.team.active():
        warp.registers = reg_count, LEDGER.place


@means(arch.atomic_add)
def _atomic_add(ptr: Pointer, val: Any, sem: Any = None, scope: Any = None) -> Int:
    """Counters only. Each is taken to release and acquire, as a fence beside it would make it."""
    memory = ptr.memory
    if not isinstance(memory, Global) or not memory.integer:
        raise NotFollowed("an atomic on anything but a counter in global memory")
    before = np.zeros(now.team.lanes, np.int64)
    for warp, lane, address, amount in each_thread(ptr.offset, lanes_of(val)):
        memory.require_inside(np.array([address]), "adds to an element")
        before[lane] = memory.cells[address]
        memory.cells[address] += amount
        memory.writers[LEDGER.place] = None
        clock = memory.clocks.setdefault(address, new_clock())
        warp.learn(clock)
        warp.publish(clock)
    return integer(before, ptr.dtype)
