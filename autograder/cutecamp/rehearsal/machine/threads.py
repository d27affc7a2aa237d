"""Who runs, and what each has learned of the others.

The source is followed once for each *team*: a warpgroup, or one warp where its warps go separate
ways. Order is judged warp by warp with vector clocks, so a race is found whether or not this one
schedule loses it.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cutecamp.rehearsal.findings import NotFollowed, Place
from cutecamp.rehearsal.terms import LEDGER

WARP, WARPGROUP = 32, 128
_AGENTS = 1024

Clock = NDArray[np.int32]
Stamp = tuple[int, int]
"""A warp or a barrier, and a time on its own clock."""
Mask = NDArray[np.bool_]
Triple = tuple[int, int, int]


def new_clock() -> Clock:
    return np.zeros(_AGENTS, np.int32)


@dataclass(eq=False)
class Grid:
    """One launch."""

    shape: Triple
    block: Triple
    cluster: Triple
    place: Place
    agents: int = 0

    def new_agent(self) -> int:
        self.agents += 1
        if self.agents > _AGENTS:
            raise NotFollowed("so many warps and barriers")
        return self.agents - 1


@dataclass(eq=False)
class Block:
    grid: Grid
    index: Triple
    cluster: list["Block"]
    """Its cluster's blocks, by rank."""
    warps: list["Warp"] = field(default_factory=list)
    memories: dict[Any, Any] = field(default_factory=dict)
    barriers: dict[Any, Any] = field(default_factory=dict)
    visits: list[tuple[Stamp, Place]] = field(default_factory=list)
    """Other blocks' arrivals on its mbarriers."""
    oddities: dict[Place, str] = field(default_factory=dict)
    """What is allowed, but is likely the cause should anything go wrong."""

    @property
    def rank(self) -> int:
        return self.cluster.index(self)

    def __str__(self) -> str:
        return f"block {self.index}"


class Warp:
    def __init__(self, block: Block, index: int) -> None:
        self.block, self.index, self.agent = block, index, block.grid.new_agent()
        self.clock = new_clock()
        self.clock[self.agent] = 1
        self.exited = False
        self.groups: dict[str, list[list[Any]]] = defaultdict(lambda: [[]])
        """For each kind of asynchronous access, its groups in flight. The last is still open."""
        self.last_wait: tuple[Any, Place, int] | None = None
        """The mbarrier that it last waited on, where, and for which parity."""
        self.registers: tuple[int, Place] | None = None
        """What `setmaxnreg` asked for."""

    def stamp(self) -> Stamp:
        return self.agent, int(self.clock[self.agent])

    def knows(self, stamps: list[Stamp]) -> bool:
        return any(self.clock[agent] >= time for agent, time in stamps)

    def publish(self, into: Clock) -> None:
        np.maximum(into, self.clock, out=into)
        self.clock[self.agent] += 1

    def learn(self, clock: Clock) -> None:
        np.maximum(self.clock, clock, out=self.clock)


class _Dismissed(BaseException):
    """Unwinds a team that is still waiting when the rehearsal ends."""


class Team:
    """Threads that are followed together, as the lanes of an array. The host is a team of one."""

    call: Callable[..., Any]
    """Calls a function as the source would."""

    def __init__(self, block: Block, threads: range) -> None:
        self.block, self.threads, self.lanes = block, np.array(threads), len(threads)
        self.warps = [Warp(block, first // WARP) for first in threads[::WARP]]
        block.warps += self.warps
        self.mask: Mask | None = None
        """The lanes that the branches now open have left active. None for all."""
        self.path: list[Any] = []
        """The calls that are under way."""
        self.notes: dict[Any, Any] = {}
        self.until: Callable[[], bool] | None = None
        self.waiting_on: Any = None
        self.place = Place()
        """Where it last had to wait."""
        self.finished = False
        self._turn, self._back = threading.Semaphore(0), threading.Semaphore(0)
        self._thread: threading.Thread | None = None
        self._error: BaseException | None = None
        self._dismissed = False

    def __str__(self) -> str:
        warps = [warp.index for warp, _ in self.active()]
        who = f"warp {warps[0]}" if len(warps) == 1 else f"warps {warps[0]} to {warps[-1]}"
        return f"{who} of {self.block}"

    def active(self) -> list[tuple[Warp, NDArray[np.intp]]]:
        """Each warp that has active lanes, with those lanes."""
        lanes = np.arange(self.lanes) if self.mask is None else np.flatnonzero(self.mask)
        ends = np.searchsorted(lanes, range(0, self.lanes + WARP, WARP)).tolist()
        spans = zip(self.warps, ends, ends[1:], strict=False)
        return [(warp, lanes[begin:end]) for warp, begin, end in spans if end > begin]

    @contextmanager
    def only(self, lanes: Mask) -> Iterator[None]:
        outer = self.mask
        self.mask = lanes if outer is None else lanes & outer
        yield
        self.mask = outer

    def wait(self, on: Any, until: Callable[[], bool]) -> None:
        if not until():
            self.until, self.waiting_on = until, on
            self.give_way()
            self.until = self.waiting_on = None

    def let_others_go(self) -> None:
        """Teams then set out in order, so that a producer comes before its consumers."""
        self.until = lambda: True
        self.give_way()
        self.until = None

    def give_way(self) -> None:
        if self._thread is None:
            raise NotFollowed("a wait on the host")
        self.place = LEDGER.place
        self._back.release()
        self._turn.acquire()
        if self._dismissed:
            raise _Dismissed

    def resume(self, body: Callable[[], None]) -> None:
        """Follow it until it waits or ends. A Python thread only keeps its place meanwhile."""
        now.team, LEDGER.place = self, self.place
        if self._thread is None:
            self._thread = threading.Thread(target=self._run, args=(body,), daemon=True)
            self._thread.start()
        else:
            self._turn.release()
        self._back.acquire()
        if self._error:
            raise self._error

    def dismiss(self) -> None:
        if self._thread:
            self._dismissed = True
            self._turn.release()
            self._thread.join()

    def _run(self, body: Callable[[], None]) -> None:
        try:
            body()
        except BaseException as error:
            self._error = error
        self.finished = True
        for warp in self.warps:
            warp.exited = True
        self._back.release()


class Now:
    """The team that is being followed, and how much more work the rehearsal may do."""

    team: Team
    steps_left = 0
    branches: dict[Place, bool]
    """The learner's branches and loops, and whether any thread has entered each."""
    remark = ""
    """Something that is allowed, but is a likely cause if a slip follows."""

    def spend(self, steps: int) -> None:
        self.steps_left -= steps
        if self.steps_left < 0:
            raise NotFollowed("so long a computation")


now = Now()
