"""Day 6's bug hunt: a scheduler that keeps the tensor cores busy with tiles that are not in D."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from numpy.random import Generator

from cutecamp.checks import contracts, in_flight
from cutecamp.checks.build import BuildCheck
from cutecamp.checks.gemm import gemm_case, race_with_cublas, reference
from cutecamp.checks.mainloop import GuardedRun
from cutecamp.checks.operands import Case
from cutecamp.core.attempt import Attempt
from cutecamp.core.exercise import Exercise
from cutecamp.errors import Failure
from cutecamp.exercises import parts
from cutecamp.exercises.day6.persistent.checks import Launch
from cutecamp.gpu.machine import Needs
from cutecamp.rehearsal.contract import Contract
from cutecamp.worker.references import in_worker
from cutecamp.worker.session import Session
from cutecamp_tools.models import l2_model, tile_orders
from cutecamp_tools.models.schedules import Visit, Walk

with in_worker():
    from cutecamp.exercises.day6 import scheduler_tasks

AWKWARD = (4608, 2816, 4096)
LARGE, SHARE_OF_ROW_ORDER = (8192, 8192, 4096), 0.65
_TILE, _CLUSTER, _SMS = (128, 256, 64), (2, 1), 132


@dataclass(frozen=True, kw_only=True)
class NoWastedWork(GuardedRun):
    """Walks the answer's `Scheduler` on the CPU. With a Hopper GPU, then runs the kernel."""

    @property
    def best_on(self) -> Needs:
        return "sm90"

    def run(self, attempt: Attempt) -> str:
        problems = [(4096, 4096, 64), AWKWARD, (1, 8, 8), (2305, 2056, 72), (300, 20000, 8)]
        problems += [(m, n, k) for m, n, k in attempt.rng.integers(1, 9000, (20, 3)).tolist()]
        with attempt.session() as session:
            attempt.progress(f"walking {len(problems)} problems")
            for problem in problems:
                _walked(session, problem)
            _require_compact_waves(_walked(session, LARGE))
        passed = (
            f"In all {len(problems)} problems each tile is computed once, in the fewest waves. "
            "The waves still share their loads in the L2 model."
        )
        return f"{passed} {super().run(attempt)}" if attempt.machine.can_run("sm90") else passed


def _walked(session: Session, problem: tuple[int, int, int]) -> Walk:
    launch = Launch(_TILE, _CLUSTER, _SMS, problem)
    try:
        grid, visits, finished = session.call(
            scheduler_tasks.walk, config={}, problem=problem, sms=_SMS
        )
    except Failure as failure:
        raise Failure(f"For {launch}:\n{failure}") from None
    walk = Walk(grid, [Visit(*visit) for visit in visits], finished)
    if fault := _wrong(launch, walk) or _slow(launch, walk):
        raise Failure(f"For {launch}:\n{fault}")
    return walk


def _wrong(launch: Launch, walk: Walk) -> str | None:
    if not walk.finished:
        return "A block never ran out of work. Does `position` grow, and does `valid` turn false?"
    if walk.grid[:2] != _CLUSTER or math.prod(walk.grid) > _SMS:
        return f"The grid is {walk.grid}. It must be (2, 1, workers), with one block to an SM."
    blocks = walk.by_block()
    for worker in range(walk.grid[2]):
        upper, lower = ([v.n for v in blocks.get((x, 0, worker), [])] for x in range(2))
        if upper != lower:
            return (
                f"The two blocks of worker {worker} take tiles in columns {upper} and {lower}. "
                "They multicast B to each other, so the cluster would hang or mix up its tiles. "
                "A block must go wherever its partner goes, even outside D."
            )
    rows, columns, k_blocks = launch.counts
    if any((visit.k_begin, visit.k_end) != (0, k_blocks) for visit in walk.visits):
        return f"Every tile that a block is given needs K blocks 0 up to {k_blocks}."
    seen = Counter((visit.m, visit.n) for visit in walk.visits)
    for tile in itertools.product(range(rows), range(columns)):
        if not seen[tile]:
            return (
                f"Tile {tile} is never computed. A worker stops for good at its first `Work` that "
                "is not valid, so every position before the last must be a tile of D."
            )
        if seen[tile] > 1:
            return f"Tile {tile} is computed {seen[tile]} times."
    return None


def _slow(launch: Launch, walk: Walk) -> str | None:
    needed, workers = math.prod(launch.patches), _SMS // math.prod(_CLUSTER)
    waves, fewest = max(map(len, walk.by_block().values())), math.ceil(needed / workers)
    if waves <= fewest:
        return None
    return (
        f"The result would be right, but the busiest worker takes {waves} cluster tiles. D has "
        f"{needed} of them for {workers} workers, so {fewest} would do."
    )


def _require_compact_waves(walk: Walk) -> None:
    upper = [visits for (x, _, _), visits in walk.by_block().items() if x == 0]
    waves = itertools.zip_longest(*upper)
    order = [(visit.m // _CLUSTER[0], visit.n) for wave in waves for visit in wave if visit]
    side, k = LARGE[0] // l2_model.PATCH, LARGE[2]
    by_rows = l2_model.dram_bytes(tile_orders.bands(side, side, 1), k)
    if (share := l2_model.dram_bytes(order, k) / by_rows) > SHARE_OF_ROW_ORDER:
        raise Failure(
            "No time is wasted now, but the mend has lost what the squares were for. At "
            f"{' × '.join(map(str, LARGE))} the L2 model reads {share:.0%} of what row order "
            f"does, and the mark is {SHARE_OF_ROW_ORDER:.0%}. Keep each wave nearly square."
        )


def cases(rng: Generator, on_gpu: bool) -> Iterator[Case]:
    m, n, k = (16 * int(count) + 8 for count in rng.integers(17, 40, 3))
    yield gemm_case("one row", (1, 8, 8), "a block whose tile is outside D must still work.")
    yield gemm_case("many waves", (2600 + m + 3, 2800 + n, k), "`gemm` must launch `Scheduler`.")


def contract() -> Contract:
    """Two workers, for three cluster tiles and then for two, of which one overhangs D."""
    sizes = ((72, 520, 72), (264, 8, 8))
    return contracts.gemm(*(contracts.gemm_problem(size, sms=4) for size in sizes))


def exercise(lab: str) -> Exercise:
    build = BuildCheck(
        points=1,
        about="TMA loads and WGMMA; no spills",
        entry="gemm",
        case=gemm_case("any shape", (8, 8, 8)),
        arch="sm_90a",
        instructions=(in_flight.TMA_LOAD, in_flight.WGMMA),
        contract=contract,
    )
    return Exercise(
        id="hunt-awkward-sizes",
        title="Bug hunt: smaller, and yet slower",
        lab=lab,
        language="cute",
        solution="answers.day6.hunt_awkward_sizes",
        defines=("Scheduler", "gemm"),
        uses=(*parts.HOPPER, "hopper.kernel"),
        forbidden=(
            "cutecamp_kernels.hopper.scheduler.PersistentScheduler",
            "cutecamp_kernels.hopper.reordered",
            "cutecamp_kernels.hopper.stream_k_scheduler",
        ),
        checks=(
            NoWastedWork(
                points=4,
                about="the schedule of random problems; with an H100 or H200, also the kernel",
                entry="gemm",
                cases=cases,
                reference=reference,
                build=build,
            ),
            build,
            race_with_cublas(
                points=2,
                about="time beside cuBLAS at 4608 × 2816 × 4096",
                needs="sm90",
                case=Case(" × ".join(map(str, AWKWARD)), gemm_case("", AWKWARD).arguments),
                flops=2 * math.prod(AWKWARD),
                goal=0.90,
                advice="Keep the configuration, and launch the kernel on your `Scheduler`.",
            ),
        ),
    )
