"""The mainloop and epilogue of ping-pong, in which one consumer takes a whole tile by itself."""

from dataclasses import dataclass, replace
from typing import Self

import cutlass
import cutlass.cute as cute
from cutlass import Constexpr, Float32, Int32
from cutlass.cute.nvgpu import warpgroup
from cutlass.memory import SmemAllocator

from cutecamp_kernels.hopper.config import WARPGROUP, WGMMA_M, GemmConfig
from cutecamp_kernels.hopper.epilogue import TmaStoreEpilogue
from cutecamp_kernels.hopper.mainloop import Mainloop, MainloopStorage
from cutecamp_kernels.hopper.protocols import Epilogue, moved, problem
from cutecamp_kernels.hopper.scheduler import Work


@dataclass(frozen=True)
class PingPongConfig(GemmConfig):
    """The defaults give a consumer thread 192 accumulator values."""

    tile_n: int = 192

    @property
    def consumers(self) -> int:
        """Warpgroups that read any one stage. The block has two, which take turns."""
        return 1

    @property
    def threads(self) -> int:
        return 3 * WARPGROUP

    def _widest_store(self) -> int:
        buffers = max(self.store_stages, 1)
        return next((n for n in (64, 32, 16) if self.tile_n % (n * buffers) == 0), 8)

    def _store_buffers(self) -> int:
        """The consumers share theirs, so there is room for more than two."""
        subtiles = self.tile_n // self.store_n
        return next((count for count in range(2, 8) if subtiles % count == 0), 1)


@dataclass(frozen=True)
class WholeTileMainloop(Mainloop):
    """Loads as `Mainloop` does. `issue` and `finish` together take the place of its `mma`."""

    @cute.jit
    def issue(self, storage: MainloopStorage, work: Work, step: Int32) -> tuple[cute.Tensor, Int32]:
        """Issue every WGMMA of one tile. Returns the accumulator, (MMA, slab, 1), and `step`.

        The last K block is still in flight, so the accumulator may not be read before `finish`.
        """
        pipeline = storage.pipeline
        tiled_mma = cutlass.new_from_mlir_values(
            self.tiled_mma, cutlass.extract_mlir_values(self.tiled_mma)
        )
        group_mma = tiled_mma.get_slice(0)
        tCrA = tiled_mma.make_fragment_A(group_mma.partition_A(storage.sA))  # (MMA, slab, k16, _)
        tCrB = tiled_mma.make_fragment_B(group_mma.partition_B(storage.sB))  # (MMA, 1, k16, stage)
        acc = cute.make_rmem_tensor(tiled_mma.partition_shape_C(self.config.tile[:2]), Float32)

        tiled_mma.set(warpgroup.Field.ACCUMULATE, False)
        for k in cutlass.range(work.k_begin, work.k_end, unroll=1):
            pipeline.consumer_wait(step)
            stage = pipeline.stage(step)
            warpgroup.fence()
            for k16 in cutlass.range_constexpr(cute.size(tCrA, mode=[2])):
                operands = (None, None, k16, stage)
                cute.gemm(tiled_mma, acc, tCrA[operands], tCrB[operands], acc)
                tiled_mma.set(warpgroup.Field.ACCUMULATE, True)
            warpgroup.commit_group()
            warpgroup.wait_group(1)
            if k > work.k_begin:
                pipeline.consumer_release(step - 1)
            step += 1
        return acc, step

    def finish(self, storage: MainloopStorage, step: Int32) -> None:
        """Wait for the last K block, and release its stage. `step` is what `issue` returned."""
        warpgroup.wait_group(0)
        storage.pipeline.consumer_release(step - 1)


@dataclass(frozen=True)
class WholeTileEpilogue:
    """Stores a tile slab by slab. The consumers share its buffers and its named barrier."""

    config: Constexpr[GemmConfig]
    one_slab: Epilogue[cute.Tensor]
    """Made for tiles of 64 rows."""

    @classmethod
    def create(
        cls, config: GemmConfig, mD: cute.Tensor, tiled_mma: cute.TiledMma
    ) -> "WholeTileEpilogue":
        return cls(config, TmaStoreEpilogue.create(replace(config, tile_m=WGMMA_M), mD, tiled_mma))

    def problem(self, batch: Int32) -> Self:
        return replace(self, one_slab=problem(self.one_slab, batch))

    def moved(self, down: Int32, right: Int32) -> Self:
        return replace(self, one_slab=moved(self.one_slab, down, right))

    def allocate(self, smem: SmemAllocator) -> cute.Tensor:
        return self.one_slab.allocate(smem)

    def store(self, sD: cute.Tensor, acc: cute.Tensor, work: Work, consumer: Int32 = 0) -> None:
        """A tile has only one consumer, number 0."""
        slabs = self.config.tile_m // WGMMA_M
        for slab in range(slabs):
            place = work._replace(m=work.m * slabs + slab)
            self.one_slab.store(sD, acc[None, slab, 0], place, Int32(consumer))

    def store_tail(self) -> None:
        """Wait until TMA has read the buffers. A warp can wait only for its own stores."""
        self.one_slab.store_tail()
