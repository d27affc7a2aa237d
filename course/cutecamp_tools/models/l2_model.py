"""A model of what a tile order costs in reads from device memory.

It is a model: a cache that evicts the least recently used, and workers that move through K in
perfect step. The `tile-orders` study compares it with Nsight Compute's counters.
"""

from collections import OrderedDict
from collections.abc import Iterator, Sequence

PATCH = 256
"""Rows and columns of D that a 2 × 1 cluster of 128 × 256 tiles computes at a time."""
WORKERS = 66
L2_BYTES = 50 * 2**20
USABLE_BYTES = L2_BYTES // 2
"""An H100's L2 has two halves, and data that SMs on both sides read is held in both."""
_SLICES = 16
"""K is taken in this many steps, which is fine enough and keeps the model quick."""


def dram_bytes(
    order: Sequence[tuple[int, int]], k: int, workers: int = WORKERS, capacity: int = USABLE_BYTES
) -> int:
    """Bytes of 16-bit A and B that miss the cache, if patches are computed in this order."""
    if min(k, workers, capacity) < 1:
        raise ValueError("k, workers and capacity must be positive")
    cache: OrderedDict[tuple[str, int, int], int] = OrderedDict()
    held = missed = 0
    for line, size in _accesses(order, k, workers):
        if line in cache:
            cache.move_to_end(line)
            continue
        cache[line] = size
        held += size
        missed += size * (line[0] != "D")
        while held > capacity:
            held -= cache.popitem(last=False)[1]
    return missed


def _accesses(
    order: Sequence[tuple[int, int]], k: int, workers: int
) -> Iterator[tuple[tuple[str, int, int], int]]:
    size = PATCH * k * 2 // _SLICES
    for first in range(0, len(order), workers):
        wave = order[first : first + workers]
        for step in range(_SLICES):
            for row, column in wave:
                yield ("A", row, step), size
                yield ("B", column, step), size
        for row, column in wave:  # Stores are not reads, but they take room.
            yield ("D", row, column), PATCH * PATCH * 2
