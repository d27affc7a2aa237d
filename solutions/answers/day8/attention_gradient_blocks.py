"""Lab 8.3: what one block of queries and one block of keys add to the three gradients."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def block_weights(q: Array, k: Array, log_sums: Array, visible: Array, scale: float) -> Array:
    """This block of P, (queries, keys), exactly as the softmax of each whole row has it."""
    # About 2 lines.
    ### BEGIN SOLUTION
    exponents = np.where(visible, q @ k.T * scale - log_sums[:, None], -np.inf)
    return np.asarray(np.exp(exponents))
    ### END SOLUTION


def row_means(out: Array, d_out: Array) -> Array:
    """For each query, the mean of its row of dP, weighted by its row of P."""
    # 1 line.
    ### BEGIN SOLUTION
    return np.asarray((out * d_out).sum(axis=1))
    ### END SOLUTION


def block_gradients(
    q: Array, k: Array, v: Array, d_out: Array, weights: Array, means: Array, scale: float
) -> tuple[Array, Array, Array]:
    """What this block adds to its queries' rows of dQ, and to its keys' rows of dK and dV."""
    # Four products. About 4 lines.
    ### BEGIN SOLUTION
    d_weights = d_out @ v.T
    d_scores = weights * (d_weights - means[:, None])
    return d_scores @ k * scale, d_scores.T @ q * scale, weights.T @ d_out
    ### END SOLUTION
