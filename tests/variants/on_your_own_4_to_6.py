"""The kernels from an empty cell and the bug hunts of days 4 to 6."""

from functools import partial

from variants import Variant

score = partial(Variant, "solo-mlp-score")
lora = partial(Variant, "solo-lora")
gemm = partial(Variant, "solo-gemm")
three_changes = partial(Variant, "hunt-three-changes")
awkward = partial(Variant, "hunt-awkward-sizes")

RELU = "cute.math.max(acc[place(i, j)] + bias, Float32(0))"
UNDER_A_TEST = {
    "            inside = cute.math.min(unit, units - 1)\n": (
        "            bias, weight = Float32(0), Float32(0)\n            if unit < units:\n    "
    ),
    "[inside]": "[unit]",
    "            weight = Float32(cutlass.select_(unit < units, weight, Float32(0)))\n": "",
}
BY_FRAGMENTS = {
    "        for j in cutlass.range_constexpr(COLUMNS):\n": """\
        rBias, rV = (cute.make_rmem_tensor(acc.shape, Float32) for _ in "bv")
        for j in cutlass.range_constexpr(COLUMNS):
""",
    f"rSums[i] += weight * {RELU}\n": """rBias[place(i, j)], rV[place(i, j)] = bias, weight
        z = acc.load() + rBias.load()
        terms = rV.load() * cute.where(z > 0, z, cute.zeros_like(z))
        by_row = terms.reduce(cute.ReductionOp.ADD, 0.0, ((1, None, 1), None, 1))
        for i in cutlass.range_constexpr(ROWS):
            rSums[i] += by_row[i]
""",
}

ON_NVIDIAS_PIPELINE = """
from cutlass import pipeline


@cute.kernel
def lora_kernel(x, w, u, v, mD, layout_a, layout_b, tiled_mma):
    warp = cute.arch.make_warp_uniform(cute.arch.warp_idx())
    m, n, _ = cute.arch.block_idx()
    smem, dtype = SmemAllocator(), mD.element_type
    sA = smem.allocate_tensor(dtype, layout_a.outer, 1024, swizzle=layout_a.inner)
    sB = smem.allocate_tensor(dtype, layout_b.outer, 1024, swizzle=layout_b.inner)
    ring = pipeline.PipelineTmaAsync.create(
        num_stages=STAGES,
        producer_group=pipeline.CooperativeGroup(pipeline.Agent.Thread, 1),
        consumer_group=pipeline.CooperativeGroup(pipeline.Agent.Thread, 8),
        tx_count=STAGE_BYTES,
        barrier_storage=smem.allocate_array(Int64, 2 * STAGES),
    )
    tiled_mma.set(warpgroup.Field.ACCUMULATE, True)
    if warp >= 8:
        cute.arch.setmaxregister_decrease(24)
        if warp == 8:
            write = pipeline.make_pipeline_state(pipeline.PipelineUserType.Producer, STAGES)
            for which in cutlass.range_constexpr(2):
                a, b = ((u, v), (x, w))[which]
                tAsA, tAgA = a.partition(sA, TILE_M, m)
                tBsB, tBgB = b.partition(sB, TILE_N, n)
                for k in range(a.k_blocks()):
                    ring.producer_acquire(write)
                    full = ring.producer_get_barrier(write)
                    cute.copy(a.atom, tAgA[None, k], tAsA[None, write.index], tma_bar_ptr=full)
                    cute.copy(b.atom, tBgB[None, k], tBsB[None, write.index], tma_bar_ptr=full)
                    write.advance()
    else:
        cute.arch.setmaxregister_increase(240)
        group = tiled_mma.get_slice(0)
        own = cute.local_tile(sA, (64, TILE_K), (warp // 4, 0, None))
        tCrA = tiled_mma.make_fragment_A(group.partition_A(own))
        tCrB = tiled_mma.make_fragment_B(group.partition_B(sB))
        acc = cute.make_rmem_tensor(tiled_mma.partition_shape_C((64, TILE_N)), Float32)
        acc.fill(0.0)
        read = pipeline.make_pipeline_state(pipeline.PipelineUserType.Consumer, STAGES)
        release = read.clone()
        for k in cutlass.range(x.k_blocks() + u.k_blocks(), unroll=1):
            ring.consumer_wait(read)
            warpgroup.fence()
            for k16 in cutlass.range_constexpr(4):
                at = (None, None, k16, read.index)
                cute.gemm(tiled_mma, acc, tCrA[at], tCrB[at], acc)
            warpgroup.commit_group()
            read.advance()
            warpgroup.wait_group(1)
            if k > 0:
                ring.consumer_release(release)
                release.advance()
        warpgroup.wait_group(0)
        store(mD, acc, tiled_mma, warp // 4)
"""

GRID = "cute.math.min(schedule.rows * schedule.columns, sms)"
ROLES = "    if warp_index < 4:\n"
WITH_A_CLUSTER = {
    "Any, mX: cute.Tensor, layout: cute.ComposedLayout, box: tuple[int, int]": (
        "Any, mX, layout, box, sharers=1"
    ),
    "mX, buffer, box)": "mX, buffer, box, num_multicast=sharers)",
    "gX: cute.Tensor) ->": "gX, own=0, sharers=1) ->",
    "0, cute.make_layout(1), *whole": "own, cute.make_layout(sharers), *whole",
    "G2SOp(), mB, layout_b, (TILE_N, TILE_K)": "G2SMulticastOp(), mB, layout_b, (TILE_N, 64), 2",
    "(n, None)))": "(n, None)), block % 2, 2)",
    "tBsB[None, stage], tma_bar_ptr=full": (
        "tBsB[None, stage], tma_bar_ptr=full, mcast_mask=cutlass.Int16(3)"
    ),
    "            step += 1\n\n\n": """            step += 1
    for i in cutlass.range_constexpr(STAGES):
        cute.arch.mbarrier_wait(ring.empty + (step + i) % STAGES, ((step + i) // STAGES + 1) % 2)

""",
    "lane_idx() == 0": "lane_idx() < 2",
    "self.empty + step % STAGES)": "self.empty + step % STAGES, cute.arch.lane_idx())",
    "4 * CONSUMERS)": "8 * CONSUMERS)",
    "cute.arch.sync_threads()": "cute.arch.cluster_arrive()\n    cute.arch.cluster_wait()",
    "Int32(rows)": "Int32(rows + rows % 2)",
    "        min_blocks": "        cluster=(2, 1, 1),\n        min_blocks",
}

CHECK_ON_THE_HOST = "    if mA.shape[1] != mB.shape[1]:"
WORK = "    work = Work("

PLACE = "        m = row * self.config.cluster_m + block[0]\n"
SQUARES = """        down, across = cute.ceil_div((self.rows, self.columns), (SIDE, SIDE))
        square, within = position // SIDE**2, position % SIDE**2
        row = square // across * SIDE + within % SIDE
        column = square % across * SIDE + within // SIDE
"""


def placed(lines):
    return {PLACE: lines + PLACE}


VARIANTS = [
    score("parity by K block", {"(n * k_blocks + k) % 2": "k % 2"}, "wait for ever", "any"),
    score(
        "never cleared",
        {"        acc.fill(0.0)\n": "", "    rSums.fill": "    acc.fill(0.0)\n    rSums.fill"},
        "cleared accumulator",
    ),
    score(
        "the padding counts", {"unit < units, weight": "unit >= 0, weight"}, "past the last unit"
    ),
    score(
        "half of the quad",
        {"        total += cute.arch.shuffle_sync_bfly(total, 2)\n": ""},
        "four lanes",
    ),
    score("no ReLU", {RELU: "(acc[place(i, j)] + bias)"}, "mScore.* are wrong"),
    score("every row is stored", {" and row < mScore.shape[0]": ""}, "out of bounds"),
    score("loads under a test", UNDER_A_TEST),
    score("whole fragments, reduced by a profile", BY_FRAGMENTS),
    lora(
        "the K block carries on", {"tAgA[None, k]": "tAgA[None, first_step + k]"}, "one accumulator"
    ),
    lora(
        "no update",
        {
            "x.k_blocks() + u.k_blocks(), consumer": "x.k_blocks(), consumer",
            "            load(ring, u, v, x.k_blocks())\n": "",
        },
        "one accumulator",
    ),
    lora("nothing in flight", {"wait_group(1)": "wait_group(0)"}, "left in flight", "any"),
    lora(
        "NVIDIA's pipeline, with the producer last and the update first", append=ON_NVIDIAS_PIPELINE
    ),
    gemm(
        "a block for each tile", {GRID: "schedule.rows * schedule.columns"}, "not persistent", "any"
    ),
    gemm("no last release", {"\n        ring.release(step - 1)\n": "\n"}, "wait for ever", "any"),
    gemm(
        "cleared once",
        {
            "        acc.fill(0.0)\n": "",
            "Float32)\n\n    step": "Float32)\n    acc.fill(0.0)\n    step",
        },
        "cleared accumulator",
    ),
    gemm("whole bands", {"cute.math.min(self.rows - top, Int32(BAND))": "BAND"}, "never written"),
    gemm(
        "a message left in",
        {ROLES: f'    if schedule.rows < 0:\n        cute.printf("no rows")\n{ROLES}'},
        "serialized.*printf",
        "any",
    ),
    gemm("a cluster that multicasts B", WITH_A_CLUSTER),
    three_changes(
        "the check stays in the kernel",
        {WORK: f'    if k < 0:\n        cute.printf("no K")\n{WORK}'},
        "serialized",
        "any",
    ),
    three_changes("no α", {"        acc.store(alpha * acc.load())\n": ""}, "α must multiply"),
    three_changes("no check at all", {CHECK_ON_THE_HOST: "    if False:"}),
    awkward(
        "whole squares",
        placed(f"{SQUARES}        valid = square < down * across\n"),
        "takes 6 .* 3 would do",
    ),
    awkward(
        "stops outside D",
        placed(f"{SQUARES}        valid = (row < self.rows) & (column < self.columns)\n"),
        "is never computed",
    ),
    awkward(
        "the lower block leaves",
        placed("        valid &= (block[0] == 0) | (row < self.rows - 1)\n"),
        "wherever its partner goes",
    ),
    awkward(
        "row order",
        placed("        row, column = index // self.columns, index % self.columns\n"),
        "L2 model reads 100%",
    ),
    awkward(
        "bands of columns",
        {
            "self.columns) * SIDE": "self.rows) * SIDE",
            "self.rows - top": "self.columns - top",
            "top * self.columns": "top * self.rows",
            "row, column = top": "column, row = top",
        },
    ),
]
