"""The ring and the tile order, in unsigned arithmetic.

Python's signed `//` and `%` round down, which takes the GPU twice the instructions. A large tile's
WGMMAs hide them. A small tile's do not, and nothing hides those before the first load.
"""

from dataclasses import dataclass, replace

import cutlass
import cutlass.cute as cute
from cutlass import Boolean, Int32, Uint32
from cutlass.memory import SmemAllocator

from cutecamp_kernels.hopper.mainloop import MainloopStorage
from cutecamp_kernels.hopper.pipeline import TmaPipeline
from cutecamp_kernels.hopper.protocols import MainloopWrapper
from cutecamp_kernels.hopper.scheduler import Block, PersistentScheduler, Work


def divide(a: Int32, b: Int32) -> tuple[Int32, Int32]:
    """`divmod`, for numbers that are not negative."""
    quotient = Int32(Uint32(a) // Uint32(b))
    return quotient, a - quotient * b


@dataclass(frozen=True)
class UnsignedRing(TmaPipeline):
    def stage(self, step: Int32) -> Int32:
        return Int32(Uint32(step) % self.config.stages)

    def consumer_release(self, step: Int32) -> None:
        """Counts back from the next stage, which the K loop has at hand.

        A second division would go into the few lanes that arrive, as an `IMAD.HI`. Each of those
        stops the tensor cores for about 25 cycles.
        """
        following, last = self.stage(step + 1), Int32(self.config.stages - 1)
        stage = Int32(cutlass.select_(following == 0, last, following - 1))
        TmaPipeline.consumer_release(replace(self, empty=self.empty + stage), Int32(0))

    def _lap(self, step: Int32) -> Uint32:
        return Uint32(step) // self.config.stages


@dataclass(frozen=True)
class UnsignedMainloop(MainloopWrapper):
    def allocate(self, smem: SmemAllocator) -> MainloopStorage:
        storage = self.inner.allocate(smem)
        return replace(storage, pipeline=UnsignedRing(**vars(storage.pipeline)))

    def mma(
        self, storage: MainloopStorage, work: Work, step: Int32, consumer: Int32
    ) -> tuple[cute.Tensor, Int32]:
        """The ring divides without `IMAD.HI` only if the compiler knows that all lanes agree."""
        begin, end, step = map(cute.arch.make_warp_uniform, (work.k_begin, work.k_end, step))
        return self.inner.mma(storage, work._replace(k_begin=begin, k_end=end), step, consumer)


@dataclass(frozen=True)
class UnsignedScheduler(PersistentScheduler):
    def _work_at(self, position: Int32, block: Block) -> Work:
        config, count = self.config, self.clusters_m * self.clusters_n
        band, within = divide(cute.math.min(position, count - 1), config.group_m * self.clusters_n)
        top = band * config.group_m
        column, row = divide(within, cute.math.min(self.clusters_m - top, Int32(config.group_m)))
        m, n = (top + row) * config.cluster_m + block[0], column * config.cluster_n + block[1]
        return Work(Boolean(position < count), m, n, Int32(0), self.k_blocks, position)
