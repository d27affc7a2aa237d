"""silu(X·Gᵀ) × (X·Uᵀ) as two parts for the one kernel, which sees an ordinary tile.

The left half of each stage of B comes from G, and the right half from the same rows of U. A thread
then holds both factors of each of its outputs, half an accumulator apart, and needs no exchange.
"""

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
from cutecamp_kernels.hopper.config import WGMMA_M, GemmConfig
from cutecamp_kernels.hopper.epilogue import TmaStoreEpilogue
from cutecamp_kernels.hopper.mainloop import Mainloop, MainloopStorage, TmaOperand, _issue
from cutecamp_kernels.hopper.ping_pong import PingPong
from cutecamp_kernels.hopper.scheduler import PersistentScheduler, Work
from cutecamp_kernels.hopper.whole_tile import PingPongConfig, WholeTileEpilogue, WholeTileMainloop
from cutecamp_kernels.occupancy import resident_blocks
from cutecamp_kernels.tuned.serpentine import Serpentine
from cutecamp_kernels.tuned.unsigned import UnsignedMainloop


@dataclass(frozen=True)
class GatedMainloop(WholeTileMainloop):
    """For either kind of consumers. Its `b` gives a whole stage its layout, but loads nothing."""

    halves: tuple[TmaOperand, ...]

    @classmethod
    def of(
        cls, config: GemmConfig, mX: cute.Tensor, mGate: cute.Tensor, mUp: cute.Tensor
    ) -> "GatedMainloop":
        """The weights are K-major, so that half of a stage lies as a stage half as wide would."""
        whole = Mainloop.create(config, mX, mGate)
        tile = config.tile_m, config.tile_n // 2, config.tile_k
        layout = sm90.make_smem_layout_b(LayoutEnum.ROW_MAJOR, tile, mGate.element_type, 1)
        halves = tuple(TmaOperand.create(mW, layout, config.cluster_m) for mW in (mGate, mUp))
        return cls(whole.config, whole.a, whole.b, whole.tiled_mma, halves)

    @cute.jit
    def load(self, storage: MainloopStorage, work: Work, step: Int32) -> Int32:
        config, (gate, up) = self.config, self.halves
        x, y, _ = cute.arch.block_in_cluster_idx()
        cluster = cute.make_layout(config.cluster)
        mask_a = cute.make_layout_image_mask(cluster, (x, y, 0), mode=1)
        mask_b = cute.make_layout_image_mask(cluster, (x, y, 0), mode=0)
        half = config.tile_n // 2, config.tile_k
        tAsA, tAgA = self.a.partition(storage.sA, work.m, y)
        tGsG, tGgG = gate.partition(cute.local_tile(storage.sB, half, (0, 0, None)), work.n, x)
        tUsU, tUgU = up.partition(cute.local_tile(storage.sB, half, (1, 0, None)), work.n, x)
        for k in cutlass.range(work.k_begin, work.k_end, unroll=1):
            full = storage.pipeline.producer_acquire(step)
            stage = storage.pipeline.stage(step)
            _issue(self.a, tAgA[None, k], tAsA[None, stage], full, mask_a)
            _issue(gate, tGgG[None, k], tGsG[None, stage], full, mask_b)
            _issue(up, tUgU[None, k], tUsU[None, stage], full, mask_b)
            step += 1
        return step


@dataclass(frozen=True)
class GatedEpilogue:
    """Every store is half as wide as the accumulator, and all share one set of buffers."""

    product: TmaStoreEpilogue
    factors: tuple[TmaStoreEpilogue, ...]
    """For a backward pass, the two sums as they are. Otherwise empty."""

    def allocate(self, smem: SmemAllocator) -> cute.Tensor:
        return self.product.allocate(smem)

    def store(self, sD: cute.Tensor, acc: cute.Tensor, work: Work, consumer: Int32) -> None:
        sums = cute.make_tensor(acc.iterator, (cute.size(acc) // 2, 2))
        for half, factor in enumerate(self.factors):
            factor.store(sD, sums[None, half], work, consumer)
        gated = sums[None, 0]  # In place: beside 192 sums there are few registers to spare.
        gated.store(silu(gated.load()) * sums[None, 1].load())
        self.product.store(sD, gated, work, consumer)

    def store_tail(self) -> None:
        self.product.store_tail()


def launch(
    config: GemmConfig,
    mX: cute.Tensor,  # (M, K)
    mGate: cute.Tensor,  # (N, K)
    mUp: cute.Tensor,  # (N, K)
    mD: cute.Tensor,  # (M, N)
    mXG: cute.Tensor | None,  # (M, N): X·Gᵀ, if it is wanted.
    mXU: cute.Tensor | None,  # (M, N): X·Uᵀ, likewise.
    stream: CUstream,
) -> None:
    mainloop = GatedMainloop.of(config, mX, mGate, mUp)
    half = replace(config, tile_n=config.tile_n // 2)
    takes_turns = isinstance(config, PingPongConfig)
    stored = replace(half, tile_m=WGMMA_M) if takes_turns else half
    product, *factors = (
        TmaStoreEpilogue.create(stored, matrix, mainloop.tiled_mma)
        for matrix in (mD, mXG, mXU)
        if matrix is not None
    )
    problem = (*mD.shape, mX.shape[1])
    scheduler = PersistentScheduler.create(half, problem, resident_blocks(config.cluster_size))
    epilogue = GatedEpilogue(product, tuple(factors))
    loads = UnsignedMainloop(Serpentine(mainloop, scheduler.resident))
    if takes_turns:
        by_slabs = WholeTileEpilogue(config, epilogue)
        kernel.launch(scheduler, loads, by_slabs, stream, PingPong(), early=True)
    else:
        kernel.launch(scheduler, loads, epilogue, stream, early=True)
