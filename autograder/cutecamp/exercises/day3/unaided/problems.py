"""The inputs of day 3's hunt and solo, and what must come of them."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from cutecamp.checks.compare import Expected
from cutecamp.checks.gemm import gemm_case
from cutecamp.checks.matmul import product
from cutecamp.checks.operands import Array, Case, Operand

HEAD = 64


def rows_case(label: str, size: tuple[int, int, int], dtype: str = "float16") -> Case:
    plain = gemm_case(label, size, dtype=dtype)
    a, b, d = plain.arguments
    return Case(plain.label, (a, b, Operand("mScale", size[:1], "float32", alignment=16), d))


def rows_cases(rng: Generator, on_gpu: bool) -> Iterator[Case]:
    m, n, k = (16 * int(count) + 8 for count in rng.integers(17, 40, 3))
    yield rows_case("one tile", (128, 256, 64))
    yield rows_case("ragged", (m + 3, n, k))
    yield rows_case("one row", (1, 8, 8))
    yield rows_case("many waves", (2600 + m, 2800 + n, k))
    yield rows_case("BF16", (m, n, k), "bfloat16")


def rows_reference(a: Array, b: Array, scale: Array) -> dict[str, Expected]:
    plain, column = product(a, b.T), scale[:, None]
    assert plain.slack is not None
    return {"mD": Expected(column * plain.values, np.abs(column) * plain.slack + 2**-20)}


def scores_case(
    label: str, size: tuple[int, int, int], suspect: str = "", interleaved: bool = False
) -> Case:
    """`interleaved` inputs are views of (length, heads, 64), as a projection leaves them.

    Their output has gaps between its rows and its heads, and their scale is another.
    """
    heads, queries, keys = size
    strides = (HEAD, heads * HEAD, 1) if interleaved else None
    gaps = ((queries + 1) * (keys + 8), keys + 8, 1) if interleaved else None
    arguments = (
        Operand("mQ", (heads, queries, HEAD), strides=strides, alignment=16),
        Operand("mK", (heads, keys, HEAD), strides=strides, alignment=16),
        Operand("mS", size, role="out", strides=gaps, alignment=16),
        0.3 if interleaved else 0.125,
    )
    return Case(f"{label} (H = {heads}, M = {queries}, N = {keys})", arguments, suspect)


def scores_cases(rng: Generator, on_gpu: bool) -> Iterator[Case]:
    m, n = 257 + int(rng.integers(60)), 8 * int(rng.integers(49, 63))
    per_head = "the head must be a dimension of each descriptor, so that TMA clips every head."
    yield scores_case("one head", (1, 256, 512), "S's tile (m, n) is Q's tile m and K's tile n.")
    yield scores_case("several heads", (3, 256, 256), "all three tensors need the same head.")
    yield scores_case("ragged", (3, m, n), per_head)
    yield scores_case("one row", (2, 1, 8), per_head)
    given = "take the strides from the tensors, and the scale from its argument."
    yield scores_case("heads interleaved, and another scale", (5, m, n), given, True)
    yield scores_case(
        "many waves",
        (9, 1024 + m, 1024 + n),
        "TMA stored the buffer before it was whole. Every thread fences, and then all meet.",
    )


def scores_reference(q: Array, k: Array, scale: float) -> dict[str, Expected]:
    values = np.empty((*q.shape[:2], k.shape[1]), np.float32)
    slack = np.empty((len(q), 1, 1))
    for head in range(len(q)):
        plain = product(scale * q[head], k[head].T)
        values[head], slack[head] = plain.values, plain.slack
    return {"mS": Expected(values, slack, modes=("heads", "queries", "keys"))}
