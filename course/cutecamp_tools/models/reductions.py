"""A reduction followed value by value, and the steps by which lesson 8.1 speeds up RMSNorm."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

NORM_STEPS: dict[str, tuple[int, int, int, bool]] = {
    "a thread for each row": (1, 1, 1, False),
    "a warp for each row": (32, 1, 1, False),
    "128-bit accesses": (32, 1, 8, False),
    "four loads in flight": (32, 4, 8, False),
    "a block, and one pass": (128, 4, 8, True),
}
"""The fields of a `RowConfig`, for rows of 4,096."""


class Level(NamedTuple):
    way: str
    """How the values travel: "registers", "shuffle", "shared" or "cluster"."""
    sources: list[list[int]]
    """For each thread, the threads whose values it adds up."""
    values: NDArray[np.int64]


def tree(held: NDArray[np.int64], lanes: int, warps: int) -> list[Level]:
    """Sum a row of which each thread holds `held[thread]`. Several blocks form a cluster."""
    threads = range(len(held))
    levels = [Level("registers", [[] for _ in threads], held.sum(axis=1))]

    def gather(way: str, sources: list[list[int]]) -> None:
        values = np.array([levels[-1].values[some].sum() for some in sources])
        levels.append(Level(way, sources, values))

    for bit in reversed(range(lanes.bit_length() - 1)):
        gather("shuffle", [[t, t ^ 1 << bit] for t in threads])
    for way, part, whole in (
        ("shared", lanes, lanes * warps),
        ("cluster", lanes * warps, len(held)),
    ):
        if whole > part:  # The first thread of each part publishes its sum.
            gather(way, [list(range(t - t % whole, t - t % whole + whole, part)) for t in threads])
    return levels
