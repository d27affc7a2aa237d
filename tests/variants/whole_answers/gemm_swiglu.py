from dataclasses import dataclass, replace

import cutlass
import cutlass.cute as cute
import cutlass.utils.hopper_helpers as sm90
from cuda.bindings.driver import CUstream
from cutlass import Float32, Int32
from cutlass.memory import SmemAllocator
from cutlass.tensor_utils import LayoutEnum

from cutecamp_kernels.evt import silu
from cutecamp_kernels.hopper import kernel
from cutecamp_kernels.hopper.config import GemmConfig
from cutecamp_kernels.hopper.epilogue import TmaStoreEpilogue
from cutecamp_kernels.hopper.mainloop import Mainloop, MainloopStorage, TmaOperand
from cutecamp_kernels.hopper.scheduler import PersistentScheduler, Work
from cutecamp_kernels.occupancy import resident_blocks

WIDE = GemmConfig()
"""What WGMMA sees: tiles of 128 × 256 × 64, in clusters of two blocks, one above the other."""
HALF = replace(WIDE, tile_n=128)
"""What D sees."""


@dataclass(frozen=True)
class GatedMainloop(Mainloop):
    """It inherits `allocate` and `mma`. Its `b` gives `sB` its layout, and loads nothing."""

    gate: TmaOperand
    up: TmaOperand

    @classmethod
    def of(cls, mX: cute.Tensor, mGate: cute.Tensor, mUp: cute.Tensor) -> "GatedMainloop":
        whole = Mainloop.create(WIDE, mX, mGate)
        layout = sm90.make_smem_layout_b(LayoutEnum.ROW_MAJOR, HALF.tile, mGate.element_type, 1)
        gate, up = (TmaOperand.create(mW, layout, WIDE.cluster_m) for mW in (mGate, mUp))
        return cls(whole.config, whole.a, whole.b, whole.tiled_mma, gate, up)

    @cute.jit
    def load(self, storage: MainloopStorage, work: Work, step: Int32) -> Int32:
        """Issue the loads of one tile. `storage.sB` is (256, 64, stage)."""
        rank = cute.arch.block_in_cluster_idx()[0]
        both = cute.make_layout_image_mask(cute.make_layout(WIDE.cluster), (rank, 0, 0), mode=0)
        tAsA, tAgA = self.a.partition(storage.sA, work.m, Int32(0))
        # Partition the halves of `sB`, and fill a stage for each K block. About 12 lines.
        sGate = cute.local_tile(storage.sB, (128, 64), (0, 0, None))
        sUp = cute.local_tile(storage.sB, (128, 64), (1, 0, None))
        tGsG, tGgG = self.gate.partition(sGate, work.n, rank)
        tUsU, tUgU = self.up.partition(sUp, work.n, rank)
        for k in cutlass.range(work.k_begin, work.k_end, unroll=1):
            full = storage.pipeline.producer_acquire(step)
            stage = storage.pipeline.stage(step)
            cute.copy(self.a.atom, tAgA[None, k], tAsA[None, stage], tma_bar_ptr=full)
            cute.copy(
                self.gate.atom, tGgG[None, k], tGsG[None, stage], tma_bar_ptr=full, mcast_mask=both
            )
            cute.copy(
                self.up.atom, tUgU[None, k], tUsU[None, stage], tma_bar_ptr=full, mcast_mask=both
            )
            step += 1
        return step


@dataclass(frozen=True)
class GatedEpilogue:
    plain: TmaStoreEpilogue

    def allocate(self, smem: SmemAllocator) -> cute.Tensor:
        return self.plain.allocate(smem)

    def store(self, sD: cute.Tensor, acc: cute.Tensor, work: Work, consumer: Int32) -> None:
        # About 4 lines.
        half = cute.size(acc) // 2
        view = cute.make_tensor(acc.iterator, cute.make_layout((half, 2)))
        values = cute.make_rmem_tensor(half, Float32)
        values.store(silu(view[None, 0].load()) * view[None, 1].load())
        self.plain.store(sD, values, work, consumer)

    def store_tail(self) -> None:
        self.plain.store_tail()


@cute.jit
def swiglu(
    mX: cute.Tensor, mGate: cute.Tensor, mUp: cute.Tensor, mD: cute.Tensor, stream: CUstream
) -> None:
    mainloop = GatedMainloop.of(mX, mGate, mUp)
    blocks = resident_blocks(WIDE.cluster_size)
    # Make the epilogue and the scheduler, each from the right configuration. Three lines.
    epilogue = GatedEpilogue(TmaStoreEpilogue.create(HALF, mD, mainloop.tiled_mma))
    scheduler = PersistentScheduler.create(HALF, (*mD.shape, mX.shape[1]), blocks)
    kernel.launch(scheduler, mainloop, epilogue, stream)
