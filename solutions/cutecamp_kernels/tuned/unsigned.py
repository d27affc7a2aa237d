"""The ring and the tile order, in unsigned arithmetic.

Python's signed `//` and `%` round down, which takes the GPU twice the instructions. A large tile's
WGMMAs hide them. A small tile's do not, and nothing hides those before the first load.
"""

from dataclasses import dataclass, replace

import cutlass.cute as cute
from cutlass import Boolean, Int32, Uint32
from cutlass.memory import SmemAllocator

from cutecamp_kernels.hopper.mainloop import MainloopStorage
from cutecamp_kernels.hopper.pipeline import TmaPipeline
from cutecamp_kernels.hopper.scheduler import Block, PersistentScheduler, Work
from cutecamp_kernels.tuned.edges import InwardMainloop


def divide(a: Int32, b: Int32) -> tuple[Int32, Int32]:
    """`divmod`, for numbers that are not negative."""
    quotient = Int32(Uint32(a) // Uint32(b))
    return quotient, a - quotient * b


@dataclass(frozen=True)
class UnsignedRing(TmaPipeline):
    def stage(self, step: Int32) -> Int32:
        return Int32(Uint32(step) % self.config.stages)

    def _lap(self, step: Int32) -> Uint32:
        return Uint32(step) // self.config.stages


@dataclass(frozen=True)
class UnsignedMainloop(InwardMainloop):
    def allocate(self, smem: SmemAllocator) -> MainloopStorage:
        storage = self.inner.allocate(smem)
        return replace(storage, pipeline=UnsignedRing(**vars(storage.pipeline)))


@dataclass(frozen=True)
class UnsignedScheduler(PersistentScheduler):
    def _work_at(self, position: Int32, block: Block) -> Work:
        config, count = self.config, self.clusters_m * self.clusters_n
        band, within = divide(cute.math.min(position, count - 1), config.group_m * self.clusters_n)
        top = band * config.group_m
        column, row = divide(within, cute.math.min(self.clusters_m - top, Int32(config.group_m)))
        m, n = (top + row) * config.cluster_m + block[0], column * config.cluster_n + block[1]
        return Work(Boolean(position < count), m, n, Int32(0), self.k_blocks, position)
