"""Tiles that reach past the edge of the output are moved back inside it.

A block whose TMA boxes lie mostly outside the matrix can take twice as long as the
others, and the slowest block sets the time of a wave. A moved tile overlaps its neighbour, and
both write the same bits there, because both sum over K in the same order. Stream-K's tiles do not,
so they stay where they are.
"""

from dataclasses import dataclass

import cutlass.cute as cute
from cutlass import Constexpr, Int32

from cutecamp_kernels.hopper.config import GemmConfig
from cutecamp_kernels.hopper.mainloop import MainloopStorage
from cutecamp_kernels.hopper.protocols import EpilogueWrapper, MainloopWrapper, Storage, moved
from cutecamp_kernels.hopper.scheduler import Work


@dataclass(frozen=True)
class InwardMainloop(MainloopWrapper):
    shape: tuple[Int32, Int32]
    """(M, N)."""

    def load(self, storage: MainloopStorage, work: Work, step: Int32) -> Int32:
        return moved(self.inner, *shift(self.config, work, *self.shape)).load(storage, work, step)


@dataclass(frozen=True)
class InwardEpilogue(EpilogueWrapper[Storage]):
    config: Constexpr[GemmConfig]
    shape: tuple[Int32, Int32]

    def store(self, storage: Storage, acc: cute.Tensor, work: Work, consumer: Int32) -> None:
        inner = moved(self.inner, *shift(self.config, work, *self.shape))
        inner.store(storage, acc, work, consumer)


def shift(config: GemmConfig, work: Work, m: Int32, n: Int32) -> tuple[Int32, Int32]:
    """How many rows and columns this tile moves: none, or a negative multiple of 8."""
    return _back(work.m, config.tile_m, m), _back(work.n, config.tile_n, n)


def _back(index: Int32, tile: int, extent: Int32) -> Int32:
    # TMA needs a box to start at a multiple of 16 bytes along the contiguous mode.
    last_start = cute.math.max(Int32(((extent + 7) & -8) - tile), Int32(0))
    return cute.assume(Int32(cute.math.min(last_start - index * tile, Int32(0))), divby=8)
