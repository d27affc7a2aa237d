"""The check of SwiGLU within a thread's registers."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from cutecamp.checks.function import Example, FunctionCheck
from cutecamp.checks.operands import Array
from cutecamp.core.attempt import Attempt
from cutecamp.errors import Failure
from cutecamp.exercises.day8.lookalikes import nearest
from cutecamp.exercises.day8.whole_model import gating
from cutecamp.worker.references import in_worker

with in_worker():
    from cutecamp.exercises.day8.whole_model import register_tasks

TILES = (
    (16, 8, "The first 4 values are the gate's, and the next 4 are their partners."),
    (256, 128, "A thread has 4 values in every 8 columns, so a group is `group // 2` values."),
    (64, 8, "The groups alternate, so the partner is not half an accumulator away."),
    (192, 32, "The results must keep their order: by group, and within each group as they were."),
)
"""The accumulator's width, the group, and a hint."""


def sources(rng: Generator) -> Iterator[Example]:
    fixed = [(3, 8), (8, 8), (15, 8), (16, 8), (29, 8), (128, 128), (300, 128), (511, 128)]
    for column, group in (*fixed, *((int(rng.integers(2000)), group) for group in (16, 64))):
        order = np.arange(2048).reshape(-1, 1, group).repeat(2, axis=1).ravel()
        expected = ("gate", "up")[column // group % 2], int(order[column])
        hint = "A group of the gate's rows comes first, then the same rows of `up`, and so on."
        yield Example("source", (column, group), expected, hint)


def _owners(width: int) -> tuple[Array, Array]:
    """The row and the column of each (thread, value) of a WGMMA accumulator."""
    thread, value = np.indices((128, width // 2))
    rows = thread // 32 * 16 + thread % 32 // 4 + value // 2 % 2 * 8
    return rows, value // 4 * 8 + thread % 4 * 2 + value % 2


@dataclass(frozen=True, kw_only=True)
class RegistersCheck(FunctionCheck):
    def run(self, attempt: Attempt) -> str:
        said = super().run(attempt)
        with attempt.session() as session:
            for width, group, hint in TILES:
                label = f"An accumulator {width} wide, in groups of {group}"
                attempt.progress(label)
                gates, ups = 2 * attempt.rng.standard_normal((2, 64, width // 2), np.float32)
                wide = np.stack([x.reshape(64, -1, group) for x in (gates, ups)], axis=2)
                held = wide.reshape(64, width)[_owners(width)]
                try:
                    got = session.call(register_tasks.gate_each_thread, held=held, group=group)
                    _judge(got, gates, ups, hint)
                except Failure as failure:
                    raise Failure(f"{label}.\n{failure}") from None
        return f"{said} So are {len(TILES)} accumulators, in the DSL's host mode."


def _judge(got: Array, gates: Array, ups: Array, hint: str) -> None:
    rows, columns = _owners(gates.shape[1])
    g, u = gates[rows, columns], ups[rows, columns]
    right = gating.silu(g) * u
    if np.shape(got) != right.shape:
        raise Failure("The answer's process sent back no outputs.")
    if len(wrong := np.argwhere(~(np.abs(got - right) <= 2.0**-10 * np.abs(g * u) + 1e-6))):
        at = thread, value = tuple(map(int, wrong[0]))
        cause = nearest(right, lambda: gating.wrong_gatings(g, u))(got, at)
        raise Failure(
            f"Value {value} of thread {thread} is row {rows[at]}, column {columns[at]} of the "
            f"result. It is {got[at]:.4g}, and should be silu({g[at]:.4g}) × {u[at]:.4g} = "
            f"{right[at]:.4g}.\n{f'Likely cause: {cause}' if cause else hint}"
        )
