"""A model of how long each kernel takes, and the choice that follows from it."""

from math import ceil

SMS = 132
TILE_K = 64
PRODUCTS_PER_CYCLE = 2048
"""FP16 multiply-adds that one SM's tensor cores make in a cycle."""
FIX_UP = 16
"""What splitting tiles costs a Stream-K block, in K blocks."""

Kernel = tuple[str, int, int, int]
"""Design ("cooperative", "ping-pong" or "stream-k"), tile_m, tile_n, and the epilogue's cycles."""


def cycles(shape: tuple[int, int, int], kernel: Kernel) -> int:
    """From the launch until the busiest SM has finished."""
    m, n, k = shape
    design, tile_m, tile_n, epilogue = kernel
    k_block = tile_m * tile_n * TILE_K // PRODUCTS_PER_CYCLE  # The cycles that one takes.
    # About 9 lines.
    ### BEGIN SOLUTION
    tiles, k_blocks = ceil(m / tile_m) * ceil(n / tile_n), ceil(k / TILE_K)
    waves, mainloop = ceil(tiles / SMS), k_blocks * k_block
    if design == "cooperative":
        return waves * (mainloop + epilogue)
    if design == "ping-pong":
        # The longer of the two sets the pace. The first mainloop and last epilogue overlap nothing.
        return mainloop + (waves - 1) * max(mainloop, epilogue) + epilogue
    share = ceil(tiles * k_blocks / SMS)
    return (share + FIX_UP) * k_block + waves * epilogue
    ### END SOLUTION


def choose(shape: tuple[int, int, int], kernels: list[Kernel]) -> Kernel:
    """The quickest, and of equals the first."""
    # 1 line.
    ### BEGIN SOLUTION
    return min(kernels, key=lambda kernel: cycles(shape, kernel))
    ### END SOLUTION
