from functools import partial

from variants import Variant

hunt = partial(Variant, "hunt-scale-columns")
rope = partial(Variant, "solo-rope")

MEND = "cute.local_tile(cute.make_identity_tensor(mX.shape), TILE, tile)"
OF_THE_TILE = "cute.make_identity_tensor(gX.shape)"
LEFT = "(mX.shape[0] - tile[0] * TILE[0], mX.shape[1] - tile[1] * TILE[1])"
STRIDE = "cute.sym_int64(divisibility=VECTOR)"
TABLE = "make_fake_tensor(Float16, (tokens, HEAD // 2), (HEAD // 2, 1), assumed_align=16)"
COMPACT = "cute.runtime.make_fake_compact_tensor(Float16, (tokens, 64), assumed_align=16{})"

VARIANTS = [
    hunt(
        "the fault, respelled",
        {MEND: "cute.make_identity_tensor(TILE)"},
        "outside `m|out of bounds",
        "any",
    ),
    hunt(
        "too few blocks",
        {"cute.ceil_div(mX.shape, TILE)": "cute.ceil_div(mX.shape[0], 16), mX.shape[1] // 256 + 1"},
        "never written",
        "any",
    ),
    hunt(
        "what is left of the matrix",
        {MEND: OF_THE_TILE, "[i], mX.shape)": f"[i], {LEFT})", "[i], mOut.shape)": f"[i], {LEFT})"},
    ),
    rope(
        "vectors by division",
        {"cute.local_tile(row, (VECTOR,), (which,))": "cute.zipped_divide(row, (8,))[None, which]"},
    ),
    rope("a sign", {"first * cos - second": "first * cos + second"}, "mOut", "any"),
    rope("no bounds test", {"token < tokens": "token <= tokens"}, "outside|out of bounds", "any"),
    rope("no divisibility", {STRIDE: "cute.sym_int64()"}, "div=8", "build"),
    rope("narrow tables", {"1), assumed_align=16)": "1))"}, "narrower than 128 bits", "build"),
    rope("column-major tables", {TABLE: COMPACT.format("")}, r"mCos\.strides", "any"),
    rope("a fixed number of heads", {"sym_int(), cute.sym_int()": "sym_int(), 3"}, "shape", "any"),
    rope(
        "one stride for both",
        {
            "rope,\n        with_heads(),": "rope,\n        x := with_heads(),",
            "with_heads(),\n        stream": "x,\n        stream",
        },
        r"mOut\.strides\[0\]",
        "any",
    ),
    rope("the stream is an argument", {"use_tvm_ffi_env_stream=True": ""}, "stream", "any"),
    rope("no stream", {", stream=stream": ""}, "Pass `stream=stream`", "any"),
    rope("in FP16", {".load().to(Float32)": ".load()"}, "rounded to FP16", "any"),
    rope("options dropped", {"ffi {options}": "ffi"}, "kept no code", "build"),
    rope("nothing returned", {"return cute.compile": "cute.compile"}, "must return", "any"),
    rope(
        "compact tables and smaller blocks",
        {TABLE: COMPACT.format(", stride_order=(1, 0)"), "THREADS = 256": "THREADS = 128"},
    ),
]
