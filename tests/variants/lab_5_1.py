"""A wrong kernel that could hang is refused by the build check, which runs before any launch."""

from functools import partial
from pathlib import Path

from variants import Variant

jobs = partial(Variant, "warp-jobs")
registers = partial(Variant, "register-budget")
stages = partial(Variant, "stage-budget")
state = partial(Variant, "ring-state")
gemm = partial(Variant, "gemm-warp-specialized")

RUNG_BELOW = Path(__file__).parents[2] / "solutions/answers/day2/gemm_tma_wgmma.py"
WAIT, RELEASE = "        warpgroup.wait_group(0)\n", "        ring.consumer_release(read)\n"
ROLES = """if warp < 4:
        cute.arch.setmaxregister_decrease(40)
        if warp == 0:
            load(params, storage, ring)
    else:"""
THREE_BRANCHES = """if warp // 4 == 0:
        cute.arch.setmaxregister_decrease(40)
    if warp == 0:
        load(params, storage, ring)
    if warp >= 4:"""

VARIANTS = [
    jobs("consumers count from 1", {"(group - 1)": "group"}, "consumer 0, not 1"),
    jobs("every producer warp loads", {' if within == 0 else "idle"': ""}, "Warp 0 loads"),
    jobs(
        "a warp's strips are adjacent",
        {"slab + 16 * within": "slab // 4 + rows // 4 * within"},
        "deals its own 64 rows",
    ),
    jobs("by a range", {"top + slab + 16 * within for": "16 * within + slab + top for"}),
    registers("the whole SM is the pool", {"groups * at_launch": "512 // blocks_per_sm"}, "launch"),
    registers("neighbours forgotten", {" * blocks_per_sm": ""}, "blocks on an SM share"),
    registers("any count", {"consumers // 8 * 8": "consumers"}, "multiple of 8"),
    registers("any width", {"min(columns // 8 * 8, 256)": "columns // 8 * 8"}, "at most 256"),
    registers("by masks", {"columns // 8 * 8": "columns & ~7"}),
    stages("no barriers", {" + 2 * 8": ""}, "two mbarriers"),
    stages("nothing reserved", {" - 1024": ""}, "keeps 1 KB"),
    stages("below zero", {"max(room // stage, 0)": "room // stage"}, "never below 0"),
    stages("room clamped first", {"max(room // stage, 0)": "max(room, 0) // stage"}),
    state("both start alike", {"(lap + producer)": "lap"}, "producer on phase 1"),
    state("flips at every step", {"(lap + producer)": "(step + producer)"}, "wraps round"),
    state("the fastest warp", {"min(released)": "max(released)"}, "every warp must"),
    state("by XOR", {"(lap + producer) % 2": "lap % 2 ^ producer"}),
    gemm("the rung below", append=RUNG_BELOW.read_text(), hint="give up registers", kind="any"),
    gemm("too many registers", {"increase(216)": "increase(232)"}, "wait for ever", "any"),
    gemm("no release", {RELEASE: ""}, "consumer_release", "any"),
    gemm("release before the wait", {WAIT + RELEASE: RELEASE + WAIT}, "consumer_release", "any"),
    gemm("no acquire", {"        ring.producer_acquire(write)\n": ""}, "producer_acquire", "any"),
    gemm("no wait", {"        ring.consumer_wait(read)\n": ""}, "consumer_wait", "any"),
    gemm("always stage 0", {"multiply(read.index)": "multiply(0)"}, "mD.* are wrong"),
    gemm(
        "three branches, and loops that unroll",
        {
            ROLES: THREE_BRANCHES,
            "cutlass.range(params.k_blocks, unroll=1)": "range(params.k_blocks)",
        },
    ),
    gemm("another trade", {"decrease(40)": "decrease(24)", "increase(216)": "increase(232)"}),
]
