"""A wrong kernel that could hang is refused by the build check, which runs before any launch."""

from functools import partial
from pathlib import Path

from variants import Variant

descriptor = partial(Variant, "matrix-descriptor")
flight = partial(Variant, "wgmma-in-flight")
plan = partial(Variant, "multicast-plan")
gemm = partial(Variant, "gemm-multicast")
reduce = partial(Variant, "cluster-reduce")

RUNG_BELOW = Path(__file__).parents[2] / "solutions/answers/day5/gemm_warp_specialized.py"
DRAIN = "    warpgroup.wait_group(0)\n"
KEEP_ONE = "        warpgroup.wait_group(1)\n"
MEET = "    cute.arch.cluster_arrive()\n    cute.arch.cluster_wait()\n"

VARIANTS = [
    descriptor("the stride of one row", {"8 * row_bytes": "row_bytes"}, "eight rows"),
    descriptor("K in elements", {"32 * k16": "16 * k16"}, "32 bytes"),
    descriptor("no leading offset", {" | 1 << 16": ""}, "set to 1"),
    descriptor(
        "modes in order of size", {"128: 1, 64: 2, 32: 3": "32: 1, 64: 2, 128: 3"}, "mode 1"
    ),
    descriptor("by shifts", {"address // 16": "address >> 4"}),
    flight(
        "releases the newest",
        {
            "release(k - in_flight)": "release(k)",
            "k >= in_flight": "True",
            "max(k_blocks - in_flight, 0)": "k_blocks",
        },
        "may still be",
    ),
    flight("waits for all", {"wait_group(in_flight)": "wait_group(0)"}, "safe, but slow"),
    flight("no last releases", {"        ring.release(k)": "        pass"}, "last ones too"),
    flight("no last wait", {DRAIN: ""}, r"wait_group\(0\)"),
    flight("a short loop", {"max(k_blocks - in_flight, 0)": "k_blocks - in_flight"}, "K block -1"),
    flight("multiplies nothing", {"ring.multiply(k)": "pass"}, "multiplied once"),
    flight(
        "drains one by one",
        {
            DRAIN: "",
            "        ring.release(k)": "        warpgroup.wait_group(k_blocks - 1 - k)\n"
            "        ring.release(k)",
        },
    ),
    plan("masks swapped", {"return mask_a, mask_b": "return mask_b, mask_a"}, "swapped"),
    plan(
        "ranks by rows",
        {"y, x = divmod(rank, cluster_m)": "x, y = divmod(rank, cluster_n)"},
        "rank x",
    ),
    plan("itself twice", {" - 1)": ")"}, "counts once"),
    plan("the whole cluster", {"+ cluster[1] - 1": "* cluster[1]"}, "neither mask"),
    plan("announces its own", {", a + b": ", a // cluster[1] + b // cluster[0]"}, "whoever asked"),
    plan("by powers", {"1 << (": "2 ** ("}),
    gemm("the rung below", append=RUNG_BELOW.read_text(), hint="multicast", kind="any"),
    gemm("masks swapped", {"return mask_a, mask_b": "return mask_b, mask_a"}, "swapped", "any"),
    gemm("itself twice", {"cluster_n - 1": "cluster_n"}, "counted once", "any"),
    gemm("nothing in flight", {"wait_group(1)": "wait_group(0)"}, r"wait_group\(1\)", "any"),
    gemm(
        "no last release",
        {DRAIN + "    ring.consumer_release(release)\n": DRAIN},
        "once more",
        "any",
    ),
    gemm(
        "release before the wait",
        {KEEP_ONE: "", "release.advance()\n": "release.advance()\n" + KEEP_ONE},
        "Release it then",
        "any",
    ),
    gemm("no tail", {"    ring.producer_tail(write)\n": ""}, "producer_tail", "any"),
    gemm("too many registers", {"increase(232)": "increase(240)"}, "wait for ever", "any"),
    gemm("the same rows twice", {"storage, consumer, rows": "storage, 0, rows"}, "mD.* are wrong"),
    gemm("peers side by side", {"cluster_m=2, cluster_n=1": "cluster_m=1, cluster_n=2"}),
    reduce(
        "only the block meets", {MEET: "    cute.arch.sync_threads()\n"}, "one block only", "any"
    ),
    reduce("no wait", {"    cute.arch.mbarrier_wait(barrier, 0)\n": ""}, "mbarrier_wait", "any"),
    reduce("half of the inbox", {"lane, WARPS * BLOCKS, 32": "lane, 32, 32"}, "all 64"),
    reduce(
        "every thread adds it all",
        {
            "lane, WARPS * BLOCKS, 32": "WARPS * BLOCKS",
            "cute.arch.warp_reduction_sum(share)": "share",
        },
    ),
]
