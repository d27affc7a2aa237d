"""The second epilogue: D goes from registers to shared memory, and from there by TMA."""

from dataclasses import dataclass

import cutlass
import cutlass.cute as cute
import cutlass.utils.hopper_helpers as sm90
from cuda.bindings.driver import CUstream
from cutlass import Constexpr, Float32, Int32
from cutlass.cute.nvgpu import cpasync, warp
from cutlass.memory import SmemAllocator
from cutlass.tensor_utils import LayoutEnum

from cutecamp_kernels.hopper.config import GemmConfig
from cutecamp_kernels.hopper.mainloop import Mainloop
from cutecamp_kernels.hopper.plug_in import launch
from cutecamp_kernels.hopper.scheduler import Work
from cutecamp_kernels.hopper.slabs import DirectSource, TmaSubtiles, is_issuer, thread_in_consumer

CONFIG = GemmConfig(store_n=64, store_stages=2)


@dataclass(frozen=True)
class StagedEpilogue:
    config: Constexpr[GemmConfig]
    source: DirectSource
    d: TmaSubtiles
    smem_layout: cute.ComposedLayout  # (64, store_n, consumers × store_stages)
    to_smem: cute.TiledCopy

    def allocate(self, smem: SmemAllocator) -> cute.Tensor:
        layout = self.smem_layout
        return smem.allocate_tensor(self.d.dtype, layout.outer, 1024, swizzle=layout.inner)

    @cute.jit
    def store(self, sD: cute.Tensor, acc: cute.Tensor, work: Work, consumer: Int32) -> None:
        config = self.config
        self.source.apply(acc, work, consumer)  # acc = α·acc + β·C, as in lab 3.1
        tDsD, tDgD = self.d.partition(sD, work, consumer)  # (TMA, buffer), (TMA, subtile)
        issuer = is_issuer()

        # Whatever views and registers the loop needs. About 3 lines.
        ### BEGIN SOLUTION
        tRsD = self.to_smem.get_slice(thread_in_consumer()).partition_D(sD)
        tRrD = cute.make_rmem_tensor(tRsD.shape[:3], self.d.dtype)
        tRrAcc = cute.logical_divide(acc, cute.make_layout(cute.size(tRrD)))
        ### END SOLUTION

        for subtile in cutlass.range_constexpr(config.tile_n // config.store_n):
            buffer = consumer * config.store_stages + subtile % config.store_stages
            # Send this subtile of `acc` to D, by way of `buffer`. About 10 lines.
            ### BEGIN SOLUTION
            tRrD.store(tRrAcc[None, subtile].load().to(self.d.dtype).reshape(tRrD.shape))
            if issuer:
                cute.arch.cp_async_bulk_wait_group(config.store_stages - 1, read=True)
            sync(consumer)  # The other warps learn that the buffer is free.
            cute.copy(self.to_smem, tRrD, tRsD[None, None, None, buffer])
            cute.arch.fence_proxy("async.shared", space="cta")
            sync(consumer)  # The issuer learns that the buffer is full.
            if issuer:
                cute.copy(self.d.atom, tDsD[None, buffer], tDgD[None, subtile])
                cute.arch.cp_async_bulk_commit_group()
            ### END SOLUTION

    def store_tail(self) -> None:
        # Every thread calls this before the block exits. 1 line.
        ### BEGIN SOLUTION
        cute.arch.cp_async_bulk_wait_group(0, read=True)
        ### END SOLUTION


def sync(consumer: Int32) -> None:
    """A barrier for this consumer's 128 threads alone."""
    cute.arch.barrier(barrier_id=1 + consumer, number_of_threads=128)


@cute.jit
def gemm(
    mA: cute.Tensor, mB: cute.Tensor, mC: cute.Tensor, mD: cute.Tensor,
    alpha: Float32, beta: Float32, stream: CUstream, config: Constexpr[GemmConfig] = CONFIG,
) -> None:  # fmt: skip
    mainloop = Mainloop.create(config, mA, mB)
    dtype, buffers = mD.element_type, config.consumers * config.store_stages
    layout = sm90.make_smem_layout_epi(dtype, LayoutEnum.ROW_MAJOR, (64, config.store_n), buffers)

    # Set to_smem: a TiledCopy of `stmatrix` atoms that matches the accumulator. 2 lines.
    ### BEGIN SOLUTION
    stmatrix = cute.make_copy_atom(warp.StMatrix8x8x16bOp(num_matrices=4), dtype)
    to_smem = cute.make_tiled_copy_C_atom(stmatrix, mainloop.tiled_mma)
    ### END SOLUTION

    source = DirectSource(config, mC, alpha, beta, mainloop.tiled_mma)
    d = TmaSubtiles.create(config, cpasync.CopyBulkTensorTileS2GOp(), mD, layout)
    launch(mainloop, StagedEpilogue(config, source, d, layout, to_smem), stream)
