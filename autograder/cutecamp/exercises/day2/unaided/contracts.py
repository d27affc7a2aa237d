"""What the rehearsal is told of day 2's hunt and solo."""

import numpy as np

from cutecamp.exercises.day2.unaided.problems import TAPS, conv_case, products_case
from cutecamp.rehearsal.contract import Contract, Problem
from cutecamp.rehearsal.terms import ZERO, Terms


def two_products() -> Contract:
    return Contract(
        entry="two_products",
        problems=(Problem("M = 131", products_case("", 131).arguments),),
        outputs=lambda a, b, c: {"mD": a.times_transposed(b).apply("max", 0.0).times_transposed(c)},
    )


def _convolved(x: Terms, w: Terms) -> dict[str, Terms]:
    padded = Terms(np.pad(x.cells, ((TAPS - 1, 0), (0, 0)), constant_values=ZERO))
    first, *others = (w[j] * padded[j : j + x.shape[0]] for j in range(TAPS))
    return {"mOut": sum(others, first)}


def causal_conv() -> Contract:
    problems = tuple(
        Problem(f"T = {t}, C = {c}", conv_case("", t, c, gap=64).arguments)
        for t, c in ((261, 24), (7, 264))
    )
    return Contract(entry="causal_conv", problems=problems, outputs=_convolved)
