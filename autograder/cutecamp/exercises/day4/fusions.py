"""What day 4's GPU exercises share: their cases, and references that name common mistakes."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from cutecamp.checks.compare import Expected
from cutecamp.checks.matmul import product
from cutecamp.checks.operands import Array, Case, Operand

Size = tuple[int, int, int]
MakeCase = Callable[..., Case]
"""From a label, a size and a suspect, and optionally `dtype`."""
TIMED_SIZE = (8192, 8192, 1024)


def case_of(
    label: str, size: Size, suspect: str, dtype: str, shapes: Mapping[str, str | Operand | float]
) -> Case:
    """A and B come first in `shapes`, and D last. "NK" stands for an input of shape (N, K)."""
    sizes = dict(zip("MNK", size, strict=True))
    arguments: list[Any] = [
        Operand(name, tuple(sizes[x] for x in shape), dtype, alignment=16)
        if isinstance(shape, str)
        else shape
        for name, shape in shapes.items()
    ]
    last = max(i for i, item in enumerate(arguments) if isinstance(item, Operand))
    arguments[last] = replace(arguments[last], role="out")
    m, n, k = size
    return Case(f"{label} (M = {m}, N = {n}, K = {k})", tuple(arguments), suspect)


def usual_cases(
    make: MakeCase, rng: np.random.Generator, on_gpu: bool, first_suspect: str
) -> Iterator[Case]:
    m, n = (8 * (2 * int(half) + 1) for half in rng.integers(9, 20, 2))
    yield make("one tile", (128, 256, 8), first_suspect)
    yield make("ragged", (m + 3, n + 128, 72), "a load or a store passes the matrix's edge.")
    yield make("one row", (1, 8, 8), "a load or a store passes the matrix's edge.")
    if on_gpu:
        yield make("many waves", (2400 + m, 2400 + n, 72), "something outlives its tile.")


def expect(
    a: Array,
    b: Array,
    formula: Callable[[Array], Array],
    gain: Array | float = 1.2,
    mistakes: Mapping[str, Callable[[Array], Array]] | None = None,
) -> Expected:
    """`formula` of a·bᵀ. `gain` bounds how much it magnifies an error in the product."""
    plain = product(a, b.T)
    assert plain.slack is not None

    def explain(got: Array, index: tuple[int, ...]) -> str | None:
        for why, wrong in (mistakes or {}).items():
            if np.allclose(got[index[0]], wrong(plain.values)[index[0]], rtol=2**-7, atol=0.01):
                return why
        return None

    return Expected(formula(plain.values), gain * plain.slack + 2**-14, explain)
