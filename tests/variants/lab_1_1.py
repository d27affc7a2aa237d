from functools import partial

from variants import Variant

offset = partial(Variant, "layout-offset")
coalesce = partial(Variant, "layout-coalesce")
complement = partial(Variant, "layout-complement")
composition = partial(Variant, "layout-composition")
divide = partial(Variant, "layout-divide")
product = partial(Variant, "layout-product")
add = partial(Variant, "vector-add")

LEAVES = "zip(flatten(shape), flatten(stride), strict=True)"
MERGE = "kept[-1][0] * kept[-1][1] == stride"
NESTED = "concatenate(*(composition(a, mode) for mode in modes(b)))"
DOT = "c * d for c, d in zip(flatten(coordinate), flatten(stride))"
APART = "concatenate(composition(a, tiler), composition(a, starts))"
WHICH = "which = (i // vectors_per_row, i % vectors_per_row)"
ADD = "gC[None, which] = gA[None, which].load() + gB[None, which].load()"
BY_ELEMENT = """for j in range(8):
            gC[j, which] = gA[j, which] + gB[j, which]"""

BY_SEARCH = """
from cutecamp_tools.layouts import offsets

def every_nth(a, count, step):
    wanted, found, at = offsets(a)[[i * step for i in range(count)]].tolist(), [], 1
    while at < count:
        size = 1
        while at * size < count and wanted[at * size] == size * wanted[at]:
            size += 1
        found.append((size, wanted[at]))
        at *= size
    return from_leaves(found)
"""

VARIANTS = [
    offset("rightmost fastest", {LEAVES: f"reversed(list({LEAVES}))"}, "leftmost leaf moves"),
    offset("no quotient", {"coordinate //= extent": "pass"}, "pass the quotient on"),
    offset(
        "one level",
        {"in flatten(item))": "in (item if type(item) is tuple else [item]))"},
        "however deep",
    ),
    offset(
        "flat coordinates only",
        {"map(offset, shape, stride, coordinate)": DOT},
        "Each mode may be nested",
    ),
    offset("a list", {"tuple(number for": "list(number for"}),
    coalesce("keeps size 1", {"if size == 1:": "if False:"}, "size 1 is left"),
    coalesce("never merges", {MERGE: "False"}, "can still merge"),
    coalesce("wrong stride", {"size, last_stride))": "size, stride))"}, "keeps the first's stride"),
    coalesce("drops stride 0", {"size == 1": "size == 1 or stride == 0"}, "offsets have changed"),
    coalesce("a pair", {"return from_leaves(kept)": "return kept"}, "Return a `Layout`"),
    coalesce(
        "the DSL does it", append="import cutlass.cute as c\nc.coalesce", hint="your own code"
    ),
    complement(
        "rounds down",
        {"(total + covered - 1) // covered": "max(total // covered, 1)"},
        "rounded up",
    ),
    complement(
        "unsorted",
        {"leaf: leaf[1]": "leaf: 0", "stride // covered": "max(stride // covered, 1)"},
        "order of their strides",
    ),
    complement("zero strides", {" and stride > 0": ""}, "smallest case.*:.*0"),
    complement(
        "size forgotten", {"covered = size * stride": "covered = stride"}, "repeat what is covered"
    ),
    complement(
        "coalesced",
        {"return from_leaves(gaps)": "return coalesce(from_leaves(gaps))"},
        append="from cutecamp_tools.algebra.coalesce import coalesce",
    ),
    composition("flattened", {NESTED: f"coalesce({NESTED})"}, "keep the modes of `b`"),
    composition("step never shrinks", {"step = max(step // size, 1)": "pass"}, "have shrunk"),
    composition(
        "tuple as a layout",
        {"map(composition, modes(a), b)": "(composition(a, x) for x in b)"},
        "by-mode tiler",
    ),
    composition(
        "divides by zero", {"if step == 0:": "if False:"}, "(?s)smallest case.*ZeroDivision"
    ),
    composition("by search", append=BY_SEARCH),
    divide(
        "complement in the offsets",
        {"size(a))": "cosize(a))"},
        "`size\\(a\\)`",
        append="from cutecamp_tools.layouts import cosize",
    ),
    divide(
        "rest first", {"concatenate(tiler, starts)": "concatenate(starts, tiler)"}, "first tile"
    ),
    divide("not zipped", {"concatenate(tiles, rests)": "logical_divide(a, tiler)"}, "Gather"),
    divide(
        "two compositions",
        {"composition(a, concatenate(tiler, starts))": APART},
    ),
    product("too few places", {"cosize(arrangement)": "size(arrangement)"}, "may skip some"),
    product("copies overlap", {"composition(places, arrangement)": "arrangement"}, "free places"),
    product(
        "raked", {"modes(inside), modes(copies)": "modes(copies), modes(inside)"}, "first, with"
    ),
    product("more places", {"size(tile) *": "cosize(tile) * 4 * size(tile) *"}),
    add(
        "no bounds test",
        {"if i < rows * vectors_per_row:": "if True:"},
        "past (its|the) end",
        "any",
    ),
    add("element by element", {ADD: BY_ELEMENT}, "no 128-bit loads", "build"),
    add("64-bit vectors", {"vector = (1, 8)": "vector = (1, 4)"}, "no 128-bit loads", "build"),
    add("down the columns", {WHICH: "which = i"}, "neighbouring vectors", "speed"),
    add(
        "grid rounded down",
        {"cute.ceil_div(cute.size(gC, mode=[1]), THREADS)": "cute.size(gC, mode=[1]) // THREADS"},
        "Round the grid up",
    ),
    add("smaller blocks", {"THREADS = 256": "THREADS = 128"}),
]
