"""Mbarriers and the barriers of blocks and clusters, and what each can say when it goes wrong."""

from collections import Counter
from dataclasses import dataclass, field

from cutecamp.rehearsal.findings import Place, Slip, places
from cutecamp.rehearsal.machine.accesses import Access
from cutecamp.rehearsal.machine.memory import Shared
from cutecamp.rehearsal.machine.threads import WARP, Block, Clock, Warp, new_clock, now
from cutecamp.rehearsal.terms import LEDGER
from cutecamp.rehearsal.wording import counted, listed, sentence

Reason = tuple[str, list[Place]]


@dataclass
class _Phase:
    arrivals: Counter[Place] = field(default_factory=Counter)
    announced: Counter[Place] = field(default_factory=Counter)
    delivered: Counter[Place] = field(default_factory=Counter)


class Mbarrier:
    def __init__(self, memory: Shared, address: int, count: int, warp: Warp) -> None:
        self.memory, self.address, self.count = memory, address, count
        self.place, self._made = LEDGER.place, warp.stamp()
        self.agent = memory.block.grid.new_agent()
        self._phases = [_Phase()]
        self._gathered, self._published = new_clock(), new_clock()
        self._waits: dict[Warp, tuple[Place, int, int]] = {}
        """Each warp's last wait: where, for which parity, and how many phases had completed."""

    def __str__(self) -> str:
        return f"mbarrier {label(self.memory, self.address)}"

    @property
    def completed(self) -> int:
        return len(self._phases) - 1

    @property
    def is_for_releases(self) -> bool:
        return not any(phase.delivered or phase.announced for phase in self._phases)

    def require_known(self, warp: Warp) -> None:
        if not warp.knows([self._made]):
            here = LEDGER.place
            whose = "block" if warp.block is self.memory.block else "cluster"
            raise Slip(
                f"{here} uses {self}, which another warp initializes at {self.place}. No barrier "
                f"for the whole {whose} lies between {self.place} and {here}.",
                here,
                self.place,
            )

    def initialize_again(self, count: int) -> None:
        """Harmless if it changes nothing, as when several threads do the same."""
        if count != self.count or self.completed or self._phases[0] != _Phase():
            raise Slip(
                f"{LEDGER.place} initializes {self} with a count of {count}, after {self.place} "
                f"gave it {self.count}{'' if count != self.count else ' and it was put to use'}.",
                LEDGER.place,
                self.place,
            )

    def announce(self, size: int) -> None:
        self._phases[-1].announced[LEDGER.place] += size

    def arrive(self, warp: Warp, count: int) -> None:
        phase, here = self._phases[-1], LEDGER.place
        if phase.arrivals.total() + count > self.count:
            raise self.too_many(phase.arrivals.total() + count, [*phase.arrivals, here])
        if warp.block is not self.memory.block:
            self.memory.block.visits.append((warp.stamp(), here))
        for groups in warp.groups.values():
            for access in (access for group in groups for access in group):
                access.signals.setdefault(self, (here, access.skipped_by))
        phase.arrivals[here] += count
        warp.publish(self._gathered)
        self._settle()

    def too_many(self, arrivals: int, sources: list[Place]) -> Slip:
        return Slip(
            f"One phase of {self} gets {counted(arrivals, 'arrival')}, from {places(sources)}, "
            f"but {self.place} made it count {self.count}. Each thread that reaches an arrival "
            "counts, and `elect_one` leaves one thread of each warp that gets there.",
            *reversed(sources),
            self.place,
        )

    def deliver(self, access: Access, size: int) -> None:
        access.done.append((self.agent, self.completed + 1))
        self._phases[-1].delivered[access.place] += size
        self._settle()

    def passes(self, parity: int) -> bool:
        return self.completed % 2 != parity

    def seen_by(self, warp: Warp, parity: int) -> None:
        here = LEDGER.place
        if self.completed and self._waits.get(warp) == (here, parity, self.completed):
            self.memory.block.oddities[here] = (
                f"{sentence(str(here))} waits again for a phase of {self} that it has already "
                "seen. Do its stage and its parity move on?"
            )
        warp.learn(self._published)
        warp.last_wait = self, LEDGER.place, parity
        self._waits[warp] = LEDGER.place, parity, self.completed

    def why_stuck(self, warp: Warp, parity: int) -> Reason:
        phase, number = self._phases[-1], self.completed
        text = f"for phase {number} of {self} (parity {parity})"
        arrived, announced, delivered = (
            x.total() for x in (phase.arrivals, phase.announced, phase.delivered)
        )
        seen = self._waits[warp][2] if warp in self._waits else 0
        if announced != delivered and arrived == self.count:
            loads = f"{places(phase.delivered)} sent {delivered:,}" if delivered else "none came"
            promise = (
                f"{places(phase.announced)} announced {announced:,} bytes"
                if announced
                else "no bytes were announced"
            )
            return f"{text}. For that phase {promise}, and {loads}.", [
                *phase.announced,
                *phase.delivered,
            ]
        if arrived:
            return (
                f"{text}. That phase has had {counted(arrived, 'arrival')}, from "
                f"{places(phase.arrivals)}, and {self.place} made it count {self.count}.",
                [*phase.arrivals, self.place],
            )
        if delivered:
            return (
                f"{text}. {delivered:,} bytes have come from {places(phase.delivered)}, but no "
                "thread has arrived on it to announce them.",
                list(phase.delivered),
            )
        if number > seen:
            last = list(self._phases[-2].arrivals)
            return (
                f"{text}. Phase {number - 1}, which {places(last)} completed, was never waited "
                f"for: that takes parity {1 - parity}. Either the parity is wrong, or arrivals "
                f"came too often or for the wrong stage, or the count of {self.count} at "
                f"{self.place} is too small.",
                [*last, self.place],
            )
        siblings = [
            b for b in self.memory.mbarriers.values() if b.is_for_releases == self.is_for_releases
        ]
        usual = [place for b in siblings for some in b._phases for place in some.arrivals]
        ask = (
            " Does each load get its release (`consumer_release`), the last too?"
            if warp in self._loaders()
            else ""
        )
        return f"{text}, on which nothing has arrived.{ask}", list(dict.fromkeys(usual))

    def _loaders(self) -> set[Warp]:
        memories = self.memory.block.memories.values()
        accesses = (access for memory in memories for access in memory.history.accesses)
        return {x.warps[0] for x in accesses if x.barrier and self.is_for_releases}

    def is_idle(self, warp: Warp) -> bool:
        """Whether a wait for it is only the consequence of something else."""
        phase, seen = self._phases[-1], self._waits[warp][2] if warp in self._waits else 0
        return not (phase.arrivals or phase.delivered or self.completed > seen)

    def why_unseen(self, load: Access, warp: Warp) -> Reason:
        number = load.done[0][1] - 1
        text = f"Its bytes count towards phase {number} of {self}"
        if warp not in self._waits:
            if not warp.last_wait:
                return f"{text}, and warp {warp.index} has not waited on it.", []
            other, place, _ = warp.last_wait
            return (
                f"{text}, but the last wait, at {place}, was on {other}. The load, the wait and "
                "the read must agree on the stage.",
                [place],
            )
        place, parity, completed = self._waits[warp]
        before = self._phases[number - 1]
        if (
            number
            and completed == number
            and not self._phases[number].announced
            and before.announced
        ):
            return (
                f"{text}, for which no bytes were announced: the {before.announced.total():,} of "
                f"{places(before.announced)} were used up by {places(before.delivered)}.",
                [*before.announced, place],
            )
        if number and completed == number and not before.announced:
            return (
                f"{text}, because the arrival at {places(before.arrivals)} had already completed "
                f"phase {number - 1}, for which no bytes were announced.",
                [*before.arrivals, place],
            )
        meaning = f"phase {completed - 1}" if completed else "a new mbarrier, which lets it pass"
        return (
            f"{text}, which takes a wait for parity {number % 2}. The last wait on it, at {place}, "
            f"was for parity {parity}: {meaning}. Does each stage have its own wait, and does "
            "the parity change with each lap?",
            [place],
        )

    def why_early(self) -> Reason | None:
        """If bytes are still coming after the phase that was meant for them."""
        if not self.completed or self._phases[-1].announced or not self._phases[-2].announced:
            return None
        announced = self._phases[-2].announced
        return (
            f"The wait on {self} passed too soon: {places(announced)} announced only "
            f"{announced.total():,} bytes, and more are sent.",
            list(announced),
        )

    def why_passed(self, place: Place, parity: int) -> Reason:
        text = f"The wait at {place}, for parity {parity} of {self},"
        if not self.completed:
            return f"{text} passed at once, as it does on a new mbarrier.", [place]
        sources = list(self._phases[-2].arrivals)
        return (
            f"{text} was let through by phase {self.completed - 1}: "
            f"{counted(self.count, 'arrival')} from {places(sources)}, as counted at {self.place}. "
            "They do not follow every read of this stage: the count, the parity or a stage's "
            "index is wrong.",
            [*sources, place, self.place],
        )

    def why_released_unseen(self, place: Place, full: "Mbarrier") -> Reason:
        sources = list(self._phases[-2].arrivals)
        waits = list(dict.fromkeys(wait[0] for wait in full._waits.values()))
        return (
            f"The wait at {place} passed on releases from {places(sources)}, which came before any "
            "wait for that load had ended. Either a consumer's step or parity is out of step with "
            f"the producer's, or the count of {self.count} at {self.place} is too small, or the "
            "load aims at the wrong stage.",
            [*waits, *sources, self.place, place],
        )

    def _settle(self) -> None:
        phase = self._phases[-1]
        if (
            phase.arrivals.total() == self.count
            and phase.announced.total() == phase.delivered.total()
        ):
            self._phases.append(_Phase())
            self._gathered[self.agent] = self.completed
            self._published = self._gathered.copy()


def label(memory: Shared, address: int) -> str:
    start = max((known for known in memory.labels if known <= address), default=0)
    name = memory.labels.get(start, memory.name or "barriers")
    return f"`{name}`" if memory.size == 1 else f"`{name} + {address - start}`"


@dataclass(eq=False)
class _Round:
    threads: int | None
    """None for all that have not exited."""
    warps: dict[Warp, Place] = field(default_factory=dict)
    clock: Clock = field(default_factory=new_clock)
    over: bool = False


class Barrier:
    """One of a block's 16 named barriers, or the cluster's."""

    def __init__(self, name: str, blocks: list[Block]) -> None:
        self._name, self._blocks = name, blocks
        self._agent, self._rounds = blocks[0].grid.new_agent(), [_Round(None)]

    def __str__(self) -> str:
        return self._name

    def arrive(self, warp: Warp, threads: int | None) -> _Round:
        self.is_over(self._rounds[-1])
        current, here = self._rounds[-1], LEDGER.place
        last, over = self._rounds[-2:][0], len(self._rounds) - 1
        if warp not in last.warps and not warp.knows([(self._agent, over)]):
            raise Slip(
                f"{self} counts {last.threads} threads at {places(last.warps.values())}, but "
                f"more can reach it at once: warps {listed([w.index for w in last.warps])} "
                f"there, and warp {warp.index} at {here}. Which of them meet is left to "
                "chance. Count all that take part, and give each group its own `barrier_id`.",
                here,
                *last.warps.values(),
            )
        current.threads = threads
        current.warps[warp] = here
        warp.publish(current.clock)
        self.is_over(current)
        return current

    def wait(self, rounds: dict[Warp, _Round]) -> None:
        team = now.team
        if not all(map(self.is_over, rounds.values())):
            team.wait(self, lambda: all(map(self.is_over, rounds.values())))
        elif len(team.warps) < len(team.block.warps) and self._rounds[-2].threads is None:
            team.let_others_go()
        for warp, joined in rounds.items():
            warp.learn(joined.clock)

    def is_over(self, some: _Round) -> bool:
        if not some.over and some.warps and not self._missing(some):
            some.over, some.clock[self._agent] = True, len(self._rounds)
            self._rounds.append(_Round(None))
        return some.over

    def why_stuck(self) -> Reason:
        current = self._rounds[-1]
        come = len(current.warps) * WARP
        return (
            f"at {self}, which counts {come + self._missing(current)} threads. Only {come} "
            f"come, at {places(current.warps.values())}.",
            list(current.warps.values()),
        )

    def _missing(self, some: _Round) -> int:
        if some.threads is not None:
            return max(some.threads - WARP * len(some.warps), 0)
        everyone = (warp for block in self._blocks for warp in block.warps)
        return WARP * sum(not warp.exited and warp not in some.warps for warp in everyone)
