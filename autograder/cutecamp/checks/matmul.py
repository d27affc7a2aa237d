"""What every matrix-multiplication exercise shares: the reference and its tolerance."""

import numpy as np

from cutecamp.checks.compare import Expected
from cutecamp.checks.operands import Array

_FLOAT64_UP_TO = 2**31
"""Multiplications. Past this the reference sums in FP32, still far finer than a 16-bit output."""


def product(a: Array, b: Array) -> Expected:
    """a·b, with room for an FP32 accumulator that truncates, as a tensor core's does.

    The slack is 2⁻¹³ of a typical element. An FP16 accumulator errs by 2⁻¹¹ of one at each step.
    """
    k = a.shape[1]
    precision = np.float64 if a.size * b.shape[1] <= _FLOAT64_UP_TO else np.float32
    a, b = a.astype(precision, copy=False), b.astype(precision, copy=False)
    typical = float(np.sqrt(k * np.mean(a * a) * np.mean(b * b)))

    def explain(got: Array, index: tuple[int, ...]) -> str | None:
        """Is the start of this row a sum over only part of K?"""
        row, column = index
        columns = slice(column, column + 8)
        partial = np.cumsum(a[row, :, None] * b[:, columns], axis=0)
        for edge in range(16, k, 16):
            for kept, sums in (
                ("first", partial[edge - 1]),
                ("last", partial[-1] - partial[edge - 1]),
            ):
                if np.allclose(got[row, columns], sums, rtol=2**-7, atol=typical / 500):
                    return _PARTIAL_SUMS[kept].format(edge=edge, last=k - 1)
        return None

    return Expected(a @ b, typical * 2**-13 * max(1, k / 4096), explain)


_PARTIAL_SUMS = {
    "first": "the sum stops at k = {edge}, and the K blocks from there to {last} are missing. "
    "Round the number of K blocks up, and mask the last.",
    "last": "only k = {edge} to {last} is in the sum. Does each K block overwrite the accumulator "
    "instead of adding to it?",
}
