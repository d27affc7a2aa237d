"""From accumulators to global memory: convert, `stmatrix` into shared memory, store by TMA."""

from dataclasses import dataclass, replace
from typing import Self

import cutlass
import cutlass.cute as cute
import cutlass.utils.hopper_helpers as sm90
from cutlass import Constexpr, Float32, Int32
from cutlass.cute.nvgpu import cpasync, warp
from cutlass.memory import SmemAllocator
from cutlass.tensor_utils import LayoutEnum

from cutecamp_kernels.hopper.config import SWIZZLE_ALIGNMENT, WARP, WARPGROUP, WGMMA_M, GemmConfig
from cutecamp_kernels.hopper.scheduler import Work

_OUTPUT_TYPES = (
    Float32,
    cutlass.Float16,
    cutlass.BFloat16,
    cutlass.Float8E4M3FN,
    cutlass.Float8E5M2,
)


@dataclass(frozen=True)
class TmaStoreEpilogue:
    """Writes a warpgroup's 64 rows a subtile at a time. TMA clips ragged edges.

    Each consumer has its own buffers and its own named barrier, so none waits for another.
    """

    config: Constexpr[GemmConfig]
    atom: cute.CopyAtom
    mD: cute.Tensor
    smem_layout: cute.ComposedLayout  # (64, columns, consumers × store_stages)
    to_smem: cute.TiledCopy

    @classmethod
    def create(
        cls, config: GemmConfig, mD: cute.Tensor, tiled_mma: cute.TiledMma
    ) -> "TmaStoreEpilogue":
        """`mD` is (M, N). `tiled_mma` tells which thread holds which accumulator element."""
        dtype, order = mD.element_type, LayoutEnum.from_tensor(mD)
        subtile = (WGMMA_M, _subtile_columns(config, dtype))
        buffers = config.consumers * config.store_stages
        smem_layout = sm90.make_smem_layout_epi(dtype, order, subtile, buffers)
        atom, tensor = cpasync.make_tiled_tma_atom(
            cpasync.CopyBulkTensorTileS2GOp(),
            mD,
            cute.slice_(smem_layout, (None, None, 0)),
            subtile,
        )
        to_smem = copy_to_smem(dtype, order, subtile[1], tiled_mma)
        return cls(config, atom, tensor, smem_layout, to_smem)

    @property
    def dtype(self) -> type[cutlass.Numeric]:
        return self.atom.value_type  # type: ignore[no-any-return]

    def problem(self, batch: Int32) -> Self:
        return replace(self, mD=self.mD[None, None, batch])

    def moved(self, down: Int32, right: Int32) -> Self:
        return replace(self, mD=cute.domain_offset((down, right), self.mD))

    def allocate(self, smem: SmemAllocator) -> cute.Tensor:
        layout = self.smem_layout
        return smem.allocate_tensor(
            self.dtype, layout.outer, byte_alignment=SWIZZLE_ALIGNMENT, swizzle=layout.inner
        )

    @cute.jit
    def store(self, sD: cute.Tensor, acc: cute.Tensor, work: Work, consumer: Int32) -> None:
        """Write out one accumulator. Every thread of the consumer warpgroup calls this."""
        config, columns = self.config, cute.size(sD, mode=[1])
        _require_one_slab(config, acc)
        thread = cute.arch.thread_idx()[0] % WARPGROUP
        issuer = cute.arch.make_warp_uniform(thread // WARP) == 0

        slab = (work.m * config.consumers + consumer, work.n)
        gD = cute.local_tile(self.mD, (WGMMA_M, config.tile_n), slab)
        tDsD, tDgD = cpasync.tma_partition(  # (TMA, buffer), (TMA, subtile)
            self.atom,
            0,
            cute.make_layout(1),
            cute.group_modes(sD, 0, 2),
            cute.zipped_divide(gD, (WGMMA_M, columns)),
        )
        tRsD = self.to_smem.get_slice(thread).partition_D(sD)  # (STSM, 1, n16, buffer)
        tRrD = cute.make_rmem_tensor(tRsD.shape[:3], self.dtype)
        # A thread's accumulator values run left to right, so equal chunks of them are subtiles.
        tRrAcc = cute.logical_divide(acc, cute.make_layout(cute.size(tRrD)))  # (value, subtile)

        for subtile in cutlass.range_constexpr(config.tile_n // columns):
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


def copy_to_smem(
    dtype: type[cutlass.Numeric], order: LayoutEnum, columns: int, tiled_mma: cute.TiledMma
) -> cute.TiledCopy:
    """Its values run through a subtile in the accumulator's order, whatever the type."""
    op = warp.StMatrix8x8x16bOp(order.is_m_major_c(), num_matrices=2 if columns % 16 else 4)
    stmatrix = cute.make_copy_atom(op, dtype if dtype.width == 16 else cutlass.Float16)
    tiled_copy = cute.make_tiled_copy_C_atom(stmatrix, tiled_mma)
    if dtype.width == 16:
        return tiled_copy
    # `stmatrix` moves only 16-bit values. Others take plain stores, from the same threads.
    plain = cute.make_copy_atom(cute.nvgpu.CopyUniversalOp(), dtype)
    return cute.make_tiled_copy_S(plain, tiled_copy)


def _subtile_columns(config: GemmConfig, dtype: type[cutlass.Numeric]) -> int:
    """`store_n`, or half of it for FP32: the buffers have room for 16 bits a column."""
    if dtype not in _OUTPUT_TYPES:
        raise ValueError(f"the output must be FP32, FP16, BF16 or FP8, not {dtype}")
    if not config.store_stages:
        raise ValueError("a TMA store needs buffers: store_stages must be at least 1")
    if config.store_n % 16:
        raise ValueError(
            f"for a TMA store, store_n must be a multiple of 16, not {config.store_n}, "
            "and tile_n a multiple of store_n × store_stages"
        )
    return config.store_n // 2 if dtype.width == 32 else config.store_n


def _require_one_slab(config: GemmConfig, acc: cute.Tensor) -> None:
    if cute.size(acc) * WARPGROUP != WGMMA_M * config.tile_n:
        raise ValueError(
            f"this epilogue stores {WGMMA_M} × {config.tile_n} sums at a time, and was given "
            f"{cute.size(acc) * WARPGROUP}: its tile_n must be the accumulator's width, or half "
            "of that after a gate"
        )


def _sync_consumer(consumer: Int32) -> None:
    # Barrier 0 is the whole block's.
    cute.arch.barrier(barrier_id=1 + consumer, number_of_threads=WARPGROUP)
