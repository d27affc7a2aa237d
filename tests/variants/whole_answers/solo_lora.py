import cutlass
import cutlass.cute as cute
import cutlass.utils.hopper_helpers as sm90
from cutlass import Float32, Int64, pipeline
from cutlass.cute.nvgpu import OperandMajorMode, cpasync, warp, warpgroup
from cutlass.memory import SmemAllocator
from cutlass.tensor_utils import LayoutEnum

TILE = (128, 256, 64)
STAGES = 4


def sources(operand, staged, rows, which):
    atom, tensor = operand
    tiles = cute.local_tile(tensor, (rows, TILE[2]), (which, None))
    return cpasync.tma_partition(
        atom, 0, cute.make_layout(1), cute.group_modes(staged, 0, 2), cute.group_modes(tiles, 0, 2)
    )


@cute.jit
def load(left, right, sA, sB, ring, state):
    m, n, _ = cute.arch.block_idx()
    tAsA, tAgA = sources(left, sA, TILE[0], m)
    tBsB, tBgB = sources(right, sB, TILE[1], n)
    for k in cutlass.range(cute.ceil_div(left[1].shape[1], TILE[2]), unroll=1):
        ring.producer_acquire(state)
        full = ring.producer_get_barrier(state)
        cute.copy(left[0], tAgA[None, k], tAsA[None, state.index], tma_bar_ptr=full)
        cute.copy(right[0], tBgB[None, k], tBsB[None, state.index], tma_bar_ptr=full)
        state.advance()
    return state


@cute.kernel
def lora_kernel(x, w, u, v, d, mma, layout_a, layout_b, layout_d, dtype: cutlass.Constexpr):
    thread, _, _ = cute.arch.thread_idx()
    m, n, _ = cute.arch.block_idx()
    me = cute.arch.make_warp_uniform(cute.arch.warp_idx())
    smem = SmemAllocator()
    sA = smem.allocate_tensor(dtype, layout_a.outer, 1024, swizzle=layout_a.inner)
    sB = smem.allocate_tensor(dtype, layout_b.outer, 1024, swizzle=layout_b.inner)
    sD = smem.allocate_tensor(dtype, layout_d.outer, 1024, swizzle=layout_d.inner)
    ring = pipeline.PipelineTmaAsync.create(
        num_stages=STAGES,
        producer_group=pipeline.CooperativeGroup(pipeline.Agent.Thread, 1),
        consumer_group=pipeline.CooperativeGroup(pipeline.Agent.Thread, 8),
        tx_count=(TILE[0] + TILE[1]) * TILE[2] * 2,
        barrier_storage=smem.allocate_array(Int64, 2 * STAGES),
    )
    if me < 4:
        cute.arch.setmaxregister_decrease(40)
        if me == 0:
            write = pipeline.make_pipeline_state(pipeline.PipelineUserType.Producer, STAGES)
            write = load(x, w, sA, sB, ring, write)
            write = load(u, v, sA, sB, ring, write)
            ring.producer_tail(write)
    else:
        cute.arch.setmaxregister_increase(232)
        consumer = me // 4 - 1
        group = mma.get_slice(0)
        mine = cute.local_tile(sA, (64, TILE[2]), (consumer, 0, None))
        tCrA = mma.make_fragment_A(group.partition_A(mine))
        tCrB = mma.make_fragment_B(group.partition_B(sB))
        acc = cute.make_rmem_tensor(mma.partition_shape_C((64, TILE[1])), Float32)
        acc.fill(0.0)
        mma.set(warpgroup.Field.ACCUMULATE, True)
        read = pipeline.make_pipeline_state(pipeline.PipelineUserType.Consumer, STAGES)
        done = read.clone()
        blocks = cute.ceil_div(x[1].shape[1], TILE[2]) + cute.ceil_div(u[1].shape[1], TILE[2])
        for k in cutlass.range(blocks, unroll=1):
            ring.consumer_wait(read)
            warpgroup.fence()
            for k16 in cutlass.range_constexpr(TILE[2] // 16):
                at = (None, None, k16, read.index)
                cute.gemm(mma, acc, tCrA[at], tCrB[at], acc)
            warpgroup.commit_group()
            read.advance()
            warpgroup.wait_group(1)
            if k > 0:
                ring.consumer_release(done)
                done.advance()
        warpgroup.wait_group(0)
        ring.consumer_release(done)

        stmatrix = cute.make_copy_atom(warp.StMatrix8x8x16bOp(num_matrices=4), dtype)
        copy = cute.make_tiled_copy_C_atom(stmatrix, mma)
        tRsD = copy.get_slice(thread % 128).partition_D(sD)
        slab = cute.local_tile(d[1], (64, TILE[1]), (2 * m + consumer, n))
        tDsD, tDgD = cpasync.tma_partition(
            d[0],
            0,
            cute.make_layout(1),
            cute.group_modes(sD, 0, 2),
            cute.zipped_divide(slab, (64, 64)),
        )
        runs = cute.logical_divide(acc, cute.make_layout(32))
        rounded = cute.make_rmem_tensor(tRsD[None, None, None, 0].shape, dtype)
        for i in cutlass.range_constexpr(TILE[1] // 64):
            buffer = 2 * consumer + i % 2
            rounded.store(runs[None, i].load().to(dtype).reshape(rounded.shape))
            if cutlass.const_expr(i >= 2):
                if me % 4 == 0:
                    cute.arch.cp_async_bulk_wait_group(1, read=True)
                cute.arch.barrier(barrier_id=1 + consumer, number_of_threads=128)
            cute.copy(copy, rounded, tRsD[None, None, None, buffer])
            cute.arch.fence_proxy("async.shared", space="cta")
            cute.arch.barrier(barrier_id=1 + consumer, number_of_threads=128)
            if me % 4 == 0:
                cute.copy(d[0], tDsD[None, buffer], tDgD[None, i])
                cute.arch.cp_async_bulk_commit_group()
        if me % 4 == 0:
            cute.arch.cp_async_bulk_wait_group(0, read=True)


def described(op, matrix, layout):
    stage = cute.slice_(layout, (None, None, 0))
    return cpasync.make_tiled_tma_atom(op, matrix, stage, cute.product_each(stage.shape))


@cute.jit
def lora(mX, mW, mU, mV, mD, stream):
    dtype, k, rows = mX.element_type, OperandMajorMode.K, LayoutEnum.ROW_MAJOR
    mma = sm90.make_trivial_tiled_mma(dtype, dtype, k, k, Float32, (1, 1, 1), (64, TILE[1]))
    layout_a = sm90.make_smem_layout_a(rows, TILE, dtype, STAGES)
    layout_b = sm90.make_smem_layout_b(rows, TILE, dtype, STAGES)
    layout_d = sm90.make_smem_layout_epi(dtype, rows, (64, 64), 4)
    op = cpasync.CopyBulkTensorTileG2SOp()
    x, u = described(op, mX, layout_a), described(op, mU, layout_a)
    w, v = described(op, mW, layout_b), described(op, mV, layout_b)
    d = described(cpasync.CopyBulkTensorTileS2GOp(), mD, layout_d)
    m, n = cute.ceil_div(mD.shape, TILE[:2])
    lora_kernel(x, w, u, v, d, mma, layout_a, layout_b, layout_d, dtype).launch(
        grid=(m, n, 1), block=(384, 1, 1), min_blocks_per_mp=1, stream=stream
    )
