import cutlass
import cutlass.cute as cute
import cutlass.utils.hopper_helpers as sm90
from cutlass import Float32, Int32, Int64, pipeline
from cutlass.cute.nvgpu import OperandMajorMode, cpasync, warp, warpgroup
from cutlass.memory import SmemAllocator
from cutlass.tensor_utils import LayoutEnum

TILE = (128, 256, 64)
STAGES = 4
BAND = 8


def tile_at(position, rows, columns, rank):
    band, within = position // (BAND * columns), position % (BAND * columns)
    height = cute.math.min(rows - band * BAND, Int32(BAND))
    return 2 * (band * BAND + within % height) + rank, within // height


def sources(operand, staged, rows, which, sharer, sharers):
    atom, tensor = operand
    tiles = cute.group_modes(cute.local_tile(tensor, (rows, TILE[2]), (which, None)), 0, 2)
    stages = cute.group_modes(staged, 0, 2)
    return cpasync.tma_partition(atom, sharer, cute.make_layout(sharers), stages, tiles)


@cute.kernel
def gemm_kernel(a, b, d, mma, layout_a, layout_b, layout_d, dtype: cutlass.Constexpr):
    thread, _, _ = cute.arch.thread_idx()
    rank, _, worker = cute.arch.block_idx()
    _, _, workers = cute.arch.grid_dim()
    me = cute.arch.make_warp_uniform(cute.arch.warp_idx())
    if me == 0:
        cpasync.prefetch_descriptor(a[0])
        cpasync.prefetch_descriptor(b[0])
    smem = SmemAllocator()
    sA = smem.allocate_tensor(dtype, layout_a.outer, 1024, swizzle=layout_a.inner)
    sB = smem.allocate_tensor(dtype, layout_b.outer, 1024, swizzle=layout_b.inner)
    sD = smem.allocate_tensor(dtype, layout_d.outer, 1024, swizzle=layout_d.inner)
    ring = pipeline.PipelineTmaAsync.create(
        num_stages=STAGES,
        producer_group=pipeline.CooperativeGroup(pipeline.Agent.Thread, 1),
        consumer_group=pipeline.CooperativeGroup(pipeline.Agent.Thread, 16),
        tx_count=(TILE[0] + TILE[1]) * TILE[2] * 2,
        barrier_storage=smem.allocate_array(Int64, 2 * STAGES),
        cta_layout_vmnk=cute.make_layout((1, 2, 1, 1)),
    )
    rows, columns = cute.ceil_div(d[1].shape, (2 * TILE[0], TILE[1]))
    k_blocks = cute.ceil_div(a[1].shape[1], TILE[2])
    if me < 4:
        cute.arch.setmaxregister_decrease(40)
        if me == 0:
            write = pipeline.make_pipeline_state(pipeline.PipelineUserType.Producer, STAGES)
            for position in range(worker, rows * columns, workers):
                m, n = tile_at(position, rows, columns, rank)
                tAsA, tAgA = sources(a, sA, TILE[0], m, 0, 1)
                tBsB, tBgB = sources(b, sB, TILE[1], n, rank, 2)
                for k in cutlass.range(k_blocks, unroll=1):
                    ring.producer_acquire(write)
                    full = ring.producer_get_barrier(write)
                    cute.copy(a[0], tAgA[None, k], tAsA[None, write.index], tma_bar_ptr=full)
                    cute.copy(
                        b[0],
                        tBgB[None, k],
                        tBsB[None, write.index],
                        tma_bar_ptr=full,
                        mcast_mask=cutlass.Int16(3),
                    )
                    write.advance()
            ring.producer_tail(write)
    else:
        cute.arch.setmaxregister_increase(232)
        consumer = me // 4 - 1
        group = mma.get_slice(0)
        mine = cute.local_tile(sA, (64, TILE[2]), (consumer, 0, None))
        tCrA = mma.make_fragment_A(group.partition_A(mine))
        tCrB = mma.make_fragment_B(group.partition_B(sB))
        acc = cute.make_rmem_tensor(mma.partition_shape_C((64, TILE[1])), Float32)
        stmatrix = cute.make_copy_atom(warp.StMatrix8x8x16bOp(num_matrices=4), dtype)
        copy = cute.make_tiled_copy_C_atom(stmatrix, mma)
        tRsD = copy.get_slice(thread % 128).partition_D(sD)
        runs = cute.logical_divide(acc, cute.make_layout(32))
        rounded = cute.make_rmem_tensor(tRsD[None, None, None, 0].shape, dtype)
        read = pipeline.make_pipeline_state(pipeline.PipelineUserType.Consumer, STAGES)
        done = read.clone()
        for position in range(worker, rows * columns, workers):
            m, n = tile_at(position, rows, columns, rank)
            mma.set(warpgroup.Field.ACCUMULATE, False)
            for k in cutlass.range(k_blocks, unroll=1):
                ring.consumer_wait(read)
                warpgroup.fence()
                for k16 in cutlass.range_constexpr(TILE[2] // 16):
                    at = (None, None, k16, read.index)
                    cute.gemm(mma, acc, tCrA[at], tCrB[at], acc)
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

            slab = cute.local_tile(d[1], (64, TILE[1]), (2 * m + consumer, n))
            tDsD, tDgD = cpasync.tma_partition(
                d[0],
                0,
                cute.make_layout(1),
                cute.group_modes(sD, 0, 2),
                cute.zipped_divide(slab, (64, 64)),
            )
            for i in cutlass.range_constexpr(TILE[1] // 64):
                buffer = 2 * consumer + i % 2
                rounded.store(runs[None, i].load().to(dtype).reshape(rounded.shape))
                cute.copy(copy, rounded, tRsD[None, None, None, buffer])
                cute.arch.fence_proxy("async.shared", space="cta")
                if me % 4 == 0:  # The other buffer is free for all, after this barrier.
                    cute.arch.cp_async_bulk_wait_group(0, read=True)
                cute.arch.barrier(barrier_id=1 + consumer, number_of_threads=128)
                if me % 4 == 0:
                    cute.copy(d[0], tDsD[None, buffer], tDgD[None, i])
                    cute.arch.cp_async_bulk_commit_group()
        if me % 4 == 0:
            cute.arch.cp_async_bulk_wait_group(0, read=True)


def described(op, matrix, layout, sharers=1):
    stage = cute.slice_(layout, (None, None, 0))
    shape = cute.product_each(stage.shape)
    return cpasync.make_tiled_tma_atom(op, matrix, stage, shape, num_multicast=sharers)


@cute.jit
def gemm(mA, mB, mD, sms: Int32, stream):
    dtype, k, rows = mA.element_type, OperandMajorMode.K, LayoutEnum.ROW_MAJOR
    mma = sm90.make_trivial_tiled_mma(dtype, dtype, k, k, Float32, (1, 1, 1), (64, TILE[1]))
    layout_a = sm90.make_smem_layout_a(rows, TILE, dtype, STAGES)
    layout_b = sm90.make_smem_layout_b(rows, TILE, dtype, STAGES)
    layout_d = sm90.make_smem_layout_epi(dtype, rows, (64, 64), 4)
    a = described(cpasync.CopyBulkTensorTileG2SOp(), mA, layout_a)
    b = described(cpasync.CopyBulkTensorTileG2SMulticastOp(), mB, layout_b, 2)
    d = described(cpasync.CopyBulkTensorTileS2GOp(), mD, layout_d)
    m, n = cute.ceil_div(mD.shape, (2 * TILE[0], TILE[1]))
    gemm_kernel(a, b, d, mma, layout_a, layout_b, layout_d, dtype).launch(
        grid=(2, 1, cutlass.min(sms // 2, m * n)),
        block=(384, 1, 1),
        cluster=(2, 1, 1),
        min_blocks_per_mp=1,
        stream=stream,
    )
