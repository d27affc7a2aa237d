"""What the rehearsal is told of day 0's kernel."""

from cutecamp.checks.operands import Operand
from cutecamp.rehearsal.contract import Contract, Problem


def axpy() -> Contract:
    def problem(length: int) -> Problem:
        x, y = (Operand(name, (length,), "float32") for name in "xy")
        out = Operand("out", (length,), "float32", "out")
        return Problem(f"a length of {length:,}", ("alpha", x, y, out))

    return Contract(
        entry="axpy",
        problems=(problem(1100), problem(1025), problem(1)),
        outputs=lambda alpha, x, y: {"out": alpha * x + y},
    )
