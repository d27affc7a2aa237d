"""What the rehearsal is told of day 5's kernels."""

from cutecamp.checks.contracts import LAPS, gemm, gemm_problem
from cutecamp.checks.operands import Operand
from cutecamp.rehearsal.contract import Contract, Problem


def one_tile_a_block() -> Contract:
    return gemm(gemm_problem(LAPS), gemm_problem((264, 264, 8), "bfloat16", k_major=False))


def center() -> Contract:
    shape = (1, 2200)
    matrices = Operand("mX", shape, "float32"), Operand("mY", shape, "float32", "out")
    return Contract(
        entry="center",
        problems=(Problem("one row of 2,200", matrices),),
        outputs=lambda x: {"mY": x - x.row_means()},
    )
