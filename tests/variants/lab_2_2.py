from functools import partial

from variants import Variant

tiled = partial(Variant, "coalesced-copy")
schedule = partial(Variant, "stage-schedule")
tma = partial(Variant, "tma-copy")
triton = partial(Variant, "triton-matmul-tma")

VECTOR = "math.gcd(128 // dtype.width, tile.stride[1 - inner])"
WAIT = '[("wait", stages - 2), ("barrier",)]'
START = '        steps += [("copy", ahead, ahead % stages), ("commit",)]\n'
MULTIPLY = '        steps += [("multiply", k, k % stages)]\n'
LANDED = "    cute.arch.mbarrier_wait(barrier, 0)\n"
STORE = "    cute.copy(store, tSsTile, tSgDst)\n"

VARIANTS = [
    tiled("one element at a time", {VECTOR: "1"}, "moves 2 bytes, and could move 16"),
    tiled("always eight elements", {VECTOR: "8"}, "16 at most"),
    tiled("stride ignored", {VECTOR: "128 // dtype.width"}, "byte 2,008, which allows 8"),
    tiled("threads down the columns", {", stride=(along, 1)": ""}, "Not coalesced"),
    tiled("one thread to a row", {"min(threads, tile.shape[inner] // vector)": "2"}, "coalesced"),
    tiled("values across rows", {"(1, vector)": "(vector, 1)"}, "does not divide"),
    tiled("values in a block", {"(1, vector)": "(2, vector // 2)"}, "adjacent in memory"),
    tiled("a fixed number of threads", {"(threads // along, along)": "(8, along)"}, "8 threads|64"),
    tiled(
        "the atom returned", {"cute.make_tiled_copy_tv(atom,": "(atom,"}, "not a `cute.TiledCopy"
    ),
    tiled(
        "one line of 128 bytes", {"min(threads, ": "min(threads, 1024 // dtype.width // vector, "}
    ),
    schedule("no barrier", {WAIT: '[("wait", stages - 2)]'}, "barrier must come after the wait"),
    schedule("barrier first", {WAIT: f"{WAIT}[::-1]"}, "barrier must come after the wait"),
    schedule("waits for too little", {"stages - 2": "stages - 1"}, "may not have landed"),
    schedule("waits for everything", {"stages - 2": "0"}, "Safe, but slow"),
    schedule("copies last", {START + MULTIPLY: MULTIPLY + START}, "Safe, but slow"),
    schedule(
        "copies before the barrier",
        {START: "", f"        steps += {WAIT}": f"{START}        steps += {WAIT}", "- 2": "- 1"},
        "may still be reading",
    ),
    schedule(
        "no groups past the end",
        {START: f"        if ahead < k_tiles:\n    {START}"},
        "tile 5 may not have landed",
    ),
    schedule("a stage for each tile", {" % stages": ""}, "there are only 3"),
    schedule("a step that is no tuple", {'("commit",)': '("commit")'}, "A step is a tuple"),
    schedule(
        "two barriers, and empty groups at the end",
        {
            f"        steps += {WAIT}\n": "",
            START: '        steps += [("copy", ahead, ahead % stages)] * (ahead < k_tiles)\n'
            '        steps += [("commit",), ("wait", stages - 1), ("barrier",)]\n',
            "k % stages)]": 'k % stages), ("barrier",)]',
        },
    ),
    tma("stores before the wait", {LANDED + STORE: STORE + LANDED}, "after the wait", "any"),
    tma("no store", {STORE: ""}, "store", "any"),
    tma(
        "store not waited for",
        {"cute.arch.cp_async_bulk_wait_group(0, read=True)": "pass"},
        "still reading shared memory|mDst",
        "any",
    ),
    tma("grid turned", {"(across, down, 1)": "(down, across, 1)"}, "rows and columns are swapped"),
    tma(
        "grid rounded down",
        {"cute.ceil_div(mSrc.shape, tile)": "mSrc.shape[0] // tile[0], mSrc.shape[1] // tile[1]"},
        "round the grid up",
    ),
    tma("another box", {"TILE = (32, 256)": "TILE = (64, 128)"}),
    triton("corner in tiles", {"= tile_m * BLOCK_M,": "= tile_m,"}, "in elements"),
    triton("corner of b turned", {"[k, left]": "[left, k]"}, r"\[k, left\] for `b`"),
    triton("K rounded down", {"range(0, K,": "range(0, K - BLOCK_K + 1,"}, "K blocks|round up"),
    triton(
        "strides assumed",
        {"TensorDescriptor.from_tensor(a, ": "TensorDescriptor(a, [m, k], [k, 1], "},
        "own strides",
    ),
    triton(
        "counts K blocks",
        {"range(0, K, BLOCK_K):": "range(tl.cdiv(K, BLOCK_K)):\n        k = k * BLOCK_K"},
    ),
]
