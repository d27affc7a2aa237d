"""No kernel here waits for anything, so none can hang."""

from functools import partial

from variants import Variant

coordinates = partial(Variant, "output-coordinates")
budget = partial(Variant, "epilogue-budget")
triton = partial(Variant, "triton-epilogue")
direct = partial(Variant, "epilogue-direct")

STORE_A_PAIR = "cute.autovec_copy(pair(tCrD, i), pair(tCgD, i))"
LOAD_A_PAIR = "cute.autovec_copy(pair(tCgC, i), pair(tCrC, i))"

VARIANTS = [
    coordinates("the lower pair one row down", {"8 * lower": "lower"}, "eight rows below"),
    coordinates("one consumer", {"16 * warp": "16 * (warp % 4)"}, "second consumer"),
    coordinates("square tiles", {"tile[1] * TILE_N": "tile[1] * TILE_M"}, "256 columns"),
    coordinates("one row too many", {"row < shape[0]": "row <= shape[0]"}, "below M"),
    coordinates("shifts", {"value // 4, value // 2 % 2": "value >> 2, value >> 1 & 1"}),
    budget("no common divisor", {"math.gcd(": "min("}, "must divide"),
    budget("wide for any 8 bits", {"not cooperative and ": ""}, "one warpgroup has the tile"),
    budget("no reuse", {"0 if reuse else ": ""}, "none of its own"),
    budget("no mbarriers", {"ab_bits // 8 + 2 * MBARRIER": "ab_bits // 8"}, "miss by"),
    budget(
        "clamped last", {"max(CAPACITY - taken, 0) // stage": "max((CAPACITY - taken) // stage, 0)"}
    ),
    triton(
        "α on everything",
        {"alpha * acc + beta * c.to(tl.float32)": "alpha * (acc + beta * c)"},
        "product alone",
    ),
    triton("C is always read", {"inside & (beta != 0)": "inside"}, "must not be read"),
    triton("C with D's strides", {"rows * stride_cm": "rows * stride_dm"}, "strides of their own"),
    triton(
        "rows alone are masked", {"(rows < M) & (cols < N)": "(rows < M) & (cols >= 0)"}, "mask"
    ),
    triton("α·acc rounded early", {"alpha * acc +": "(alpha * acc).to(tl.float16) +"}, "precision"),
    triton("no conversion of C", {"c.to(tl.float32)": "c"}),
    direct(
        "stores of one element",
        {
            STORE_A_PAIR: "tCgD[2 * i] = tCrD[2 * i]\n"
            "            if cute.elem_less(tCcD[2 * i + 1], self.mD.shape):\n"
            "                tCgD[2 * i + 1] = tCrD[2 * i + 1]"
        },
        "4-byte stores",
        "build",
    ),
    direct("C is never read", {LOAD_A_PAIR: "pass"}, "β·C is missing|loads of C", "any"),
    direct("C is always read", {"if self.beta != 0:": "if self.beta == self.beta:"}, "not be read"),
    direct("α is dropped", {"self.alpha * acc.load()": "acc.load()"}, "α is missing"),
    direct(
        "the next rung's given part",
        append="from cutecamp_kernels.hopper.slabs import DirectSource\nSource = DirectSource",
        hint="does not allow",
        kind="any",
    ),
    direct("another band height", {"GemmConfig()": "GemmConfig(group_m=4)"}),
]
