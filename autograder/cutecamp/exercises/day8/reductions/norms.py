"""RMSNorm's cases, what both of its passes should give, and what common mistakes give."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.random import Generator

from cutecamp.checks.compare import Expected
from cutecamp.checks.operands import Array, Case, Operand
from cutecamp.exercises.day8.lookalikes import nearest
from cutecamp.rehearsal.contract import Contract, Problem
from cutecamp.rehearsal.terms import Terms

EPS = 1e-5
CUTE_NAMES, TRITON_NAMES = ("mX", "mW", "mY"), ("x", "weight", "y")

_EDGES = "a mask or a bounds test is missing, or what lies past the row's end is not 0."
_OVERFLOW = "the squares are taken in FP16, where 256² is already infinite. Convert first."
_EPS = "`eps` belongs under the root, added to the mean."
_NOT_FINITE = (
    "Either a load went out of bounds, into the NaNs that the grader puts round each input, or "
    "a square overflowed FP16, or a row of zeros was divided by zero."
)
_PRECISION = "a sum or a product in 16 bits, or a mean that is not over exactly N elements."


def forward_case(
    label: str,
    size: tuple[int, int],
    suspect: str = "",
    names: tuple[str, str, str] = TRITON_NAMES,
    *,
    values: Array | None = None,
    dtype: str = "float16",
    eps: float = EPS,
    gap: int = 0,
) -> Case:
    """`gap` elements lie between one row of x and the next."""
    (m, n), alignment = size, 16 if names == CUTE_NAMES else None
    x = Operand(names[0], size, dtype, "in", (n + gap, 1), alignment, values)
    weight = Operand(names[1], (n,), dtype, alignment=alignment)
    y = Operand(names[2], size, dtype, "out", alignment=alignment)
    return Case(f"{label} (M = {m}, N = {n})", (x, weight, y, eps), suspect)


def timed_case(names: tuple[str, str, str]) -> Case:
    return replace(forward_case("", (16384, 4096), names=names), label="16384 × 4096")


def _rows(rng: Generator, size: tuple[int, int], scale: float = 1.0) -> Array:
    """Each row has a scale of its own, so that one row's sum will not do for another."""
    return np.asarray(rng.standard_normal(size) * rng.uniform(0.5, 2, (size[0], 1)) * scale)


def _forward_cases(rng: Generator, names: tuple[str, str, str], n: int) -> Iterator[Case]:
    def case(label: str, size: tuple[int, int], suspect: str, scale: float = 1.0) -> Case:
        return forward_case(label, size, suspect, names, values=_rows(rng, size, scale))

    m = int(rng.integers(17, 32))
    yield case("one full row", (1, 4096), "the sum leaves out some threads or warps.")
    yield case("several rows", (4, 4096), "a row is found by the wrong index.")
    yield case("ragged", (m, n), _EDGES)
    yield case("rows of one vector", (3, 8), _EDGES)
    yield case("large values", (m, n), _OVERFLOW, scale=400.0)
    small = _rows(rng, (m, n), 0.3) * (np.arange(m) > 0)[:, None]
    yield forward_case("eps = 0.25, and a row of 0", (m, n), _EPS, names, values=small, eps=0.25)
    yield forward_case("gaps between x's rows", (m, n), "x's stride is not N.", names, gap=24)
    yield forward_case("BF16", (m, n), "a type is assumed.", names, dtype="bfloat16")


def cute_cases(rng: Generator, on_gpu: bool) -> Iterator[Case]:
    n = 8 * int(rng.integers(290, 380))
    yield from _forward_cases(rng, CUTE_NAMES, n)
    yield forward_case("many waves", (3000 + n, n), "is a barrier missing?", CUTE_NAMES)


def triton_cases(rng: Generator, on_gpu: bool) -> Iterator[Case]:
    n = int(rng.integers(150, 200))
    yield from _forward_cases(rng, TRITON_NAMES, n)
    if on_gpu:
        yield forward_case("large", (3000 + n, 5000 + n), _EDGES)


def backward_cases(rng: Generator, on_gpu: bool) -> Iterator[Case]:
    def case(
        label: str, size: tuple[int, int], suspect: str, scale: float = 1.0, eps: float = EPS
    ) -> Case:
        x = _rows(rng, size, scale)
        # A dy that leans along x, so that the gradient's second term is not small.
        dy = rng.standard_normal(size) + x / scale
        weight = rng.uniform(0.5, 2, size[1])
        arguments = (
            Operand("dy", size, values=dy),
            Operand("x", size, values=x),
            Operand("weight", size[1:], values=weight),
            Operand("dx", size, role="out"),
            Operand("dweight", size[1:], role="out"),
            eps,
        )
        return Case(f"{label} (M = {size[0]}, N = {size[1]})", arguments, suspect)

    m, n = int(rng.integers(17, 32)), int(rng.integers(150, 200))
    laps = "each program must go on to its next rows, and keep adding to its share."
    yield case("one program", (16, 256), "compare your formula with exercise 2's.")
    yield case("several programs", (64, 256), "each program has its own rows, and its own share.")
    yield case("ragged", (m, n), _EDGES)
    yield case("more rows than the programs take at once", (200 + m, n), laps)
    yield case("large values", (m, n), _OVERFLOW, scale=400.0)
    yield case("eps = 0.25", (m, n), _EPS, scale=0.3, eps=0.25)
    if on_gpu:
        yield case("large", (2000 + m, 4096 + 8 * n), laps)


def _scales(x: Array, eps: float, count: int | None = None) -> Array:
    squares = np.einsum("mn,mn->m", x, x, dtype=np.float64)[:, None]
    return np.asarray(1 / np.sqrt(squares / (count or x.shape[1]) + eps))


def forward(x: Array, weight: Array, eps: float, name: str = "y") -> dict[str, Expected]:
    weighted, n = x * weight, x.shape[1]
    y = weighted * _scales(x, eps).astype(np.float32)

    def mistakes() -> dict[str, Array]:
        return {
            "the weight is missing.": x * _scales(x, eps),
            "the sum of squares is not divided by N.": weighted * _scales(x, eps, 1),
            "the mean divides by the block's width. Divide by N.": weighted
            * _scales(x, eps, 1 << (n - 1).bit_length()),
            "the square root is missing.": weighted * _scales(x, eps) ** 2,
            _EPS: weighted / (1 / _scales(x, 1e-30) + eps),
            "`eps` is not used.": weighted * _scales(x, 1e-30),
        }

    slack = np.abs(y) * np.float32(2.0**-12) + np.float32(2.0**-22)
    return {name: Expected(y, slack, nearest(y, mistakes), (), _NOT_FINITE, _PRECISION)}


def cute_forward(x: Array, weight: Array, eps: float) -> dict[str, Expected]:
    return forward(x, weight, eps, "mY")


def gradients(dy: Array, x: Array, weight: Array, eps: float) -> tuple[Array, Array]:
    r = _scales(x, eps)
    pull = dy * weight * r
    return pull - x * r**2 * np.mean(pull * x, 1, keepdims=True), np.sum(dy * x * r, 0)


def wrong_dx(dy: Array, x: Array, weight: Array, eps: float) -> dict[str, Array]:
    r, n = _scales(x, eps), x.shape[1]
    direct, right = dy * weight * r, gradients(dy, x, weight, eps)[0]
    unweighted = gradients(dy, x, np.ones(n), eps)[0]
    unweighted_mean = direct + unweighted - dy * r
    return {
        "r is taken for a constant. It depends on x too, which gives a second term.": direct,
        "the second term has a sum where it needs a mean.": direct + (right - direct) * n,
        "the second term is added. Subtract it.": 2 * direct - right,
        "the weight is missing from dx.": unweighted,
        "dy must be multiplied by the weight first, before the mean.": unweighted * weight,
        "the second term's mean needs dy times the weight too.": unweighted_mean,
        "dx lacks its outer factor r.": right / r,
    }


def wrong_dweight(dy: Array, x: Array, weight: Array, eps: float) -> dict[str, Array]:
    right = gradients(dy, x, weight, eps)[1]
    return {
        "dweight sums dy·x. The weight multiplies x·r, the normalized row.": np.sum(dy * x, 0),
        "dweight has the weight in it. Sum dy times the normalized row.": right * weight,
        "dweight is a sum over the rows, not a mean.": right / len(x),
    }


def backward(dy: Array, x: Array, weight: Array, eps: float) -> dict[str, Expected]:
    dy, x, weight = (np.asarray(t, np.float64) for t in (dy, x, weight))
    given = dy, x, weight, eps
    (dx, dweight), r = gradients(*given), _scales(x, eps)
    # Terms cancel, so the slack goes with their size and not with the result's.
    of_dx = 2.0**-14 * r * np.sqrt(np.mean((dy * weight) ** 2, 1, keepdims=True)) + 2.0**-24
    of_dweight = 2.0**-14 * np.sqrt(np.sum((dy * x * r) ** 2, 0))
    outputs = {"dx": (dx, of_dx, wrong_dx), "dweight": (dweight, of_dweight, wrong_dweight)}
    return {
        name: Expected(
            right, slack, nearest(right, partial(wrong, *given)), (), _NOT_FINITE, _PRECISION
        )
        for name, (right, slack, wrong) in outputs.items()
    }


def contract() -> Contract:
    def outputs(x: Terms, weight: Terms, eps: float) -> dict[str, Terms]:
        return {"mY": x * ((x * x).row_means() + eps).apply("sqrt").apply("inverse") * weight}

    def problem(m: int, n: int) -> Problem:
        arguments = forward_case("", (m, n), names=CUTE_NAMES, gap=8).arguments
        return Problem(f"M = {m}, N = {n}", (*arguments[:3], 2.0**-10))

    return Contract(entry="rms_norm", problems=(problem(3, 264), problem(2, 3592)), outputs=outputs)
