"""Attention's scores for every head: one K block, so that the kernel is nearly all epilogue."""

# Define `scores`. About 95 lines, with the imports.
### BEGIN SOLUTION
import cutlass
import cutlass.cute as cute
import cutlass.utils.hopper_helpers as sm90
from cuda.bindings.driver import CUstream
from cutlass import Float16, Float32, Int64
from cutlass.cute.nvgpu import OperandMajorMode, cpasync, warp, warpgroup
from cutlass.memory import SmemAllocator
from cutlass.tensor_utils import LayoutEnum

TILE, HEAD = 128, 64


def for_tma(
    atom: cute.CopyAtom, sX: cute.Tensor, mX: cute.Tensor, where: cute.Coord
) -> tuple[cute.Tensor, cute.Tensor]:
    """The buffer, and tile `where` of a (rows, columns, heads) tensor, ready for `cute.copy`."""
    gX = cute.local_tile(mX, cute.product_each(sX.shape), where)
    tXsX, tXgX = cpasync.tma_partition(
        atom, 0, cute.make_layout(1), cute.group_modes(sX, 0, 2), cute.group_modes(gX, 0, 2)
    )
    return tXsX, tXgX


@cute.kernel
def scores_kernel(
    load_q: cute.CopyAtom, mQ: cute.Tensor, load_k: cute.CopyAtom, mK: cute.Tensor,
    store: cute.CopyAtom, mS: cute.Tensor, scale: Float32, tiled_mma: cute.TiledMma,
    layout_in: cute.ComposedLayout, layout_out: cute.ComposedLayout,
) -> None:  # fmt: skip
    thread, _, _ = cute.arch.thread_idx()
    across, down, head = cute.arch.block_idx()
    issuer = cute.arch.make_warp_uniform(cute.arch.warp_idx()) == 0

    smem = SmemAllocator()
    sQ = smem.allocate_tensor(Float16, layout_in.outer, 1024, swizzle=layout_in.inner)
    sK = smem.allocate_tensor(Float16, layout_in.outer, 1024, swizzle=layout_in.inner)
    sS = smem.allocate_tensor(Float16, layout_out.outer, 1024, swizzle=layout_out.inner)
    barrier = smem.allocate_array(Int64, 1)
    if thread == 0:
        cute.arch.mbarrier_init(barrier, 1)
    cute.arch.mbarrier_init_fence()
    cute.arch.sync_threads()

    tQsQ, tQgQ = for_tma(load_q, sQ, mQ, (down, 0, head))
    tKsK, tKgK = for_tma(load_k, sK, mK, (across, 0, head))
    tSsS, tSgS = for_tma(store, sS, mS, (down, across, head))
    if issuer:
        with cute.arch.elect_one():
            both = 2 * cute.size_in_bytes(Float16, layout_in)
            cute.arch.mbarrier_arrive_and_expect_tx(barrier, both)
        cute.copy(load_q, tQgQ, tQsQ, tma_bar_ptr=barrier)
        cute.copy(load_k, tKgK, tKsK, tma_bar_ptr=barrier)

    tCrQ = tiled_mma.make_fragment_A(tiled_mma.get_slice(0).partition_A(sQ))  # (MMA, m64, k16)
    tCrK = tiled_mma.make_fragment_B(tiled_mma.get_slice(0).partition_B(sK))  # (MMA, 1, k16)
    acc = cute.make_rmem_tensor(tiled_mma.partition_shape_C((TILE, TILE)), Float32)
    cute.arch.mbarrier_wait(barrier, 0)
    warpgroup.fence()
    for k16 in cutlass.range_constexpr(HEAD // 16):
        tiled_mma.set(warpgroup.Field.ACCUMULATE, k16 > 0)
        cute.gemm(tiled_mma, acc, tCrQ[None, None, k16], tCrK[None, None, k16], acc)
    warpgroup.commit_group()
    warpgroup.wait_group(0)

    stmatrix = cute.make_copy_atom(warp.StMatrix8x8x16bOp(num_matrices=4), Float16)
    to_smem = cute.make_tiled_copy_C_atom(stmatrix, tiled_mma)
    tRsS = to_smem.get_slice(thread).partition_D(sS)  # (STSM, m64, n16)
    tRrS = cute.make_rmem_tensor(tRsS[None, 0, None].shape, Float16)
    for m64 in cutlass.range_constexpr(TILE // 64):
        tRrS.store((acc[None, m64, 0].load() * scale).to(Float16).reshape(tRrS.shape))
        cute.copy(to_smem, tRrS, tRsS[None, m64, None])
    cute.arch.fence_proxy("async.shared", space="cta")
    cute.arch.sync_threads()
    if issuer:
        cute.copy(store, tSsS, tSgS)
        cute.arch.cp_async_bulk_commit_group()
        cute.arch.cp_async_bulk_wait_group(0, read=True)


def heads_last(tensor: cute.Tensor) -> cute.Tensor:
    """A tile is cut from the first modes. The head stays a dimension, so TMA clips each head."""
    return cute.make_tensor(tensor.iterator, cute.select(tensor.layout, mode=[1, 2, 0]))


@cute.jit
def scores(
    mQ: cute.Tensor, mK: cute.Tensor, mS: cute.Tensor, scale: Float32, stream: CUstream
) -> None:
    order, one = LayoutEnum.ROW_MAJOR, (None, None, 0)
    layout_in = cute.slice_(sm90.make_smem_layout_a(order, (TILE, TILE, HEAD), Float16, 1), one)
    layout_out = cute.slice_(sm90.make_smem_layout_epi(Float16, order, (TILE, TILE), 1), one)
    load_op, store_op = cpasync.CopyBulkTensorTileG2SOp(), cpasync.CopyBulkTensorTileS2GOp()
    load_q, q = cpasync.make_tiled_tma_atom(load_op, heads_last(mQ), layout_in, (TILE, HEAD))
    load_k, k = cpasync.make_tiled_tma_atom(load_op, heads_last(mK), layout_in, (TILE, HEAD))
    store, s = cpasync.make_tiled_tma_atom(store_op, heads_last(mS), layout_out, (TILE, TILE))
    k_major, in_smem = OperandMajorMode.K, warpgroup.OperandSource.SMEM
    op = warpgroup.MmaF16BF16Op(Float16, Float32, (64, TILE, 16), in_smem, k_major, k_major)
    heads, queries, keys = mS.shape
    grid = (cute.ceil_div(keys, TILE), cute.ceil_div(queries, TILE), heads)
    scores_kernel(
        load_q, q, load_k, k, store, s, scale, cute.make_tiled_mma(op), layout_in, layout_out
    ).launch(grid=grid, block=(128, 1, 1), stream=stream)


### END SOLUTION
