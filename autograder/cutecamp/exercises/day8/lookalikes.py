"""Naming a mistake by the result that it gives."""

from collections.abc import Callable, Mapping

import numpy as np

from cutecamp.checks.operands import Array

Mistakes = Callable[[], Mapping[str, Array]]
"""Each explanation, with the whole output that such an answer has. Called only on a failure."""


def nearest(right: Array, mistakes: Mistakes) -> Callable[[Array, tuple[int, ...]], str | None]:
    """An `Expected.explain`: the mistake that is far nearer to the output than the right result."""

    def explain(got: Array, _: tuple[int, ...]) -> str | None:
        errors = {why: float(np.linalg.norm(got - wrong)) for why, wrong in mistakes().items()}
        # An output of zeros is near any small mistake, and is none of them.
        limit = 0.1 * min(float(np.linalg.norm(got - right)), float(np.linalg.norm(got)))
        close = [why for why, error in errors.items() if error < limit]
        return min(close, key=errors.__getitem__, default=None)

    return explain
