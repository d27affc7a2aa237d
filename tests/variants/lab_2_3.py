from functools import partial

from variants import Variant

fields = partial(Variant, "descriptor-fields")
rules = partial(Variant, "descriptor-rules")
source = partial(Variant, "box-source")
barrier = partial(Variant, "mbarrier-phases")
gemm = partial(Variant, "gemm-tma-wgmma")
stack = partial(Variant, "tma-stack")

UNSWIZZLE = "offset ^= offset // 128 % (swizzle // 16) * 16"
ACQUIRE = "        cpasync.fence_tma_desc_acquire(slot)\n"
RELEASE = "        cpasync.cp_fence_tma_desc_release(slot, draft)\n"

VARIANTS = [
    fields("strides in elements", {" * itemsize": ""}, "in bytes"),
    fields("a stride for dimension 0", {"order[1:]": "order"}, "no stride field"),
    fields("modes in their own order", {"tile.stride[mode])": "mode)"}, r"modes \(1, 0\)"),
    fields(
        "ordered by global memory", {"tile.stride[mode])": "gmem.stride[mode])"}, "shared memory"
    ),
    fields("batch mode dropped", {"cute.rank(gmem))": "0)"}, "box side of 1"),
    fields("no swizzle spans 16", {" if bits else 0": ""}, "B = 0 means none"),
    fields("a table of swizzles", {"16 << bits if bits else 0": "[0, 32, 64, 128][bits]"}),
    rules("2³² refused", {"size <= 2**32": "size < 2**32"}, "both ends included"),
    rules("2⁴⁰ accepted", {">= 2**40": "> 2**40"}, "below 2⁴⁰"),
    rules("a row in elements", {"box[0] * itemsize": "box[0]"}, "16 bytes"),
    rules(
        "the swizzle's span demanded", {"row_bytes > swizzle": "row_bytes != swizzle"}, "accepts"
    ),
    rules("no swizzle allows nothing", {"swizzle and row": "row"}, "With a swizzle"),
    rules("stride 0 refused", {"stride % 16 or": "not stride or stride % 16 or"}, "accepts"),
    rules("by bits", {"address % 16": "address & 15"}),
    source("no swizzle", {UNSWIZZLE: "pass"}, "3 of them"),
    source("always three bits", {"(swizzle // 16)": "8"}, "2 of them"),
    source("swizzled by row", {"offset // 128": "offset // swizzle"}, "bits 7 and up"),
    source("corner forgotten", {"start + within": "within"}, "Add the corner"),
    source("no lower bound", {"0 <= coordinate": "coordinate"}, "against 0"),
    source("by masks", {UNSWIZZLE: "offset ^= offset >> 3 & swizzle - 16"}),
    barrier("bytes ignored", {" and awaited == 0": ""}, "every byte too"),
    barrier("no reset", {"phases + 1, count": "phases + 1, 0"}, "starts afresh"),
    barrier(
        "never below zero", {"awaited -= size": "awaited = max(awaited - size, 0)"}, "below zero"
    ),
    barrier("parity inverted", {"!= parity": "== parity"}, "phase in progress"),
    barrier("by subtraction", {"completed % 2 != parity": "(completed - 1) % 2 == parity"}),
    gemm("no commit", {"        warpgroup.commit_group()\n": ""}, "commit_group|mD", "any"),
    gemm("left in flight", {"wait_group(0)": "wait_group(1)"}, r"wait_group\(0\)|mD", "any"),
    gemm(
        "no wait for the loads",
        {"        cute.arch.mbarrier_wait(barrier, k % 2)\n": "", "if warp == 0:": "if warp == 4:"},
        "TMA loads|mbarrier",
        "any",
    ),
    gemm("no fence", {"        warpgroup.fence()\n": ""}, r"warpgroup\.fence|mD", "any"),
    gemm("never accumulates", {"ACCUMULATE, True": "ACCUMULATE, False"}, "mD.* are wrong"),
    gemm("one slice of K", {"cute.size(tCrA, mode=[2])": "1"}, "mD.* are wrong"),
    gemm(
        "one call for all of the tile's K",
        {
            "for k16 in cutlass.range_constexpr(cute.size(tCrA, mode=[2])):\n            ": "",
            "None, k16, 0]": "None, None, 0]",
        },
    ),
    stack("no acquire", {ACQUIRE: ""}, "acquire", "any"),
    stack("acquire first", {RELEASE + ACQUIRE: ACQUIRE + RELEASE}, "acquire", "any"),
    stack(
        "no update",
        {"        cpasync.update_tma_descriptor(load, matrix, draft)\n": ""},
        "update_tma_descriptor|stand-in",
        "any",
    ),
    stack("the atom's own descriptor", {", tma_desc_ptr=in_slot": ""}, "stand-in"),
    stack("phase by arithmetic", {"phase ^= 1": "phase = 1 - phase"}),
]
