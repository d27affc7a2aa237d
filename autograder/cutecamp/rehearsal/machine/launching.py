"""A launch: every team is followed until it waits, and then another, until all have ended."""

import itertools
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from cutecamp.rehearsal.findings import NotFollowed, Place, Slip, places
from cutecamp.rehearsal.machine.accesses import REMOTE_STORE, TMA_LOAD, TMA_STORE, why_in_flight
from cutecamp.rehearsal.machine.barriers import Barrier
from cutecamp.rehearsal.machine.threads import WARP, WARPGROUP, Block, Grid, Team, Triple, now
from cutecamp.rehearsal.terms import LEDGER
from cutecamp.rehearsal.wording import sentence

_REGISTERS = 65536
_SHARED_BYTES = 227 * 1024


class WarpsPart(Exception):
    """These warpgroups must be followed warp by warp: some of their warps wait for the others."""

    def __init__(self, warpgroups: set[int]) -> None:
        self.warpgroups = warpgroups


class Launcher:
    def __init__(self, parted: frozenset[int], backwards: bool) -> None:
        self._parted, self._backwards = parted, backwards
        self.grids: list[Grid] = []
        self._blocks: list[Block] = []

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """A slip is told with the first oddity that any block has met."""
        try:
            yield
        except Slip as slip:
            for place, oddity in [x for block in self._blocks for x in block.oddities.items()][:1]:
                slip.args, slip.blamed = (f"{slip}\n{oddity}",), [place, *slip.blamed]
            raise

    def launch(self, grid: Grid, body: Callable[[], None], blocks_per_sm: int) -> None:
        _require_valid(grid)
        self.grids.append(grid)
        host, blocks = now.team, _blocks(grid)
        if self._backwards:
            blocks.reverse()
        teams = [team for block in blocks for team in self._teams(block)]
        self._blocks += blocks
        try:
            with self.explaining():
                _follow(teams, body)
                for block in blocks:
                    _require_finished(block)
                    _require_registers(block, blocks_per_sm)
                    _require_room(block)
        finally:
            for team in teams:
                team.dismiss()
        now.team, LEDGER.place = host, grid.place

    def _teams(self, block: Block) -> list[Team]:
        threads, teams = math.prod(block.grid.block), []
        for first in range(0, threads, WARPGROUP):
            step = WARP if first // WARPGROUP in self._parted else WARPGROUP
            for start in range(first, min(first + WARPGROUP, threads), step):
                teams.append(Team(block, range(start, min(start + step, threads))))
        return teams


def _require_valid(grid: Grid) -> None:
    here = grid.place
    if min(grid.shape) < 1:
        raise Slip(f"{here} launches a grid of {grid.shape}, which has no blocks.", here)
    if not 1 <= math.prod(grid.block) <= 1024:
        raise Slip(f"{here} asks for blocks of {grid.block}. A block has 1 to 1,024 threads.", here)
    if any(size % part for size, part in zip(grid.shape, grid.cluster, strict=True)):
        raise Slip(
            f"{here} launches a grid of {grid.shape}, which is not a whole number of clusters of "
            f"{grid.cluster}.",
            here,
        )
    if math.prod(grid.shape) * -(-math.prod(grid.block) // WARP) > 900:
        raise NotFollowed(f"a grid as large as {grid.shape}")


def _places(shape: tuple[int, ...]) -> list[Triple]:
    return [(x, y, z) for z, y, x in itertools.product(*map(range, reversed(shape)))]


def _blocks(grid: Grid) -> list[Block]:
    (sx, sy, sz), blocks = grid.cluster, []
    for cx, cy, cz in _places((grid.shape[0] // sx, grid.shape[1] // sy, grid.shape[2] // sz)):
        cluster: list[Block] = []
        for x, y, z in _places(grid.cluster):
            cluster.append(Block(grid, (cx * sx + x, cy * sy + y, cz * sz + z), cluster))
        blocks += cluster
    return blocks


def _follow(teams: list[Team], body: Callable[[], None]) -> None:
    """A cluster goes as far as it can before the next begins."""
    clusters = [list(same) for _, same in itertools.groupby(teams, lambda t: id(t.block.cluster))]
    while unfinished := [team for team in teams if not team.finished]:
        moved = False
        for cluster in clusters:
            while ready := [t for t in cluster if not t.finished and (not t.until or t.until())]:
                moved = True
                for team in ready:
                    if not team.until or team.until():
                        team.resume(body)
                if all(not team.until and not team.finished for team in ready):
                    break  # They only poll, perhaps for another cluster.
        if not moved:
            raise _deadlock(unfinished)


def _deadlock(stuck: list[Team]) -> Exception:
    if held := {t.threads[0] // WARPGROUP for t in stuck if len(t.active()) < len(t.warps)}:
        return WarpsPart(held)
    stuck = [team for team in stuck if team.block.cluster is stuck[0].block.cluster]
    reasons: dict[Place, tuple[int, str, list[Place]]] = {}
    for team in stuck:
        if isinstance(team.waiting_on, Barrier):
            rank, (why, blamed) = 1, team.waiting_on.why_stuck()
        else:
            barrier, warp, parity = team.waiting_on
            rank, (why, blamed) = 2 * barrier.is_idle(warp), barrier.why_stuck(warp, parity)
        verb = "waits" if len(team.warps) == 1 else "wait"
        reason = rank, f"At {team.place}, {team} {verb} {why}", [team.place, *blamed]
        reasons[team.place] = min(reasons.get(team.place, reason), reason, key=lambda r: r[0])
    ordered = sorted(reasons.values(), key=lambda reason: reason[0])[:3]
    lines = ["The kernel would wait for ever.", *(text for _, text, _ in ordered)]
    if gone := [warp.index for warp in stuck[0].block.warps if warp.exited]:
        which = f"warp {gone[0]} has" if len(gone) == 1 else f"warps {_ranges(gone)} have"
        lines.append(f"In {stuck[0].block}, {which} already ended.")
    return Slip("\n".join(lines), *(place for *_, blamed in ordered for place in blamed))


def _ranges(numbers: list[int]) -> str:
    runs = [
        [number for _, number in run]
        for _, run in itertools.groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])
    ]
    return ", ".join(f"{run[0]} to {run[-1]}" if run[1:] else f"{run[0]}" for run in runs)


def _require_finished(block: Block) -> None:
    """A block's shared memory goes when it exits, so nothing may still be bound for it."""
    for memory in block.memories.values():
        for access in memory.history.accesses:
            if any(warp.knows(access.done) for warp in block.warps):
                continue
            if access.kind == TMA_STORE:
                raise Slip(
                    f"The block exits while {access} may still be reading {memory}. "
                    f"{why_in_flight(access, access.skipped_by)} End with a wait for all of them: "
                    "`cp_async_bulk_wait_group(0, read=True)`, as in an epilogue's `store_tail`.",
                    access.skipped_by and access.skipped_by[0],
                    access.place,
                )
            if access.kind in (TMA_LOAD, REMOTE_STORE):
                raise Slip(
                    f"The block exits while {access} may still be writing {memory}: no warp waits "
                    f"for it on {access.barrier}. Is more loaded than is used?",
                    access.place,
                )
    for stamp, place in block.visits:
        if not any(warp.knows([stamp]) for warp in block.warps):
            waits = [w.last_wait[1] for w in block.warps[:1] if w.last_wait]
            last = f" The last wait of its warp 0 is at {waits[0]}." if waits else ""
            raise Slip(
                f"{sentence(str(block))} may have exited when its partner arrives on one of its "
                f"mbarriers at {place}: nothing in it waits for that arrival. `producer_tail` "
                f"must wait for the last release of every stage, and each stage is released once "
                f"for each time that it is loaded.{last}",
                *waits,
                place,
            )


def _require_room(block: Block) -> None:
    """Padding is not counted, so what this refuses is sure not to launch."""
    sizes = {memory: memory.size * memory.width // 8 for memory in block.memories.values()}
    if (total := sum(sizes.values())) > _SHARED_BYTES:
        large = [memory for memory, size in sizes.items() if size >= 1024]
        parts = ", ".join(f"{sizes[memory] // 1024} KB for {memory}" for memory in large)
        raise Slip(
            f"The launch would fail. A block asks for {total:,} bytes of shared memory, and an "
            f"H100 allows {_SHARED_BYTES:,}, or 227 KB: {parts}. Use fewer stages or smaller "
            "buffers.",
            *(memory.place for memory in large),
        )


def _require_registers(block: Block, blocks_per_sm: int) -> None:
    """`setmaxnreg.inc` waits until the block's own pool has the registers, if need be for ever."""
    for first in range(0, len(block.warps), 4):
        requests = [warp.registers for warp in block.warps[first : first + 4]]
        if len({request and request[0] for request in requests}) > 1:
            where = [request[1] for request in requests if request]
            raise Slip(
                f"Warps {first} to {first + 3} do not all ask for the same registers, at "
                f"{places(where)}. A warpgroup's four warps must set them together.",
                *where,
            )
    asked = [warp.registers for warp in block.warps[::4]]
    if not blocks_per_sm or not any(asked):
        return
    start = min(_REGISTERS // (math.prod(block.grid.block) * blocks_per_sm), 255) // 8 * 8
    counts = [request[0] if request else start for request in asked]
    if sum(counts) > start * len(counts):
        raise Slip(
            f"The trade of registers would wait for ever. The {len(counts)} warpgroups start with "
            f"{start} a thread, {start * len(counts)} in all, and ask for "
            f"{' + '.join(map(str, counts))}.",
            *(request[1] for request in asked if request),
        )
