"""D = A·Bᵀ on Hopper, persistent and warp-specialized, from NVIDIA's DSL alone."""

# Write the imports, the kernel and its entry here.
### BEGIN SOLUTION
from dataclasses import dataclass
from typing import Any

import cutlass
import cutlass.cute as cute
import cutlass.utils.hopper_helpers as sm90
from cuda.bindings.driver import CUstream
from cutlass import Float32, Int32, Int64
from cutlass.cute.nvgpu import OperandMajorMode, cpasync, warp, warpgroup
from cutlass.memory import SmemAllocator
from cutlass.tensor_utils import LayoutEnum

TILE_M, TILE_N, TILE_K = TILE = (128, 256, 64)
STAGES, CONSUMERS = 4, 2
STAGE_BYTES = (TILE_M + TILE_N) * TILE_K * 2
SUBTILE, BUFFERS = (64, 64), 2
"""What one TMA store carries, and how many of those each consumer has room for."""
BAND = 16
"""Rows of tiles. A wave of 132 tiles is then about 2,048 × 2,048 of D."""


@dataclass(frozen=True)
class Matrix:
    """What TMA needs to move tiles between a matrix and its buffers in shared memory."""

    atom: cute.CopyAtom
    tensor: cute.Tensor
    smem_layout: cute.ComposedLayout  # (rows, columns, buffer)

    @classmethod
    def create(
        cls, op: Any, mX: cute.Tensor, layout: cute.ComposedLayout, box: tuple[int, int]
    ) -> "Matrix":
        buffer = cute.slice_(layout, (None, None, 0))
        atom, tensor = cpasync.make_tiled_tma_atom(op, mX, buffer, box)
        return cls(atom, tensor, layout)

    def allocate(self, smem: SmemAllocator) -> cute.Tensor:
        layout = self.smem_layout
        return smem.allocate_tensor(self.atom.value_type, layout.outer, 1024, swizzle=layout.inner)

    def partition(self, sX: cute.Tensor, gX: cute.Tensor) -> tuple[cute.Tensor, cute.Tensor]:
        """From (rows, columns, buffer) and (rows, columns, box) to (TMA, buffer) and (TMA, box)."""
        whole = cute.group_modes(sX, 0, 2), cute.group_modes(gX, 0, 2)
        tXsX, tXgX = cpasync.tma_partition(self.atom, 0, cute.make_layout(1), *whole)
        return tXsX, tXgX


@dataclass(frozen=True)
class Schedule:
    """Block b of a grid of G takes the tiles at positions b, b + G, b + 2G and so on."""

    rows: Int32
    columns: Int32
    k_blocks: Int32

    def tile_at(self, position: Int32) -> tuple[Int32, Int32]:
        """Down the columns of one band after another. The last band may be short."""
        top = position // (BAND * self.columns) * BAND
        height = cute.math.min(self.rows - top, Int32(BAND))
        within = position - top * self.columns
        return top + within % height, within // height


@dataclass(frozen=True)
class Ring:
    sA: cute.Tensor  # (TILE_M, TILE_K, stage)
    sB: cute.Tensor  # (TILE_N, TILE_K, stage)
    full: cute.Pointer
    empty: cute.Pointer

    @cute.jit
    def release(self, step: Int32) -> None:
        if cute.arch.lane_idx() == 0:
            cute.arch.mbarrier_arrive(self.empty + step % STAGES)


@cute.jit
def produce(schedule: Schedule, ring: Ring, a: Matrix, b: Matrix) -> None:
    block, blocks = cute.arch.block_idx()[0], cute.arch.grid_dim()[0]
    step = Int32(0)
    for position in cutlass.range(block, schedule.rows * schedule.columns, blocks, unroll=1):
        m, n = schedule.tile_at(position)
        tAsA, tAgA = a.partition(ring.sA, cute.local_tile(a.tensor, (TILE_M, TILE_K), (m, None)))
        tBsB, tBgB = b.partition(ring.sB, cute.local_tile(b.tensor, (TILE_N, TILE_K), (n, None)))
        for k in cutlass.range(schedule.k_blocks, unroll=1):
            lap, stage = step // STAGES, step % STAGES
            cute.arch.mbarrier_wait(ring.empty + stage, (lap + 1) % 2)
            full = ring.full + stage
            with cute.arch.elect_one():
                cute.arch.mbarrier_arrive_and_expect_tx(full, STAGE_BYTES)
            cute.copy(a.atom, tAgA[None, k], tAsA[None, stage], tma_bar_ptr=full)
            cute.copy(b.atom, tBgB[None, k], tBsB[None, stage], tma_bar_ptr=full)
            step += 1


@cute.jit
def consume(
    schedule: Schedule,
    ring: Ring,
    tiled_mma: cute.TiledMma,
    d: Matrix,
    sD: cute.Tensor,
    consumer: Int32,
) -> None:
    block, blocks = cute.arch.block_idx()[0], cute.arch.grid_dim()[0]
    group_mma = tiled_mma.get_slice(0)
    sA = cute.local_tile(ring.sA, (64, TILE_K), (consumer, 0, None))
    tCrA = tiled_mma.make_fragment_A(group_mma.partition_A(sA))  # (MMA, 1, k16, stage)
    tCrB = tiled_mma.make_fragment_B(group_mma.partition_B(ring.sB))  # (MMA, 1, k16, stage)
    acc = cute.make_rmem_tensor(tiled_mma.partition_shape_C((64, TILE_N)), Float32)

    step = Int32(0)
    for position in cutlass.range(block, schedule.rows * schedule.columns, blocks, unroll=1):
        acc.fill(0.0)
        for k in cutlass.range(schedule.k_blocks, unroll=1):
            stage = step % STAGES
            cute.arch.mbarrier_wait(ring.full + stage, step // STAGES % 2)
            warpgroup.fence()
            for k16 in cutlass.range_constexpr(TILE_K // 16):
                operands = (None, None, k16, stage)
                cute.gemm(tiled_mma, acc, tCrA[operands], tCrB[operands], acc)
            warpgroup.commit_group()
            warpgroup.wait_group(1)
            if k > 0:
                ring.release(step - 1)
            step += 1
        warpgroup.wait_group(0)
        ring.release(step - 1)

        m, n = schedule.tile_at(position)
        gD = cute.local_tile(d.tensor, SUBTILE, (m * CONSUMERS + consumer, None))
        store(d, sD, gD, n * (TILE_N // SUBTILE[1]), acc, tiled_mma, consumer)
    cute.arch.cp_async_bulk_wait_group(0, read=True)


@cute.jit
def store(
    d: Matrix,
    sD: cute.Tensor,  # (64, 64, buffer)
    gD: cute.Tensor,  # (64, 64, subtile), across all of D
    first: Int32,
    acc: cute.Tensor,
    tiled_mma: cute.TiledMma,
    consumer: Int32,
) -> None:
    """Write the accumulator to the subtiles of `gD` from `first` on."""
    thread = cute.arch.thread_idx()[0] % 128
    issuer = cute.arch.make_warp_uniform(thread // 32) == 0
    tDsD, tDgD = d.partition(sD, gD)
    stmatrix = cute.make_copy_atom(warp.StMatrix8x8x16bOp(num_matrices=4), sD.element_type)
    to_smem = cute.make_tiled_copy_C_atom(stmatrix, tiled_mma)
    tRsD = to_smem.get_slice(thread).partition_D(sD)  # (STSM, 1, n16, buffer)
    tRrD = cute.make_rmem_tensor(tRsD.shape[:3], sD.element_type)
    tRrAcc = cute.logical_divide(acc, cute.make_layout(cute.size(tRrD)))  # (value, subtile)

    for subtile in cutlass.range_constexpr(TILE_N // SUBTILE[1]):
        buffer = consumer * BUFFERS + subtile % BUFFERS
        tRrD.store(tRrAcc[None, subtile].load().to(sD.element_type).reshape(tRrD.shape))
        if issuer:
            cute.arch.cp_async_bulk_wait_group(BUFFERS - 1, read=True)
        cute.arch.barrier(barrier_id=1 + consumer, number_of_threads=128)  # The buffer is free.
        cute.copy(to_smem, tRrD, tRsD[None, None, None, buffer])
        cute.arch.fence_proxy("async.shared", space="cta")
        cute.arch.barrier(barrier_id=1 + consumer, number_of_threads=128)  # The buffer is full.
        if issuer:
            cute.copy(d.atom, tDsD[None, buffer], tDgD[None, first + subtile])
            cute.arch.cp_async_bulk_commit_group()


@cute.kernel
def gemm_kernel(
    schedule: Schedule, a: Matrix, b: Matrix, d: Matrix, tiled_mma: cute.TiledMma
) -> None:
    warp_index = cute.arch.make_warp_uniform(cute.arch.warp_idx())
    if warp_index == 0:
        cpasync.prefetch_descriptor(a.atom)
        cpasync.prefetch_descriptor(b.atom)
    smem = SmemAllocator()
    sD, sA, sB = d.allocate(smem), a.allocate(smem), b.allocate(smem)
    barriers = smem.allocate_array(Int64, 2 * STAGES)
    ring = Ring(sA, sB, barriers, barriers + STAGES)
    if cute.arch.thread_idx()[0] == 0:
        for stage in cutlass.range_constexpr(STAGES):
            cute.arch.mbarrier_init(ring.full + stage, 1)
            cute.arch.mbarrier_init(ring.empty + stage, 4 * CONSUMERS)
    cute.arch.mbarrier_init_fence()
    cute.arch.sync_threads()
    tiled_mma.set(warpgroup.Field.ACCUMULATE, True)

    if warp_index < 4:
        cute.arch.setmaxregister_decrease(40)
        if warp_index == 0:
            produce(schedule, ring, a, b)
    else:
        cute.arch.setmaxregister_increase(232)
        consume(schedule, ring, tiled_mma, d, sD, warp_index // 4 - 1)


@cute.jit
def gemm(
    mA: cute.Tensor,  # (M, K)
    mB: cute.Tensor,  # (N, K)
    mD: cute.Tensor,  # (M, N)
    sms: Int32,
    stream: CUstream,
) -> None:
    dtype, row_major = mA.element_type, LayoutEnum.ROW_MAJOR
    layout_a = sm90.make_smem_layout_a(row_major, TILE, dtype, STAGES)
    layout_b = sm90.make_smem_layout_b(row_major, TILE, dtype, STAGES)
    layout_d = sm90.make_smem_layout_epi(dtype, row_major, SUBTILE, CONSUMERS * BUFFERS)
    a = Matrix.create(cpasync.CopyBulkTensorTileG2SOp(), mA, layout_a, (TILE_M, TILE_K))
    b = Matrix.create(cpasync.CopyBulkTensorTileG2SOp(), mB, layout_b, (TILE_N, TILE_K))
    d = Matrix.create(cpasync.CopyBulkTensorTileS2GOp(), mD, layout_d, SUBTILE)
    k_major, in_smem = OperandMajorMode.K, warpgroup.OperandSource.SMEM
    op = warpgroup.MmaF16BF16Op(dtype, Float32, (64, TILE_N, 16), in_smem, k_major, k_major)

    rows, columns, k_blocks = cute.ceil_div((*mD.shape, mA.shape[1]), TILE)
    schedule = Schedule(Int32(rows), Int32(columns), Int32(k_blocks))
    gemm_kernel(schedule, a, b, d, cute.make_tiled_mma(op)).launch(
        grid=(cute.math.min(schedule.rows * schedule.columns, sms), 1, 1),
        block=(128 * (1 + CONSUMERS), 1, 1),
        min_blocks_per_mp=1,
        stream=stream,
    )


### END SOLUTION
