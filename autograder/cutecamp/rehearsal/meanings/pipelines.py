"""`cutlass.pipeline`, in terms of the mbarriers that it waits and arrives on."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from cutlass import pipeline

from cutecamp.rehearsal.findings import NotFollowed, Place
from cutecamp.rehearsal.machine.threads import WARP, now
from cutecamp.rehearsal.meanings import waits
from cutecamp.rehearsal.meanings.scalars import elect_one
from cutecamp.rehearsal.meanings.table import means
from cutecamp.rehearsal.values.layouts import Layout
from cutecamp.rehearsal.values.numbers import Int, choose, uniform
from cutecamp.rehearsal.values.tensors import Pointer


@means(pipeline.PipelineState)
@dataclass
class State:
    stages: int
    count: Any
    index: Any
    phase: Any

    def __post_init__(self) -> None:
        self.left_at: Place | None = None
        """The run-time loop or branch that went on with a copy of it."""

    def clone(self) -> "State":
        self._note_use()
        return replace(self)

    def _note_use(self) -> None:
        if self.left_at and not now.remark:
            now.remark = (
                "A `PipelineState` is used again without the steps that it took under "
                f"{self.left_at}. What a function's run-time loop or `if` does to a state does not "
                "reach its caller: return the state, and assign it."
            )

    def advance(self, count: Any = 1) -> None:
        self._note_use()
        mask = now.team.mask
        step = count if mask is None else choose(Int(mask), count, 0)
        laps = (self.index + step) // self.stages
        self.count, self.index = self.count + step, self.index + step - laps * self.stages
        self.phase ^= laps & 1

    def reverse(self) -> None:
        self.advance(-1)

    def reset_count(self) -> None:
        self.count = Int(0)


@means(pipeline.make_pipeline_state)
def _make_state(type: Any, stages: int) -> State:
    return State(stages, Int(0), Int(0), Int(int(type is not pipeline.PipelineUserType.Consumer)))


@means(pipeline.CooperativeGroup)
def _threads(agent: Any, size: Any = 1) -> int:
    if agent is not pipeline.Agent.Thread:
        raise NotFollowed("a cooperative group that is not counted in threads")
    return uniform(size)


@means(pipeline.PipelineTmaAsync.create)
class _TmaPipeline:
    def __init__(
        self,
        *,
        num_stages: int,
        producer_group: int,
        consumer_group: int,
        tx_count: int,
        barrier_storage: Pointer,
        cta_layout_vmnk: Layout | None = None,
    ) -> None:
        self.num_stages, self._bytes = num_stages, tx_count
        self._full, self._empty = barrier_storage, barrier_storage + num_stages
        barrier_storage.memory.labels |= {self._full.offset: "full", self._empty.offset: "empty"}
        team, sizes = now.team, cta_layout_vmnk.sizes() if cta_layout_vmnk else (1, 1, 1, 1)
        if team.threads[0] == 0:
            with team.only(team.threads == 0):
                for stage in range(num_stages):
                    waits.mbarrier_init(self._full + stage, producer_group)
                    waits.mbarrier_init(self._empty + stage, consumer_group)
        # Lane r of a warp tells block r, if that block shares a row or a column with this one.
        lanes, blocks = team.threads % WARP, sizes[1] * sizes[2]
        own = team.block.rank
        shares = (lanes % sizes[1] == own % sizes[1]) | (lanes // sizes[1] == own // sizes[1])
        self._signals = (lanes < blocks) & (shares | (blocks == 1))
        self._ranks = Int(lanes) if blocks > 1 else None
        if blocks > 1:
            waits.cluster_arrive()
            waits.cluster_wait()
        else:
            waits.sync()

    def producer_acquire(self, state: State, try_acquire_token: Any = None) -> None:
        if not try_acquire_token:
            waits.mbarrier_wait(self._empty + state.index, state.phase)
        with elect_one():
            waits.arrive_and_expect(self._full + state.index, self._bytes)

    def producer_try_acquire(self, state: State) -> Int:
        return waits.mbarrier_try_wait(self._empty + state.index, state.phase)

    def producer_get_barrier(self, state: State) -> Pointer:
        return self._full + state.index  # type: ignore[no-any-return]

    def producer_commit(self, state: State) -> None:
        """TMA's bytes complete the phase."""

    def producer_tail(self, state: State) -> None:
        for _ in range(self.num_stages):
            waits.mbarrier_wait(self._empty + state.index, state.phase)
            state.advance()

    def consumer_wait(self, state: State, try_wait_token: Any = None) -> None:
        if not try_wait_token:
            waits.mbarrier_wait(self._full + state.index, state.phase)

    def consumer_try_wait(self, state: State) -> Int:
        return waits.mbarrier_try_wait(self._full + state.index, state.phase)

    def consumer_release(self, state: State) -> None:
        mask = now.team.mask
        if np.any(self._signals if mask is None else self._signals & mask):
            with now.team.only(self._signals):
                waits.mbarrier_arrive(self._empty + state.index, self._ranks)


@means(pipeline.NamedBarrier)
@dataclass(frozen=True)
class _NamedBarrier:
    barrier_id: Any
    num_threads: Any

    def arrive(self) -> None:
        waits.arrive(self.barrier_id, self.num_threads)

    def arrive_and_wait(self) -> None:
        waits.sync(self.barrier_id, self.num_threads)

    sync = wait = arrive_and_wait
