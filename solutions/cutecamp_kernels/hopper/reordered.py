"""The persistent scheduler with a tile order of your own."""

from collections.abc import Callable
from dataclasses import dataclass

import cutlass.cute as cute
from cutlass import Boolean, Int32

from cutecamp_kernels.hopper.scheduler import Block, PersistentScheduler, Work

TileAt = Callable[[Int32, Int32, Int32], tuple[Int32, Int32]]


def reordered(tile_at: TileAt) -> type[PersistentScheduler]:
    """`tile_at(position, rows, columns)` is the row and column of a cluster's patch of tiles.

    It is called only for positions below rows × columns.
    """

    @dataclass(frozen=True)
    class Reordered(PersistentScheduler):
        def _work_at(self, position: Int32, block: Block) -> Work:
            count = self.clusters_m * self.clusters_n
            inside = cute.math.min(position, count - 1)
            row, column = tile_at(inside, self.clusters_m, self.clusters_n)
            m = Int32(row) * self.config.cluster_m + block[0]
            n = Int32(column) * self.config.cluster_n + block[1]
            return Work(Boolean(position < count), m, n, Int32(0), self.k_blocks, position)

    return Reordered
