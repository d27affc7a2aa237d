"""Races: two accesses to the same elements, one a write, that nothing puts in order."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cutecamp.rehearsal.findings import Place, Slip
from cutecamp.rehearsal.machine.threads import Stamp, Warp, now
from cutecamp.rehearsal.terms import LEDGER
from cutecamp.rehearsal.wording import sentence

READ, WRITE = "read", "write"
CP_ASYNC, TMA_LOAD, REMOTE_STORE = "`cp.async`", "TMA load", "remote store"
WGMMA, TMA_STORE = "WGMMA", "TMA store"
_WRITES = (WRITE, CP_ASYNC, TMA_LOAD, REMOTE_STORE)
_LAG = " With one group left in flight, that is the buffer before the one just issued."
GROUP_CALLS = {
    CP_ASYNC: ("cp_async_commit_group", "cp_async_wait_group"),
    TMA_STORE: ("cp_async_bulk_commit_group", "cp_async_bulk_wait_group"),
    WGMMA: ("warpgroup.commit_group", "warpgroup.wait_group"),
}


class Span(NamedTuple):
    """A set of addresses: bit i stands for address `low + i`."""

    low: int
    high: int
    bits: int

    @classmethod
    def of(cls, addresses: NDArray[Any]) -> "Span":
        low, high = int(addresses.min()), int(addresses.max()) + 1
        flags = np.zeros(high - low, bool)
        flags[addresses - low] = True
        return cls(low, high, int.from_bytes(np.packbits(flags, bitorder="little").data, "little"))

    def seen_from(self, low: int) -> int:
        shift = self.low - low
        return self.bits << shift if shift >= 0 else self.bits >> -shift

    def joined(self, other: "Span") -> "Span":
        low = min(self.low, other.low)
        return Span(low, max(self.high, other.high), self.seen_from(low) | other.seen_from(low))


@dataclass(eq=False)
class Access:
    kind: str
    span: Span
    warps: list[Warp]
    place: Place = field(default_factory=lambda: LEDGER.place)
    done: list[Stamp] = field(default_factory=list)
    """A warp that knows of any of these knows that it has finished."""
    fenced: list[Stamp] = field(default_factory=list)
    """The same, for a write's being visible to TMA and WGMMA."""
    barrier: Any = None
    """The mbarrier that counts its bytes."""
    committed: Place | None = None
    skipped_by: tuple[Place, int] | None = None
    """The last wait for groups that left it in flight, and that wait's argument."""
    finished_at: Place | None = None
    signals: dict[Any, tuple[Place, tuple[Place, int] | None]] = field(default_factory=dict)
    """Barriers on which its warp arrived while it was in flight: where, and `skipped_by` then."""

    def __str__(self) -> str:
        return f"the {self.kind} at {self.place}"


class History:
    """The accesses to one memory that a later one could still race with."""

    def __init__(self) -> None:
        self.accesses: list[Access] = []

    def add(self, new: Access, name: str, changes: bool = True) -> None:
        """`changes` is false for a write of what is there already, which may race with others."""
        writes, (low, high, _) = new.kind in _WRITES, new.span
        twin = None
        for old in list(self.accesses):
            if new.kind in (READ, WRITE) and (old.done, old.kind) == (new.done, new.kind):
                twin = old if old.place == new.place and not old.fenced else twin
                continue
            old_writes = old.kind in _WRITES
            if old.span.high <= low or high <= old.span.low or not (writes or old_writes):
                continue
            if not (common := old.span.bits & new.span.seen_from(old.span.low)):
                continue
            if late := [warp for warp in new.warps if not warp.knows(old.done)]:
                if writes and old_writes and not changes:
                    continue
                raise _race(old, new, late[0], name)
            if new.kind in (TMA_STORE, WGMMA) and old.kind in (WRITE, CP_ASYNC):
                _require_fence(old, new, name)
            if writes:
                old.span = old.span._replace(bits=old.span.bits & ~common)
                if not old.span.bits:
                    self.accesses.remove(old)
        now.spend(len(self.accesses) // 16)
        if twin:
            twin.span = twin.span.joined(new.span)
        else:
            self.accesses.append(new)


def why_in_flight(access: Access, skipped_by: tuple[Place, int] | None) -> str:
    commit, wait = GROUP_CALLS[access.kind]
    if not access.committed:
        return f"No `{commit}()` has closed its group, and a wait covers only closed groups."
    if skipped_by:
        place, count = skipped_by
        newest = "group" if count == 1 else f"{count} groups"
        if not count:
            return f"The wait at {place} came before `{commit}()` had closed its group."
        return f"`{wait}({count})` at {place} skips the newest {newest}, which includes it."
    return f"The warp that issued it has not called `{wait}` since."


def _require_fence(old: Access, new: Access, name: str) -> None:
    if not all(warp.knows(old.fenced) for warp in new.warps):
        raise Slip(
            f"{new} reads {name}, which threads wrote at {old.place}. It reads through the async "
            'proxy, and may miss those writes: every thread must call `fence_proxy("async.shared", '
            'space="cta")` after its write and before the barrier.',
            new.place,
            old.place,
        )


def _race(old: Access, new: Access, warp: Warp, name: str) -> Slip:
    verb = "overwrites" if new.kind in _WRITES else "reads"
    who = str(new.place) if new.kind in (READ, WRITE) else str(new)
    acquired = warp.last_wait and warp.last_wait[0].is_for_releases
    if new.barrier and old.kind == READ and not acquired and (early := new.barrier.why_early()):
        return Slip(
            f"{who} {verb} {name} after {old.place} has read it. {early[0]}", *early[1], new.place
        )
    if old.kind in (READ, WRITE):
        return _plain_race(old, new, warp, f"{who} {verb} {name}")
    doing = "writing" if old.kind in _WRITES else "reading"
    clash = f"{who} {verb} {name} while {old} may still be {doing} it."
    waited = warp.last_wait
    if old.kind == new.kind == TMA_LOAD:
        why, blamed = "No wait for the stage's release comes first, as in `producer_acquire`.", []
        if (
            waited
            and waited[0].completed
            and waited[0].is_for_releases
            and old.barrier is new.barrier
        ):
            why, blamed = waited[0].why_released_unseen(waited[1], old.barrier)
            return Slip(f"{clash} {why}", *blamed, new.place, old.place)
        if waited:
            why = f"Each load must fill the stage that the wait at {waited[1]} found free."
            blamed = [waited[1]]
        return Slip(f"{clash} {why}", new.place, old.place, *blamed)
    if old.barrier:
        why, blamed = old.barrier.why_unseen(old, warp)
        return Slip(f"{clash} {why}", *blamed[:1], new.place, old.place, *blamed[1:])
    if waited and waited[0].is_for_releases and (signal := old.signals.get(waited[0])):
        release, skipped_by = signal
        return Slip(
            f"{release} releases {name} while {old} may still be {doing} it, and {who} then "
            f"{verb} it. {why_in_flight(old, skipped_by)} Release a buffer only after a wait that "
            f"covers its own group.{_LAG * bool(skipped_by and skipped_by[1] == 1)}",
            release,
            skipped_by and skipped_by[0],
            old.place,
        )
    if waited and new.kind == TMA_LOAD and waited[0].is_for_releases and warp not in old.warps:
        why, blamed = waited[0].why_passed(waited[1], waited[2])
        return Slip(f"{clash} {why}", *blamed, old.place, new.place)
    if old.finished_at:
        return Slip(
            f"{clash} The wait at {old.finished_at} tells only the warp that issued it that it has "
            f"finished. No barrier between {old.finished_at} and {new.place} tells warp "
            f"{warp.index}.",
            new.place,
            old.finished_at,
            old.place,
        )
    why = why_in_flight(old, old.skipped_by)
    why += " If the two are meant for different buffers, an index is wrong."
    return Slip(
        f"{clash} {why}", old.skipped_by and old.skipped_by[0], new.place, old.place, old.committed
    )


def _plain_race(old: Access, new: Access, warp: Warp, clash: str) -> Slip:
    other = old.warps[0]
    whose = f"warp {other.index}" + (f" of {other.block}" if other.block is not warp.block else "")
    did = "writes" if old.kind == WRITE else "reads"
    text = f"{sentence(clash)}, in warp {warp.index}, and {whose} {did} it at {old.place}."
    waited = warp.last_wait
    if waited and new.kind == TMA_LOAD and waited[0].is_for_releases:
        why, blamed = waited[0].why_passed(waited[1], waited[2])
        return Slip(f"{text} {why}", *blamed, new.place, old.place)
    if old.place == new.place and old.kind == new.kind:
        return Slip(f"{text} They write different values to one element.", new.place)
    between = f"between {old.place} and {new.place}"
    if other.block is not warp.block:
        return Slip(f"{text} No arrival or count {between} orders them.", new.place, old.place)
    return Slip(f"{text} No barrier that both take part in lies {between}.", new.place, old.place)
