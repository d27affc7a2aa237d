"""Lab 7.1: one query's attention, a block of keys at a time."""

import math

State = tuple[float, float, list[float]]
"""(maximum, total, acc): the largest score so far, the sum of the weights, and the sum of the
weighted values. A key's weight is exp(score - maximum)."""


def empty(width: int) -> State:
    """Before any key. `width` is the length of a value."""
    return -math.inf, 0.0, [0.0] * width


def absorb(state: State, scores: list[float], values: list[list[float]]) -> State:
    """The state after one more block. Key j has `scores[j]` and `values[j]`."""
    # About 9 lines.
    ### BEGIN SOLUTION
    maximum, total, acc = state
    new = max(maximum, *scores)
    if new == -math.inf:  # Nothing is visible yet, and -∞ - -∞ is NaN.
        return state
    factor = math.exp(maximum - new)
    weights = [math.exp(score - new) for score in scores]
    acc = [factor * old for old in acc]
    for weight, value in zip(weights, values, strict=True):
        acc = [old + weight * x for old, x in zip(acc, value, strict=True)]
    return new, factor * total + sum(weights), acc
    ### END SOLUTION


def merge(first: State, second: State) -> State:
    """The state of two sets of keys together, from the state of each."""
    # About 7 lines.
    ### BEGIN SOLUTION
    maximum = max(first[0], second[0])
    if maximum == -math.inf:
        return first
    a, b = math.exp(first[0] - maximum), math.exp(second[0] - maximum)
    acc = [a * x + b * y for x, y in zip(first[2], second[2], strict=True)]
    return maximum, a * first[1] + b * second[1], acc
    ### END SOLUTION


def finish(state: State) -> list[float]:
    """The query's row of the output: zeros, if it saw no key."""
    # About 2 lines.
    ### BEGIN SOLUTION
    _, total, acc = state
    return [x / total if total else 0.0 for x in acc]
    ### END SOLUTION
