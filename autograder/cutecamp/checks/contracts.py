"""What the rehearsal is told of D = A·Bᵀ, which most of the kernels compute."""

from cutecamp.checks.gemm import gemm_case
from cutecamp.rehearsal.contract import Contract, Problem
from cutecamp.rehearsal.terms import Terms

Size = tuple[int, int, int]

_LAPS = (136, 72, 584)
"""Ten K blocks of 64, the last one short: a ring of four stages is in its third lap."""


def gemm_problem(size: Size, dtype: str = "float16", k_major: bool = True, sms: int = 2) -> Problem:
    label = "M = {}, N = {}, K = {}".format(*size)
    label += ", BF16" * (dtype != "float16") + ", MN-major" * (not k_major)
    return Problem(label, gemm_case("", size, "", dtype, k_major).arguments, sms)


def product(a: Terms, b: Terms) -> dict[str, Terms]:
    return {"mD": a.times_transposed(b)}


def gemm(*problems: Problem, entry: str = "gemm") -> Contract:
    return Contract(entry=entry, problems=problems, outputs=product)


def one_tile_a_block() -> Contract:
    """Day 5's rungs."""
    return gemm(gemm_problem(_LAPS), gemm_problem((264, 264, 8), "bfloat16", k_major=False))
