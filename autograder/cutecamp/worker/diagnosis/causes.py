"""What the two compilers' common errors mean, and where the debugging page says more."""

import re
from dataclasses import dataclass

PAGE = "course/reference/debugging.ipynb"
TRACING = "While-tracing"
LAYOUTS = "Layouts,-copies-and-targets"
NAMES = "Names"
TRITON = "In-Triton"
CRASH = "An-illegal-address-or-a-crash"


@dataclass(frozen=True)
class Cause:
    section: str
    """The anchor of a heading on the debugging page."""
    words: str


_MAKE_STATIC = "A dynamic value is known only when the kernel runs"
_POWER_OF_TWO = (
    "Each side of a block must be a power of two. Round it up with `triton.next_power_of_2`, and "
    "mask what is left over."
)
_ONE_TYPE = (
    "A variable changes its type or shape in a loop or a branch. Start it as it will end, as in "
    "`tl.zeros((BLOCK_M, BLOCK_N), tl.float32)`, or convert the new value with `.to(...)`."
)
_NO_JUMPS = (
    "A Triton kernel has no `break` or `continue`, and no `return` inside a loop. Work out the "
    "loop's bounds before it, use `while` with a condition, or put the rest under an `if`."
)
_CAUSES: dict[str, dict[str, str]] = {
    TRACING: {
        "PHASE_DYNAMIC_INDEX": f"{_MAKE_STATIC}, so it can't index a list or a tuple. If it is a "
        "loop's counter, loop with `cutlass.range_constexpr`.",
        "PHASE_DYNAMIC_TO_STATIC_BOOL": f"{_MAKE_STATIC}, so plain Python can't test it. Put "
        "`@cute.jit` on this function too.",
        "PHASE_REQUIRES_CONSTANT|ARG_NON_CONSTANT": f"{_MAKE_STATIC}, and this needs a static "
        "one. Use a plain `if` or `range`, or annotate the argument `cutlass.Constexpr`.",
        "UNSUP_EARLY_EXIT": "A dynamic `if` or loop can't be left by `return`, `break` or "
        "`continue`. Put the rest of the work under the opposite test.",
        "TYPE_UNSTABLE_JOIN": "A variable changes its type in a dynamic branch or loop. Start it "
        "in its final type, such as `Float32(0)`.",
        "CALL_OUTSIDE_JIT": "Layouts and atoms exist only while the DSL traces. Make this one "
        "inside a `@cute.jit` function.",
        "LAUNCH_NEVER_ISSUED": "Calling a `@cute.kernel` only prepares it. Add "
        "`.launch(grid=..., block=..., stream=stream)`.",
        "ARG_ANNOTATION_MISMATCH": "The DSL enforces annotations, and this argument is of another "
        "class. Pass that class, or drop the annotation.",
        "should be preprocessed": "`cutlass.range` and `range_constexpr` work only in a function "
        "marked `@cute.jit` or `@cute.kernel`. Mark this one, or use Python's `range`, which "
        "unrolls.",
    },
    LAYOUTS: {
        r"ptr alignment \((\d+) bits\) does not meet requirement \((\d+) bits\)": "This copy moves "
        "{1} bits at a time, so its address must be a multiple of {1} bits, and the compiler knows "
        "only that it is aligned to {0}. Copy with `num_bits_per_copy={0}`. To copy wider, start "
        "from a tensor whose address and strides are aligned, and cut it with `local_tile` and "
        "`partition_S`: adding a dynamic index to a pointer loses the alignment.",
        "cannot vectorize copy": "A wide copy needs each thread's values to be neighbours in "
        "memory. Lay them along the mode whose stride is 1, or use a narrower atom.",
        r"make_layout\(\) takes 1 positional argument": "The stride must be named: "
        "`cute.make_layout(shape, stride=...)`.",
        "shape and stride must be congruent": "A shape and its stride need the same brackets, "
        "with one stride for each size.",
        "weakly congruent": "The coordinate has too many modes, too few, or brackets that the "
        "layout lacks. Print the tensor's shape, and give one entry for each of its modes.",
        "unable to compute the following composition": "These two layouts have no composition: "
        "the sizes and steps of the second must divide those of the first, or be multiples.",
        "dynamic size is not supported": "Registers need a static shape. Cut out a tile first.",
        "'int' object has no attribute 'ir_value'": "This call wants a value of the DSL, and got "
        "a Python `int`. Pass `cutlass.Int32(n)`.",
        "Type mismatch, store": "A store does not convert for you. Use `.to(...)` with the "
        "tensor's `element_type`.",
        "to have the same size in mode-1": "The two sides were cut by different partitions. A "
        "fragment needs `retile` before a tiled copy can use it.",
        "src and dst need be .*CoordTensorType": "A TMA copy goes between shared memory and a "
        "tensor of coordinates, and `cute.copy` takes the source first. `tma_partition` returns "
        "shared memory first, whichever way the copy goes.",
        "Expected affine layout for|legalize operation 'cute_nvgpu.make_gmma_smem_desc'": "WGMMA "
        "reads only a few layouts, with the swizzle on the pointer. Take one from "
        "`make_smem_layout_a`, and allocate with `layout.outer` and `swizzle=layout.inner`.",
        "expects arch to be|Error: unsupported operation": "The kernel uses an instruction that "
        "this exercise's card lacks. WGMMA, TMA, clusters and `setmaxregister` are Hopper's.",
    },
    TRITON: {
        r"Cannot access global variable (\w+)": "A kernel can't read the plain global `{0}`. Pass "
        "it as an argument marked `tl.constexpr`, or define it as `{0} = tl.constexpr(...)`.",
        "AST node type: (?:Break|Continue)|Cannot have `return`|We use SCF": _NO_JUMPS,
        r"unsupported AST node type: (\w+)": "A Triton kernel can use only a part of Python, and "
        "this construct (`{0}`) is not in it.",
        r"Input shapes should have .* K >= (\d+)": "`tl.dot` needs blocks of at least {0} along K, "
        "the depth of one tensor-core instruction. Make `BLOCK_K` {0} or more.",
        "is not string": "Python's `print` can't show a block on a GPU. Give it a label first, as "
        'in `tl.device_print("index", index)`, or remove it.',
        "num_warps must be a power of 2": "`num_warps` must be 1, 2, 4, 8, 16 or 32.",
        "must be a power of 2": _POWER_OF_TWO,
        r"arange's arguments must be of type tl.constexpr|must have type `constexpr": "A block's "
        "size must be known when the kernel is compiled. Mark the argument, and any variable that "
        "is worked out from it, `: tl.constexpr`.",
        "Cannot call @triton.jit'd outside|Did you forget to add @triton.jit": "`tl` works only "
        "inside a kernel. In a launcher write `triton.cdiv`, and launch with `kernel[grid](...)`.",
        "Unsupported function referenced": "A kernel can call only functions that are marked "
        "`@triton.jit` themselves.",
        "Loop-carried variable|Mismatched type for": _ONE_TYPE,
        "Both operands must be same dtype": "`tl.dot` takes two blocks of one type. Convert one "
        "with `.to(...)`.",
        "Cannot make_shape_compatible|Cannot broadcast": "These blocks' shapes don't broadcast. "
        "Make a column with `rows[:, None]`, and a row with `columns[None, :]`.",
        r"Expected dtype \['fp32', 'fp64'\]": "This function takes FP32. Convert with "
        "`.to(tl.float32)` first.",
        r"'(?:int|constexpr)' object has no attribute 'to'": "This is a constant here, not a "
        "tensor: Triton turns an integer argument that equals 1 into one. `tl.cast(x, ...)` "
        "converts both.",
        "16-byte aligned": "TMA needs a tensor's address and strides, and a block's first column, "
        "to be multiples of 16 bytes.",
        "out of resource: threads": "A block has at most 1,024 threads: `num_warps` can't pass 32.",
        "out of resource": "This configuration does not fit the card: use smaller blocks or fewer "
        "stages.",
        "PTXAS ?[Ee]rror": "NVIDIA's assembler refuses the kernel's PTX. Look at any inline PTX, "
        "and at `cache_modifier` with `eviction_policy`, which don't always combine.",
    },
    CRASH: {
        "illegal memory access": "The kernel touched an address far outside its tensors. Check "
        "the masks or bounds tests, and that each index is multiplied by the right stride.",
        "misaligned address": "A wide load or store met an address that is not a multiple of its "
        "size. Copy fewer bits at a time, or promise only an alignment that the tensor has.",
    },
}


def find(message: str) -> Cause | None:
    """The cause of the error that has this message, if it is a known one."""
    flat = " ".join(message.split())  # The DSL wraps its lines.
    for section, causes in _CAUSES.items():
        for sign, words in causes.items():
            if found := re.search(sign, flat):
                return Cause(section, words.format(*found.groups()))
    return None
