"""The TV layout of the 64 × n accumulator of Hopper's `wgmma`."""

import cutlass.cute as cute


def accumulator_layout(n: int) -> cute.Layout:
    """(thread, value) -> row + 64 × column, for 128 threads."""
    # Three thread modes and three value modes. About 3 lines.
    ### BEGIN SOLUTION
    down, right = 1, 64
    threads, values = (2 * right, down, 16 * down), (right, 8 * down, 8 * right)
    return cute.make_layout(((4, 8, 4), (2, 2, n // 8)), stride=(threads, values))
    ### END SOLUTION
