"""What day 3's kernels share: the entry `gemm(A, B, C, D, alpha, beta)`, D = α·A·Bᵀ + β·C."""

from dataclasses import replace
from typing import Any

import numpy as np

from cutecamp.checks.compare import Expected, Reference
from cutecamp.checks.matmul import product
from cutecamp.checks.operands import Array, Case, Operand
from cutecamp.checks.speed import SpeedCheck
from cutecamp.worker.references import in_worker

with in_worker():
    from cutecamp.exercises.day3 import baselines

CUTE_NAMES = ("mA", "mB", "mC", "mD")
TRITON_NAMES = ("a", "b", "c", "d")
SIDE = 8192


def addmm_case(
    names: tuple[str, ...],
    label: str,
    size: tuple[int, int, int],
    suspect: str = "",
    scalars: tuple[float, float] = (0.75, -2.0),
    dtype: str = "float16",
    strides: tuple[tuple[int, int] | None, tuple[int, int] | None] = (None, None),
) -> Case:
    """A is (M, K) and B is (N, K). `strides` are those of C and D. If β is 0, C holds NaNs."""
    m, n, k = size
    a, b, c, d = (
        Operand(name, shape, dtype, alignment=16)
        for name, shape in zip(names, ((m, k), (n, k), (m, n), (m, n)), strict=True)
    )
    c = replace(c, strides=strides[0], values=None if scalars[1] else np.full((m, n), np.nan))
    d = replace(d, strides=strides[1], role="out")
    return Case(f"{label} (M = {m}, N = {n}, K = {k})", (a, b, c, d, *scalars), suspect)


def reference_for(names: tuple[str, ...]) -> Reference:
    def reference(a: Array, b: Array, c: Array, alpha: float, beta: float) -> dict[str, Expected]:
        plain = product(a, b.T)
        assert plain.slack is not None
        source = c if beta else np.zeros_like(c)

        def explain(got: Array, index: tuple[int, ...]) -> str | None:
            row, columns = index[0], slice(index[1], index[1] + 2)
            acc, old = plain.values[row, columns], source[row, columns]
            mistakes = {
                "neither α nor β·C has been applied.": acc,
                "β·C is missing.": alpha * acc,
                "α is missing.": acc + beta * old,
                "C is added without β.": alpha * acc + old,
                "α and β are swapped.": beta * acc + alpha * old,
                "α must scale the product alone, not C.": alpha * (acc + beta * old),
                "this is C, unchanged. Was the buffer stored before D was written to it?": old,
            }
            close = (
                why
                for why, values in mistakes.items()
                if np.allclose(got[row, columns], values, rtol=2**-8, atol=2**-8)
            )
            return next(close, None)

        values = alpha * plain.values + beta * source
        return {names[-1]: Expected(values, abs(alpha) * plain.slack + 2**-20, explain)}

    return reference


def race_with_addmm(
    names: tuple[str, ...], k: int = 512, beta: float = 0.5, **rest: Any
) -> SpeedCheck:
    """Give it `points`, `needs`, `goal` and `advice`."""
    m = n = SIDE
    label = f"{m} × {n} × {k}, β = {beta:g}"
    a, b, c, *others = addmm_case(names, "", (m, n, k)).arguments[:4]
    return SpeedCheck(
        about=f"time beside in-place `addmm_` at {label}",
        entry="gemm",
        case=Case(label, (a, b, c, *others, 0.75, beta)),
        reference=reference_for(names),
        baseline=baselines.in_place,
        baseline_name="`addmm_`",
        flops=2 * m * n * k,
        **rest,
    )
