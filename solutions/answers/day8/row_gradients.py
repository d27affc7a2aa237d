"""Lab 8.1: the gradients of RMSNorm and of cross-entropy, in NumPy."""

from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]


def rms_norm_gradients(dy: Array, x: Array, weight: Array, eps: float) -> tuple[Array, Array]:
    """dx and dweight."""
    # About 5 lines.
    ### BEGIN SOLUTION
    r = 1 / np.sqrt(np.mean(x * x, axis=1, keepdims=True) + eps)
    unit, pull = x * r, dy * weight
    along = np.mean(pull * unit, axis=1, keepdims=True)
    return r * (pull - unit * along), np.sum(dy * unit, axis=0)
    ### END SOLUTION


def cross_entropy_gradient(logits: Array, target: Array) -> Array:
    """Of the mean loss over the rows that count, with respect to the logits."""
    # About 6 lines.
    ### BEGIN SOLUTION
    weights = np.exp(logits - logits.max(axis=1, keepdims=True))
    softmax = weights / weights.sum(axis=1, keepdims=True)
    is_target = np.arange(logits.shape[1]) == target[:, None]
    counts = target >= 0
    gradient: Array = (softmax - is_target) * counts[:, None] / counts.sum()
    return gradient
    ### END SOLUTION
