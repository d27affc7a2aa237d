"""What the rehearsal is told of the cluster's reduction. Day 5's GEMMs share `checks.contracts`."""

from cutecamp.checks.operands import Operand
from cutecamp.rehearsal.contract import Contract, Problem


def center() -> Contract:
    shape = (1, 2200)
    matrices = Operand("mX", shape, "float32"), Operand("mY", shape, "float32", "out")
    return Contract(
        entry="center",
        problems=(Problem("one row of 2,200", matrices),),
        outputs=lambda x: {"mY": x - x.row_means()},
    )
