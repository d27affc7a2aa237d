"""From accumulators to global memory: convert, `stmatrix` into shared memory, store by TMA."""

from dataclasses import dataclass

import cutlass
import cutlass.cute as cute
import cutlass.utils.hopper_helpers as sm90
from cutlass import Constexpr, Float32, Int32
from cutlass.cute.nvgpu import cpasync
from cutlass.memory import SmemAllocator
from cutlass.tensor_utils import LayoutEnum

from cutecamp_kernels.hopper.config import SWIZZLE_ALIGNMENT, WARP, WARPGROUP, WGMMA_M, GemmConfig
from cutecamp_kernels.hopper.scheduler import Work


@dataclass(frozen=True)
class TmaStoreEpilogue:
    """Writes a warpgroup's 64 rows in subtiles of `store_n` columns. TMA clips ragged edges.

    Each consumer has its own buffers and its own named barrier, so none waits for another.
    """

    config: Constexpr[GemmConfig]
    atom: cute.CopyAtom
    mD: cute.Tensor
    smem_layout: cute.ComposedLayout  # (64, store_n, consumers × store_stages)
    to_smem: cute.TiledCopy

    @classmethod
    def create(
        cls, config: GemmConfig, mD: cute.Tensor, tiled_mma: cute.TiledMma
    ) -> "TmaStoreEpilogue":
        """`mD` is (M, N). `tiled_mma` tells which thread holds which accumulator element."""
        dtype, order = mD.element_type, LayoutEnum.from_tensor(mD)
        subtile = (WGMMA_M, config.store_n)
        buffers = config.consumers * config.store_stages
        smem_layout = sm90.make_smem_layout_epi(dtype, order, subtile, buffers)
        atom, tensor = cpasync.make_tiled_tma_atom(
            cpasync.CopyBulkTensorTileS2GOp(),
            mD,
            cute.slice_(smem_layout, (None, None, 0)),
            subtile,
        )
        stmatrix = sm90.get_smem_store_op(order, dtype, Float32)
        to_smem = cute.make_tiled_copy_C_atom(stmatrix, tiled_mma)
        return cls(config, atom, tensor, smem_layout, to_smem)

    @property
    def dtype(self) -> type[cutlass.Numeric]:
        return self.atom.value_type  # type: ignore[no-any-return]

    def allocate(self, smem: SmemAllocator) -> cute.Tensor:
        layout = self.smem_layout
        return smem.allocate_tensor(
            self.dtype, layout.outer, byte_alignment=SWIZZLE_ALIGNMENT, swizzle=layout.inner
        )

    @cute.jit
    def store(self, sD: cute.Tensor, acc: cute.Tensor, work: Work, consumer: Int32) -> None:
        """Write out one accumulator. Every thread of the consumer warpgroup calls this."""
        config = self.config
        thread = cute.arch.thread_idx()[0] % WARPGROUP
        issuer = cute.arch.make_warp_uniform(thread // WARP) == 0

        slab = (work.m * config.consumers + consumer, work.n)
        gD = cute.local_tile(self.mD, (WGMMA_M, config.tile_n), slab)
        tDsD, tDgD = cpasync.tma_partition(  # (TMA, buffer), (TMA, subtile)
            self.atom,
            0,
            cute.make_layout(1),
            cute.group_modes(sD, 0, 2),
            cute.zipped_divide(gD, (WGMMA_M, config.store_n)),
        )
        tRsD = self.to_smem.get_slice(thread).partition_D(sD)  # (STSM, 1, n16, buffer)
        tRrD = cute.make_rmem_tensor(tRsD.shape[:3], self.dtype)
        # A thread's accumulator values run left to right, so equal chunks of them are subtiles.
        tRrAcc = cute.logical_divide(acc, cute.make_layout(cute.size(tRrD)))  # (value, subtile)

        for subtile in cutlass.range_constexpr(config.tile_n // config.store_n):
            buffer = consumer * config.store_stages + subtile % config.store_stages
            tRrD.store(tRrAcc[None, subtile].load().to(self.dtype).reshape(tRrD.shape))
            # The store that last used this buffer must have read it before anyone overwrites it.
            if issuer:
                cute.arch.cp_async_bulk_wait_group(config.store_stages - 1, read=True)
            _sync_consumer(consumer)
            cute.copy(self.to_smem, tRrD, tRsD[None, None, None, buffer])
            # TMA reads through another proxy, and sees these writes only after the fence.
            cute.arch.fence_proxy("async.shared", space="cta")
            _sync_consumer(consumer)
            if issuer:
                cute.copy(self.atom, tDsD[None, buffer], tDgD[None, subtile])
                cute.arch.cp_async_bulk_commit_group()

    def store_tail(self) -> None:
        """Consumers call this after their last tile: TMA may still be reading shared memory."""
        cute.arch.cp_async_bulk_wait_group(0, read=True)


def _sync_consumer(consumer: Int32) -> None:
    # Barrier 0 is the whole block's.
    cute.arch.barrier(barrier_id=1 + consumer, number_of_threads=WARPGROUP)
