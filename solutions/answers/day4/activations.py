"""Functions for `Compute`. Each maps an FP32 fragment to another."""

import math

import cutlass.cute as cute
from cutlass.cute import TensorSSA


def relu(x: TensorSSA) -> TensorSSA:
    # max(x, 0). A NaN stays a NaN. 1 line.
    ### BEGIN SOLUTION
    return cute.math.max(x, cute.zeros_like(x), propagate_nan=True)
    ### END SOLUTION


def gelu_tanh(x: TensorSSA) -> TensorSSA:
    # x/2 · (1 + tanh(√(2/π) · (x + 0.044715·x³))). About 3 lines.
    ### BEGIN SOLUTION
    slope = math.sqrt(2 / math.pi)
    half = 0.5 * x
    return half + half * cute.math.tanh(x * (slope + slope * 0.044715 * (x * x)), fastmath=True)
    ### END SOLUTION


def silu(x: TensorSSA) -> TensorSSA:
    # x · sigmoid(x), finite for every finite x. About 2 lines.
    ### BEGIN SOLUTION
    half = 0.5 * x  # sigmoid(x) = (1 + tanh(x/2)) / 2: one special function instead of two.
    return half + half * cute.math.tanh(half, fastmath=True)
    ### END SOLUTION
