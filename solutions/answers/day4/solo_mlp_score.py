"""A two-layer network's score for each row, in one launch. The hidden layer stays in registers."""

# Write the imports, the kernel and its entry here.
### BEGIN SOLUTION
import cutlass
import cutlass.cute as cute
import cutlass.utils.hopper_helpers as sm90
from cuda.bindings.driver import CUstream
from cutlass import Float32, Int32, Int64
from cutlass.cute.nvgpu import OperandMajorMode, cpasync, warpgroup
from cutlass.memory import SmemAllocator
from cutlass.tensor_utils import LayoutEnum

TILE_M, TILE_N, TILE_K = TILE = (128, 128, 64)
ROWS, COLUMNS = 2 * TILE_M // 64, 2 * TILE_N // 8
"""A thread holds two rows of each WGMMA's 64, and two columns of every eight."""


def partition(
    atom: cute.CopyAtom, sX: cute.Tensor, mX: cute.Tensor, rows: int, tile: Int32
) -> tuple[cute.Tensor, cute.Tensor]:
    """The buffer, (TMA, 1), and one row of tiles of the matrix, (TMA, k)."""
    gX = cute.local_tile(mX, (rows, TILE_K), (tile, None))
    tXsX, tXgX = cpasync.tma_partition(
        atom, 0, cute.make_layout(1), cute.group_modes(sX, 0, 2), cute.group_modes(gX, 0, 2)
    )
    return tXsX, tXgX


def place(row: int, column: int) -> tuple[int, int, int]:
    """Where the accumulator, ((2, 2, n8), m64, 1), has this row and column of the thread's own."""
    return column % 2 + 2 * (row % 2) + 4 * (column // 2), row // 2, 0


@cute.kernel
def score_kernel(
    atom_x: cute.CopyAtom,
    mX: cute.Tensor,
    layout_x: cute.ComposedLayout,
    atom_w: cute.CopyAtom,
    mW: cute.Tensor,
    layout_w: cute.ComposedLayout,
    mBias: cute.Tensor,
    mV: cute.Tensor,
    mScore: cute.Tensor,
    tiled_mma: cute.TiledMma,
) -> None:
    thread, _, _ = cute.arch.thread_idx()
    m, _, _ = cute.arch.block_idx()
    warp = cute.arch.make_warp_uniform(cute.arch.warp_idx())
    dtype, units = mBias.element_type, mBias.shape[0]

    smem = SmemAllocator()
    sX = smem.allocate_tensor(dtype, layout_x.outer, 1024, swizzle=layout_x.inner)
    sW = smem.allocate_tensor(dtype, layout_w.outer, 1024, swizzle=layout_w.inner)
    barrier = smem.allocate_array(Int64, 1)
    if thread == 0:
        cute.arch.mbarrier_init(barrier, 1)
    cute.arch.mbarrier_init_fence()
    cute.arch.sync_threads()

    tXsX, tXgX = partition(atom_x, sX, mX, TILE_M, m)
    group_mma = tiled_mma.get_slice(0)
    tCrX = tiled_mma.make_fragment_A(group_mma.partition_A(sX))  # (MMA, m64, k16, 1)
    tCrW = tiled_mma.make_fragment_B(group_mma.partition_B(sW))  # (MMA, 1, k16, 1)
    acc = cute.make_rmem_tensor(tiled_mma.partition_shape_C((TILE_M, TILE_N)), Float32)
    tiled_mma.set(warpgroup.Field.ACCUMULATE, True)
    rSums = cute.make_rmem_tensor(ROWS, Float32)
    rSums.fill(0.0)

    k_blocks = cute.size(tXgX, mode=[1])
    stage_bytes = (TILE_M + TILE_N) * TILE_K * dtype.width // 8
    for n in cutlass.range(cute.ceil_div(units, TILE_N), unroll=1):
        tWsW, tWgW = partition(atom_w, sW, mW, TILE_N, n)
        acc.fill(0.0)
        for k in cutlass.range(k_blocks, unroll=1):
            if warp == 0:
                with cute.arch.elect_one():
                    cute.arch.mbarrier_arrive_and_expect_tx(barrier, stage_bytes)
                cute.copy(atom_x, tXgX[None, k], tXsX[None, 0], tma_bar_ptr=barrier)
                cute.copy(atom_w, tWgW[None, k], tWsW[None, 0], tma_bar_ptr=barrier)
            # The barrier's phases run on from one tile of the hidden layer to the next.
            cute.arch.mbarrier_wait(barrier, (n * k_blocks + k) % 2)
            warpgroup.fence()
            for k16 in cutlass.range_constexpr(TILE_K // 16):
                cute.gemm(tiled_mma, acc, tCrX[None, None, k16, 0], tCrW[None, None, k16, 0], acc)
            warpgroup.commit_group()
            warpgroup.wait_group(0)
            cute.arch.sync_threads()

        # Past the last unit, read the last one again and give it no weight. With no branch round
        # them, all of these loads can be in flight at once.
        first = n * TILE_N + 2 * (thread % 4)
        for j in cutlass.range_constexpr(COLUMNS):
            unit = first + 8 * (j // 2) + j % 2
            inside = cute.math.min(unit, units - 1)
            bias, weight = mBias[inside].to(Float32), mV[inside].to(Float32)
            weight = Float32(cutlass.select_(unit < units, weight, Float32(0)))
            for i in cutlass.range_constexpr(ROWS):
                rSums[i] += weight * cute.math.max(acc[place(i, j)] + bias, Float32(0))

    # The four lanes of a quad hold the same rows, and no other thread holds any part of them.
    for i in cutlass.range_constexpr(ROWS):
        total = rSums[i]
        total += cute.arch.shuffle_sync_bfly(total, 1)
        total += cute.arch.shuffle_sync_bfly(total, 2)
        row = m * TILE_M + 64 * (i // 2) + 16 * warp + 8 * (i % 2) + thread % 32 // 4
        if thread % 4 == 0 and row < mScore.shape[0]:
            mScore[row] = total


@cute.jit
def score(
    mX: cute.Tensor,  # (M, K)
    mW: cute.Tensor,  # (N, K)
    mBias: cute.Tensor,  # (N,)
    mV: cute.Tensor,  # (N,)
    mScore: cute.Tensor,  # (M,)
    stream: CUstream,
) -> None:
    dtype, load = mX.element_type, cpasync.CopyBulkTensorTileG2SOp()
    layout_x = sm90.make_smem_layout_a(LayoutEnum.ROW_MAJOR, TILE, dtype, 1)
    layout_w = sm90.make_smem_layout_b(LayoutEnum.ROW_MAJOR, TILE, dtype, 1)
    one_stage = (None, None, 0)
    atom_x, x = cpasync.make_tiled_tma_atom(
        load, mX, cute.slice_(layout_x, one_stage), (TILE_M, TILE_K)
    )
    atom_w, w = cpasync.make_tiled_tma_atom(
        load, mW, cute.slice_(layout_w, one_stage), (TILE_N, TILE_K)
    )
    k_major, in_smem = OperandMajorMode.K, warpgroup.OperandSource.SMEM
    op = warpgroup.MmaF16BF16Op(dtype, Float32, (64, TILE_N, 16), in_smem, k_major, k_major)
    kernel = score_kernel(
        atom_x, x, layout_x, atom_w, w, layout_w, mBias, mV, mScore, cute.make_tiled_mma(op)
    )
    blocks = cute.ceil_div(mX.shape[0], TILE_M)
    kernel.launch(grid=(blocks, 1, 1), block=(128, 1, 1), stream=stream)


### END SOLUTION
