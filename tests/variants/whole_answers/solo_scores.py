import cutlass.cute as cute
import cutlass.utils.hopper_helpers as sm90
from cuda.bindings.driver import CUstream
from cutlass import Float16, Float32, Int64
from cutlass.cute.nvgpu import OperandMajorMode, cpasync, warp, warpgroup
from cutlass.memory import SmemAllocator
from cutlass.tensor_utils import LayoutEnum

TILE = (128, 128, 64)


def heads_last(t):
    return cute.make_tensor(t.iterator, cute.select(t.layout, mode=[1, 2, 0]))


def for_tma(atom, in_smem, in_gmem):
    return cpasync.tma_partition(
        atom,
        0,
        cute.make_layout(1),
        cute.group_modes(in_smem, 0, 2),
        cute.group_modes(in_gmem, 0, 2),
    )


@cute.kernel
def scores_kernel(load_q, mQ, load_k, mK, store_s, mS, scale: Float32, mma, layout_in, layout_out):
    thread, _, _ = cute.arch.thread_idx()
    n, m, head = cute.arch.block_idx()
    which_warp = cute.arch.make_warp_uniform(cute.arch.warp_idx())

    smem = SmemAllocator()
    sQ = smem.allocate_tensor(Float16, layout_in.outer, 1024, swizzle=layout_in.inner)[
        None, None, 0
    ]
    sK = smem.allocate_tensor(Float16, layout_in.outer, 1024, swizzle=layout_in.inner)[
        None, None, 0
    ]
    sS = smem.allocate_tensor(Float16, layout_out.outer, 1024, swizzle=layout_out.inner)[
        None, None, 0
    ]
    landed = smem.allocate_array(Int64, 1)
    if thread == 0:
        cute.arch.mbarrier_init(landed, 1)
    cute.arch.mbarrier_init_fence()
    cute.arch.sync_threads()

    tQsQ, tQgQ = for_tma(load_q, sQ, cute.local_tile(mQ, (128, 64), (m, 0, head)))
    tKsK, tKgK = for_tma(load_k, sK, cute.local_tile(mK, (128, 64), (n, 0, head)))
    tSsS, tSgS = for_tma(store_s, sS, cute.local_tile(mS, (128, 128), (m, n, head)))
    if which_warp == 0:
        with cute.arch.elect_one():
            cute.arch.mbarrier_arrive_and_expect_tx(landed, 2 * 128 * 64 * 2)
        cute.copy(load_q, tQgQ, tQsQ, tma_bar_ptr=landed)
        cute.copy(load_k, tKgK, tKsK, tma_bar_ptr=landed)

    everyone = mma.get_slice(0)
    q = mma.make_fragment_A(everyone.partition_A(sQ))
    k = mma.make_fragment_B(everyone.partition_B(sK))
    acc = cute.make_rmem_tensor(mma.partition_shape_C((128, 128)), Float32)
    acc.fill(0.0)
    mma.set(warpgroup.Field.ACCUMULATE, True)
    cute.arch.mbarrier_wait(landed, 0)
    warpgroup.fence()
    for i in range(4):
        cute.gemm(mma, acc, q[None, None, i], k[None, None, i], acc)
    warpgroup.commit_group()
    warpgroup.wait_group(0)

    rounded = cute.make_rmem_tensor(acc.shape, Float16)
    rounded.store((acc.load() * scale).to(Float16))
    to_smem = cute.make_tiled_copy_C(
        cute.make_copy_atom(warp.StMatrix8x8x16bOp(num_matrices=4), Float16), mma
    )
    cute.copy(to_smem, to_smem.retile(rounded), to_smem.get_slice(thread).partition_D(sS))
    cute.arch.fence_proxy("async.shared", space="cta")
    cute.arch.sync_threads()
    if which_warp == 0:
        cute.copy(store_s, tSsS, tSgS)
        cute.arch.cp_async_bulk_commit_group()
        cute.arch.cp_async_bulk_wait_group(0, read=True)


@cute.jit
def scores(mQ: cute.Tensor, mK: cute.Tensor, mS: cute.Tensor, scale: Float32, stream: CUstream):
    heads, rows, columns = mS.shape
    k_major, in_smem = OperandMajorMode.K, warpgroup.OperandSource.SMEM
    mma = cute.make_tiled_mma(
        warpgroup.MmaF16BF16Op(Float16, Float32, (64, 128, 16), in_smem, k_major, k_major)
    )
    layout_in = sm90.make_smem_layout_a(LayoutEnum.ROW_MAJOR, TILE, Float16, 1)
    layout_out = sm90.make_smem_layout_epi(Float16, LayoutEnum.ROW_MAJOR, (128, 128), 1)
    one_in, one_out = (
        cute.slice_(layout_in, (None, None, 0)),
        cute.slice_(layout_out, (None, None, 0)),
    )
    load = cpasync.CopyBulkTensorTileG2SOp()
    load_q, cQ = cpasync.make_tiled_tma_atom(load, heads_last(mQ), one_in, (128, 64))
    load_k, cK = cpasync.make_tiled_tma_atom(load, heads_last(mK), one_in, (128, 64))
    store_s, cS = cpasync.make_tiled_tma_atom(
        cpasync.CopyBulkTensorTileS2GOp(), heads_last(mS), one_out, (128, 128)
    )
    grid = (cute.ceil_div(columns, 128), cute.ceil_div(rows, 128), heads)
    scores_kernel(load_q, cQ, load_k, cK, store_s, cS, scale, mma, layout_in, layout_out).launch(
        grid=grid, block=(128, 1, 1), stream=stream
    )
