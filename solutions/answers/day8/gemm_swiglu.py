"""Lab 8.4: silu(X·Gᵀ) × (X·Uᵀ) in one launch, as two new parts for day 6's kernel."""

from dataclasses import dataclass, replace

import cutlass
import cutlass.cute as cute
import cutlass.utils.hopper_helpers as sm90
from cuda.bindings.driver import CUstream
from cutlass import Int32
from cutlass.memory import SmemAllocator
from cutlass.tensor_utils import LayoutEnum

from cutecamp_kernels.evt import silu
from cutecamp_kernels.hopper import kernel
from cutecamp_kernels.hopper.epilogue import TmaStoreEpilogue
from cutecamp_kernels.hopper.mainloop import Mainloop, MainloopStorage, TmaOperand
from cutecamp_kernels.hopper.ping_pong import PingPong
from cutecamp_kernels.hopper.scheduler import PersistentScheduler, Work
from cutecamp_kernels.hopper.whole_tile import PingPongConfig, WholeTileEpilogue, WholeTileMainloop
from cutecamp_kernels.occupancy import resident_blocks

WIDE = PingPongConfig(store_n=32, store_stages=3, lean_producer=True)
"""What WGMMA sees: tiles of 128 × 192 × 64, in clusters of two blocks, one above the other."""
HALF = replace(WIDE, tile_n=96)
"""What D sees."""


@dataclass(frozen=True)
class GatedMainloop(WholeTileMainloop):
    """It inherits all but `load`. Its `b` gives `sB` its layout, and loads nothing."""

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
        """Issue the loads of one tile. `storage.sB` is (192, 64, stage)."""
        rank = cute.arch.block_in_cluster_idx()[0]
        both = cute.make_layout_image_mask(cute.make_layout(WIDE.cluster), (rank, 0, 0), mode=0)
        tAsA, tAgA = self.a.partition(storage.sA, work.m, Int32(0))
        # Partition the halves of `sB`, and fill a stage for each K block. About 12 lines.
        ### BEGIN SOLUTION
        half = HALF.tile_n, HALF.tile_k
        sGate = cute.local_tile(storage.sB, half, (0, 0, None))
        sUp = cute.local_tile(storage.sB, half, (1, 0, None))
        tGsG, tGgG = self.gate.partition(sGate, work.n, rank)
        tUsU, tUgU = self.up.partition(sUp, work.n, rank)
        for k in cutlass.range(work.k_begin, work.k_end, unroll=1):
            full, at = storage.pipeline.producer_acquire(step), storage.pipeline.stage(step)
            cute.copy(self.a.atom, tAgA[None, k], tAsA[None, at], tma_bar_ptr=full)
            shared = {"tma_bar_ptr": full, "mcast_mask": both}
            cute.copy(self.gate.atom, tGgG[None, k], tGsG[None, at], **shared)
            cute.copy(self.up.atom, tUgU[None, k], tUsU[None, at], **shared)
            step += 1
        ### END SOLUTION
        return step


@dataclass(frozen=True)
class GatedEpilogue:
    plain: TmaStoreEpilogue

    def allocate(self, smem: SmemAllocator) -> cute.Tensor:
        return self.plain.allocate(smem)

    def store(self, sD: cute.Tensor, acc: cute.Tensor, work: Work, consumer: Int32) -> None:
        # About 4 lines.
        ### BEGIN SOLUTION
        halves = cute.make_tensor(acc.iterator, (cute.size(acc) // 2, 2))
        result = halves[None, 0]
        result.store(silu(halves[None, 0].load()) * halves[None, 1].load())
        self.plain.store(sD, result, work, consumer)
        ### END SOLUTION

    def store_tail(self) -> None:
        self.plain.store_tail()


@cute.jit
def swiglu(
    mX: cute.Tensor, mGate: cute.Tensor, mUp: cute.Tensor, mD: cute.Tensor, stream: CUstream
) -> None:
    mainloop = GatedMainloop.of(mX, mGate, mUp)
    blocks = resident_blocks(WIDE.cluster_size)
    # Make the epilogue and the scheduler, each from the right configuration. Three lines.
    ### BEGIN SOLUTION
    epilogue = GatedEpilogue(TmaStoreEpilogue.create(HALF, mD, mainloop.tiled_mma))
    problem = (mD.shape[0], mD.shape[1], mX.shape[1])
    scheduler = PersistentScheduler.create(HALF, problem, blocks)
    ### END SOLUTION
    kernel.launch(scheduler, mainloop, WholeTileEpilogue(WIDE, epilogue), stream, PingPong())
