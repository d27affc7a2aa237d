"""Cooperative consumers that take 128 rows each, for tiles of more than 128 × 256 sums."""

from dataclasses import dataclass, replace
from typing import Self

import cutlass.cute as cute
from cutlass import Int32

from cutecamp_kernels.hopper.config import WGMMA_M, GemmConfig
from cutecamp_kernels.hopper.mainloop import MainloopStorage
from cutecamp_kernels.hopper.protocols import EpilogueWrapper, Storage, moved, problem
from cutecamp_kernels.hopper.scheduler import Work
from cutecamp_kernels.hopper.whole_tile import WholeTileMainloop

SHARE = 2 * WGMMA_M
"""A consumer's rows."""


@dataclass(frozen=True)
class TallConfig(GemmConfig):
    @property
    def consumers(self) -> int:
        return 2


@dataclass(frozen=True)
class TallMainloop(WholeTileMainloop):
    def mma(
        self, storage: MainloopStorage, work: Work, step: Int32, consumer: Int32
    ) -> tuple[cute.Tensor, Int32]:
        sA = cute.local_tile(storage.sA, (SHARE, self.config.tile_k), (consumer, 0, None))
        share = replace(self, config=replace(self.config, tile_m=SHARE))
        acc, step = share.issue(replace(storage, sA=sA), work, step)
        self.finish(storage, step)
        return acc, step


@dataclass(frozen=True)
class TallEpilogue(EpilogueWrapper[Storage]):
    """`inner` was made for tiles of 128 rows, of which each consumer has 64."""

    def problem(self, batch: Int32) -> Self:
        return replace(self, inner=problem(self.inner, batch))

    def moved(self, down: Int32, right: Int32) -> Self:
        return replace(self, inner=moved(self.inner, down, right))

    def store(self, storage: Storage, acc: cute.Tensor, work: Work, consumer: Int32) -> None:
        for slab in range(SHARE // WGMMA_M):
            down = work.m * SHARE + (consumer + slab) * WGMMA_M
            moved(self.inner, down, Int32(0)).store(storage, acc[None, slab, 0], work, consumer)
