"""How many stages fit in shared memory."""

SM_BYTES = 228 * 1024


def stages_that_fit(
    tile: tuple[int, int, int], itemsize: int, epilogue_bytes: int, blocks_per_sm: int
) -> int:
    # About 4 lines.
    ### BEGIN SOLUTION
    m, n, k = tile
    room = SM_BYTES // blocks_per_sm - 1024 - epilogue_bytes
    stage = (m + n) * k * itemsize + 2 * 8
    return max(room // stage, 0)
    ### END SOLUTION
