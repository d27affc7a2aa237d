"""Lab 8.2: the result of one split of the keys, and the splits put together."""

import math

Partial = tuple[list[float], float]
"""(out, log_sum): one query's attention over some of the keys, as if there were no others, and the
log of the sum of exp(score) over those keys."""


def partial_result(maximum: float, total: float, acc: list[float]) -> Partial:
    """From the state in which an online softmax ends a split. With no key, `total` is 0."""
    # About 3 lines.
    ### BEGIN SOLUTION
    if total == 0:
        return [0.0] * len(acc), -math.inf
    return [x / total for x in acc], maximum + math.log(total)
    ### END SOLUTION


def merge(partials: list[Partial]) -> Partial:
    """The result over all the keys, from the results of one or more splits of them."""
    # About 9 lines.
    ### BEGIN SOLUTION
    largest = max(log_sum for _, log_sum in partials)
    total, acc = 0.0, [0.0] * len(partials[0][0])
    for out, log_sum in partials:
        if log_sum > -math.inf:  # An empty split's `out` may be NaN, and 0 × NaN is NaN.
            weight = math.exp(log_sum - largest)
            total += weight
            acc = [old + weight * x for old, x in zip(acc, out, strict=True)]
    return partial_result(largest, total, acc)
    ### END SOLUTION
