"""Examples for lab 7.2's two exercises in NumPy. Arrays are written as lists."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from cutecamp.checks.function import Example
from cutecamp.checks.operands import Array
from cutecamp_tools.fp8_model import nearest, values

_SUBNORMAL = "Below the smallest normal number the gap stops shrinking. That holds at 0 too."
_TIES = "A tie goes to the even multiple of the gap, as with `np.rint`."


def rounding(rng: Generator) -> Iterator[Example]:
    yield Example(
        "spacing",
        ([1.0, 1.9, 2.0, 300.0], "e4m3"),
        [0.125, 0.125, 0.25, 32.0],
        "From 2ᵉ up to 2ᵉ⁺¹ there are 2^fraction_bits equal steps.",
        (([0.25, 0.25, 0.5, 64.0], "`np.frexp` writes 1 as 0.5 × 2¹: its exponent is e + 1."),),
    )
    yield Example("spacing", ([-3.0, 0.3], "e5m2"), [0.5, 0.0625], "Use |x|, and this format.")
    yield Example("spacing", ([2**-6, 2**-8, 0.0], "e4m3"), [2**-9] * 3, _SUBNORMAL)
    yield Example(
        "to_fp8",
        ([1.1, -3.2, 15.9], "e4m3"),
        [1.125, -3.25, 16.0],
        "Round to the nearest multiple of the gap.",
        (([1.0, -3.0, 15.0], "That cuts off. Round to the nearest multiple of the gap."),),
    )
    yield Example("to_fp8", ([17.0, 19.0, -21.0], "e4m3"), [16.0, 20.0, -20.0], _TIES)
    yield Example("to_fp8", ([0.0, 0.0009, 0.003], "e4m3"), [0.0, 0.0, 2**-8], _SUBNORMAL)
    yield Example(
        "to_fp8",
        ([470.0, -1e6], "e4m3"),
        [448.0, -448.0],
        "What is too large saturates, at either sign. The byte that would be 480 is NaN.",
    )
    for name in ("e4m3", "e5m2"):
        sizes = values(name)[:128].astype(np.float64)
        sizes = sizes[np.isfinite(sizes)]
        ties = (sizes[:-1] + sizes[1:]) / 2
        drawn = rng.standard_normal(64) * 2.0 ** rng.integers(-19, 19, 64)
        for some in np.array_split(np.concatenate([sizes, -ties, drawn]), 60):
            expected = nearest(some, name).tolist()
            yield Example("to_fp8", (some.tolist(), name), expected, f"{_TIES} {_SUBNORMAL}")


def quantization(rng: Generator) -> Iterator[Example]:
    yield Example(
        "quantize",
        ([[896.0, 2.2]], (1, 2)),
        ([[448.0, 1.125]], [[2.0]]),
        "The scale is amax / 448, and q is `nearest(x / scale)`. Return both, as 2-D arrays.",
        ((([[448.0, 1.125]], [[0.5]]), "This scale takes q back to x, so it is amax / 448."),),
    )
    yield Example(
        "quantize",
        ([[-896.0, 2.0]], (1, 2)),
        ([[-448.0, 1.0]], [[2.0]]),
        "The amax is the largest magnitude, and may belong to a negative number.",
    )
    yield Example(
        "quantize",
        ([[0.0, 0.0], [7.0, 14.0]], (1, 2)),
        ([[0.0, 0.0], [224.0, 448.0]], [[1.0], [2**-5]]),
        "Each block has its own scale, and a block of zeros has the scale 1.",
    )
    yield Example(
        "quantize",
        ([[448.0, 1.0, 7.0], [2.0, 4.0, 14.0], [56.0, 28.0, 896.0]], (2, 2)),
        (
            [[448.0, 1.0, 224.0], [2.0, 4.0, 448.0], [448.0, 224.0, 448.0]],
            [[1.0, 2**-5], [0.125, 2.0]],
        ),
        "The last block of a row or a column may be short, and still has a scale.",
    )
    faint = [[448.0, 224.0], [0.0003, -0.0004], [0.0, 0.0]]
    yield Example(
        "row_errors",
        (faint, (3, 2)),
        [0.0, 1.0, 0.0],
        "Divide each row's error by that row's own norm. The second row is lost altogether, and a "
        "row of zeros has an error of 0.",
    )
    for block in ((1, 5), (2, 3), (3, 2)):
        x = np.round(rng.standard_normal((3, 5)), 3) * 10.0 ** rng.integers(-3, 4, (3, 5))
        x += rng.uniform(0, 1e-6, x.shape)  # No quotient is a tie.
        q, scales, restored = _quantized(x, block)
        errors = np.sqrt(np.sum((restored - x) ** 2, axis=1) / np.sum(x**2, axis=1))
        shown = f"(a random 3 × 5 matrix, {block})"
        yield Example(
            "quantize",
            (x.tolist(), block),
            (q.tolist(), scales.tolist()),
            "`block` is (rows, columns).",
            shown_as=f"quantize{shown}",
        )
        if errors.min() > 1e-6:  # Smaller ones show FP64's own rounding.
            yield Example(
                "row_errors",
                (x.tolist(), block),
                errors.tolist(),
                "Multiply each element of q by its own block's scale, and use the 2-norm.",
                shown_as=f"row_errors{shown}",
            )
    yield from _products(rng)


def _quantized(x: Array, block: tuple[int, int]) -> tuple[Array, Array, Array]:
    amax = np.abs(x)
    for axis, size in enumerate(block):
        amax = np.maximum.reduceat(amax, range(0, x.shape[axis], size), axis)
    spread = np.kron(amax / 448, np.ones(block))[: x.shape[0], : x.shape[1]]
    q = nearest(x / spread)
    return q, amax / 448, q * spread


def _products(rng: Generator) -> Iterator[Example]:
    yield Example(
        "scaled_product",
        ([[[1.0]], [[10.0]]], [[2.0, 3.0]], [[5.0, 7.0]], 1),
        [[220.0]],
        "Multiply each K block's partial sum by both of that block's scales, and then add.",
        (([[110.0]], "The scales change along K, so they can't wait until after the sum."),),
    )
    for m, n, height in ((2, 2, 1), (3, 4, 2), (2, 5, 3)):
        partials = rng.integers(-9, 10, (3, m, n))
        of_a, of_b = (2.0 ** rng.integers(-2, 3, (rows, 3)) for rows in (m, -(-n // height)))
        total = np.einsum("jmn,mj,nj->mn", partials, of_a, of_b.repeat(height, axis=0)[:n])
        yield Example(
            "scaled_product",
            (partials.tolist(), of_a.tolist(), of_b.tolist(), height),
            total.tolist(),
            "Row m takes `scales_a[m, j]`, and column n `scales_b[n // height_b, j]`.",
        )
