"""Examples for lab 8.2's two plain Python exercises, each worked out by brute force."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from cutecamp.checks.function import Example

Keys = list[tuple[float, list[float]]]
"""Each key's score and value."""
Partial = tuple[list[float], float]

_EXTREME = "A log-sum-exp is as large as its scores. Subtract the largest one before `exp`."
_JUNK = "An empty split has a share of 0, but its `out` may be NaN, and 0 × NaN is NaN."


def _draw(rng: Generator, count: int, level: float, width: int = 2) -> Keys:
    """Values are positive, so that no sum cancels down to its rounding error."""
    scores = (level + rng.uniform(-1, 1, count)).round(1).tolist()
    values = rng.integers(1, 10, (count, width)).astype(float).tolist()
    return list(zip(scores, values, strict=True))


def _attend(keys: Keys, width: int = 2, if_empty: float = 0.0) -> Partial:
    if not keys:
        return [if_empty] * width, -math.inf
    scores, values = (np.array(column) for column in zip(*keys, strict=True))
    log_sum = float(np.logaddexp.reduce(scores))
    return (np.exp(scores - log_sum) @ values).tolist(), log_sum


def _partial_result(keys: Keys, hint: str) -> Example:
    out, log_sum = _attend(keys)
    maximum = max(score for score, _ in keys)
    total = math.exp(log_sum - maximum)
    acc = [x * total for x in out]
    mistakes = (
        ((out, log_sum - maximum), "`total` is relative to `maximum`, so add that to its log."),
        ((out, maximum), "The maximum says nothing of how many keys come near it."),
        ((acc, log_sum), "A split's `out` is normalized: divide `acc` by `total`."),
    )
    return Example("partial_result", (maximum, total, acc), (out, log_sum), hint, mistakes)


def _merge(splits: list[Keys], hint: str, width: int = 2, if_empty: float = 0.0) -> Example:
    partials = [_attend(keys, width, if_empty) for keys in splits]
    out, log_sum = _attend([key for keys in splits for key in keys], width)
    outs, log_sums = (np.array(column) for column in zip(*partials, strict=True))
    mistakes: tuple[tuple[Partial, str], ...] = ()
    if log_sum > -math.inf:
        largest = float(log_sums.max())
        shares = np.exp(log_sums - largest)
        mistakes = (
            ((outs.mean(0).tolist(), log_sum), "Splits do not count alike: weigh each by its sum."),
            (((shares @ outs).tolist(), log_sum), "Divide by the sum of the splits' weights."),
            ((out, largest), "The merged log-sum-exp covers every split, not just the largest."),
            ((out, log_sum - largest), "The largest log-sum-exp was subtracted. Add it back."),
        )
    return Example("merge", (partials,), (out, log_sum), hint, mistakes)


def merge_examples(rng: Generator) -> Iterator[Example]:
    def keys(count: int, level: float, width: int = 2) -> Keys:
        return _draw(rng, count, level, width)

    true_sum = "The true sum of exp(score) is `total` × exp(`maximum`). Take its log."
    yield _partial_result(keys(3, 2), true_sum)
    yield _partial_result(keys(3, 1000), f"{true_sum} Do so on paper: exp(1000) overflows.")
    nothing = "With no key, `out` is zeros and the log-sum-exp is -∞."
    yield Example("partial_result", (-math.inf, 0.0, [0.0, 0.0]), _attend([]), nothing)

    share = "A split's share of the softmax is exp(its log-sum-exp) over the sum of them all."
    yield _merge([keys(3, 2)], "One split is already the whole result.")
    yield _merge([keys(2, 2), keys(3, 4)], share)
    yield _merge([keys(count, 3, 4) for count in (1, 5, 2, 3, 1)], share, 4)
    yield _merge([keys(2, 1000), keys(2, 1002)], _EXTREME)
    yield _merge([keys(2, -1002), keys(2, -1000)], f"{_EXTREME} It may be far below 0.")
    yield _merge([keys(2, -500), keys(2, 500), keys(2, 3)], _EXTREME)
    yield _merge([[], keys(2, -1000), []], "An empty split changes nothing, wherever it stands.")
    yield _merge([keys(2, 3), []], _JUNK, if_empty=math.nan)
    yield _merge([[], []], f"-∞ - -∞ is NaN. {nothing}", if_empty=math.nan)


def _keys_seen(query: int, queries: int, length: int, hint: str) -> Example:
    mask = np.tri(queries, length, length - queries, dtype=bool)
    seen = int(mask[query].sum())
    mistakes = (
        (query + 1, "That is the upper-left mask. The new tokens are the last of the sequence."),
        (seen - 1, "A token sees its own key too."),
    )
    return Example("keys_seen", (query, queries, length), seen, hint, mistakes)


def _split_range(length: int, block: int, splits: int, split: int, hint: str) -> Example:
    each = next(n for n in range(0, length + block + 1, block) if n * splits >= length)
    keys = range(length)[split * each : (split + 1) * each]
    return Example("split_range", (length, block, splits, split), (keys.start, keys.stop), hint)


def _key_offset(table: list[int], key: int, head: int, sizes: tuple[int, int, int]) -> Example:
    page_size, key_heads, head_size = sizes
    pool = np.arange((max(table) + 1) * math.prod(sizes)).reshape(-1, *sizes)
    heads_first = pool.reshape(-1, key_heads, page_size, head_size).swapaxes(1, 2)
    right, swapped = (int(np.concatenate(x[table])[key, head, 0]) for x in (pool, heads_first))
    mistakes = (
        ((key * key_heads + head) * head_size, "Look the key's page up in `table`."),
        (swapped, "The pool is (pages, page_size, key_heads, head_size): slot before head."),
    )
    hint = "Key `key` is slot `key % page_size` of the page that the table lists for it."
    return Example("key_offset", (table, key, head, *sizes), right, hint, mistakes)


def plan_examples(rng: Generator) -> Iterator[Example]:
    own = "Find the token's place in the whole sequence. It sees every key up to its own."
    yield _keys_seen(0, 1, 10, "One new token sees the whole cache, its own key included.")
    yield _keys_seen(0, 4, 10, own)
    yield _keys_seen(2, 6, 6, "With nothing cached before them, the two alignments agree.")
    yield _keys_seen(0, 4, 1, "A padded token, before the sequence's start, sees no key: not -2.")

    yield _split_range(64, 8, 4, 1, "Here each split has two blocks.")
    yield _split_range(72, 8, 4, 1, "Round the blocks of a split up, or the last keys are lost.")
    yield _split_range(65, 8, 4, 0, "A ragged last block counts as a block.")
    yield _split_range(61, 8, 4, 3, "The last split ends at `length`.")
    yield _split_range(20, 8, 5, 4, "A split with no key left is (`length`, `length`).")
    yield _split_range(0, 8, 2, 1, "An empty sequence has only empty splits.")

    yield _key_offset([2, 0, 3], 1, 0, (4, 1, 8))
    yield _key_offset([2, 0, 3], 9, 1, (4, 3, 8))
    for _ in range(12):
        length, queries, splits = (int(rng.integers(1, top)) for top in (700, 9, 12))
        yield _keys_seen(int(rng.integers(queries)), queries, length, own)
        block, split = int(rng.choice([1, 16, 48, 128])), int(rng.integers(splits))
        yield _split_range(length, block, splits, split, "Count blocks, and round up twice.")
        page_size, key_heads = int(rng.choice([1, 16, 24])), int(rng.integers(1, 9))
        table, key = rng.permutation(9)[:5].tolist(), int(rng.integers(5 * page_size))
        yield _key_offset(table, key, int(rng.integers(key_heads)), (page_size, key_heads, 64))
