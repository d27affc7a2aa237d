"""What day 5's GEMMs share: everything but the roles and the K loop. One block does one tile."""

from dataclasses import dataclass

import cutlass
import cutlass.cute as cute
from cutlass import Boolean, Constexpr, Float32, Int32, Int64
from cutlass.cute.nvgpu import cpasync, warpgroup
from cutlass.memory import SmemAllocator

from cutecamp_kernels.hopper.config import WGMMA_M, GemmConfig
from cutecamp_kernels.hopper.epilogue import TmaStoreEpilogue
from cutecamp_kernels.hopper.mainloop import Mainloop, TmaOperand
from cutecamp_kernels.hopper.scheduler import Work


@dataclass(frozen=True)
class SharedStorage:
    sA: cute.Tensor  # (tile_m, tile_k, stage)
    sB: cute.Tensor  # (tile_n, tile_k, stage)
    sD: cute.Tensor  # (64, store_n, buffer)
    barriers: cute.Pointer
    """Room for two mbarriers a stage, not yet initialized."""


@dataclass(frozen=True)
class Fragments:
    """One consumer's view of the stages, and its accumulator."""

    tiled_mma: cute.TiledMma
    tCrA: cute.Tensor  # (MMA, m64, k16, stage)
    tCrB: cute.Tensor  # (MMA, 1, k16, stage)
    acc: cute.Tensor  # (MMA, m64, 1)

    def multiply(self, stage: Int32) -> None:
        """Issue one K block's WGMMAs. The fence, the commit and the wait are the caller's."""
        for k16 in range(cute.size(self.tCrA, mode=[2])):
            operands = (None, None, k16, stage)
            cute.gemm(self.tiled_mma, self.acc, self.tCrA[operands], self.tCrB[operands], self.acc)


@dataclass(frozen=True)
class Params:
    """Made on the host, and passed to the kernel. Block (m, n) computes tile (m, n)."""

    config: Constexpr[GemmConfig]
    a: TmaOperand
    b: TmaOperand
    tiled_mma: cute.TiledMma
    epilogue: TmaStoreEpilogue
    k_blocks: Int32

    @classmethod
    def create(
        cls, config: GemmConfig, mA: cute.Tensor, mB: cute.Tensor, mD: cute.Tensor
    ) -> "Params":
        made = Mainloop.create(config, mA, mB)
        epilogue = TmaStoreEpilogue.create(config, mD, made.tiled_mma)
        k_blocks = Int32(cute.ceil_div(mA.shape[1], config.tile_k))
        return cls(made.config, made.a, made.b, made.tiled_mma, epilogue, k_blocks)

    def grid(self) -> tuple[Int32, Int32, int]:
        """Whole clusters. A block whose tile is outside D loads zeros, and stores nothing."""
        config = self.config
        m, n = cute.ceil_div(self.epilogue.mD.shape, config.tile[:2])
        x, y = config.cluster_m, config.cluster_n
        return cute.ceil_div(m, x) * x, cute.ceil_div(n, y) * y, 1

    def stage_bytes(self) -> int:
        return self.a.stage_bytes() + self.b.stage_bytes()

    @cute.jit
    def allocate(self) -> SharedStorage:
        """Every thread calls this first."""
        if cute.arch.warp_idx() == 0:
            cpasync.prefetch_descriptor(self.a.atom)
            cpasync.prefetch_descriptor(self.b.atom)
        smem = SmemAllocator()
        sA, sB, sD = self.a.allocate(smem), self.b.allocate(smem), self.epilogue.allocate(smem)
        return SharedStorage(sA, sB, sD, smem.allocate_array(Int64, 2 * self.config.stages))

    def fragments(self, storage: SharedStorage, consumer: Int32, rows: int) -> Fragments:
        """For the consumer that takes `rows` rows of the tile, from row `consumer * rows` on."""
        # `set` changes a TiledMma in place, so it needs a copy of its own.
        tiled_mma = cutlass.new_from_mlir_values(
            self.tiled_mma, cutlass.extract_mlir_values(self.tiled_mma)
        )
        tiled_mma.set(warpgroup.Field.ACCUMULATE, True)
        group_mma = tiled_mma.get_slice(0)
        sA = cute.local_tile(storage.sA, (rows, self.config.tile_k), (consumer, 0, None))
        tCrA = tiled_mma.make_fragment_A(group_mma.partition_A(sA))
        tCrB = tiled_mma.make_fragment_B(group_mma.partition_B(storage.sB))
        acc = cute.make_rmem_tensor(
            tiled_mma.partition_shape_C((rows, self.config.tile_n)), Float32
        )
        acc.fill(0.0)
        return Fragments(tiled_mma, tCrA, tCrB, acc)

    def store(self, storage: SharedStorage, acc: cute.Tensor, consumer: Int32) -> None:
        """The whole epilogue, tail included. Every thread of the consumer calls it."""
        m, n, _ = cute.arch.block_idx()
        work = Work(Boolean(True), m, n, Int32(0), self.k_blocks, Int32(0))
        slabs = cute.size(acc, mode=[1])
        shape = self.tiled_mma.partition_shape_C((WGMMA_M, self.config.tile_n))
        for slab in range(slabs):
            sums = cute.make_tensor(acc[None, slab, None].iterator, cute.make_layout(shape))
            self.epilogue.store(storage.sD, sums, work, Int32(consumer * slabs + slab))
        self.epilogue.store_tail()
