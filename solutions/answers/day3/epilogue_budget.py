"""Choosing an epilogue tile, and dividing shared memory between the epilogue and the mainloop."""

import math

CAPACITY = 227 * 1024  # bytes, for one block
MBARRIER = 8  # bytes


def auto_tile(tile: tuple[int, int], cooperative: bool, d_bits: int) -> tuple[int, int]:
    """What `EpilogueTileAuto` picks for a block's tile of (M, N)."""
    # About 3 lines.
    ### BEGIN SOLUTION
    m, n = tile
    wide = not cooperative and d_bits == 8 and n % 64 == 0
    return min(128 if cooperative else 64, m), math.gcd(64 if wide else 32, n)
    ### END SOLUTION


def epilogue_bytes(
    subtile: tuple[int, int], c_bits: int, d_bits: int, stages_c: int, stages_d: int, reuse: bool
) -> int:
    """Buffers and mbarriers. `c_bits` is 0 if there is no C."""
    # About 4 lines.
    ### BEGIN SOLUTION
    elements = subtile[0] * subtile[1]
    for_c = stages_c * (elements * c_bits // 8 + 2 * MBARRIER) if c_bits else 0
    for_d = 0 if reuse else stages_d * elements * d_bits // 8
    return for_c + for_d
    ### END SOLUTION


def mainloop_stages(tile: tuple[int, int, int], ab_bits: int, taken: int) -> int:
    """How many stages of an (M, N, K) tile fit beside an epilogue that has `taken` bytes."""
    # About 3 lines.
    ### BEGIN SOLUTION
    m, n, k = tile
    stage = (m + n) * k * ab_bits // 8 + 2 * MBARRIER
    return max(CAPACITY - taken, 0) // stage
    ### END SOLUTION
