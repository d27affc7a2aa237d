"""The two numbers to work out before writing any kernel."""


def matmul_cost(m: int, n: int, k: int, itemsize: int) -> tuple[int, int]:
    """The operations, and the fewest bytes moved, for (m, k) times (k, n)."""
    # About 3 lines.
    ### BEGIN SOLUTION
    flops = 2 * m * n * k
    moved = (m * k + k * n + m * n) * itemsize
    return flops, moved
    ### END SOLUTION


def time_floor(flops: int, moved: int, peak_flops: float, bandwidth: float) -> tuple[float, str]:
    """The least possible seconds, and what sets them: "compute" or "memory"."""
    # About 4 lines.
    ### BEGIN SOLUTION
    computing, moving = flops / peak_flops, moved / bandwidth
    if computing > moving:
        return computing, "compute"
    return moving, "memory"
    ### END SOLUTION
