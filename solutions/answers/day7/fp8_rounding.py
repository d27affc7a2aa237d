"""Lab 7.2: rounding to an 8-bit float, by arithmetic."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

# For each format: bits of fraction, the exponent of the smallest normal number, the largest number.
FORMATS = {"e4m3": (3, -6, 448.0), "e5m2": (2, -14, 57344.0)}


def spacing(x: Array, name: str) -> Array:
    """The gap between neighbouring FP8 numbers in the binade of each |x|."""
    fraction_bits, lowest, _ = FORMATS[name]
    # About 3 lines.
    ### BEGIN SOLUTION
    # Subnormals, and zero, are spaced like the lowest normal binade.
    _, exponent = np.frexp(np.maximum(np.abs(x), 2.0**lowest))
    return np.asarray(np.ldexp(1.0, exponent - 1 - fraction_bits))
    ### END SOLUTION


def to_fp8(x: Array, name: str) -> Array:
    """The nearest FP8 number to each x. Ties go to even, and what is too large saturates."""
    *_, largest = FORMATS[name]
    # About 3 lines.
    ### BEGIN SOLUTION
    x = np.clip(x, -largest, largest)
    gap = spacing(x, name)
    return np.asarray(np.rint(x / gap) * gap)
    ### END SOLUTION
