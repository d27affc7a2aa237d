"""Random nested layouts, and tilers that are admissible for them by construction.

Write a layout's index as digits, one for each prime factor of its sizes. A leaf that counts
through a run of neighbouring digits always meets the divisibility conditions, and leaves that
share no digit never carry into each other.
"""

import math
from collections.abc import Sequence

from numpy.random import Generator

from cutecamp_tools.layouts import IntTuple, Layout, concatenate, flatten, leaves

Leaf = tuple[int, int]

SIZES = (1, 2, 2, 3, 4, 4, 6)


def any_layout(rng: Generator, most_leaves: int = 4) -> Layout:
    """With size-1 modes, zero strides and neighbours that would merge, each often."""
    found: list[Leaf] = []
    for _ in range(rng.integers(1, most_leaves + 1)):
        following = math.prod(found[-1]) if found else 1
        stride = rng.choice([0, following, int(rng.integers(1, 20))], p=[0.1, 0.3, 0.6])
        found.append((int(rng.choice(SIZES)), int(stride)))
    return nest(rng, found)


def any_coordinate(rng: Generator, shape: IntTuple) -> IntTuple:
    if isinstance(shape, tuple) and rng.random() < 0.6:
        return tuple(any_coordinate(rng, mode) for mode in shape)
    return int(rng.integers(math.prod(flatten(shape))))


def digits_of(rng: Generator, layout: Layout) -> list[int]:
    digits: list[int] = []
    for size, _ in leaves(layout):
        primes = [p for p in (2, 3) for power in (p, p * p) if size % power == 0]
        digits += map(int, rng.permutation(primes))
    return digits


def choose(rng: Generator, digits: Sequence[int]) -> tuple[list[Leaf], list[int]]:
    """Leaves over some runs of the digits, in any order, and the digits that they leave."""
    chosen: list[Leaf] = []
    left: list[int] = []
    start = 0
    while start < len(digits):
        run = digits[start : start + int(rng.integers(1, 4))]
        if rng.random() < 0.6:
            chosen.append((math.prod(run), math.prod(digits[:start])))
        else:
            left += run
        start += len(run)
    if not chosen or rng.random() < 0.15:
        chosen.append((1, int(rng.integers(2))))
    return [chosen[i] for i in rng.permutation(len(chosen))], left


def tiler_for(rng: Generator, layout: Layout, zero_strides: bool = False) -> Layout:
    chosen, _ = choose(rng, digits_of(rng, layout))
    if zero_strides and rng.random() < 0.2:
        chosen.insert(int(rng.integers(len(chosen) + 1)), (int(rng.integers(2, 4)), 0))
    return nest(rng, chosen)


def by_mode(rng: Generator, zero_strides: bool = False) -> tuple[Layout, tuple[Layout, ...]]:
    """A layout of two or three modes, and a tiler for each."""
    rank = int(rng.choice([2, 2, 3]))
    parts = [any_layout(rng, 4 // rank) for _ in range(rank)]
    return concatenate(*parts), tuple(tiler_for(rng, part, zero_strides) for part in parts)


def nest(rng: Generator, found: Sequence[Leaf], rank: int | None = None) -> Layout:
    """These leaves in this order, bracketed at random. Leaves of size 1 make up a given rank."""
    found = [*found, *[(1, 0)] * ((rank or 0) - len(found))]
    if len(found) == 1:
        return Layout(*found[0])
    rank = rank or int(rng.integers(2, len(found) + 1))
    cuts = sorted(rng.choice(range(1, len(found)), rank - 1, replace=False))
    spans = zip([0, *cuts], [*cuts, len(found)], strict=True)
    return concatenate(*(nest(rng, found[start:end]) for start, end in spans))
