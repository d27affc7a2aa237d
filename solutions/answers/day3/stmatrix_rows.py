"""`stmatrix.x4` by hand: what it does, and where each thread of a warpgroup must point."""

Position = tuple[int, int]  # (row, column) in a row-major buffer of 16-bit elements


def stmatrix(pointers: list[Position], values: list[list[int]]) -> dict[Position, int]:
    """What one warp writes. Lane l points at `pointers[l]` and holds the 8 of `values[l]`."""
    # For each lane and each of its values: whose pointer, and how far along? About 7 lines.
    ### BEGIN SOLUTION
    written = {}
    for lane, held in enumerate(values):
        for index, value in enumerate(held):
            matrix, second = divmod(index, 2)
            row, column = pointers[8 * matrix + lane // 4]
            written[row, column + 2 * (lane % 4) + second] = value
    return written
    ### END SOLUTION


def pointer(thread: int, instruction: int) -> Position:
    """Where in the slab a thread points, to store accumulator values 8 × instruction onward."""
    # About 4 lines.
    ### BEGIN SOLUTION
    warp, lane = divmod(thread, 32)
    matrix, row = divmod(lane, 8)
    right, lower = divmod(matrix, 2)
    return 16 * warp + 8 * lower + row, 16 * instruction + 8 * right
    ### END SOLUTION
