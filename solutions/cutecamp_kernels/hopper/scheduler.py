"""Which block computes which output tile, and in what order."""

from dataclasses import dataclass
from typing import NamedTuple

import cutlass.cute as cute
from cutlass import Boolean, Constexpr, Int32

from cutecamp_kernels.hopper.config import GemmConfig

Block = tuple[Int32, Int32, Int32]
"""A block's index in the grid."""


class Work(NamedTuple):
    """One output tile and the K blocks to sum for it. Coordinates count tiles."""

    valid: Boolean
    m: Int32
    n: Int32
    k_begin: Int32
    k_end: Int32
    position: Int32
    """Where the scheduler stands in its own order."""


@dataclass(frozen=True)
class PersistentScheduler:
    """Launches one block per SM and deals the tiles out to them, a cluster at a time.

    Tiles are numbered down the columns of a band `group_m` clusters tall, band after band. The
    tiles in flight then form a compact patch, whose rows of A and B are shared through L2.

    Nothing here reads the hardware: callers pass their block index, so it also runs on a CPU.
    """

    config: Constexpr[GemmConfig]
    clusters_m: Int32
    clusters_n: Int32
    k_blocks: Int32
    resident: Int32
    """Clusters launched."""

    @classmethod
    def create(
        cls, config: GemmConfig, problem: tuple[Int32, Int32, Int32], sm_count: int
    ) -> "PersistentScheduler":
        """`sm_count` is the most blocks to launch. `occupancy.resident_blocks` asks the GPU."""
        m, n, k = problem
        clusters_m = Int32(cute.ceil_div(m, config.tile_m * config.cluster_m))
        clusters_n = Int32(cute.ceil_div(n, config.tile_n * config.cluster_n))
        k_blocks = Int32(cute.ceil_div(k, config.tile_k))
        resident = _smaller(clusters_m * clusters_n, max(sm_count // config.cluster_size, 1))
        return cls(config, clusters_m, clusters_n, k_blocks, resident)

    def grid(self) -> tuple[int, int, Int32]:
        """The launch grid: x and y span one cluster, z counts the clusters."""
        return self.config.cluster_m, self.config.cluster_n, self.resident

    def first_work(self, block: Block) -> Work:
        return self._work_at(Int32(block[2]), block)

    def next_work(self, work: Work, block: Block) -> Work:
        return self._work_at(work.position + self.resident, block)

    def _work_at(self, position: Int32, block: Block) -> Work:
        config = self.config
        count = self.clusters_m * self.clusters_n
        # Past the end, locate the last tile instead, so that no band has zero rows to divide by.
        index = _smaller(position, count - 1)
        band_size = config.group_m * self.clusters_n
        top = index // band_size * config.group_m
        rows = _smaller(self.clusters_m - top, config.group_m)
        within = index % band_size
        # A block whose tile lies wholly outside the matrix still takes it: its partner waits
        # for the half of B that it multicasts. TMA fills its loads with zeros and drops its stores.
        m = (top + within % rows) * config.cluster_m + block[0]
        n = within // rows * config.cluster_n + block[1]
        return Work(Boolean(position < count), m, n, Int32(0), self.k_blocks, position)


def _smaller(a: Int32, b: Int32 | int) -> Int32:
    return Int32(cute.math.min(Int32(a), Int32(b)))
