"""Who sends what to whom in a cluster, and what the barriers must count."""


def masks(cluster: tuple[int, int], rank: int) -> tuple[int, int]:
    # The multicast masks of A and of B, for the block with this rank. About 5 lines.
    ### BEGIN SOLUTION
    cluster_m, cluster_n = cluster
    y, x = divmod(rank, cluster_m)
    mask_a = sum(1 << (x + cluster_m * other) for other in range(cluster_n))
    mask_b = sum(1 << (other + cluster_m * y) for other in range(cluster_m))
    return mask_a, mask_b
    ### END SOLUTION


def empty_arrivals(cluster: tuple[int, int], consumers: int) -> int:
    # The count of a stage's empty barrier. One line.
    ### BEGIN SOLUTION
    return (cluster[0] + cluster[1] - 1) * consumers * 4
    ### END SOLUTION


def stage_traffic(cluster: tuple[int, int], tile: tuple[int, int, int]) -> tuple[int, int]:
    # For one K block: the bytes that a block asks for, and those that it announces. About 3 lines.
    ### BEGIN SOLUTION
    m, n, k = tile
    a, b = 2 * m * k, 2 * n * k
    return a // cluster[1] + b // cluster[0], a + b
    ### END SOLUTION
