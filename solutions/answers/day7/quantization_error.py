"""Lab 7.2: a scale for each block of a matrix, the error that is left, and the scaled product."""

import numpy as np
from numpy.typing import NDArray

from cutecamp_tools.fp8_model import nearest

Array = NDArray[np.float64]

LARGEST = 448.0


def quantize(x: Array, block: tuple[int, int]) -> tuple[Array, Array]:
    """E4M3 values `q` of the shape of x, and a scale for each block: x ≈ q × its block's scale."""
    # About 8 lines.
    ### BEGIN SOLUTION
    height, width = block
    q, scales = np.empty(x.shape), np.empty((-(-x.shape[0] // height), -(-x.shape[1] // width)))
    for i, j in np.ndindex(scales.shape):
        part = np.s_[i * height : (i + 1) * height, j * width : (j + 1) * width]
        amax = np.abs(x[part]).max()
        scales[i, j] = amax / LARGEST if amax else 1.0
        q[part] = nearest(x[part] / scales[i, j])
    return q, scales
    ### END SOLUTION


def row_errors(x: Array, block: tuple[int, int]) -> Array:
    """For each row, ‖what quantizing changed‖ / ‖the row‖. A row of zeros has an error of 0."""
    # About 5 lines.
    ### BEGIN SOLUTION
    q, scales = quantize(x, block)
    rows, columns = np.indices(x.shape)
    restored = q * scales[rows // block[0], columns // block[1]]
    sizes = np.linalg.norm(x, axis=1)
    return np.asarray(np.linalg.norm(restored - x, axis=1) / np.where(sizes > 0, sizes, 1))
    ### END SOLUTION


def scaled_product(partials: Array, scales_a: Array, scales_b: Array, height_b: int) -> Array:
    """A·Bᵀ from `partials[j]`, the (M, N) product of the two matrices' `q` over K block j.

    A has a scale for each row and K block, and B one for each `height_b` rows and K block.
    """
    # About 5 lines.
    ### BEGIN SOLUTION
    total = np.zeros(partials.shape[1:])
    owner = np.arange(partials.shape[2]) // height_b
    for j, partial in enumerate(partials):
        total += scales_a[:, j, None] * scales_b[owner, j] * partial
    return total
    ### END SOLUTION
