"""A layout is a function from coordinates to offsets."""

from typing import Any


def flatten(nest: Any) -> tuple[int, ...]:
    """The integers of a nested tuple, from left to right. A bare integer gives a tuple of one."""
    # About 3 lines.
    ### BEGIN SOLUTION
    if isinstance(nest, int):
        return (nest,)
    return tuple(number for item in nest for number in flatten(item))
    ### END SOLUTION


def offset(shape: Any, stride: Any, coordinate: Any) -> int:
    """Where the layout `shape:stride` puts this coordinate."""
    # The coordinate is a tuple, with an entry for each mode, or one integer. About 7 lines.
    ### BEGIN SOLUTION
    if isinstance(coordinate, tuple):
        return sum(map(offset, shape, stride, coordinate))
    total = 0
    for extent, step in zip(flatten(shape), flatten(stride), strict=True):
        total += coordinate % extent * step
        coordinate //= extent
    return total
    ### END SOLUTION
