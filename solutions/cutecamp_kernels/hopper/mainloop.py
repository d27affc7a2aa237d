"""The K loop: TMA brings tiles of A and B into shared memory, and WGMMA multiplies them there."""

from dataclasses import dataclass, replace
from typing import Self

import cutlass
import cutlass.cute as cute
import cutlass.utils.hopper_helpers as sm90
from cutlass import Constexpr, Float32, Int32
from cutlass.cute.nvgpu import cpasync, warpgroup
from cutlass.memory import SmemAllocator
from cutlass.tensor_utils import LayoutEnum

from cutecamp_kernels.hopper.config import SWIZZLE_ALIGNMENT, WGMMA_M, GemmConfig
from cutecamp_kernels.hopper.pipeline import TmaPipeline
from cutecamp_kernels.hopper.scheduler import Work


@dataclass(frozen=True)
class TmaOperand:
    """One input matrix, (rows, K), with what TMA needs to load a tile of it."""

    atom: cute.CopyAtom
    tensor: cute.Tensor
    smem_layout: cute.ComposedLayout  # (rows, tile_k, stage)
    sharers: Constexpr[int]
    """Blocks of the cluster that need the same tile. Each loads a slice and multicasts it."""

    @classmethod
    def create(
        cls, matrix: cute.Tensor, smem_layout: cute.ComposedLayout, sharers: int
    ) -> "TmaOperand":
        multicast = sharers > 1
        op = (
            cpasync.CopyBulkTensorTileG2SMulticastOp
            if multicast
            else cpasync.CopyBulkTensorTileG2SOp
        )
        stage = _one_stage(smem_layout)
        atom, tensor = cpasync.make_tiled_tma_atom(
            op(), matrix, stage, cute.product_each(stage.shape), num_multicast=sharers
        )
        return cls(atom, tensor, smem_layout, sharers)

    @property
    def dtype(self) -> type[cutlass.Numeric]:
        return self.atom.value_type  # type: ignore[no-any-return]

    def stage_bytes(self) -> int:
        return int(cute.size_in_bytes(self.dtype, _one_stage(self.smem_layout)))

    def allocate(self, smem: SmemAllocator) -> cute.Tensor:
        layout = self.smem_layout
        return smem.allocate_tensor(
            self.dtype, layout.outer, byte_alignment=SWIZZLE_ALIGNMENT, swizzle=layout.inner
        )

    def partition(
        self, staged: cute.Tensor, row: Int32, sharer: Int32
    ) -> tuple[cute.Tensor, cute.Tensor]:
        """This block's slices of the stages, (TMA, stage), and of one row of tiles, (TMA, k)."""
        tile = cute.product_each(staged.shape)[:2]
        tiles = cute.local_tile(self.tensor, tile, (row, None))  # (rows, tile_k, k)
        destination, source = cpasync.tma_partition(
            self.atom,
            sharer,
            cute.make_layout(self.sharers),
            cute.group_modes(staged, 0, 2),
            cute.group_modes(tiles, 0, 2),
        )
        return destination, source


@dataclass(frozen=True)
class MainloopStorage:
    sA: cute.Tensor  # (tile_m, tile_k, stage)
    sB: cute.Tensor  # (tile_n, tile_k, stage)
    pipeline: TmaPipeline


@dataclass(frozen=True)
class Mainloop:
    """`create` runs on the host. In the kernel the producer calls `load`, the consumers `mma`.

    Both take `step`, the number of K blocks that the caller has handled so far, and return it
    advanced. It starts at 0 and carries over from tile to tile.
    """

    config: Constexpr[GemmConfig]
    a: TmaOperand
    b: TmaOperand
    tiled_mma: cute.TiledMma
    """One warpgroup's WGMMA: 64 rows by the width of the tile."""

    @classmethod
    def create(cls, config: GemmConfig, mA: cute.Tensor, mB: cute.Tensor) -> Self:
        """`mA` is (M, K) and `mB` is (N, K). Either mode of each may be the contiguous one."""
        order_a, order_b = LayoutEnum.from_tensor(mA), LayoutEnum.from_tensor(mB)
        type_a, type_b = mA.element_type, mB.element_type
        _require_operands(type_a, type_b, order_a.is_k_major_a() and order_b.is_k_major_b())
        config = config.for_operands(type_a.width)
        layout_a = sm90.make_smem_layout_a(order_a, config.tile, type_a, config.stages)
        layout_b = sm90.make_smem_layout_b(order_b, config.tile, type_b, config.stages)
        tiled_mma = sm90.make_trivial_tiled_mma(
            type_a,
            type_b,
            order_a.sm90_mma_major_mode(),
            order_b.sm90_mma_major_mode(),
            Float32,
            (1, 1, 1),
            tiler_mn=(WGMMA_M, config.tile_n),
        )
        # Blocks side by side in N need the same rows of A; blocks stacked in M, the same of B.
        a = TmaOperand.create(mA, layout_a, sharers=config.cluster_n)
        b = TmaOperand.create(mB, layout_b, sharers=config.cluster_m)
        return cls(config, a, b, tiled_mma)

    def problem(self, batch: Int32) -> Self:
        a, b = (replace(x, tensor=x.tensor[None, None, batch]) for x in (self.a, self.b))
        return replace(self, a=a, b=b)

    def moved(self, down: Int32, right: Int32) -> Self:
        a = replace(self.a, tensor=cute.domain_offset((down, 0), self.a.tensor))
        b = replace(self.b, tensor=cute.domain_offset((right, 0), self.b.tensor))
        return replace(self, a=a, b=b)

    @cute.jit
    def allocate(self, smem: SmemAllocator) -> MainloopStorage:
        """Every thread must call this, before the roles part: it ends in a cluster-wide barrier."""
        if cute.arch.warp_idx() == 0:
            cpasync.prefetch_descriptor(self.a.atom)
            cpasync.prefetch_descriptor(self.b.atom)
        sA, sB = self.a.allocate(smem), self.b.allocate(smem)
        stage_bytes = self.a.stage_bytes() + self.b.stage_bytes()
        return MainloopStorage(sA, sB, TmaPipeline.create(self.config, stage_bytes, smem))

    @cute.jit
    def load(self, storage: MainloopStorage, work: Work, step: Int32) -> Int32:
        """Issue the loads of one tile. Exactly one warp of the block calls this."""
        x, y, _ = cute.arch.block_in_cluster_idx()
        cluster = cute.make_layout(self.config.cluster)
        mask_a = cute.make_layout_image_mask(cluster, (x, y, 0), mode=1)
        mask_b = cute.make_layout_image_mask(cluster, (x, y, 0), mode=0)
        tAsA, tAgA = self.a.partition(storage.sA, work.m, y)
        tBsB, tBgB = self.b.partition(storage.sB, work.n, x)
        for k in cutlass.range(work.k_begin, work.k_end, unroll=1):
            full = storage.pipeline.producer_acquire(step)
            stage = storage.pipeline.stage(step)
            _issue(self.a, tAgA[None, k], tAsA[None, stage], full, mask_a)
            _issue(self.b, tBgB[None, k], tBsB[None, stage], full, mask_b)
            step += 1
        return step

    def load_tail(self, storage: MainloopStorage, step: Int32) -> None:
        """The warp that loads calls this once, after its last tile."""
        storage.pipeline.producer_tail(step)

    @cute.jit
    def mma(
        self, storage: MainloopStorage, work: Work, step: Int32, consumer: Int32
    ) -> tuple[cute.Tensor, Int32]:
        """Multiply out this warpgroup's 64 rows of one tile. Returns the accumulator and `step`.

        `consumer` counts the consumer warpgroups from 0.
        """
        pipeline, config = storage.pipeline, self.config
        # `set` changes a TiledMma in place, so loops must carry a copy that is ours alone.
        tiled_mma = cutlass.new_from_mlir_values(
            self.tiled_mma, cutlass.extract_mlir_values(self.tiled_mma)
        )
        # A WGMMA operand is a descriptor for the whole warpgroup: every thread takes slice 0.
        group_mma = tiled_mma.get_slice(0)
        sA = cute.local_tile(storage.sA, (WGMMA_M, config.tile_k), (consumer, 0, None))
        tCrA = tiled_mma.make_fragment_A(group_mma.partition_A(sA))  # (MMA, 1, k16, stage)
        tCrB = tiled_mma.make_fragment_B(group_mma.partition_B(storage.sB))  # (MMA, 1, k16, stage)
        acc = cute.make_rmem_tensor(tiled_mma.partition_shape_C((WGMMA_M, config.tile_n)), Float32)

        # The first WGMMA overwrites the accumulator, which saves clearing it.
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
            # Leave this K block in flight. The one before has finished, so its stage is free.
            warpgroup.wait_group(1)
            if k > work.k_begin:
                pipeline.consumer_release(step - 1)
            step += 1
        warpgroup.wait_group(0)
        pipeline.consumer_release(step - 1)
        return acc, step


def _one_stage(layout: cute.ComposedLayout) -> cute.ComposedLayout:
    """Slicing the swizzled layout itself aborts the DSL if a stage has an odd number of 8 rows."""
    return cute.make_composed_layout(layout.inner, 0, cute.slice_(layout.outer, (None, None, 0)))


def _require_operands(a: type[cutlass.Numeric], b: type[cutlass.Numeric], k_major: bool) -> None:
    if {a, b} <= {cutlass.Float8E4M3FN, cutlass.Float8E5M2}:
        if not k_major:
            raise ValueError("FP8 operands must be K-major: WGMMA transposes only 16-bit types")
    elif {a, b} not in ({cutlass.Float16}, {cutlass.BFloat16}):
        raise ValueError(f"A and B must be both FP16, both BF16 or both FP8, not {a} and {b}")


def _issue(
    operand: TmaOperand,
    source: cute.Tensor,
    destination: cute.Tensor,
    full: cute.Pointer,
    mask: cutlass.Int16,
) -> None:
    multicast = {"mcast_mask": mask} if operand.sharers > 1 else {}
    cute.copy(operand.atom, source, destination, tma_bar_ptr=full, **multicast)
