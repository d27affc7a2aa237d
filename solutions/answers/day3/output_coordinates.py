"""Where in D each accumulator value belongs, for a tile of 128 × 256 and two consumers."""

TILE_M, TILE_N = 128, 256
VALUES = 128  # of each of the 256 threads


def coordinate(tile: tuple[int, int], thread: int, value: int) -> tuple[int, int]:
    """The (row, column) in D. `tile` counts tiles down and across."""
    # Split `thread` into warp and lane, and `value` into its three parts. About 5 lines.
    ### BEGIN SOLUTION
    warp, lane = divmod(thread, 32)
    block, lower, second = value // 4, value // 2 % 2, value % 2
    row = 16 * warp + 8 * lower + lane // 4
    column = 8 * block + 2 * (lane % 4) + second
    return tile[0] * TILE_M + row, tile[1] * TILE_N + column
    ### END SOLUTION


def owner(row: int, column: int) -> tuple[tuple[int, int], int, int]:
    """The (tile, thread, value) that holds this element of D."""
    # The same backward, with no search. About 5 lines.
    ### BEGIN SOLUTION
    tile_m, row = divmod(row, TILE_M)
    tile_n, column = divmod(column, TILE_N)
    thread = 32 * (row // 16) + 4 * (row % 8) + column % 8 // 2
    value = 4 * (column // 8) + 2 * (row // 8 % 2) + column % 2
    return (tile_m, tile_n), thread, value
    ### END SOLUTION


def pairs_inside(tile: tuple[int, int], thread: int, shape: tuple[int, int]) -> list[int]:
    """Each i, in order, for which this thread may store values 2i and 2i + 1. N is even."""
    # About 3 lines.
    ### BEGIN SOLUTION
    firsts = (coordinate(tile, thread, 2 * i) for i in range(VALUES // 2))
    return [i for i, (row, column) in enumerate(firsts) if row < shape[0] and column < shape[1]]
    ### END SOLUTION
