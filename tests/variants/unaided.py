"""The hunts and solos at the ends of labs 2.3 and 3.3."""

from functools import partial

from variants import Variant

products = partial(Variant, "hunt-two-products")
conv = partial(Variant, "solo-causal-conv")
rows = partial(Variant, "hunt-scale-rows")
scores = partial(Variant, "solo-scores")

MEND = "### BEGIN SOLUTION\n    cute.arch.sync_threads()"
UNROLLED = "cutlass.range_constexpr(lower, cute.size(acc) // 2, 2)"
FENCE = '    cute.arch.fence_proxy("async.shared", space="cta")\n'

VARIANTS = [
    products(
        "a barrier before the stores",
        {MEND: "### BEGIN SOLUTION", "    hidden =": "    cute.arch.sync_threads()\n    hidden ="},
        "barrier|race|wrong",
        "any",
    ),
    products("a named barrier", {MEND: "cute.arch.barrier(barrier_id=1, number_of_threads=128)"}),
    conv("no halo", {"ROWS - (TAPS - 1), across": "ROWS, across"}, "mOut", "any"),
    conv("taps reversed", {"vector(mW, j,": "vector(mW, 3 - j,"}, "mW", "any"),
    conv(
        "no test of the row",
        {"row < mOut.shape[0]": "row >= 0"},
        "outside `mOut`",
        "any",
    ),
    conv("in FP16", {".load().to(Float32)": ".load()"}, "FP16", "any"),
    conv("a smaller tile", {"64, 128\n": "32, 256\n"}),
    rows("unrolled by 8", {UNROLLED: "cutlass.range(lower, 64, 2, unroll=8)"}, "indexed", "build"),
    rows("one scale for both rows", {"mScale[row]": "mScale[places[0][0]]"}, "mD", "any"),
    rows("unrolled by the compiler", {UNROLLED: "cutlass.range(lower, 64, 2, unroll_full=True)"}),
    scores(
        "the whole tile in one copy",
        {
            "make_tiled_copy_C_atom(": "make_tiled_copy_C(",
            "tRsS[None, 0, None].shape": "acc.shape",
            "for m64 in cutlass.range_constexpr(TILE // 64)": "if cutlass.const_expr(True)",
            "acc[None, m64, 0]": "acc",
            "tRrS, tRsS[None, m64, None]": "to_smem.retile(tRrS), tRsS",
        },
    ),
    scores("no scale", {" * scale)": ")"}, "lacks `scale`|mS", "any"),
    scores("head 0's keys", {"(across, 0, head)": "(across, 0, 0)"}, "mK|same head", "any"),
    scores("Q has no swizzle", {", swizzle=layout_in.inner": ""}, "layout.inner", "any"),
    scores("the store turned", {"store, tSsS, tSgS": "store, tSgS, tSsS"}, "source first", "any"),
    scores("no proxy fence", {FENCE: ""}, "fence", "any"),
    scores(
        "the grid turned",
        {"across, down, head =": "head, down, across =", "grid=grid,": "grid=grid[::-1],"},
    ),
]
