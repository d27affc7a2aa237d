"""What the rehearsal is told of day 2's kernels."""

import numpy as np

from cutecamp.checks.contracts import gemm, gemm_problem
from cutecamp.checks.operands import Array, Operand
from cutecamp.rehearsal.contract import Contract, Problem
from cutecamp.rehearsal.terms import ZERO, Terms


def ampere_gemm() -> Contract:
    return gemm(gemm_problem((72, 40, 328)), gemm_problem((131, 264, 72), "bfloat16"))


def hopper_gemm() -> Contract:
    return gemm(gemm_problem((72, 40, 200)), gemm_problem((136, 264, 72), "bfloat16", False))


def copy() -> Contract:
    shape = (70, 264)
    matrices = Operand("mSrc", shape), Operand("mDst", shape, role="out")
    return Contract(
        entry="copy",
        problems=(Problem("a matrix of 70 × 264", matrices),),
        outputs=lambda source: {"mDst": source},
    )


def stack() -> Contract:
    table = np.array([(0, 70, 136, 144), (10_400, 5, 72, 80), (11_200, 66, 8, 16)])
    shape = (len(table), 70, 136)

    def outputs(pool: Terms, table: Array) -> dict[str, Terms]:
        batch = np.full(shape, ZERO)
        for matrix, (start, rows, columns, stride) in zip(batch, table, strict=True):
            places = start + stride * np.arange(rows)[:, None] + np.arange(columns)
            matrix[:rows, :columns] = pool.cells[places]
        return {"mBatch": Terms(batch)}

    arguments = (
        Operand("mPool", (12_288,)),
        Operand("mTable", table.shape, "int32", values=table),
        Operand("mBatch", shape, role="out"),
        Operand("mMaps", (2, 32), "int32", "inout"),
    )
    problem = Problem("three matrices and two blocks", arguments)
    return Contract(entry="stack", problems=(problem,), outputs=outputs, scratch=("mMaps",))
