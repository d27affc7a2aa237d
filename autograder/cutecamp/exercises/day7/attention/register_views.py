"""The check of other views of a WGMMA accumulator's registers, against the PTX manual's layouts."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.random import Generator

from cutecamp.checks.operands import Array
from cutecamp.core.attempt import Attempt
from cutecamp.core.exercise import Check, Kind
from cutecamp.errors import Failure
from cutecamp.worker.references import in_worker

with in_worker():
    from cutecamp.exercises.day7.attention import view_tasks

_MODES = {"as_rows": "(row, column)", "as_operand_a": "(value, band, k16)"}


@dataclass(frozen=True, kw_only=True)
class ViewCheck(Check):
    kind: ClassVar[Kind] = "correct"

    def run(self, attempt: Attempt) -> str:
        cases = list(_cases(attempt.rng))
        with attempt.session() as session:
            for function, rows, columns, hint in cases:
                shape = ((2, 2, columns // 8), rows // 64, 1)
                stride = ((1, 2, 4), columns // 2 if rows > 64 else 0, 0)
                call = f"{function}({shape}:{stride})".replace(" ", "")
                try:
                    got = session.call(
                        view_tasks.tabulate, function=function, shape=shape, stride=stride
                    )
                except Failure as failure:
                    raise Failure(f"In `{call}`:\n{failure}") from None
                if found := _difference(np.asarray(got), _right(function, rows, columns)):
                    raise Failure(f"In `{call}`, {_MODES[function]} {found}\n{hint}")
        return f"In all {len(cases)} cases, every register is in its place."


def _cases(rng: Generator) -> Iterator[tuple[str, int, int, str]]:
    width = 16 * int(rng.integers(3, 12))
    yield "as_rows", 64, 16, "Only `half` and the band move down. The others move across."
    yield "as_rows", 128, 16, "The second band's two rows come after the first band's."
    yield "as_rows", 64, width, "Take every size from `acc`."
    yield "as_operand_a", 64, 16, "One WGMMA takes 16 columns: 8 values of each thread."
    yield "as_operand_a", 64, 32, "Each `k16` takes two groups of 8 columns."
    yield "as_operand_a", 128, 32, "A reshape is not enough: keep the band's own stride."
    yield "as_operand_a", 128, width, "Take every size and stride from `acc`."


def _right(function: str, rows: int, columns: int) -> Array:
    """The register at each index of the view, found from where thread 0's values lie."""
    places = [(i // 2 % 2 * 8, i // 4 * 8 + i % 2) for i in range(columns // 2)]
    held = [(top + row, column) for top in range(0, rows, 64) for row, column in places]
    if function == "as_rows":
        down, across = (sorted(set(axis)) for axis in zip(*held, strict=True))
        return np.array([[held.index((row, column)) for column in across] for row in down])
    return np.array(
        [
            [
                [held.index((top + row, left + column)) for left in range(0, columns, 16)]
                for top in range(0, rows, 64)
            ]
            for row, column in places[:8]
        ]
    )


def _difference(got: Array, right: Array) -> str | None:
    if got.shape != right.shape:
        return f"has the sizes {got.shape}, and should have {right.shape}."
    for index in map(tuple, np.argwhere(got != right).tolist()):
        return f"= {index} is register {got[index]}, and should be register {right[index]}."
    return None
