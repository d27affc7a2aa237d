"""What the rehearsal is told of the FP8 GEMM and of the tile library's kernels."""

from cutecamp.checks.contracts import Size, gemm, gemm_problem
from cutecamp.checks.operands import Operand
from cutecamp.rehearsal.contract import Contract, Problem
from cutecamp.rehearsal.terms import Terms

_HEAD, _EPSILON = 128, 1e-6


def fp8() -> Contract:
    def problem(size: Size, type_of_a: str) -> Problem:
        m, n, k = size
        arguments = (
            Operand("mA", (m, k), type_of_a),
            Operand("mB", (n, k), "float8_e4m3fn"),
            Operand("mScaleA", (1,), "float32"),
            Operand("mScaleB", (1,), "float32"),
            Operand("mD", (m, n), role="out"),
        )
        return Problem(f"M = {m}, N = {n}, K = {k}", arguments)

    return Contract(
        entry="gemm",
        problems=(problem((72, 200, 272), "float8_e5m2"),),
        outputs=lambda a, b, first, second: {"mD": first * second * a.times_transposed(b)},
    )


def tile_ops() -> Contract:
    return gemm(gemm_problem((136, 104, 264)), entry="cutecamp_kernels.tiles.one_buffer:gemm")


def tile_gemm() -> Contract:
    return gemm(gemm_problem((136, 520, 136)), gemm_problem((264, 128, 8), "bfloat16"))


def head_norm() -> Contract:
    def outputs(a: Terms, b: Terms) -> dict[str, Terms]:
        y = a.times_transposed(b)
        heads = y.reshape(y.shape[0], -1, _HEAD)
        scale = ((heads * heads).row_means() + _EPSILON).apply("sqrt").apply("inverse")
        return {"mD": (heads * scale).reshape(*y.shape)}

    return Contract(entry="head_norm", problems=(gemm_problem((72, 384, 8)),), outputs=outputs)
