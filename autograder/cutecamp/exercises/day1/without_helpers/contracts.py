"""What the rehearsal is told of lab 1.4's kernels."""

import numpy as np

from cutecamp.exercises.day1.without_helpers.problems import HALF, rope_case, scale_case
from cutecamp.rehearsal.contract import Contract, Problem
from cutecamp.rehearsal.terms import Terms


def _rotated(x: Terms, cos: Terms, sin: Terms) -> dict[str, Terms]:
    first, second, cos, sin = x[..., :HALF], x[..., HALF:], cos[:, None], sin[:, None]
    halves = first * cos - second * sin, second * cos + first * sin
    return {"mOut": Terms(np.concatenate([half.cells for half in halves], axis=-1))}


def rope() -> Contract:
    problems = tuple(
        Problem(f"T = {tokens}, H = {heads}", rope_case("", tokens, heads, gaps=(8, 24)).arguments)
        for tokens, heads in ((13, 3), (2, 37))
    )
    return Contract(entry="rope", problems=problems, outputs=_rotated)


def scale_columns() -> Contract:
    problems = tuple(
        Problem(f"M = {m}, N = {n}", scale_case("", m, n, gap=64).arguments)
        for m, n in ((5, 11), (20, 200))
    )
    return Contract(entry="scale_columns", problems=problems, outputs=lambda x, w: {"mOut": x * w})
