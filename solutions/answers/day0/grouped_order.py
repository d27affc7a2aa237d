"""Grouped order: down the columns of a band of tiles, band after band."""


def grouped_tile(program: int, tiles_m: int, tiles_n: int, group_m: int) -> tuple[int, int]:
    """The (row, column) of the tile that this program computes."""
    # Find the band, its real height, and the place within it. About 4 lines.
    ### BEGIN SOLUTION
    band, within = divmod(program, group_m * tiles_n)
    top = band * group_m
    height = min(group_m, tiles_m - top)
    return top + within % height, within // height
    ### END SOLUTION
