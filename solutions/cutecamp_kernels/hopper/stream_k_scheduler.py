"""The Stream-K scheduler: a partition of the K blocks, laid over the persistent tile order."""

from dataclasses import dataclass
from typing import NamedTuple

import cutlass
import cutlass.cute as cute
from cutlass import Constexpr, Int32

from cutecamp_kernels.hopper.config import GemmConfig
from cutecamp_kernels.hopper.partition import Partition
from cutecamp_kernels.hopper.scheduler import Block, PersistentScheduler, Work

FIX_UP_COST = 16
"""In K blocks. No share is shorter, and no tile is split to save less."""


class Peers(NamedTuple):
    """Workers `first` to `last`, both included, have a piece of the tile. `own` is the caller."""

    first: Int32
    last: Int32
    own: Int32


def plan(tiles: Int32, k_blocks: Int32, resident: Int32) -> tuple[Int32, Int32]:
    """The workers to launch, at most `resident`, and the tiles to stream."""
    # The ragged wave and one full wave: a share is then at least a tile, and has few peers.
    ragged = tiles % resident
    streamed = cute.math.min(ragged + resident, tiles)
    iterations = streamed * k_blocks
    workers = cute.math.max(cute.math.min(iterations // FIX_UP_COST, resident), Int32(1))
    saved = (streamed + resident - 1) // resident * k_blocks - iterations // workers
    pays = saved >= FIX_UP_COST
    workers = cutlass.select_(pays, workers, cute.math.min(tiles, resident))
    return Int32(workers), Int32(cutlass.select_(pays, streamed, Int32(0)))


@dataclass(frozen=True)
class StreamKScheduler:
    """Has the methods of `PersistentScheduler`, and `peers`. A worker is a cluster."""

    config: Constexpr[GemmConfig]
    order: PersistentScheduler
    """Tile t is the one that its cluster t would start with."""
    partition: Partition

    @classmethod
    def create(
        cls,
        config: GemmConfig,
        problem: tuple[Int32, Int32, Int32],
        blocks: Int32 | int,
        partition_class: type[Partition] = Partition,
    ) -> "StreamKScheduler":
        """`blocks` is the most to launch: as many as the workspace has room for."""
        order = PersistentScheduler.create(config, problem, config.cluster_size)
        tiles = order.clusters_m * order.clusters_n
        resident = cute.math.max(Int32(blocks) // config.cluster_size, Int32(1))
        workers, streamed = plan(tiles, order.k_blocks, resident)
        return cls(config, order, partition_class(tiles, order.k_blocks, workers, streamed))

    def grid(self) -> tuple[int, int, Int32]:
        return self.config.cluster_m, self.config.cluster_n, self.partition.workers

    def first_work(self, block: Block) -> Work:
        return self._work(Int32(0), block)

    def next_work(self, work: Work, block: Block) -> Work:
        return self._work(work.position + 1, block)

    @cute.jit
    def peers(self, work: Work, block: Block) -> Peers:
        own = Int32(block[2])
        first, last = own, own
        k_blocks = self.partition.k_blocks
        if work.k_end - work.k_begin < k_blocks:
            tile = self.partition.piece(own, work.position).tile
            first = self.partition.owner(tile * k_blocks)
            last = self.partition.owner((tile + 1) * k_blocks - 1)
        return Peers(first, last, own)

    def _work(self, number: Int32, block: Block) -> Work:
        piece = self.partition.piece(Int32(block[2]), number)
        whole = self.order.first_work((block[0], block[1], piece.tile))
        return Work(piece.valid, whole.m, whole.n, piece.k_begin, piece.k_end, number)
