"""Every wrong answer here ends by itself: none may hang a shared GPU."""

from functools import partial

from variants import Variant

work = partial(Variant, "warp-work")
pictures = partial(Variant, "tiled-mma-pictures")
partition = partial(Variant, "mma-partition")
gemm = partial(Variant, "gemm-mma")

PERMUTE = "cute.logical_divide(tensor, (permutation_mnk[i], permutation_mnk[j]))"
SECOND_BARRIER = "cute.arch.sync_threads()  # No warp"

VARIANTS = [
    work("no sharing", {" * warps[0]": "", " * warps[1]": ""}, "whole block's atoms"),
    work("B as (K, N)", {"(4, n, k)": "(4, k, n)"}, r"B is \(N, K\)"),
    work("a load for each fragment", {"b_values * n": "8 * n"}, "two atoms' fragments of B"),
    work("counted by atoms", {"(a_values * m + b_values * n) * k // 8": "(m + n // 2) * k"}),
    pictures("warps along M", {"(1, 4, 1)": "(4, 1, 1)"}, "64 × 8, and should be 16 × 32"),
    pictures("warps down M first", {"(3, 1, 0)": "(1, 2, 0)"}, "(?s)wrong threads.*down M first"),
    pictures(
        "a warp for each atom",
        {"(1, 2, 1), permutation_mnk=(32, 32, 16)": "(2, 4, 1)"},
        "more atoms than warps",
    ),
    pictures("no permutation", {"(1, 16, 8)": "(1, 8, 16)"}, "column of an atom, warp, repeat"),
    pictures(
        "the inverse permutation",
        {"(2, 4, 4), stride=(1, 8, 2)": "(2, 2, 8), stride=(1, 16, 2)"},
        "lane % 4",
    ),
    pictures(
        "a bare atom",
        {"cute.make_tiled_mma(op, (1, 4, 1))": "cute.make_mma_atom(op)"},
        "must return a TiledMMA",
    ),
    pictures("not a permutation", {"(1, 16, 8)": "(1, 3, 16)"}, "repeat or skip an index"),
    pictures("the tile spelt out", {"(op, (1, 4, 1))": "(op, (1, 4, 1), (16, 32, 16))"}),
    partition("not permuted", {PERMUTE: "tensor"}, "divide each mode"),
    partition("B as (K, N)", {'"B": (1, 2)': '"B": (2, 1)'}, "B has N and K"),
    partition("always C's warp", {"(warp[i], warp[j])": "(warp[0], warp[1])"}, "own two modes"),
    partition(
        "warps always down M first",
        {
            "threads_vmnk.get_flat_coord(thread)": (
                "cute.make_layout(threads_vmnk.shape).get_flat_coord(thread)"
            )
        },
        "in any order",
    ),
    partition(
        "the DSL's own",
        append="def own(atom):\n    return cute.make_tiled_mma(atom)",
        hint="does not allow",
    ),
    partition(
        "the warp's atoms first",
        {
            "return by_warp[(lane, (warp[i], warp[j])), (None, (None, None))]": (
                "return by_warp[(None, (warp[i], warp[j])), (None, (None, None))]"
                "[lane, None, None, None]"
            )
        },
    ),
    gemm("two matrices at a time", {"num_matrices=4": "num_matrices=2"}, "matrices=4", "build"),
    gemm("a tile too narrow", {", permutation_mnk=tile": ""}, "too narrow", "any"),
    gemm(
        "one warp", {"(op, warps,": "(op, (1, 1, 1),"}, "32 threads, and the block has 128", "any"
    ),
    gemm("one barrier", {SECOND_BARRIER: "# No warp"}, "barrier|race", "any"),
    gemm(
        "nothing multiplied",
        {"        multiply_tiles(tiled_mma, sA, sB, acc)\n": ""},
        "cute.gemm|every 16 of K",
        "any",
    ),
    gemm("the first 16 of each tile", {"cute.size(tCrA, mode=[2])": "1"}, "stops at k = 16"),
    gemm("B's tile at m", {"mB, (n, k)": "mB, (m, k)"}, r"B's is at \(n, k\)"),
    gemm("no swizzle", {"warps_n=2)": "warps_n=2, swizzle=False)"}, "too slow", "speed"),
    gemm(
        "the library's kernel",
        append="from cutecamp_kernels.hopper.gemm import gemm",
        hint="does not allow",
        kind="any",
    ),
    gemm(
        "whole fragments at once",
        {"[None, None, k]": "", "cute.size(tCrA, mode=[2])": "1"},
    ),
    gemm("eight warps", {"warps_m=2": "warps_m=4"}),
]
