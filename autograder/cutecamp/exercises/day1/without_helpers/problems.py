"""The inputs of lab 1.4's kernels, and what must come of them."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from cutecamp.checks.compare import Expected
from cutecamp.checks.operands import Array, Case, Operand

HEAD, HALF = 128, 64


def rope_case(
    label: str, tokens: int, heads: int, suspect: str = "", gaps: tuple[int, int] = (0, 0)
) -> Case:
    """`gaps` are the elements between two tokens of `mX`, and of `mOut`."""
    shape = (tokens, heads, HEAD)
    x, out = ((heads * HEAD + gap, HEAD, 1) for gap in gaps)
    operands = (
        Operand("mX", shape, strides=x, alignment=16),
        Operand("mCos", (tokens, HALF), alignment=16),
        Operand("mSin", (tokens, HALF), alignment=16),
        Operand("mOut", shape, role="out", strides=out, alignment=16),
    )
    return Case(f"{label} (tokens = {tokens}, heads = {heads})", operands, suspect)


def rope_cases(rng: Generator, on_gpu: bool) -> Iterator[Case]:
    tokens, heads = 2 * int(rng.integers(20, 60)) + 1, 2 * int(rng.integers(2, 6)) + 1
    own_stride = "`mX` and `mOut` each have a token stride of their own, known only at run time."
    yield rope_case("whole blocks", 16, 4, "element j of a head goes with element j + 64.")
    yield rope_case("one head", 1, 1, "the last block needs a bounds test.")
    yield rope_case("odd sizes", tokens, heads, "the last block needs a bounds test.")
    yield rope_case("the queries of a QKV tensor", tokens, heads, own_stride, (2 * heads * HEAD, 0))
    yield rope_case("gaps between tokens", heads, tokens, own_stride, (8, 24))
    yield rope_case(
        "a long sequence", 66_000 + tokens, 1, "only the first side of a grid may exceed 65,535."
    )


def rope_reference(x: Array, cos: Array, sin: Array) -> dict[str, Expected]:
    first, second, cos, sin = x[..., :HALF], x[..., HALF:], cos[:, None], sin[:, None]
    values = np.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1)
    expected = Expected(
        values,
        2**-16,
        modes=("tokens", "heads", "elements"),
        if_slightly_off="the products were rounded to FP16. Convert to FP32 first.",
    )
    return {"mOut": expected}


def scale_case(label: str, m: int, n: int, gap: int = 0) -> Case:
    operands = (
        Operand("mX", (m, n), "float32", strides=(n + gap, 1), alignment=4),
        Operand("mW", (n,), "float32", alignment=4),
        Operand("mOut", (m, n), "float32", "out", (n + 2 * gap, 1), alignment=4),
    )
    return Case(f"{label} ({m} × {n})", operands)


def scale_cases(rng: Generator, on_gpu: bool) -> Iterator[Case]:
    m, n = 33 + int(rng.integers(15)), 257 + int(rng.integers(127))
    yield scale_case("the author's small test", 5, 11)
    yield scale_case("the author's large test", 64, 512)
    yield scale_case("the size that failed", 20, 200)
    yield scale_case("gaps between rows", m, n, gap=3)
    yield scale_case("many waves", 2000 + m, 1536 + n)


def scale_reference(x: Array, w: Array) -> dict[str, Expected]:
    return {"mOut": Expected(x * w, 0.0)}
