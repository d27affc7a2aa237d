from functools import partial

from variants import Variant

roofline = partial(Variant, "roofline")
occupancy = partial(Variant, "occupancy")
copy = partial(Variant, "triton-copy")
axpy = partial(Variant, "cute-axpy")

GUARDED = "    if i < cute.size(out):\n        out[i]"

VARIANTS = [
    roofline("one operation", {"2 * m * n * k": "m * n * k"}, "two operations"),
    roofline("no output", {" + m * n)": ")"}, "output must be written"),
    roofline(
        "faster of the two", {"computing > moving": "computing < moving"}, "slower of the two"
    ),
    roofline("no return", {"return flops, moved": "pass"}, "`return` missing"),
    roofline("returns a list", {"return flops, moved": "return [float(flops), moved]"}),
    occupancy("partial warps", {"(threads + 31) // 32 * 32": "threads"}, "whole warps"),
    occupancy("registers not rounded", {"(registers + 7) // 8 * 8": "registers"}, "multiple of 8"),
    occupancy("no reserve", {"(shared + 1024)": "max(shared, 1)"}, "1,024 bytes"),
    occupancy("no block limit", {'sm["blocks"],': ""}, "limit on blocks"),
    copy("no store mask", {"values, mask=inside": "values"}, "past its end"),
    copy("grid rounded down", {"triton.cdiv(n, block)": "n // block"}, "Round the grid up"),
    copy("source stride ignored", {"index * src_stride": "index"}, "stride of `src` is ignored"),
    copy(
        "PyTorch copies",
        {"    n, block =": "    dst.copy_(src)\n    n, block ="},
        "your own kernel",
    ),
    copy("another block size", {"src.numel(), 1024": "len(src), 256"}),
    axpy("no bounds test", {GUARDED: "    out[i]"}, "past its end"),
    axpy("default stream", {", stream=stream": ""}, "stream=stream"),
    axpy("alpha forgotten", {"alpha * x[i]": "x[i]"}, "are wrong"),
    axpy(
        "never launched",
        {".launch(grid=(blocks, 1, 1), block=(THREADS, 1, 1), stream=stream)": ""},
        "launch",
        "any",
    ),
    axpy("one block only", {"block * THREADS + thread": "thread"}, "block", "any"),
    axpy(
        "size used as a Python int",
        {"cute.ceil_div(cute.size(out), THREADS)": "len([0] * cute.size(out))"},
        r"line \d+ of your answer",
        "any",
    ),
    axpy("another block size", {"THREADS = 256": "THREADS = 96"}),
]
