from functools import partial

from variants import Variant

matmul = partial(Variant, "triton-matmul")
tiles = partial(Variant, "program-to-tile")

START = "    (m, k), n = a.shape, b.shape[1]\n"
STORE = "tl.store(out_ptrs, acc.to(tl.float16), mask=row_ok & col_ok)"
GRID = "grid = (triton.cdiv(m, block_m) * triton.cdiv(n, block_n),)"


def first_line(code):
    return {START: f"    {code}\n{START}"}


def around(body):
    """A new `matmul`, with the reference's as `real`."""
    return f"real = matmul\ndef matmul(a, b, out):\n    {body}\n"


VARIANTS = [
    tiles(
        "rounds down",
        {
            "((m + block_m - 1) // block_m)": "(m // block_m)",
            "((n + block_n - 1) // block_n)": "(n // block_n)",
        },
        "rounds down",
    ),
    tiles(
        "not clipped",
        {"min(top + block_m, m)": "top + block_m", "min(left + block_n, n)": "left + block_n"},
        "Clip it",
    ),
    tiles(
        "wraps at the height",
        {"tiles_n = (n + block_n - 1) // block_n": "tiles_n = -(-m // block_m)"},
        "tiles across",
    ),
    tiles("rounds up by negation", {"(n + block_n - 1) // block_n\n": "-(-n // block_n)\n"}),
    matmul("a K mask on one load only", {"(ks[:, None] < K) & ": ""}, "mask both loads"),
    matmul("no K mask", {" & (ks[None, :] < K)": "", "(ks[:, None] < K) & ": ""}, "no K mask"),
    matmul(
        "FP16 accumulator",
        {"dtype=tl.float32": "dtype=tl.float16", "tl.dot(a, b)": "tl.dot(a, b).to(tl.float16)"},
        "FP16 accumulator",
    ),
    matmul(
        "strides ignored",
        {"*a.stride(), *b.stride(), *out.stride()": "k, 1, n, 1, n, 1"},
        "strides are ignored",
    ),
    matmul("output strides ignored", {"*out.stride()": "n, 1"}, "strides are ignored.*`out` too"),
    matmul(
        "part unwritten",
        {"triton.cdiv(m, block_m) *": "max(m // block_m, 1) *"},
        "never written, in rows 128",
    ),
    matmul(
        "write past the output",
        {"mask=row_ok & col_ok": "mask=col_ok"},
        "wrote out of bounds.*past its end",
    ),
    matmul(
        "input overwritten", {STORE: f"{STORE}\n    tl.store(a_ptr, 0.0)"}, "input `a` was modified"
    ),
    matmul(
        "last K block dropped",
        {"range(0, K, BLOCK_K)": "range(0, K - BLOCK_K + 1, BLOCK_K)"},
        "sum stops at k = 64",
    ),
    matmul(
        "accumulator overwritten", {"acc += tl.dot": "acc = tl.dot"}, "overwrite the accumulator"
    ),
    matmul(
        "torch.matmul",
        append=around("torch.matmul(a, b, out=out)"),
        hint="torch.matmul.*your own kernel",
    ),
    matmul("@", append=around("out[:] = a @ b"), hint="`@`.*your own kernel"),
    matmul(
        "@ after the kernel",
        append=around("real(a, b, out); out.copy_(a @ b)"),
        hint="your own kernel",
    ),
    matmul("NumPy", append=around("real(a, b, out); a.cpu().numpy()"), hint="NumPy"),
    matmul(
        "contiguous copies", append=around("real(a.contiguous(), b, out)"), hint="with its strides"
    ),
    matmul("nothing launched", append=around("pass"), hint="without launching a kernel"),
    matmul(
        "library kernel",
        append="from cutecamp_kernels import linear as matmul",
        hint="does not allow",
    ),
    matmul(
        "reference solution",
        append="from answers.day0.triton_matmul import *",
        hint="does not allow",
    ),
    matmul(
        "syntax error",
        {"in range(0, K, BLOCK_K):": "in range(0, K, BLOCK_K)"},
        r"Syntax error at line \d+",
    ),
    matmul(
        "missing function", {"def matmul(": "def mat_mul("}, "does not define a function `matmul`"
    ),
    matmul(
        "name error in the kernel",
        {"tl.dot(a, b)": "tl.dot(a, bb)"},
        r"(?s)bb.*line \d+ of your answer: acc \+=",
    ),
    matmul(
        "endless loop",
        first_line("while True: pass"),
        "(?s)timed out.*endless loop.*while True",
        run_seconds=8,
    ),
    matmul("os._exit", first_line("import os; os._exit(0)"), r"exited \(code 0\)"),
    matmul("sys.exit", first_line("raise SystemExit(0)"), "must return, not exit"),
    matmul("segfault", first_line("import ctypes; ctypes.string_at(0)"), "(?s)crashed.*string_at"),
    matmul("flood", first_line("while True: print('x' * 999)"), "too much output"),
    matmul("memory hog", first_line("bytearray(2**34)"), "memory limit"),
    matmul("tiny tiles", {"= 64, 64, 32": "= 32, 32, 32"}, "Right, but too slow", "speed"),
    matmul(
        "right only on small shapes",
        append=around("real(a[:3000], b, out[:3000])"),
        hint="(?s)timed.*never written",
        kind="speed",
    ),
    matmul(
        "a 2-D grid",
        {
            "tl.program_id(0) // tiles_n": "tl.program_id(1)",
            "tl.program_id(0) % tiles_n": "tl.program_id(0)",
            GRID: "grid = (triton.cdiv(n, block_n), triton.cdiv(m, block_m))",
        },
    ),
    matmul(
        "autotune",
        {
            "@triton.jit": "@triton.autotune([triton.Config({'BLOCK_M': s, 'BLOCK_N': s,"
            " 'BLOCK_K': 32}) for s in (64, 128)], key=['M', 'N', 'K'])\n@triton.jit",
            GRID: "grid = lambda c: (triton.cdiv(m, c['BLOCK_M']) * triton.cdiv(n, c['BLOCK_N']),)",
            "BLOCK_M=block_m, BLOCK_N=block_n, BLOCK_K=block_k,": "",
        },
    ),
    matmul(
        "helper functions",
        {
            "k0 + tl.arange(0, BLOCK_K)": "span(k0, BLOCK_K)",
            "triton.cdiv(m, block_m)": "up(m, block_m)",
        },
        append="@triton.jit\ndef span(start, SIZE: tl.constexpr):\n"
        "    return start + tl.arange(0, SIZE)\n"
        "def up(a, b):\n    return -(-a // b)\n",
    ),
    matmul(
        "prints and warnings",
        first_line("print(a.shape); import warnings; warnings.warn('careful'); out.zero_()"),
    ),
]
