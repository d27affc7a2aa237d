"""The course's mainloop and epilogue, wrapped to start early, move edge tiles and fuse."""

from dataclasses import dataclass, replace

import cutlass.cute as cute
from cutlass import Constexpr, Int32
from cutlass.memory import SmemAllocator

from cutecamp_kernels.hopper.config import WGMMA_M
from cutecamp_kernels.hopper.epilogue import TmaStoreEpilogue
from cutecamp_kernels.hopper.mainloop import Mainloop, MainloopStorage
from cutecamp_kernels.hopper.scheduler import Work
from cutecamp_kernels.hopper.whole_tile import WholeTileEpilogue, WholeTileMainloop
from cutecamp_kernels.tuned import edges
from cutecamp_kernels.tuned.fusion import Fusion
from cutecamp_kernels.tuned.menu import Kernel


@dataclass(frozen=True)
class TunedMainloop(WholeTileMainloop):
    kernel: Constexpr[Kernel]

    @classmethod
    def of(cls, kernel: Kernel, mA: cute.Tensor, mB: cute.Tensor) -> "TunedMainloop":
        plain = Mainloop.create(kernel.config, mA, mB)
        return cls(plain.config, plain.a, plain.b, plain.tiled_mma, kernel)

    def allocate(self, smem: SmemAllocator) -> MainloopStorage:
        """No thread touches global memory before this, so here all wait for the kernel before."""
        storage: MainloopStorage = Mainloop.allocate(self, smem)
        cute.arch.griddepcontrol_wait()
        cute.arch.griddepcontrol_launch_dependents()
        return storage

    def load(self, storage: MainloopStorage, work: Work, step: Int32) -> Int32:
        shift = edges.shift(self.kernel, work, self.a.tensor.shape[0], self.b.tensor.shape[0])
        a, b = (
            replace(operand, tensor=cute.domain_offset((rows, 0), operand.tensor))
            for operand, rows in zip((self.a, self.b), shift, strict=True)
        )
        return Mainloop(self.config, a, b, self.tiled_mma).load(storage, work, step)


@dataclass(frozen=True)
class TunedEpilogue(WholeTileEpilogue):
    kernel: Constexpr[Kernel]
    fusion: Fusion
    tiled_mma: cute.TiledMma

    @classmethod
    def of(
        cls, kernel: Kernel, fusion: Fusion, mD: cute.Tensor, tiled_mma: cute.TiledMma
    ) -> "TunedEpilogue":
        # Ping-pong's consumers share the buffers of one slab.
        rows = WGMMA_M if kernel.design == "ping-pong" else kernel.config.tile_m
        inner = TmaStoreEpilogue.create(replace(kernel.config, tile_m=rows), mD, tiled_mma)
        return cls(kernel.config, inner, kernel, fusion, tiled_mma)

    def store(self, sD: cute.Tensor, acc: cute.Tensor, work: Work, consumer: Int32 = 0) -> None:
        """`acc` is (MMA, slab, 1): a whole tile in ping-pong, and otherwise one slab."""
        config, problem, slabs = self.config, self.one_slab.mD.shape, acc.shape[1]
        down, right = edges.shift(self.kernel, work, *problem)
        inner = replace(self.one_slab, mD=cute.domain_offset((down, right), self.one_slab.mD))
        for slab in range(slabs):
            top = work.m * config.tile_m + (consumer + slab) * WGMMA_M + down
            corner, sums = (top, work.n * config.tile_n + right), acc[None, slab, 0]
            self.fusion.on_accumulator(sums, self.tiled_mma, corner, problem)
            inner.store(sD, sums, work._replace(m=work.m * slabs + slab), Int32(consumer))
