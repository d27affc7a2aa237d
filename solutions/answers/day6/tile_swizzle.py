"""A tile order that keeps each wave compact, and starts each band where the last one ended."""

import cutlass.cute as cute
from cutlass import Int32


@cute.jit
def tile_at(position: Int32, rows: Int32, columns: Int32) -> tuple[Int32, Int32]:
    """The row and column of the cluster tile that comes at `position`."""
    # Any order that visits every cluster tile once and meets the marks. About 8 lines.
    ### BEGIN SOLUTION
    tallest = 8  # A wave of 66 cluster tiles is then nearly square.
    band, within = position // (tallest * columns), position % (tallest * columns)
    height = cute.math.min(rows - band * tallest, Int32(tallest))
    column = within // height
    if band % 2 == 1:
        column = columns - 1 - column
    return band * tallest + within % height, column
    ### END SOLUTION
