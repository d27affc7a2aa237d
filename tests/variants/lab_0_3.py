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
    fits("elements for bytes", {"block_n) * 2": "block_n)"}, "2 bytes"),
    fits(
        "accumulator in shared memory",
        {"block_n) * 2": "block_n) * 2 + 4 * block_m * block_n"},
        "lives in registers",
    ),
    fits("the limit itself refused", {"<= shared_limit": "< shared_limit"}, "keeps all three"),
    fits("by counting bits", {"size & (size - 1) == 0": "size.bit_count() == 1"}),
    grouped("every band on the first", {"top + within": "within"}, "Add the band's top"),
    grouped(
        "along the rows",
        {"within % height, within // height": "within // tiles_n, within % tiles_n"},
        "down a band's column",
    ),
    grouped(
        "the lesson's list",
        append="from cutecamp_tools.models.triton_schedules import grouped\norder = grouped",
        hint="does not allow",
    ),
    grouped("top without the band", {"band * group_m": "(program - within) // tiles_n"}),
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
    diagnose(
        "full registers are blamed",
        {'smsp__sass_inst_executed_op_local_ld.sum"] > 0': 'launch__registers_per_thread"] == 255'},
        "Count the spills themselves",
    ),
    diagnose("always an H100", {'metrics["launch__sm_count"]': "132"}, "this card's number of SMs"),
    diagnose("sectors, not their ratio", {"17 * requests": "10**9"}, "by their requests"),
    diagnose("by waves", {'< metrics["launch__sm_count"]': '/ metrics["launch__sm_count"] < 1'}),
    diagnose("by stores, and exactly 16", {"local_ld": "local_st", "17 *": "16 *"}),
]
