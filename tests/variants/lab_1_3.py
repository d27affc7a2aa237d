"""Every wrong answer here ends by itself: none may hang a shared GPU."""

from functools import partial

from variants import Variant

mma = partial(Variant, "mma-layouts")
ldmatrix = partial(Variant, "ldmatrix-layouts")
wgmma = partial(Variant, "wgmma-accumulator")
matmul = partial(Variant, "warp-matmul")

VARIANTS = [
    mma("row-major indices", {"down, right = 1, 16": "down, right = 16, 1"}, "row-major"),
    mma(
        "values out of order",
        {"8 * down, 4 * packed * right)": "4 * packed * right, 8 * down)"},
        "right elements, in the wrong order",
    ),
    mma(
        "the group before the lane",
        {
            "(packed * right, down), (right, 8": "(down, packed * right), (right, 8",
            "((4, 8), (packed, 2, 2))": "((8, 4), (packed, 2, 2))",
        },
        "wrong threads",
    ),
    mma("B with 16 rows", {"down, right = 1, 8": "down, right = 1, 16"}, "has 8 rows"),
    mma("FP16 only", {"packed = 32 // bits": "packed = 2"}, "A register now holds 4"),
    mma(
        "a tuple",
        append="def layout_a(bits):\n    return (4, 8), (2, 2, 2)",
        hint="must return a layout",
    ),
    mma(
        "the DSL's atom",
        append="from cutlass.cute.nvgpu import warp\nwarp.MmaF16BF16Op",
        hint="does not allow",
    ),
    mma(
        "another nesting",
        {"(packed, 2, 2))": "((packed, 2), 2))", "(right, 8 * down,": "((right, 8 * down),"},
    ),
    ldmatrix(
        "only the lanes that are needed",
        {"4 // matrices": "1"},
        "(?s)8 threads with 8 values.*stride 0",
    ),
    ldmatrix("no transposing", {"if transpose": "if False"}, "exchanges rows and columns"),
    ldmatrix(
        "matrices before the pair",
        {"(along, MATRIX)": "(MATRIX, along)", "(2, matrices)": "(matrices, 2)"},
        "wrong order",
    ),
    ldmatrix("lanes one apart", {"2 * along": "along"}, "Thread 0 is right"),
    ldmatrix(
        "rows and matrices in one mode",
        {"(8, matrices, 4": "(8 * matrices, 4", "(ROW, MATRIX, 0)": "(ROW, 0)"},
    ),
    wgmma("columns of 16", {"1, 64": "1, 16"}, "a column is 64 long"),
    wgmma("warps 8 rows apart", {"16 * down": "8 * down"}, "Thread 0 is right"),
    wgmma("one width", {"n // 8": "1"}, "4 further values"),
    wgmma(
        "column groups before the lower row",
        {"(2, 2, n // 8)": "(2, n // 8, 2)", "8 * down, 8 * right": "8 * right, 8 * down"},
        "wrong order",
    ),
    wgmma(
        "an m16n8 with two more modes",
        {
            "((4, 8, 4), (2, 2, n // 8))": "(((4, 8), 4), ((2, 2), n // 8))",
            "(threads, values)": "((threads[:2], threads[2]), (values[:2], values[2]))",
        },
    ),
    matmul("every lane is lane 0", {"[lane, None]": "[0, None]"}, "lane", "any"),
    matmul(
        "the atom is never called",
        {"cute.mma_atom_call(atom, acc, rA, rB, acc)": "pass"},
        "mma_atom_call|one instruction",
        "any",
    ),
    matmul(
        "nothing stored",
        {"cute.basic_copy(rD, lane_values(gD, atom.tv_layout_C, lane))": "pass"},
        "never written|global stores",
        "any",
    ),
    matmul("B's layout for D", {"atom.tv_layout_C": "atom.tv_layout_B"}, "its own TV layout"),
    matmul("one tile of B", {"gB[None, None, k]": "gB[None, None, 0]"}, "each k has its own"),
    matmul("vector copies", {"basic_copy": "autovec_copy"}),
]
