"""Checks of schedulers, and of kernels that must follow one."""

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from cutecamp.checks.build import BuildCheck
from cutecamp.checks.kernel import KernelCheck
from cutecamp.core.attempt import Attempt
from cutecamp.errors import Failure, Picture
from cutecamp.worker.references import in_worker
from cutecamp_tools.models.schedules import Visit, Walk

with in_worker():
    from cutecamp.exercises.day6 import grid_tasks, scheduler_tasks


@dataclass(frozen=True)
class Launch:
    tile: tuple[int, int, int]
    cluster: tuple[int, int]
    sms: int
    problem: tuple[int, int, int]

    def __str__(self) -> str:
        problem, tile, cluster = (
            " × ".join(map(str, sizes)) for sizes in (self.problem, self.tile, self.cluster)
        )
        return (
            f"a {problem} problem, in tiles of {tile} and clusters of {cluster}, on {self.sms} SMs"
        )

    @property
    def counts(self) -> tuple[int, int, int]:
        """Tiles along M and N, and K blocks."""
        m, n, k = (-(-size // tile) for size, tile in zip(self.problem, self.tile, strict=True))
        return m, n, k

    @property
    def patches(self) -> tuple[int, int]:
        return -(-self.counts[0] // self.cluster[0]), -(-self.counts[1] // self.cluster[1])


@dataclass(frozen=True, kw_only=True)
class SchedulerCheck(KernelCheck):
    """Walks the answer's `Scheduler` on the CPU. With a GPU, then runs the kernel that uses it."""

    def run(self, attempt: Attempt) -> str:
        launches = list(_launches(attempt.rng))
        with attempt.session() as session:
            for launch in launches:
                attempt.progress(f"walking {launch}")
                names = ("tile_m", "tile_n", "tile_k", "cluster_m", "cluster_n")
                try:
                    grid, visits, finished = session.call(
                        scheduler_tasks.walk,
                        config=dict(zip(names, (*launch.tile, *launch.cluster), strict=True)),
                        problem=launch.problem,
                        sms=launch.sms,
                    )
                except Failure as failure:
                    raise Failure(f"For {launch}:\n{failure}") from None
                walk = Walk(grid, [Visit(*visit) for visit in visits], finished)
                if fault := _fault(launch, walk):
                    raise Failure(f"For {launch}:\n{fault}", _picture(launch, walk))
        passed = f"All {len(launches)} launches visit each tile once, in the raster order."
        if not attempt.machine.can_run("sm80"):
            return passed
        return f"{passed} In the `cp.async` GEMM: {super().run(attempt)}"


def _launches(rng: np.random.Generator) -> Iterator[Launch]:
    for problem in ((128, 128, 64), (384, 384, 128), (300, 700, 65), (700, 300, 8)):
        yield Launch((128, 128, 64), (1, 1), 4, problem)
    for tile, cluster, sms in (
        ((128, 256, 64), (2, 1), 132),
        ((64, 128, 32), (2, 2), int(rng.integers(5, 30))),
        ((192, 128, 128), (1, 2), int(rng.integers(30, 150))),
    ):
        for limit in (300, *[6000] * 10):
            m, n, k = rng.integers(1, limit, 3).tolist()
            yield Launch(tile, cluster, sms, (m, n, k))


def _fault(launch: Launch, walk: Walk) -> str | None:
    (rows, columns), (cm, cn) = launch.patches, launch.cluster
    if not walk.finished:
        return "A block never ran out of work. Does `position` grow, and does `valid` turn false?"
    workers = min(rows * columns, launch.sms // (cm * cn))
    if walk.grid != (cm, cn, workers):
        return (
            f"The grid is {walk.grid}, and should be {(cm, cn, workers)}. There are {rows} × "
            f"{columns} cluster tiles, rounding up, and the SMs hold {launch.sms // (cm * cn)} "
            "clusters: launch the smaller number of workers."
        )
    seen = Counter((visit.m, visit.n) for visit in walk.visits)
    wanted = set(itertools.product(range(rows * cm), range(columns * cn)))
    if twice := [tile for tile, count in seen.items() if count > 1]:
        blocks = [visit[:3] for visit in walk.visits if (visit.m, visit.n) == twice[0]]
        return (
            f"Tile {twice[0]} is computed {len(blocks)} times, by blocks {blocks[:4]}. A worker "
            "steps by the number of workers, and each block of a cluster has its own tile."
        )
    if outside := sorted(seen.keys() - wanted):
        return (
            f"Tile {outside[0]} is outside the {rows} × {columns} cluster tiles. Is `valid` false "
            "from the first position past the end, and is each remainder taken by the right side?"
        )
    if missing := sorted(wanted - seen.keys()):
        if missing[0][0] < launch.counts[0] and missing[0][1] < launch.counts[1]:
            return f"Tile {missing[0]} is never computed. Did you round down somewhere?"
        return (
            f"No block takes tile {missing[0]}. It is outside the matrix, but its partner in the "
            "cluster would wait for ever for the data that it multicasts."
        )
    return _order_fault(launch, walk)


def _order_fault(launch: Launch, walk: Walk) -> str | None:
    (rows, columns), (cm, cn) = launch.patches, launch.cluster
    along_m = rows <= columns
    for (x, y, z), visits in walk.by_block().items():
        for wave, visit in enumerate(visits):
            if (visit.k_begin, visit.k_end) != (0, launch.counts[2]):
                return (
                    f"A tile gets K blocks {visit.k_begin} up to {visit.k_end}, and needs 0 up to "
                    f"{launch.counts[2]}. Round up."
                )
            position = z + wave * walk.grid[2]
            row, column = divmod(position, rows)[::-1] if along_m else divmod(position, columns)
            if (visit.m, visit.n) != (tile := (row * cm + x, column * cn + y)):
                return (
                    f"Every tile is computed once, but not in the raster order. With {rows} × "
                    f"{columns} cluster tiles it runs along {'M' if along_m else 'N'}, so at "
                    f"position {position} block {(x, y, z)} should take tile {tile}, not "
                    f"{visit[3:5]}."
                )
    return None


def _picture(launch: Launch, walk: Walk) -> Picture:
    def draw() -> Any:
        from cutecamp_tools.figures.day6.schedule_figures import coverage

        (rows, columns), (cm, cn) = launch.patches, launch.cluster
        return coverage([(visit.m, visit.n) for visit in walk.visits], rows * cm, columns * cn)

    return draw


@dataclass(frozen=True, kw_only=True)
class FollowsScheduler(BuildCheck):
    """Also traces the entry with a scheduler that notes what is asked of it."""

    def run(self, attempt: Attempt) -> str:
        with attempt.session() as session:
            attempt.progress("tracing with the grader's scheduler")
            try:
                calls = session.call(scheduler_tasks.scheduler_calls)
            except Failure as failure:
                raise Failure(
                    f"In `gemm(mA, mB, mD, stream, scheduler_class)`:\n{failure}"
                ) from None
        if not calls["grid"] or min(calls["first_work"], calls["next_work"]) < 2:
            counted = ", ".join(f"`{name}` {count}" for name, count in calls.items())
            raise Failure(
                f"The kernel is not persistent. Places that call the scheduler: {counted}. The "
                "producer and the consumers must each loop from `first_work` through `next_work`."
            )
        return f"Both roles follow the scheduler. {super().run(attempt)}"


@dataclass(frozen=True, kw_only=True)
class FewPrograms(KernelCheck):
    """A Triton kernel that is right, and whose grid does not grow with the problem."""

    def run(self, attempt: Attempt) -> str:
        with attempt.session() as session:
            (large, limit), (small, _) = (
                session.call(
                    grid_tasks.programs,
                    shape=(side, side, 8),
                    device="cuda" if attempt.machine.gpu else "cpu",
                )
                for side in (4096, 8)
            )
        if (large, small) != (limit, 1):
            raise Failure(
                f"The grid has {large} programs for a D of 4096 × 4096, and {small} for one of "
                f"8 × 8. A persistent kernel here has `chosen.programs` = {limit}, or one for each "
                "tile if there are fewer tiles."
            )
        return super().run(attempt)
