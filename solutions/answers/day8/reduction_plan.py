"""Lab 8.1: who loads what of a row, and how their partial sums meet."""

WARP, MAX_THREADS, MAX_BLOCKS = 32, 1024, 8
WIDTH = 8
"""Elements in a vector: 128 bits of FP16."""


def plan(n: int, held: int) -> tuple[int, int, int]:
    """The threads in each block, the blocks that share the row, and how often it is read."""
    # About 6 lines.
    ### BEGIN SOLUTION
    sharers = 1
    while sharers * held < n:
        sharers *= 2
    if sharers > MAX_THREADS * MAX_BLOCKS:
        return MAX_THREADS, 1, 2
    return min(sharers, MAX_THREADS), max(sharers // MAX_THREADS, 1), 1
    ### END SOLUTION


def columns(n: int, threads: int, thread: int) -> list[int]:
    """The first column of each vector that this thread loads, in order."""
    ### BEGIN SOLUTION
    return list(range(thread * WIDTH, n, threads * WIDTH))
    ### END SOLUTION


def steps(threads: int, blocks: int) -> list[tuple[str, int]]:
    """What every thread does with its own sum, until it has the whole row's."""
    # About 10 lines.
    ### BEGIN SOLUTION
    found = []
    levels = {"registers": min(threads, WARP), "shared": threads // WARP, "cluster": blocks}
    for level, count in levels.items():
        if level != "registers" and count > 1:
            found.append((level, count))
        distance = count // 2
        while distance:
            found.append(("shuffle", distance))
            distance //= 2
    return found
    ### END SOLUTION
