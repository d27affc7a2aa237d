"""`solo-gemm` another way: one TiledMma for both consumers, and the tile stored whole."""

from variants import Variant

ANSWER = """
import cutlass
import cutlass.cute as cute
import cutlass.utils.hopper_helpers as sm90
from cutlass import Float32, Int32, Int64, pipeline
from cutlass.cute.nvgpu import cpasync, warpgroup, OperandMajorMode
from cutlass.memory import SmemAllocator
from cutlass.tensor_utils import LayoutEnum

TILE, STAGES = (128, 256, 64), 3


@cute.kernel
def kernel(load_a, mA, load_b, mB, save, mD, la, lb, ld, mma):
    thread = cute.arch.thread_idx()[0]
    warp = cute.arch.make_warp_uniform(cute.arch.warp_idx())
    smem, dtype = SmemAllocator(), load_a.value_type
    sA = smem.allocate_tensor(dtype, la.outer, 1024, swizzle=la.inner)
    sB = smem.allocate_tensor(dtype, lb.outer, 1024, swizzle=lb.inner)
    sD = smem.allocate_tensor(dtype, ld.outer, 1024, swizzle=ld.inner)
    ring = pipeline.PipelineTmaAsync.create(
        num_stages=STAGES,
        producer_group=pipeline.CooperativeGroup(pipeline.Agent.Thread, 1),
        consumer_group=pipeline.CooperativeGroup(pipeline.Agent.Thread, 8),
        tx_count=384 * 128,
        barrier_storage=smem.allocate_array(Int64, 2 * STAGES),
    )
    gA = cute.local_tile(mA, (128, 64), (None, None))
    gB = cute.local_tile(mB, (256, 64), (None, None))
    gD = cute.local_tile(mD, (128, 256), (None, None))
    one = cute.make_layout(1)
    tAsA, tAgA = cpasync.tma_partition(
        load_a, 0, one, cute.group_modes(sA, 0, 2), cute.group_modes(gA, 0, 2)
    )
    tBsB, tBgB = cpasync.tma_partition(
        load_b, 0, one, cute.group_modes(sB, 0, 2), cute.group_modes(gB, 0, 2)
    )
    tDsD, tDgD = cpasync.tma_partition(
        save, 0, one, cute.group_modes(sD, 0, 2), cute.group_modes(gD, 0, 2)
    )
    rows, columns, depth = cute.size(gA, mode=[2]), cute.size(gB, mode=[2]), cute.size(gA, mode=[3])
    tile = cute.arch.block_idx()[0]
    if warp < 4:
        cute.arch.setmaxregister_decrease(40)
        if warp == 0:
            write = pipeline.make_pipeline_state(pipeline.PipelineUserType.Producer, STAGES)
            while tile < rows * columns:
                for k in range(depth):
                    ring.producer_acquire(write)
                    full = ring.producer_get_barrier(write)
                    cute.copy(
                        load_a,
                        tAgA[None, tile % rows, k],
                        tAsA[None, write.index],
                        tma_bar_ptr=full,
                    )
                    cute.copy(
                        load_b,
                        tBgB[None, tile // rows, k],
                        tBsB[None, write.index],
                        tma_bar_ptr=full,
                    )
                    write.advance()
                tile += cute.arch.grid_dim()[0]
            ring.producer_tail(write)
    else:
        cute.arch.setmaxregister_increase(232)
        group = mma.get_slice((warp // 4 - 1) * 128)
        tCrA, tCrB = (
            mma.make_fragment_A(group.partition_A(sA)),
            mma.make_fragment_B(group.partition_B(sB)),
        )
        acc = cute.make_rmem_tensor(mma.partition_shape_C((128, 256)), Float32)
        copy = cute.make_tiled_copy_C(
            sm90.get_smem_store_op(LayoutEnum.ROW_MAJOR, dtype, Float32), mma
        )
        tRsD = copy.get_slice(thread - 128).partition_D(sD[None, None, 0])
        read = pipeline.make_pipeline_state(pipeline.PipelineUserType.Consumer, STAGES)
        done = read.clone()
        while tile < rows * columns:
            mma.set(warpgroup.Field.ACCUMULATE, False)
            for k in cutlass.range(depth, unroll=1):
                ring.consumer_wait(read)
                warpgroup.fence()
                for j in cutlass.range_constexpr(4):
                    cute.gemm(
                        mma,
                        acc,
                        tCrA[None, None, j, read.index],
                        tCrB[None, None, j, read.index],
                        acc,
                    )
                    mma.set(warpgroup.Field.ACCUMULATE, True)
                warpgroup.commit_group()
                read.advance()
                warpgroup.wait_group(1)
                if k > 0:
                    ring.consumer_release(done)
                    done.advance()
            warpgroup.wait_group(0)
            ring.consumer_release(done)
            done.advance()
            out = cute.make_rmem_tensor(acc.shape, dtype)
            out.store(acc.load().to(dtype))
            cute.arch.cp_async_bulk_wait_group(0, read=True)
            cute.arch.barrier(barrier_id=1, number_of_threads=256)
            cute.copy(copy, copy.retile(out), tRsD)
            cute.arch.fence_proxy("async.shared", space="cta")
            cute.arch.barrier(barrier_id=1, number_of_threads=256)
            if warp == 4:
                cute.copy(save, tDsD[None, 0], tDgD[None, tile % rows, tile // rows])
                cute.arch.cp_async_bulk_commit_group()
            tile += cute.arch.grid_dim()[0]
        cute.arch.cp_async_bulk_wait_group(0, read=True)


@cute.jit
def gemm(mA, mB, mD, sms, stream):
    t, R, K = mA.element_type, LayoutEnum.ROW_MAJOR, OperandMajorMode.K
    la, lb = (
        sm90.make_smem_layout_a(R, TILE, t, STAGES),
        sm90.make_smem_layout_b(R, TILE, t, STAGES),
    )
    ld = sm90.make_smem_layout_epi(t, R, (128, 256), 1)
    s = (None, None, 0)
    a = cpasync.make_tiled_tma_atom(
        cpasync.CopyBulkTensorTileG2SOp(), mA, cute.slice_(la, s), (128, 64)
    )
    b = cpasync.make_tiled_tma_atom(
        cpasync.CopyBulkTensorTileG2SOp(), mB, cute.slice_(lb, s), (256, 64)
    )
    d = cpasync.make_tiled_tma_atom(
        cpasync.CopyBulkTensorTileS2GOp(), mD, cute.slice_(ld, s), (128, 256)
    )
    mma = sm90.make_trivial_tiled_mma(t, t, K, K, Float32, (2, 1, 1), tiler_mn=(64, 256))
    kernel(*a, *b, *d, la, lb, ld, mma).launch(
        grid=(sms, 1, 1), block=(384, 1, 1), min_blocks_per_mp=1, stream=stream
    )
"""

VARIANTS = [Variant("solo-gemm", "one TiledMma, and a whole tile at once", append=ANSWER)]
