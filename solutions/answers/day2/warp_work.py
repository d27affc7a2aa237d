"""What a block's tile and its arrangement of warps leave to each warp, with m16n8k16 atoms."""

Shape = tuple[int, int, int]


def fragment_shapes(tile: Shape, warps: tuple[int, int]) -> tuple[Shape, Shape, Shape]:
    """(MMA, MMA_M, MMA_K) of A, (MMA, MMA_N, MMA_K) of B and (MMA, MMA_M, MMA_N) of C."""
    # Count a warp's atoms along M, N and K. About 3 lines.
    ### BEGIN SOLUTION
    m, n, k = tile[0] // (16 * warps[0]), tile[1] // (8 * warps[1]), tile[2] // 16
    return (8, m, k), (4, n, k), (4, m, n)
    ### END SOLUTION


def instruction_counts(tile: Shape, warps: tuple[int, int]) -> tuple[int, int]:
    """How many `ldmatrix.x4` and how many `mma.sync` one warp issues for one tile."""
    # About 3 lines.
    ### BEGIN SOLUTION
    (a_values, m, k), (b_values, n, _), _ = fragment_shapes(tile, warps)
    return (a_values * m + b_values * n) * k // 8, m * n * k
    ### END SOLUTION
