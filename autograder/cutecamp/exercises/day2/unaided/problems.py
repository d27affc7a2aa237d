"""The inputs of day 2's hunt and solo, and what must come of them."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from cutecamp.checks.compare import Expected
from cutecamp.checks.matmul import product
from cutecamp.checks.operands import EPSILON, Array, Case, Operand

WIDTH = 64
TAPS = 4


def products_case(label: str, m: int) -> Case:
    operands = (
        Operand("mA", (m, WIDTH), alignment=16),
        Operand("mB", (WIDTH, WIDTH), alignment=16),
        Operand("mC", (WIDTH, WIDTH), alignment=16),
        Operand("mD", (m, WIDTH), role="out", alignment=16),
    )
    return Case(f"{label} (M = {m})", operands)


def products_cases(rng: Generator, on_gpu: bool) -> Iterator[Case]:
    m = 129 + int(rng.integers(127))
    yield products_case("one tile", 128)
    yield products_case("one row", 1)
    yield products_case("ragged", m)
    yield products_case("many waves", 200_000 + m)


def products_reference(a: Array, b: Array, c: Array) -> dict[str, Expected]:
    """Each element of H may be off by the first product's slack, and by a rounding to FP16."""
    first = product(a, b.T)
    assert first.slack is not None
    hidden = np.maximum(first.values, 0)
    second = product(hidden, c.T)
    carried = (EPSILON["float16"] / 2 * hidden + first.slack) @ np.abs(c.T)
    return {"mD": Expected(second.values, carried + second.slack)}


def conv_case(label: str, t: int, c: int, suspect: str = "", gap: int = 0) -> Case:
    operands = (
        Operand("mX", (t, c), strides=(c + gap, 1), alignment=16),
        Operand("mW", (TAPS, c), strides=(c + 3 * gap, 1), alignment=16),
        Operand("mOut", (t, c), role="out", strides=(c + 2 * gap, 1), alignment=16),
    )
    return Case(f"{label} (T = {t}, C = {c})", operands, suspect)


def conv_cases(rng: Generator, on_gpu: bool) -> Iterator[Case]:
    t, c = 257 + int(rng.integers(60)), 8 * int(rng.integers(33, 47))
    edge = "TMA clips its own box, but the loads of `mW` and the stores need bounds tests."
    yield conv_case("a few rows", 16, 256, "`mW[3]` goes with row t, and `mW[0]` with row t - 3.")
    yield conv_case("many tiles", 512, 512, "a tile needs the three rows before its own.")
    yield conv_case("ragged", t, c, edge)
    yield conv_case("one row", 1, 8, edge)
    yield conv_case("gaps between rows", t, c, "each tensor has its own row stride.", gap=8)
    yield conv_case("many waves", 4000 + t, 2048 + c, "every thread must wait on the mbarrier.")


def conv_reference(x: Array, w: Array) -> dict[str, Expected]:
    padded = np.pad(x, ((TAPS - 1, 0), (0, 0)))
    values = np.zeros_like(x)
    for j in range(TAPS):
        values += w[j] * padded[j : j + len(x)]
    return {"mOut": Expected(values, 2**-16)}
