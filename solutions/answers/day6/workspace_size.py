"""How much memory a Stream-K launch needs for its fix-up."""

from collections import Counter
from itertools import pairwise

ALIGNMENT = 128


def count_splits(starts: list[int], k_blocks: int) -> tuple[int, int]:
    """The tiles that are split, and the pieces that they are split into, in all."""
    # About 6 lines.
    ### BEGIN SOLUTION
    peers = Counter[int]()
    for begin, end in pairwise(starts):
        peers.update(range(begin // k_blocks, (end - 1) // k_blocks + 1))
    split = [count for count in peers.values() if count > 1]
    return len(split), sum(split)
    ### END SOLUTION


def get_workspace_size(starts: list[int], k_blocks: int, tile: tuple[int, int]) -> int:
    """Bytes for this partition: the counters, padded to ALIGNMENT, and then the partials."""
    # About 3 lines.
    ### BEGIN SOLUTION
    tiles, pieces = count_splits(starts, k_blocks)
    counters = -(-4 * tiles // ALIGNMENT) * ALIGNMENT
    return counters + pieces * tile[0] * tile[1] * 4
    ### END SOLUTION


def most_partials(workers: int) -> int:
    """The most pieces of split tiles that any partition among this many workers can have."""
    # One line, and some thought.
    ### BEGIN SOLUTION
    return 2 * (workers - 1)
    ### END SOLUTION
