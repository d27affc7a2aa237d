"""What the rehearsal is told of day 6's kernels."""

from dataclasses import replace
from typing import Any

import numpy as np

from cutecamp.checks.contracts import Size, gemm, gemm_problem
from cutecamp.checks.operands import Array, Operand
from cutecamp.rehearsal.contract import Contract, Problem
from cutecamp.rehearsal.terms import Terms

_SLOT, _CONSUMERS = 128 * 256, 2
_SCALED = {"FIX_UP_COST": 1, "_VECTOR": 8}
"""A few K blocks are worth splitting, and a partial sum is saved in fewer pieces."""


def persistent() -> Contract:
    """One cluster takes three tiles of three K blocks, so no tile begins at the same stage."""
    return gemm(gemm_problem((72, 520, 136)), gemm_problem((264, 8, 8), sms=4))


def ping_pong() -> Contract:
    """Five tiles, for the turns' parities repeat after four. Then three that nothing holds back."""
    return gemm(gemm_problem((136, 776, 72)), gemm_problem((8, 392, 8)))


def _workspace(blocks: int) -> tuple[Operand, Operand]:
    counters = np.zeros(blocks * _CONSUMERS, np.int64)
    return (
        Operand("mPartials", (2 * blocks * _SLOT,), "float32", "inout"),
        Operand("mCounters", counters.shape, "int32", "inout", values=counters),
    )


def stream_k() -> Contract:
    """A whole tile beside one that workers 1 and 2 share, and then a tile with three peers."""

    def problem(size: Size, blocks: int, either_order: bool = False) -> Problem:
        plain = gemm_problem(size)
        label, arguments = f"{plain.label}, {blocks} blocks", plain.arguments + _workspace(blocks)
        return replace(plain, label=label, arguments=arguments, either_order=either_order)

    def outputs(a: Terms, b: Terms, counters: Array) -> dict[str, Any]:
        return {"mD": a.times_transposed(b), "mCounters": counters}

    return Contract(
        entry="gemm",
        problems=(
            problem((8, 264, 72), 6),
            problem((72, 72, 136), 6, either_order=True),
        ),
        outputs=outputs,
        scratch=("mPartials",),
        constants=_SCALED,
    )


def batched() -> Contract:
    def problem(batches: int, m: int, n: int, k: int) -> Problem:
        shapes = {"mA": (m, k), "mB": (n, k), "mBias": (n,), "mD": (m, n)}
        tensors = (
            Operand(name, (batches, *shape), role="out" if name == "mD" else "in")
            for name, shape in shapes.items()
        )
        return Problem(f"L = {batches}, M = {m}, N = {n}, K = {k}", (*tensors, *_workspace(2)))

    def outputs(a: Terms, b: Terms, bias: Terms, counters: Array) -> dict[str, Any]:
        d = (a.times_transposed(b) + bias[:, None]).apply("max", 0.0)
        return {"mD": d, "mCounters": counters}

    return Contract(
        entry="gemm",
        problems=(problem(2, 72, 8, 8), problem(1, 136, 264, 8)),
        outputs=outputs,
        scratch=("mPartials",),
    )
