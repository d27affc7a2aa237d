"""The third epilogue: C arrives by TMA ahead of time, and D leaves from the same buffers."""

from dataclasses import dataclass

import cutlass
import cutlass.cute as cute
import cutlass.utils.hopper_helpers as sm90
from cuda.bindings.driver import CUstream
from cutlass import Constexpr, Float32, Int32, Int64
from cutlass.cute.nvgpu import cpasync, warp
from cutlass.memory import SmemAllocator
from cutlass.tensor_utils import LayoutEnum

from cutecamp_kernels.hopper.config import GemmConfig
from cutecamp_kernels.hopper.mainloop import Mainloop
from cutecamp_kernels.hopper.plug_in import launch
from cutecamp_kernels.hopper.scheduler import Work
from cutecamp_kernels.hopper.slabs import TmaSubtiles, is_issuer, thread_in_consumer

CONFIG = GemmConfig(stages=4, store_n=32, store_stages=4)


@dataclass(frozen=True)
class Ring:
    """`full + i` and `empty + i` are the mbarriers of buffer i."""

    buffers: cute.Tensor  # (64, store_n, consumers × store_stages)
    full: cute.Pointer
    empty: cute.Pointer


@dataclass(frozen=True)
class PipelinedEpilogue:
    """`step` counts a consumer's subtiles since the kernel began."""

    config: Constexpr[GemmConfig]
    c: TmaSubtiles
    d: TmaSubtiles
    alpha: Float32
    beta: Float32
    smem_layout: cute.ComposedLayout
    from_smem: cute.TiledCopy
    to_smem: cute.TiledCopy

    def buffer(self, step: Int32, consumer: Int32) -> Int32:
        return consumer * self.config.store_stages + step % self.config.store_stages

    def lap(self, step: Int32) -> Int32:
        return step // self.config.store_stages

    @cute.jit
    def allocate(self, smem: SmemAllocator) -> Ring:
        layout, count = self.smem_layout, self.config.consumers * self.config.store_stages
        buffers = smem.allocate_tensor(self.d.dtype, layout.outer, 1024, swizzle=layout.inner)
        full, empty = smem.allocate_array(Int64, count), smem.allocate_array(Int64, count)
        if cute.arch.thread_idx()[0] == 0:
            for i in cutlass.range_constexpr(count):
                cute.arch.mbarrier_init(full + i, 1)
                cute.arch.mbarrier_init(empty + i, 1)
        return Ring(buffers, full, empty)

    @cute.jit
    def load(self, ring: Ring, work: Work, step: Int32, consumer: Int32) -> Int32:
        """All 32 threads of this consumer's loader warp run this."""
        tLsC, tLgC = self.c.partition(ring.buffers, work, consumer)  # (TMA, buffer), (TMA, subtile)
        subtile_bytes = 64 * self.config.store_n * self.c.dtype.width // 8
        for subtile in cutlass.range(self.config.tile_n // self.config.store_n, unroll=1):
            buffer = self.buffer(step, consumer)
            # Have this subtile of C loaded into `buffer`. About 5 lines.
            ### BEGIN SOLUTION
            full = ring.full + buffer
            cute.arch.mbarrier_wait(ring.empty + buffer, (self.lap(step) + 1) % 2)
            with cute.arch.elect_one():
                cute.arch.mbarrier_arrive_and_expect_tx(full, subtile_bytes)
            cute.copy(self.c.atom, tLgC[None, subtile], tLsC[None, buffer], tma_bar_ptr=full)
            ### END SOLUTION
            step += 1
        return step

    @cute.jit
    def store(
        self, ring: Ring, acc: cute.Tensor, work: Work, step: Int32, consumer: Int32
    ) -> Int32:
        thread, issuer = thread_in_consumer(), is_issuer()
        tDsD, tDgD = self.d.partition(ring.buffers, work, consumer)  # (TMA, buffer), (TMA, subtile)
        # As in your lab 3.2 answer, whatever views and registers the loop needs. About 5 lines.
        ### BEGIN SOLUTION
        tRsC = self.from_smem.get_slice(thread).partition_S(ring.buffers)  # (LDSM, 1, n16, buffer)
        tRsD = self.to_smem.get_slice(thread).partition_D(ring.buffers)  # (STSM, 1, n16, buffer)
        tRrC = cute.make_rmem_tensor(tRsC.shape[:3], self.c.dtype)
        tRrD = cute.make_rmem_tensor(tRsD.shape[:3], self.d.dtype)
        tRrAcc = cute.logical_divide(acc, cute.make_layout(cute.size(tRrD)))  # (value, subtile)
        ### END SOLUTION

        for subtile in cutlass.range_constexpr(self.config.tile_n // self.config.store_n):
            buffer = self.buffer(step, consumer)
            # Replace C in the buffer with this subtile of α·acc + β·C. About 6 lines.
            ### BEGIN SOLUTION
            product = tRrAcc[None, subtile].load().reshape(tRrD.shape)
            cute.arch.mbarrier_wait(ring.full + buffer, self.lap(step) % 2)
            cute.copy(self.from_smem, tRsC[None, None, None, buffer], tRrC)
            result = self.alpha * product + self.beta * tRrC.load().to(Float32)
            tRrD.store(result.to(self.d.dtype))
            cute.copy(self.to_smem, tRrD, tRsD[None, None, None, buffer])
            ### END SOLUTION

            # Send it to D, and give the loader a buffer back. About 9 lines.
            ### BEGIN SOLUTION
            cute.arch.fence_proxy("async.shared", space="cta")
            sync(consumer)
            if issuer:
                cute.copy(self.d.atom, tDsD[None, buffer], tDgD[None, subtile])
                cute.arch.cp_async_bulk_commit_group()
                cute.arch.cp_async_bulk_wait_group(1, read=True)
                if step > 0:
                    with cute.arch.elect_one():
                        cute.arch.mbarrier_arrive(ring.empty + self.buffer(step - 1, consumer))
            ### END SOLUTION
            step += 1
        return step

    def store_tail(self) -> None:
        # As in lab 3.2. 1 line.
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
    c = TmaSubtiles.create(config, cpasync.CopyBulkTensorTileG2SOp(), mC, layout)
    d = TmaSubtiles.create(config, cpasync.CopyBulkTensorTileS2GOp(), mD, layout)
    # Set to_smem as in lab 3.2, and from_smem, its mirror image. 4 lines.
    ### BEGIN SOLUTION
    ldmatrix = cute.make_copy_atom(warp.LdMatrix8x8x16bOp(num_matrices=4), dtype)
    stmatrix = cute.make_copy_atom(warp.StMatrix8x8x16bOp(num_matrices=4), dtype)
    from_smem = cute.make_tiled_copy_C_atom(ldmatrix, mainloop.tiled_mma)
    to_smem = cute.make_tiled_copy_C_atom(stmatrix, mainloop.tiled_mma)
    ### END SOLUTION
    epilogue = PipelinedEpilogue(config, c, d, alpha, beta, layout, from_smem, to_smem)
    launch(mainloop, epilogue, stream, loaders=True)
