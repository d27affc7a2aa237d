"""What the rehearsal is told of day 1's kernels."""

from cutecamp.checks import contracts
from cutecamp.checks.operands import Operand
from cutecamp.rehearsal.contract import Contract, Problem


def _matrix(name: str, shape: tuple[int, int], dtype: str, is_output: bool = False) -> Operand:
    """With gaps between its rows, so that an access past a row's end is outside it."""
    return Operand(name, shape, dtype, "out" if is_output else "in", (shape[1] + 64, 1))


def add() -> Contract:
    def problem(*shape: int) -> Problem:
        m, n = shape
        matrices = (_matrix(name, (m, n), "float16", name == "mC") for name in ("mA", "mB", "mC"))
        return Problem(f"M = {m}, N = {n}", tuple(matrices))

    return Contract(
        entry="add",
        problems=(problem(37, 136), problem(1, 8), problem(3, 1368)),
        outputs=lambda a, b: {"mC": a + b},
    )


def transpose() -> Contract:
    def problem(m: int, n: int) -> Problem:
        a, b = _matrix("mA", (m, n), "float32"), _matrix("mB", (n, m), "float32", is_output=True)
        return Problem(f"M = {m}, N = {n}", (a, b))

    return Contract(
        entry="transpose",
        problems=(problem(128, 192), problem(150, 70)),
        outputs=lambda a: {"mB": a.transposed()},
    )


def warp_matmul() -> Contract:
    problems = contracts.gemm_problem((32, 24, 80)), contracts.gemm_problem((16, 8, 16), "bfloat16")
    return contracts.gemm(*problems, entry="warp_matmul")
