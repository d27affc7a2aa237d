"""Lab 8.2: which keys a new token sees, which of them a split takes, and where they lie."""


def keys_seen(query: int, queries: int, length: int) -> int:
    """How many keys new token `query` sees. The cache's `length` keys end with the `queries` new
    tokens' own."""
    # 1 line.
    ### BEGIN SOLUTION
    return max(length - queries + query + 1, 0)
    ### END SOLUTION


def split_range(length: int, block: int, splits: int, split: int) -> tuple[int, int]:
    """(start, end): split number `split` takes the keys from `start` up to `end`."""
    # About 3 lines.
    ### BEGIN SOLUTION
    blocks = (length + block - 1) // block
    each = (blocks + splits - 1) // splits * block
    return min(split * each, length), min((split + 1) * each, length)
    ### END SOLUTION


def key_offset(
    table: list[int], key: int, head: int, page_size: int, key_heads: int, head_size: int
) -> int:
    """Where one head's row of one key begins, in elements from the start of the pool."""
    # About 2 lines.
    ### BEGIN SOLUTION
    slot = table[key // page_size] * page_size + key % page_size
    return (slot * key_heads + head) * head_size
    ### END SOLUTION
