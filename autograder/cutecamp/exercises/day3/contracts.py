"""What the rehearsal is told of day 3's kernels: D = α·A·Bᵀ + β·C."""

from cutecamp.checks.contracts import Size
from cutecamp.exercises.day3.epilogue import CUTE_NAMES, addmm_case
from cutecamp.rehearsal.contract import Contract, Problem
from cutecamp.rehearsal.terms import Terms


def _problem(size: Size, beta: str | float = "beta", dtype: str = "float16") -> Problem:
    label = "M = {}, N = {}, K = {}".format(*size) + (", β = 0" if beta == 0 else ", β < 0")
    strides = (size[1] + 16, 1), (size[1] + 8, 1)
    matrices = addmm_case(CUTE_NAMES, "", size, dtype=dtype, strides=strides).arguments[:4]
    return Problem(label, (*matrices, "alpha", beta), unread=("mC",) if beta == 0 else ())


def _outputs(a: Terms, b: Terms, c: Terms, alpha: Terms, beta: Terms | float) -> dict[str, Terms]:
    return {"mD": alpha * a.times_transposed(b) + c * beta}


def always_reads_c() -> Contract:
    return Contract(entry="gemm", problems=(_problem((203, 328, 8)),), outputs=_outputs)


def skips_c_if_beta_is_zero() -> Contract:
    problems = _problem((203, 328, 8)), _problem((8, 8, 8), 0.0, "bfloat16")
    return Contract(entry="gemm", problems=problems, outputs=_outputs)
