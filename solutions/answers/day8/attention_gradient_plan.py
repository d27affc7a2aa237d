"""Lab 8.3: which queries the owner of some keys must visit, and what it costs to own them."""


def query_blocks(first: int, block_n: int, block_m: int, length: int) -> tuple[int, int]:
    """(needed, clear) for the `block_n` keys from `first` on, under the causal mask.

    Query blocks below `needed` are skipped, those from there up to `clear` need the mask, and the
    rest need none.
    """
    # No loop. About 2 lines.
    ### BEGIN SOLUTION
    last = min(first + block_n, length) - 1
    return first // block_m, (last + block_m - 1) // block_m
    ### END SOLUTION


def accumulator_registers(block_n: int, block_m: int, head_size: int, warpgroups: int) -> int:
    """For each thread: its part of dK and dV, and of the block's scores and dP."""
    # About 2 lines.
    ### BEGIN SOLUTION
    values = 2 * block_n * head_size + 2 * block_n * block_m
    return values // (128 * warpgroups)
    ### END SOLUTION


def added_bytes(length: int, block_n: int, head_size: int, causal: bool) -> int:
    """What all the owners of one head's keys add to its FP32 sums of dQ in global memory."""
    # About 2 lines.
    ### BEGIN SOLUTION
    rows = sum(length - first * causal for first in range(0, length, block_n))
    return rows * head_size * 4
    ### END SOLUTION
