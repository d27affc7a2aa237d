from functools import partial

from variants import Variant

swizzle = partial(Variant, "swizzle-function")
count = partial(Variant, "count-wavefronts")
design = partial(Variant, "design-swizzle")
share = partial(Variant, "copy-share")
transpose = partial(Variant, "swizzled-transpose")

TEST = "cute.elem_less(tAcA[i], mA.shape)"
COORDINATES = "cute.local_tile(cute.make_identity_tensor(mA.shape), TILE, tile)"

VARIANTS = [
    swizzle("OR", {"offset ^ (": "offset | ("}, "not OR"),
    swizzle("no mask", {" & mask": ""}, "mask them"),
    swizzle("base ignored", {"(source << base)": "source"}, "never change"),
    swizzle(
        "arithmetic",
        {"(offset >> (base + shift)) & mask": "offset // 2 ** (base + shift) % 2**bits"},
    ),
    count("no broadcast", {"set() for": "[] for", ".add(": ".append("}, "same word"),
    count("no phases", {"128 // width": "32"}, "in phases"),
    count("conflicts", {"in wanted)": "in wanted) - 1"}, "Count every pass"),
    count("bytes as banks", {"word % 32": "4 * word % 32"}, "address // 4 % 32"),
    count("first words only", {"(address + width) // 4": "address // 4 + 1"}),
    design("always 3, 3, 3", {"return bits, base, shift": "return 3, 3, 3"}, "M is too large"),
    design("splits vectors", {"log2(width // itemsize)": "0"}, "breaks up"),
    design("long rows", {"max(row_bytes, 128)": "128"}, "row number's lowest"),
    design("short rows", {"max(row_bytes, 128)": "row_bytes"}, "share a 128-byte line"),
    design("no swizzle", {"return bits,": "return 0,"}, "must reach the 32 lanes"),
    design("overlapping bits", {"base, shift\n": "base, 1\n"}, "at least B"),
    design("more bits than needed", {"min(row_bytes, 128)": "128"}),
    share("no test", {TEST: "True"}, "outside the matrix"),
    share("rows only", {TEST: "tAcA[i][0] < mA.shape[0]"}, "outside the matrix"),
    share(
        "the tile's coordinates",
        {COORDINATES: "cute.make_identity_tensor(TILE)"},
        "matrix's corner",
    ),
    share("first tile of A", {"(mA, TILE, tile)": "(mA, TILE, (0, 0))"}, "same tile"),
    share("two comparisons", {TEST: "tAcA[i][0] < mA.shape[0] and tAcA[i][1] < mA.shape[1]"}),
    transpose("no barrier", {"cute.arch.sync_threads()": "pass"}, "sync_threads|race", "any"),
    transpose("no swizzle", {"make_swizzle(5, 0, 6)": "make_swizzle(0, 0, 6)"}, "no XOR", "build"),
    transpose(
        "wrong swizzle",
        {"make_swizzle(5, 0, 6)": "make_swizzle(1, 0, 11)"},
        "wavefronts of a column",
        "speed",
    ),
    transpose("a copy", {"partition_S(sB)": "partition_S(sA)"}, "not its transpose"),
    transpose("no store predicate", {", pred=inside(tBcB, mB.shape)": ""}, "out of bounds"),
    transpose("six bits", {"make_swizzle(5, 0, 6)": "make_swizzle(6, 0, 6)"}),
]
