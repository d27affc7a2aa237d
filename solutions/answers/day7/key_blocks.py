"""Lab 7.1: which blocks of keys a block of queries must visit, and which it must mask."""


def key_blocks(
    first: int, block_m: int, block_n: int, length: int, causal: bool
) -> tuple[int, int]:
    """(clear, needed) for the `block_m` queries from `first` on.

    Key blocks below `clear` need no mask, those from there up to `needed` do, and the rest are
    skipped.
    """
    # No loop: a kernel works this out for every tile. About 3 lines.
    ### BEGIN SOLUTION
    seen_by_all = first + 1 if causal else length
    seen_by_any = min(first + block_m, length) if causal else length
    return seen_by_all // block_n, (seen_by_any + block_n - 1) // block_n
    ### END SOLUTION
