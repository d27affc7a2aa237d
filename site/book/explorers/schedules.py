"""What the library's schedulers do, when the DSL compiles them for the CPU."""

from typing import Any, NamedTuple

from cutlass import Int32

from cutecamp_kernels.hopper.config import GemmConfig
from cutecamp_kernels.hopper.partition import Partition
from cutecamp_kernels.hopper.scheduler import Block, PersistentScheduler, Work
from cutecamp_tools.compilers.walks import walk
from cutecamp_tools.models import l2_model

HEIGHTS = (1, 2, 3, 4, 6, 8, 12, 16, 32)
OUTPUTS = ((8192, 8192), (4096, 4096), (2048, 8192), (5376, 3328))
K = 4096
K_BLOCKS = 12


def orders() -> dict[str, Any]:
    """For each output and height of band, the (row, column) of the cluster tiles in order."""
    found: dict[str, Any] = {}
    for m, n in OUTPUTS:
        cases = found[f"{m} × {n}"] = {}
        for height in HEIGHTS:
            config = GemmConfig(group_m=height)
            done = walk(
                PersistentScheduler, config, (m, n, K), l2_model.WORKERS * config.cluster_size
            )
            placed = sorted(
                (wave, z, visit.m // config.cluster_m, visit.n)
                for (x, _, z), visits in done.by_block().items()
                for wave, visit in enumerate(visits)
                if x == 0
            )
            order = [(row, column) for _, _, row, column in placed]
            cases[height] = {"order": order, "bytes": l2_model.dram_bytes(order, K)}
    return {"outputs": found, "workers": l2_model.WORKERS, "side": l2_model.PATCH, "k": K}


class _Pieces(NamedTuple):
    """A `Partition` with a scheduler's methods. Its problem is (tiles, workers, streamed)."""

    partition: Partition

    @classmethod
    def create(cls, _: GemmConfig, problem: tuple[Int32, Int32, Int32], __: int) -> "_Pieces":
        tiles, workers, streamed = problem
        return cls(Partition(tiles, Int32(K_BLOCKS), workers, streamed))

    def grid(self) -> tuple[int, int, Int32]:
        return 1, 1, self.partition.workers

    def first_work(self, block: Block) -> Work:
        return self._work(Int32(0), block)

    def next_work(self, work: Work, block: Block) -> Work:
        return self._work(work.position + 1, block)

    def _work(self, number: Int32, block: Block) -> Work:
        piece = self.partition.piece(Int32(block[2]), number)
        return Work(piece.valid, piece.tile, Int32(0), piece.k_begin, piece.k_end, number)


def _pieces(tiles: int, workers: int, streamed: int) -> list[list[tuple[int, int, int]]]:
    visits = walk(_Pieces, GemmConfig(), (tiles, workers, streamed), 0).visits
    return [[(v.m, v.k_begin, v.k_end) for v in visits if v.z == w] for w in range(workers)]


def partitions() -> dict[str, Any]:
    """Each worker's (tile, k_begin, k_end), under each rule for how many tiles are streamed."""
    cases = {}
    for tiles in range(1, 21):
        for workers in range(2, 9):
            ragged = tiles % workers
            rules = {
                "no tile": 0,
                "every tile": tiles,
                "the ragged wave": ragged,
                "the ragged wave and one more": min(ragged + workers, tiles),
            }
            cases[f"{tiles},{workers}"] = {
                rule: {"streamed": streamed, "pieces": _pieces(tiles, workers, streamed)}
                for rule, streamed in rules.items()
            }
    return {"kBlocks": K_BLOCKS, "cases": cases}
