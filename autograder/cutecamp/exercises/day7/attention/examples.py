"""Examples for lab 7.1's two plain Python exercises, each worked out by brute force."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from cutecamp.checks.function import Example
from cutecamp.errors import Picture

Keys = list[tuple[float, list[float]]]
"""Each key's score and value."""
State = tuple[float, float, list[float]]

_HIDDEN = -math.inf
_NOTHING_YET = (
    "While every score is -∞, so is the maximum, and -∞ - -∞ is NaN. Treat that case apart."
)


def _state(keys: Keys, width: int = 2) -> State:
    maximum = max((score for score, _ in keys), default=_HIDDEN)
    terms = [(math.exp(score - maximum), value) for score, value in keys if score > _HIDDEN]
    acc = [math.fsum(weight * value[i] for weight, value in terms) for i in range(width)]
    return maximum, math.fsum(weight for weight, _ in terms), acc


def _draw(rng: Generator, count: int, level: float, width: int = 2) -> Keys:
    """Values are positive, so that no sum cancels down to its rounding error."""
    scores = (level + rng.uniform(-1, 1, count)).round(1).tolist()
    values = rng.integers(1, 10, (count, width)).astype(float).tolist()
    return list(zip(scores, values, strict=True))


def _absorb(old: Keys, block: Keys, hint: str, width: int = 2) -> Example:
    before, (maximum, total, acc) = _state(old, width), _state(old + block, width)
    shrink = 1 - math.exp(before[0] - maximum) if maximum > _HIDDEN else 0
    stale_total = total + shrink * before[1]
    stale_acc = [new + shrink * x for new, x in zip(acc, before[2], strict=True)]
    relative = "was summed relative to the old maximum. Rescale it before adding to it."
    mistakes = (
        ((maximum, total, stale_acc), f"`acc` {relative}"),
        ((maximum, stale_total, acc), f"`total` {relative}"),
        ((maximum, stale_total, stale_acc), f"Each of `total` and `acc` {relative}"),
        ((maximum, total, [x / (total or 1) for x in acc]), "Leave the division to `finish`."),
    )
    arguments = (before, [score for score, _ in block], [value for _, value in block])
    return Example("absorb", arguments, (maximum, total, acc), hint, mistakes)


def _merge(first: Keys, second: Keys, hint: str, width: int = 2) -> Example:
    states = (_state(first, width), _state(second, width))
    return Example("merge", states, _state(first + second, width), hint)


def softmax_examples(rng: Generator) -> Iterator[Example]:
    keys, hidden = partial(_draw, rng), [(_HIDDEN, [7.0, 7.0])]
    yield _absorb([], keys(2, 0), "A key's weight is exp(score - maximum).")
    yield _absorb(
        keys(2, 3), keys(2, 0), "The maximum is over every key so far, so it never falls."
    )
    yield _absorb(keys(2, 0), keys(2, 3), "The old sums shrink by exp(old maximum - new maximum).")
    extreme = "Subtract the maximum before `exp`, and assume nothing about its sign."
    yield _absorb(keys(2, 1000), keys(3, 1002), extreme)
    yield _absorb(keys(2, -1002), keys(3, -1000), extreme)
    yield _absorb(keys(2, -500), keys(1, 500), extreme)
    yield _absorb(keys(2, 0), hidden + keys(1, 1), "A score of -∞ has a weight of exactly 0.")
    yield _absorb(keys(2, 0), 2 * hidden, "A block that is all hidden changes nothing.")
    yield _absorb([], 2 * hidden, _NOTHING_YET)
    yield _absorb(keys(4, 0, 5), keys(6, 2, 5), "A value may have any length.", 5)

    both = "Bring both states to the larger maximum, whichever has it, and then add."
    yield _merge(keys(2, 3), keys(2, 0), both)
    yield _merge(keys(2, 0), keys(2, 3), both)
    yield _merge(keys(2, -500, 3), keys(2, 500, 3), extreme, 3)
    yield _merge([], keys(2, -1000), "An empty state changes nothing.")
    yield _merge([], [], _NOTHING_YET)

    _, total, acc = state = _state(keys(3, 5))
    yield Example("finish", (state,), [x / total for x in acc], "Divide `acc` by `total`.")
    yield Example("finish", (_state([]),), [0.0, 0.0], "A query that saw no key gives zeros.")


def _key_blocks(
    first: int, block_m: int, block_n: int, length: int, causal: bool, hint: str
) -> Example:
    rows, columns = np.ogrid[first : min(first + block_m, length), : length + -length % block_n]
    visible = (columns < length) & ((columns <= rows) | (not causal))
    blocks = visible.reshape(len(visible), -1, block_n)
    clear, needed = int(blocks.all((0, 2)).sum()), int(blocks.any((0, 2)).sum())

    def draw(got: Any) -> Picture | None:
        if not (isinstance(got, tuple) and [type(x) for x in got] == [int, int]):
            return None

        def picture() -> Any:
            from cutecamp_tools.figures.day7 import attention_figures

            counts = {"yours": got, "right": (clear, needed)}
            return attention_figures.one_tile(visible, block_n, counts)

        return picture

    arguments = (first, block_m, block_n, length, causal)
    return Example("key_blocks", arguments, (clear, needed), hint, draw=draw)


def block_examples(rng: Generator) -> Iterator[Example]:
    yield _key_blocks(0, 4, 4, 16, False, "Every query sees every key, and no block is ragged.")
    yield _key_blocks(4, 4, 4, 14, False, "A ragged last block is needed, and needs a mask.")
    yield _key_blocks(8, 4, 4, 16, True, "Mask the block on the diagonal, and skip those after.")
    yield _key_blocks(
        8, 8, 4, 24, True, "The diagonal can cross several blocks: the last query decides `needed`."
    )
    yield _key_blocks(
        12, 4, 8, 24, True, "A block is clear only if the first query sees the whole of it."
    )
    yield _key_blocks(8, 8, 4, 11, True, "A block that lies wholly past the length is not needed.")
    yield _key_blocks(7, 1, 4, 16, True, "Query i sees i + 1 keys: its own is one of them.")
    general = "The first query decides `clear`, and the last that exists decides `needed`."
    for _ in range(60):
        block_m, block_n = (int(rng.choice([1, 16, 48, 64, 128, 176])) for _ in range(2))
        length = int(rng.integers(1, 700))
        first = int(rng.integers(length)) // block_m * block_m
        yield _key_blocks(first, block_m, block_n, length, bool(rng.integers(4)), general)
