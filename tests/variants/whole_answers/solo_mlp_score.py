import cutlass
import cutlass.cute as cute
import cutlass.utils.hopper_helpers as sm90
from cutlass import Float32, Int64
from cutlass.cute.nvgpu import OperandMajorMode, cpasync, warpgroup
from cutlass.memory import SmemAllocator
from cutlass.tensor_utils import LayoutEnum

ROWS, UNITS, DEPTH, STAGES = 128, 128, 64, 2
OPERAND_BYTES = 128 * DEPTH * 2


@cute.jit
def ask(atom_x, atom_w, tXgX, tXsX, tWgW, tWsW, full, step, k_blocks):
    stage, n, k = step % STAGES, step // k_blocks, step % k_blocks
    # With one or two K blocks, a stage always holds the same piece of X.
    if step >= STAGES and k_blocks <= STAGES:
        with cute.arch.elect_one():
            cute.arch.mbarrier_arrive_and_expect_tx(full + stage, OPERAND_BYTES)
    else:
        with cute.arch.elect_one():
            cute.arch.mbarrier_arrive_and_expect_tx(full + stage, 2 * OPERAND_BYTES)
        cute.copy(atom_x, tXgX[None, k], tXsX[None, stage], tma_bar_ptr=full + stage)
    cute.copy(atom_w, tWgW[None, n, k], tWsW[None, stage], tma_bar_ptr=full + stage)


@cute.kernel
def score_kernel(atom_x, mX, atom_w, mW, mBias, mV, mScore, mma, layout):
    thread, _, _ = cute.arch.thread_idx()
    block, _, _ = cute.arch.block_idx()
    warp = cute.arch.make_warp_uniform(cute.arch.warp_idx())
    dtype = mBias.element_type
    smem = SmemAllocator()
    sX = smem.allocate_tensor(dtype, layout.outer, 1024, swizzle=layout.inner)
    sW = smem.allocate_tensor(dtype, layout.outer, 1024, swizzle=layout.inner)
    sBias = smem.allocate_tensor(Float32, cute.make_layout((UNITS, 2)), 16)
    sV = smem.allocate_tensor(Float32, cute.make_layout((UNITS, 2)), 16)
    full = smem.allocate_array(Int64, STAGES)
    if thread == 0:
        for s in cutlass.range_constexpr(STAGES):
            cute.arch.mbarrier_init(full + s, 1)
    cute.arch.mbarrier_init_fence()
    cute.arch.sync_threads()

    gX = cute.local_tile(mX, (ROWS, DEPTH), (block, None))
    gW = cute.local_tile(mW, (UNITS, DEPTH), (None, None))
    one = cute.make_layout(1)
    tXsX, tXgX = cpasync.tma_partition(
        atom_x, 0, one, cute.group_modes(sX, 0, 2), cute.group_modes(gX, 0, 2)
    )
    tWsW, tWgW = cpasync.tma_partition(
        atom_w, 0, one, cute.group_modes(sW, 0, 2), cute.group_modes(gW, 0, 2)
    )
    units = mBias.shape[0]
    k_blocks, tiles = cute.ceil_div(mX.shape[1], DEPTH), cute.ceil_div(units, UNITS)
    steps = k_blocks * tiles
    if warp == 0:
        for first in range(cutlass.min(steps, STAGES)):
            ask(atom_x, atom_w, tXgX, tXsX, tWgW, tWsW, full, first, k_blocks)

    group = mma.get_slice(128 * (warp // 4))
    tCrX = mma.make_fragment_A(group.partition_A(sX))
    tCrW = mma.make_fragment_B(group.partition_B(sW))
    acc = cute.make_rmem_tensor(mma.partition_shape_C((ROWS, UNITS)), Float32)
    mine = mma.get_slice(thread)
    tCcC = mine.partition_C(cute.make_identity_tensor((ROWS, UNITS)))
    as_rows = cute.make_layout((ROWS, UNITS, 2), stride=(0, 1, UNITS))
    tCsBias = mine.partition_C(cute.make_tensor(sBias.iterator, as_rows))
    tCsV = mine.partition_C(cute.make_tensor(sV.iterator, as_rows))
    hidden = cute.make_rmem_tensor(acc.shape, Float32)

    upper, lower = Float32(0), Float32(0)
    for n in range(tiles):
        if thread < UNITS:
            bias, v = Float32(0), Float32(0)
            if n * UNITS + thread < units:
                bias = mBias[n * UNITS + thread].to(Float32)
                v = mV[n * UNITS + thread].to(Float32)
            sBias[thread, n % 2] = bias
            sV[thread, n % 2] = v
        mma.set(warpgroup.Field.ACCUMULATE, False)
        for k in range(k_blocks):
            step = n * k_blocks + k
            stage = step % STAGES
            cute.arch.mbarrier_wait(full + stage, step // STAGES % 2)
            warpgroup.fence()
            for k16 in cutlass.range_constexpr(DEPTH // 16):
                cute.gemm(mma, acc, tCrX[None, None, k16, stage], tCrW[None, None, k16, stage], acc)
                mma.set(warpgroup.Field.ACCUMULATE, True)
            warpgroup.commit_group()
            warpgroup.wait_group(0)
            cute.arch.sync_threads()
            if warp == 0 and step + STAGES < steps:
                ask(atom_x, atom_w, tXgX, tXsX, tWgW, tWsW, full, step + STAGES, k_blocks)
        z = acc.load() + tCsBias[None, None, None, n % 2].load()
        hidden.store(cute.where(z < 0, 0.0, z) * tCsV[None, None, None, n % 2].load())
        for i in cutlass.range_constexpr(0, cute.size(acc), 4):
            upper += hidden[i] + hidden[i + 1]
            lower += hidden[i + 2] + hidden[i + 3]

    for mask in (1, 2):
        upper += cute.arch.shuffle_sync_bfly(upper, mask)
        lower += cute.arch.shuffle_sync_bfly(lower, mask)
    row = block * ROWS + tCcC[0][0]
    if thread % 4 == 0:
        if row < mScore.shape[0]:
            mScore[row] = upper
        if row + 8 < mScore.shape[0]:
            mScore[row + 8] = lower


@cute.jit
def score(mX, mW, mBias, mV, mScore, stream):
    dtype, k = mX.element_type, OperandMajorMode.K
    mma = sm90.make_trivial_tiled_mma(dtype, dtype, k, k, Float32, (2, 1, 1), (64, UNITS))
    layout = sm90.make_smem_layout_a(LayoutEnum.ROW_MAJOR, (ROWS, UNITS, DEPTH), dtype, STAGES)
    stage, op = cute.slice_(layout, (None, None, 0)), cpasync.CopyBulkTensorTileG2SOp()
    atom_x, cX = cpasync.make_tiled_tma_atom(op, mX, stage, (ROWS, DEPTH))
    atom_w, cW = cpasync.make_tiled_tma_atom(op, mW, stage, (UNITS, DEPTH))
    score_kernel(atom_x, cX, atom_w, cW, mBias, mV, mScore, mma, layout).launch(
        grid=(cute.ceil_div(mX.shape[0], ROWS), 1, 1), block=(256, 1, 1), stream=stream
    )
