"""The first Hopper rung: TMA fills one buffer, WGMMA reads it, and the two take turns."""

import cutlass
import cutlass.cute as cute
import cutlass.utils.hopper_helpers as sm90
from cuda.bindings.driver import CUstream
from cutlass import Constexpr, Float32, Int64
from cutlass.cute.nvgpu import warpgroup
from cutlass.memory import SmemAllocator
from cutlass.tensor_utils import LayoutEnum

from cutecamp_kernels.hopper.mainloop import TmaOperand

TILE = (128, 128, 64)


@cute.kernel
def gemm_kernel(
    a: TmaOperand,
    b: TmaOperand,
    mD: cute.Tensor,
    tiled_mma: cute.TiledMma,
    tile: Constexpr[tuple[int, int]],
) -> None:
    thread, _, _ = cute.arch.thread_idx()
    tile_m, tile_n, _ = cute.arch.block_idx()  # Which tile of D: its size is `tile`.
    warp = cute.arch.make_warp_uniform(cute.arch.warp_idx())

    smem = SmemAllocator()
    sA, sB = a.allocate(smem), b.allocate(smem)  # (rows, tile_k, 1): there is one stage
    barrier = smem.allocate_array(Int64, 1)
    if thread == 0:
        cute.arch.mbarrier_init(barrier, 1)
    cute.arch.mbarrier_init_fence()
    cute.arch.sync_threads()

    tAsA, tAgA = a.partition(sA, tile_m, 0)  # (TMA, 1), (TMA, k)
    tBsB, tBgB = b.partition(sB, tile_n, 0)  # (TMA, 1), (TMA, k)

    # What WGMMA needs before the loop. The store below expects the sums in `acc`. About 6 lines.
    ### BEGIN SOLUTION
    group_mma = tiled_mma.get_slice(0)
    tCrA = tiled_mma.make_fragment_A(group_mma.partition_A(sA))  # (MMA, m64, k16, 1)
    tCrB = tiled_mma.make_fragment_B(group_mma.partition_B(sB))  # (MMA, 1, k16, 1)
    acc = cute.make_rmem_tensor(tiled_mma.partition_shape_C(tile), Float32)
    acc.fill(0.0)
    tiled_mma.set(warpgroup.Field.ACCUMULATE, True)
    ### END SOLUTION

    # A loop at run time, like `range`. `unroll=1` keeps the compiler from repeating its body.
    for k in cutlass.range(cute.size(tAgA, mode=[1]), unroll=1):
        # Add K block k's product to `acc`. About 13 lines.
        ### BEGIN SOLUTION
        if warp == 0:
            with cute.arch.elect_one():
                cute.arch.mbarrier_arrive_and_expect_tx(barrier, a.stage_bytes() + b.stage_bytes())
            cute.copy(a.atom, tAgA[None, k], tAsA[None, 0], tma_bar_ptr=barrier)
            cute.copy(b.atom, tBgB[None, k], tBsB[None, 0], tma_bar_ptr=barrier)
        cute.arch.mbarrier_wait(barrier, k % 2)

        warpgroup.fence()
        for k16 in cutlass.range_constexpr(cute.size(tCrA, mode=[2])):
            cute.gemm(tiled_mma, acc, tCrA[None, None, k16, 0], tCrB[None, None, k16, 0], acc)
        warpgroup.commit_group()
        warpgroup.wait_group(0)
        cute.arch.sync_threads()
        ### END SOLUTION

    # Each thread stores its own results. They come in pairs that lie side by side in a row.
    thread_mma = tiled_mma.get_slice(thread)
    tCgD = thread_mma.partition_C(cute.local_tile(mD, tile, (tile_m, tile_n)))
    cD = cute.local_tile(cute.make_identity_tensor(mD.shape), tile, (tile_m, tile_n))
    tCcD = thread_mma.partition_C(cD)
    tCrD = cute.make_rmem_tensor(acc.shape, mD.element_type)
    tCrD.store(acc.load().to(mD.element_type))
    pair = cute.make_layout(2)
    source, target = cute.logical_divide(tCrD, pair), cute.logical_divide(tCgD, pair)
    for i in cutlass.range_constexpr(cute.size(acc) // 2):
        if cute.elem_less(tCcD[2 * i], mD.shape):
            cute.autovec_copy(source[None, i], target[None, i])  # One store, as wide as it can be.


@cute.jit
def gemm(
    mA: cute.Tensor,  # (M, K)
    mB: cute.Tensor,  # (N, K)
    mD: cute.Tensor,  # (M, N)
    stream: CUstream,
    tile: Constexpr[tuple[int, int, int]] = TILE,
) -> None:
    dtype = mA.element_type
    order_a, order_b = LayoutEnum.from_tensor(mA), LayoutEnum.from_tensor(mB)
    a = TmaOperand.create(mA, sm90.make_smem_layout_a(order_a, tile, dtype, 1), sharers=1)
    b = TmaOperand.create(mB, sm90.make_smem_layout_b(order_b, tile, dtype, 1), sharers=1)

    # Set tiled_mma, for one warpgroup. About 5 lines.
    ### BEGIN SOLUTION
    major_a, major_b = order_a.sm90_mma_major_mode(), order_b.sm90_mma_major_mode()
    op = warpgroup.MmaF16BF16Op(
        dtype, Float32, (64, tile[1], 16), warpgroup.OperandSource.SMEM, major_a, major_b
    )
    tiled_mma = cute.make_tiled_mma(op)
    ### END SOLUTION

    grid = (*cute.ceil_div(mD.shape, tile[:2]), 1)
    gemm_kernel(a, b, mD, tiled_mma, tile[:2]).launch(grid=grid, block=(128, 1, 1), stream=stream)
