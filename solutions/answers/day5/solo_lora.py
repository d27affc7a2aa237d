"""D = X·Wᵀ + U·Vᵀ, warp-specialized. One ring carries the K blocks of both products."""

# Write the imports, the kernel and its entry here.
### BEGIN SOLUTION
from dataclasses import dataclass

import cutlass
import cutlass.cute as cute
import cutlass.utils.hopper_helpers as sm90
from cuda.bindings.driver import CUstream
from cutlass import Float32, Int32, Int64
from cutlass.cute.nvgpu import OperandMajorMode, cpasync, warpgroup
from cutlass.memory import SmemAllocator
from cutlass.tensor_utils import LayoutEnum

TILE_M, TILE_N, TILE_K = TILE = (128, 256, 64)
STAGES, CONSUMERS = 4, 2
STAGE_BYTES = (TILE_M + TILE_N) * TILE_K * 2


@dataclass(frozen=True)
class Source:
    """A matrix, (rows, K), that TMA loads into a stage."""

    atom: cute.CopyAtom
    tensor: cute.Tensor

    @classmethod
    def create(cls, mX: cute.Tensor, layout: cute.ComposedLayout, rows: int) -> "Source":
        load, stage = cpasync.CopyBulkTensorTileG2SOp(), cute.slice_(layout, (None, None, 0))
        atom, tensor = cpasync.make_tiled_tma_atom(load, mX, stage, (rows, TILE_K))
        return cls(atom, tensor)

    def partition(self, sX: cute.Tensor, rows: int, tile: Int32) -> tuple[cute.Tensor, cute.Tensor]:
        """The stages, (TMA, stage), and one row of tiles, (TMA, k)."""
        gX = cute.local_tile(self.tensor, (rows, TILE_K), (tile, None))
        whole = cute.group_modes(sX, 0, 2), cute.group_modes(gX, 0, 2)
        tXsX, tXgX = cpasync.tma_partition(self.atom, 0, cute.make_layout(1), *whole)
        return tXsX, tXgX

    def k_blocks(self) -> Int32:
        return Int32(cute.ceil_div(self.tensor.shape[1], TILE_K))


@dataclass(frozen=True)
class Ring:
    sA: cute.Tensor  # (TILE_M, TILE_K, stage)
    sB: cute.Tensor  # (TILE_N, TILE_K, stage)
    full: cute.Pointer
    empty: cute.Pointer


@cute.jit
def load(ring: Ring, a: Source, b: Source, first_step: Int32) -> None:
    """One product's K blocks, which follow `first_step` others through the ring."""
    m, n, _ = cute.arch.block_idx()
    tAsA, tAgA = a.partition(ring.sA, TILE_M, m)
    tBsB, tBgB = b.partition(ring.sB, TILE_N, n)
    for k in cutlass.range(a.k_blocks(), unroll=1):
        lap, stage = (first_step + k) // STAGES, (first_step + k) % STAGES
        cute.arch.mbarrier_wait(ring.empty + stage, (lap + 1) % 2)
        full = ring.full + stage
        with cute.arch.elect_one():
            cute.arch.mbarrier_arrive_and_expect_tx(full, STAGE_BYTES)
        cute.copy(a.atom, tAgA[None, k], tAsA[None, stage], tma_bar_ptr=full)
        cute.copy(b.atom, tBgB[None, k], tBsB[None, stage], tma_bar_ptr=full)


@cute.jit
def multiply(ring: Ring, tiled_mma: cute.TiledMma, steps: Int32, consumer: Int32) -> cute.Tensor:
    """The consumer's 64 rows. It can't tell which product a stage belongs to, and need not."""
    group_mma = tiled_mma.get_slice(0)
    sA = cute.local_tile(ring.sA, (64, TILE_K), (consumer, 0, None))
    tCrA = tiled_mma.make_fragment_A(group_mma.partition_A(sA))  # (MMA, 1, k16, stage)
    tCrB = tiled_mma.make_fragment_B(group_mma.partition_B(ring.sB))  # (MMA, 1, k16, stage)
    acc = cute.make_rmem_tensor(tiled_mma.partition_shape_C((64, TILE_N)), Float32)
    acc.fill(0.0)
    for step in cutlass.range(steps, unroll=1):
        stage = step % STAGES
        cute.arch.mbarrier_wait(ring.full + stage, step // STAGES % 2)
        warpgroup.fence()
        for k16 in cutlass.range_constexpr(TILE_K // 16):
            operands = (None, None, k16, stage)
            cute.gemm(tiled_mma, acc, tCrA[operands], tCrB[operands], acc)
        warpgroup.commit_group()
        warpgroup.wait_group(1)
        if step > 0:
            with cute.arch.elect_one():
                cute.arch.mbarrier_arrive(ring.empty + (step - 1) % STAGES)
    warpgroup.wait_group(0)  # Nobody waits for the last stage, so it needs no release.
    return acc


@cute.jit
def store(mD: cute.Tensor, acc: cute.Tensor, tiled_mma: cute.TiledMma, consumer: Int32) -> None:
    m, n, _ = cute.arch.block_idx()
    mine = tiled_mma.get_slice(cute.arch.thread_idx()[0] % 128)
    slab, where = (64, TILE_N), (m * CONSUMERS + consumer, n)
    tCgD = mine.partition_C(cute.local_tile(mD, slab, where))
    tCcD = mine.partition_C(cute.local_tile(cute.make_identity_tensor(mD.shape), slab, where))
    tCrD = cute.make_rmem_tensor(acc.shape, mD.element_type)
    tCrD.store(acc.load().to(mD.element_type))
    pair = cute.make_layout(2)
    source, target = cute.logical_divide(tCrD, pair), cute.logical_divide(tCgD, pair)
    for i in cutlass.range_constexpr(cute.size(acc) // 2):
        if cute.elem_less(tCcD[2 * i], mD.shape):
            cute.autovec_copy(source[None, i], target[None, i])


@cute.kernel
def lora_kernel(
    x: Source,
    w: Source,
    u: Source,
    v: Source,
    mD: cute.Tensor,
    layout_a: cute.ComposedLayout,
    layout_b: cute.ComposedLayout,
    tiled_mma: cute.TiledMma,
) -> None:
    warp = cute.arch.make_warp_uniform(cute.arch.warp_idx())
    smem, dtype = SmemAllocator(), mD.element_type
    sA = smem.allocate_tensor(dtype, layout_a.outer, 1024, swizzle=layout_a.inner)
    sB = smem.allocate_tensor(dtype, layout_b.outer, 1024, swizzle=layout_b.inner)
    barriers = smem.allocate_array(Int64, 2 * STAGES)
    ring = Ring(sA, sB, barriers, barriers + STAGES)
    if cute.arch.thread_idx()[0] == 0:
        for stage in cutlass.range_constexpr(STAGES):
            cute.arch.mbarrier_init(ring.full + stage, 1)
            cute.arch.mbarrier_init(ring.empty + stage, 4 * CONSUMERS)
    cute.arch.mbarrier_init_fence()
    cute.arch.sync_threads()
    tiled_mma.set(warpgroup.Field.ACCUMULATE, True)

    if warp < 4:
        cute.arch.setmaxregister_decrease(40)
        if warp == 0:
            load(ring, x, w, Int32(0))
            load(ring, u, v, x.k_blocks())
    else:
        cute.arch.setmaxregister_increase(232)
        consumer = warp // 4 - 1
        acc = multiply(ring, tiled_mma, x.k_blocks() + u.k_blocks(), consumer)
        store(mD, acc, tiled_mma, consumer)


@cute.jit
def lora(
    mX: cute.Tensor,  # (M, K)
    mW: cute.Tensor,  # (N, K)
    mU: cute.Tensor,  # (M, R)
    mV: cute.Tensor,  # (N, R)
    mD: cute.Tensor,  # (M, N)
    stream: CUstream,
) -> None:
    dtype = mX.element_type
    layout_a = sm90.make_smem_layout_a(LayoutEnum.ROW_MAJOR, TILE, dtype, STAGES)
    layout_b = sm90.make_smem_layout_b(LayoutEnum.ROW_MAJOR, TILE, dtype, STAGES)
    x, u = Source.create(mX, layout_a, TILE_M), Source.create(mU, layout_a, TILE_M)
    w, v = Source.create(mW, layout_b, TILE_N), Source.create(mV, layout_b, TILE_N)
    k_major, in_smem = OperandMajorMode.K, warpgroup.OperandSource.SMEM
    op = warpgroup.MmaF16BF16Op(dtype, Float32, (64, TILE_N, 16), in_smem, k_major, k_major)
    lora_kernel(x, w, u, v, mD, layout_a, layout_b, cute.make_tiled_mma(op)).launch(
        grid=(*cute.ceil_div(mD.shape, (TILE_M, TILE_N)), 1),
        block=(128 * (1 + CONSUMERS), 1, 1),
        min_blocks_per_mp=1,
        stream=stream,
    )


### END SOLUTION
