"""A 1-D grid laid over a 2-D output, a row of tiles at a time."""


def grid_size(m: int, n: int, block_m: int, block_n: int) -> int:
    """The programs needed to cover an (m, n) output."""
    # Count the tiles down and across, partial ones too. About 1 line.
    ### BEGIN SOLUTION
    return ((m + block_m - 1) // block_m) * ((n + block_n - 1) // block_n)
    ### END SOLUTION


def tile_bounds(
    program: int, m: int, n: int, block_m: int, block_n: int
) -> tuple[int, int, int, int]:
    """(top, bottom, left, right): the program computes out[top:bottom, left:right]."""
    # Find the tile's corner from the program's number, and clip its far edges. About 4 lines.
    ### BEGIN SOLUTION
    tiles_n = (n + block_n - 1) // block_n
    top = program // tiles_n * block_m
    left = program % tiles_n * block_n
    return top, min(top + block_m, m), left, min(left + block_n, n)
    ### END SOLUTION
