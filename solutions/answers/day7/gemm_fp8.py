"""D = scale_a·scale_b·A·Bᵀ for FP8 operands, with the accumulator promoted after each K block.

An FP8 WGMMA keeps only 13 bits below its largest term's leading one, and drops the rest. So each
K block is summed from zero, and ordinary FP32 arithmetic adds that short sum to the total.
"""

from dataclasses import dataclass

import cutlass
import cutlass.cute as cute
import cutlass.utils.hopper_helpers as sm90
from cuda.bindings.driver import CUstream
from cutlass import Constexpr, Float32, Int32, Uint32
from cutlass.cute.nvgpu import OperandMajorMode, warpgroup

from cutecamp_kernels.hopper import plug_in
from cutecamp_kernels.hopper.config import WGMMA_M, GemmConfig
from cutecamp_kernels.hopper.epilogue import TmaStoreEpilogue
from cutecamp_kernels.hopper.mainloop import Mainloop, MainloopStorage
from cutecamp_kernels.hopper.pipeline import TmaPipeline
from cutecamp_kernels.hopper.scheduler import Work

CONFIG = GemmConfig(tile_n=192, tile_k=128, stages=5, store_n=32)
"""The total and the partial sums take 96 registers each."""
PART_N = 96
"""Columns of one WGMMA. One part is added to the total while the next is multiplied."""


@dataclass(frozen=True)
class UnsignedPipeline(TmaPipeline):
    """Divides `step` in fewer instructions, which count when no WGMMA is in flight to hide them."""

    def stage(self, step: Int32) -> Int32:
        return Int32(Uint32(step) % self.config.stages)

    def _lap(self, step: Int32) -> Uint32:
        return Uint32(step) // self.config.stages


@dataclass(frozen=True)
class PromotingMainloop(Mainloop):
    """Loads as `Mainloop` does. `tiled_mma` only describes the total, to the epilogue."""

    part_mma: cute.TiledMma
    """The WGMMA that is issued: 64 × part_n × 32."""
    mScaleA: cute.Tensor  # (1,)
    mScaleB: cute.Tensor  # (1,)

    @cute.jit
    def mma(
        self, storage: MainloopStorage, work: Work, step: Int32, consumer: Int32
    ) -> tuple[cute.Tensor, Int32]:
        """This warpgroup's 64 rows of one tile, scaled. Returns the total and `step`."""
        pipeline, config = UnsignedPipeline(**vars(storage.pipeline)), self.config
        # `set` changes a TiledMma in place, so loops must carry a copy that is ours alone.
        mma = cutlass.new_from_mlir_values(
            self.part_mma, cutlass.extract_mlir_values(self.part_mma)
        )
        group_mma, part_n = mma.get_slice(0), mma.shape_mnk[1]
        count = config.tile_n // part_n
        sA = cute.local_tile(storage.sA, (WGMMA_M, config.tile_k), (consumer, 0, None))
        sB = cute.local_tile(storage.sB, (part_n, config.tile_k), (None, 0, None))
        tCrA = mma.make_fragment_A(group_mma.partition_A(sA))  # (MMA, 1, k32, stage)
        tCrB = mma.make_fragment_B(group_mma.partition_B(sB))  # (MMA, 1, k32, part, stage)

        # Set `total`, the tile's scaled sums. About 25 lines.
        ### BEGIN SOLUTION
        total_shape = self.tiled_mma.partition_shape_C((WGMMA_M, config.tile_n))
        total = cute.make_rmem_tensor(total_shape, Float32)
        part_shape = mma.partition_shape_C((WGMMA_M, part_n))
        partials = [cute.make_rmem_tensor(part_shape, Float32) for _ in range(count)]
        # A thread's values run left to right, so equal chunks of them are the parts.
        parts = cute.logical_divide(total, cute.make_layout(cute.size(part_shape)))  # (value, part)
        total.fill(0.0)
        scale = self.mScaleA[0] * self.mScaleB[0]

        for _ in cutlass.range(work.k_begin, work.k_end, unroll=1):
            pipeline.consumer_wait(step)
            stage = pipeline.stage(step)
            for part in cutlass.range_constexpr(count):
                warpgroup.fence()
                for k32 in cutlass.range_constexpr(cute.size(tCrA, mode=[2])):
                    mma.set(warpgroup.Field.ACCUMULATE, k32 > 0)
                    a, b = tCrA[None, None, k32, stage], tCrB[None, None, k32, part, stage]
                    cute.gemm(mma, partials[part], a, b, partials[part])
                warpgroup.commit_group()
            for part in cutlass.range_constexpr(count):
                # Groups finish in order, so the later parts can stay in flight.
                warpgroup.wait_group(count - 1 - part)
                if cutlass.const_expr(part == count - 1):
                    pipeline.consumer_release(step)
                for i in cutlass.range_constexpr(cute.size(part_shape)):
                    parts[i, part] += scale * partials[part][i]
            step += 1
        ### END SOLUTION
        return total, step


def create_mainloop(
    config: GemmConfig,
    mA: cute.Tensor,
    mB: cute.Tensor,
    mScaleA: cute.Tensor,
    mScaleB: cute.Tensor,
    part_n: int = PART_N,
) -> PromotingMainloop:
    """On the host."""
    if any(x.element_type.width != 8 or x.leading_dim != 1 for x in (mA, mB)):
        raise ValueError("A and B must be FP8 and K-major")
    if config.tile_n % part_n:
        raise ValueError(f"tile_n must be a multiple of {part_n}, not {config.tile_n}")
    # Day 6's operands, and a narrower WGMMA. About 6 lines.
    ### BEGIN SOLUTION
    plain = Mainloop.create(config, mA, mB)
    types, k_major = (mA.element_type, mB.element_type), OperandMajorMode.K
    part_mma = sm90.make_trivial_tiled_mma(
        *types, k_major, k_major, Float32, (1, 1, 1), tiler_mn=(WGMMA_M, part_n)
    )
    return PromotingMainloop(config, plain.a, plain.b, plain.tiled_mma, part_mma, mScaleA, mScaleB)
    ### END SOLUTION


@cute.jit
def gemm(
    mA: cute.Tensor,  # (M, K), E4M3 or E5M2
    mB: cute.Tensor,  # (N, K), E4M3 or E5M2
    mScaleA: cute.Tensor,  # (1,), FP32
    mScaleB: cute.Tensor,  # (1,), FP32
    mD: cute.Tensor,  # (M, N), FP16 or BF16
    stream: CUstream,
    config: Constexpr[GemmConfig] = CONFIG,
) -> None:
    if cutlass.const_expr(mD.element_type.width != 16):
        raise ValueError("D must be FP16 or BF16")
    mainloop = create_mainloop(config, mA, mB, mScaleA, mScaleB)
    plug_in.launch(mainloop, TmaStoreEpilogue.create(config, mD, mainloop.tiled_mma), stream)
