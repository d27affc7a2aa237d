from functools import partial

from variants import Variant

fits = partial(Variant, "configs-that-fit")
grouped = partial(Variant, "grouped-order")
tuned = partial(Variant, "triton-matmul-tuned")
diagnose = partial(Variant, "diagnose-profiles")

SMALL, LARGE = "config(128, 128, 32, warps=4, stages=4)", "config(128, 256, 64, warps=8, stages=4)"

VARIANTS = [
    fits("one stage", {"stages * (": "("}, "one stage"),
    fits("any multiple of 16", {"size & (size - 1) == 0": "size % 16 == 0"}, "power of two"),
    fits("registers ignored", {"<= 255": "<= 9999"}, "accumulator values"),
    grouped("full last band", {"min(group_m, tiles_m - top)": "group_m"}, "last band is shorter"),
    tuned(
        "full last band",
        {"tl.minimum(tl.cdiv(M, BLOCK_M) - top, GROUP_M)": "GROUP_M"},
        "never written",
    ),
    tuned("nothing fits 99 KB", {SMALL: LARGE}, "192 KB of shared memory", "build"),
    tuned("spills", {SMALL: "config(128, 256, 16, warps=4, stages=2)"}, "Registers spill", "build"),
    tuned(
        "too small for WGMMA",
        {SMALL: "config(32, 64, 32, 4, 3)", f"{LARGE},": ""},
        "no WGMMA",
        "build",
    ),
    tuned(
        "the rung below", {SMALL: "config(64, 64, 32, 4, 3)", f"{LARGE},": ""}, "too slow", "speed"
    ),
    tuned("one good configuration", {SMALL: "config(128, 128, 64, 4, 3)", f"{LARGE},": ""}),
    diagnose("any wide load is blamed", {"17 * requests": "4 * requests"}, "able to say no"),
    diagnose("spills missed", {'_ld.sum"] > 0': '_ld.sum"] < 0'}, "local memory"),
    diagnose("by waves", {'< metrics["launch__sm_count"]': '/ metrics["launch__sm_count"] < 0.5'}),
]
