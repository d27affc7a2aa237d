"""The TV layouts of `ldmatrix`. Both map (thread, value) to 64 × matrix + 8 × row + column."""

import cutlass.cute as cute

COLUMN, ROW, MATRIX = 1, 8, 64


def source_layout(matrices: int) -> cute.Layout:
    """The row that each of the 32 lanes points at."""
    # The lanes that are not needed repeat the ones that are. About 2 lines.
    ### BEGIN SOLUTION
    threads = (8, matrices, 4 // matrices)
    return cute.make_layout((threads, 8), stride=((ROW, MATRIX, 0), COLUMN))
    ### END SOLUTION


def destination_layout(matrices: int, transpose: bool) -> cute.Layout:
    """The elements that each lane receives."""
    # One register, so two values, from each matrix. About 3 lines.
    ### BEGIN SOLUTION
    along, across = (ROW, COLUMN) if transpose else (COLUMN, ROW)
    stride = ((2 * along, across), (along, MATRIX))
    return cute.make_layout(((4, 8), (2, matrices)), stride=stride)
    ### END SOLUTION
