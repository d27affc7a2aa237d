"""Every wrong answer here ends by itself: none changes a byte count or an arrival."""

from functools import partial

from variants import Variant

shared = partial(Variant, "shared-tile")
registers = partial(Variant, "register-tile")
ops = partial(Variant, "tile-ops")
gemm = partial(Variant, "tile-gemm")
norm = partial(Variant, "tile-head-norm")

BITS = "{128: 3, 64: 2, 32: 1}[panel_bytes]"
PANELS = "cute.make_layout((rows, (width, columns // width)), stride=(width, (1, rows * width)))"
FENCE = '    cute.arch.fence_proxy("async.shared", space="cta")\n'
SYNC = "    sync_warpgroup()\n"
WAIT = "            store_wait()\n"
STRIP = "cute.local_tile(self.values, (2, 2, count // 8), (0, 0, index))"
SCALE = "y * cute.math.rsqrt(s / HEAD + EPSILON)"

VARIANTS = [
    shared("no swizzle", {BITS: "0"}, "Nothing is swizzled"),
    shared("a swizzle of elements", {f"{BITS}, 4": f"{BITS}, 3"}, "byte addresses"),
    shared("always three bits", {BITS: "3"}, "swizzle for panels of 128"),
    shared("the narrowest panels", {"(128, 64, 32)": "(32, 64, 128)"}, "Yours are of 32"),
    shared(
        "whole rows", {"(width, (1, rows * width))": "(columns, (1, width))"}, "Your rows are whole"
    ),
    shared("always 16 bits", {"* 8 // dtype.width": "// 2"}, "Float32"),
    shared("always strip 0", {"(index, 0)": "(0, 0)"}, "strip 0"),
    shared(
        "a strip as a tile of its own",
        {
            "SharedTile(cute.local_tile(self.tensor, (count, self.shape[1]), (index, 0)))": (
                "SharedTile(cute.make_tensor(self.tensor.iterator + index * count * 64, "
                "tile_layout((count, self.shape[1]), self.tensor.element_type).outer))"
            )
        },
        "parent's strides",
    ),
    shared(
        "an atom, tiled",
        {
            PANELS: (
                "cute.tile_to_shape(cute.make_layout((8, width), stride=(width, 1)), shape, (0, 1))"
            )
        },
    ),
    registers("warps 8 rows apart", {"1, 16), (ROWS, 8,": "1, 8), (ROWS, 32,"}, r"be \(8, 0\)"),
    registers("one mode", {"(None, None, None)]": "None]"}, "a None for each"),
    registers(
        "a row-major tensor assumed",
        {
            "cute.composition(tensor, layout_tv)": "cute.composition(cute.make_tensor("
            "tensor.iterator, cute.make_layout(self.shape, stride=(self.shape[1], 1))), layout_tv)"
        },
        "need not be row-major",
    ),
    registers("always strip 0", {"(0, 0, index)": "(0, 0, 0)"}, "counts strips"),
    registers(
        "a strip that is a copy",
        {"(strip, self.thread)": "(strip, self.thread).map(lambda x: x)"},
        "a view, not a copy",
    ),
    registers(
        "columns for rows",
        {"own = self.values[None, row, None]": "own = self.values[row, None, None]"},
        "These are columns",
    ),
    registers(
        "a loop that needs the mark",
        {"in range(2)": "in cutlass.range_constexpr(2)"},
        "use Python's `range`",
        append="import cutlass",
    ),
    registers("from zero", {"= own[0]": "= Float32(0)", "range(1, c": "range(c"}, "neutral start"),
    registers(
        "spread in place",
        {"        for row, value in": "        result = self\n        for row, value in"},
        "make a new tile",
    ),
    registers(
        "a strip by its address",
        {STRIP: "cute.make_tensor(self.values.iterator + index * count // 2, (2, 2, count // 8))"},
    ),
    ops("one WGMMA", {"range(k // 16)": "range(1)"}, "every 16 of K", "any"),
    ops("no accumulation", {"ACCUMULATE, True": "ACCUMULATE, False"}, "`ACCUMULATE` is off", "any"),
    ops("only the block's first warp stores", {") % 4 == 0": ") == 0"}, "first warp is 4"),
    ops("no proxy fence", {FENCE: ""}, "fence|race", "any"),
    ops("the fence after the barrier", {FENCE + SYNC: SYNC + FENCE}, "fence|race", "any"),
    ops("only one warp waits", {f"read=True)\n{SYNC}": "read=True)\n"}, "wait", "any"),
    ops(
        "the library's", append="from cutecamp_kernels.tiles.ops import *", hint="allow", kind="any"
    ),
    ops("lane 0 counts", {"with cute.arch.elect_one():": "if cute.arch.lane_idx() == 0:"}),
    ops("a wait for the whole store", {"0, read=True": "0"}),
    gemm("no wait for WGMMA", {"        mma_wait()\n": ""}, "mma_wait|race", "any"),
    gemm("no wait for the store", {WAIT: ""}, "store_wait|race", "any"),
    gemm(
        "one wait for all the strips",
        {WAIT: "", "        width =": "        store_wait()\n        width ="},
        "store_wait|race",
        "any",
    ),
    gemm("a wait after each store", {WAIT: "", "strip), scratch)\n": f"strip), scratch)\n{WAIT}"}),
    gemm("the same rows twice", {"rows(64, consumer)": "rows(64, 0)"}, "its own 64 rows"),
    gemm("places in tasks", {"2 * task[0] + consumer": "task[0] + consumer"}, "output's own tiles"),
    gemm("all of A", {".rows(64, consumer)": ""}, r"does not give \(64, 256\)", "any"),
    gemm("five stages", {"stages=4": "stages=5"}, "272 KB of shared memory", "any"),
    gemm("narrow tasks", {"(256, 64)": "(32, 64)", "(64, 128)": "(64, 32)"}, "too slow", "speed"),
    gemm("one store, three stages", {"(64, 128)": "(64, 256)", "stages=4": "stages=3"}),
    norm("never written back", {"head.values.store(scaled.values.load())": "pass"}, "back", "any"),
    norm("a sum for a mean", {"s / HEAD + EPSILON": "s + EPSILON"}, "size of a head"),
    norm("no epsilon", {" + EPSILON": ""}, "inside the root"),
    norm("a division", {SCALE: "y / cute.math.sqrt(s / HEAD + EPSILON)"}),
]
