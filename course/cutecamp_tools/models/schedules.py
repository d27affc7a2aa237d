"""What a scheduler did, as plain Python values. `cutecamp_tools.compilers.walks` makes them."""

from collections import defaultdict
from typing import NamedTuple


class Visit(NamedTuple):
    """Block (x, y, z) sums K blocks `k_begin` up to `k_end` of tile (m, n)."""

    x: int
    y: int
    z: int
    m: int
    n: int
    k_begin: int
    k_end: int


class Walk(NamedTuple):
    grid: tuple[int, int, int]
    visits: list[Visit]
    """Block after block, and each block's in the order that it makes them."""
    finished: bool
    """False if the walk was cut short."""

    def by_block(self) -> dict[tuple[int, int, int], list[Visit]]:
        blocks = defaultdict(list)
        for visit in self.visits:
            blocks[visit.x, visit.y, visit.z].append(visit)
        return dict(blocks)
