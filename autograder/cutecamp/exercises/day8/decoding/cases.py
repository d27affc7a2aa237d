"""Caches for the two decoding kernels, their reference and its tolerance.

Whatever a cache holds past a sequence's length is NaN, so a kernel that reads it is found out.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
from numpy.random import Generator

from cutecamp.checks.compare import Expected
from cutecamp.checks.operands import Array, Case, Operand
from cutecamp.exercises.day8.attention_checks import WORKSPACE, epsilon_of

Heads = tuple[int, int, int]
"""(heads, key heads, head size)."""
Cache = Callable[[int], tuple[Array, Array]]
"""A sequence's keys and values, each (key heads, length, head size)."""

LLAMA: Heads = (32, 8, 128)
_NOT_FINITE = (
    "Either a slot past the sequence's length was read, which holds NaN; or a split with no key "
    "took 0 / 0, or -∞ from -∞; or an exponential overflowed."
)
_SLIGHTLY_OFF = (
    "a few keys are counted that should not be, or the reverse, as at the ends of the splits; or "
    "precision is lost. Only the weights may be rounded to 16 bits, not the splits' results."
)


def _inputs(
    rng: Generator, lengths: Sequence[int], heads: Heads, room: int, level: float
) -> tuple[Array, Array, Array]:
    """Q, K and V. Scaled scores lie near `level`, and later keys' are higher, as splits differ."""
    query_heads, key_heads, size = heads
    q = rng.standard_normal((len(lengths), query_heads, size))
    k, v = rng.standard_normal((2, len(lengths), key_heads, room, size))
    q[..., :2] = size**0.25 * math.sqrt(abs(level)), size**0.5
    k[..., 0] = math.copysign(q[0, 0, 0], level)
    for entry, length in enumerate(lengths):
        k[entry, :, :length, 1] = np.linspace(-1, 1, length)
        k[entry, :, length:] = v[entry, :, length:] = np.nan
    return q, k, v


def _describe(label: str, lengths: Sequence[int], heads: Heads, splits: int) -> str:
    sizes = "{} heads on {}, of size {}".format(*heads)
    return f"{label} (lengths {list(lengths)}; {sizes}; {splits} split{'s' * (splits > 1)})"


def _lengths(name: str, lengths: Sequence[int]) -> Operand:
    return Operand(name, (len(lengths),), "int32", values=np.array(lengths))


def paged(
    rng: Generator,
    label: str,
    lengths: Sequence[int],
    splits: int,
    suspect: str,
    heads: Heads = (4, 1, 64),
    page: int = 16,
    level: float = 0.0,
    shuffled: bool = True,
) -> Case:
    width = -(-max(lengths) // page)
    q, *caches = _inputs(rng, lengths, heads, width * page, level)
    count = len(lengths) * width
    places = rng.permutation(count) if shuffled else np.arange(count)
    pools = [x.swapaxes(1, 2).reshape(count, page, *heads[1:])[places.argsort()] for x in caches]
    table = places.reshape(-1, width)
    if any(length % page for length in lengths):
        # A masked look-up usually gives page 0. Keys there would hide a load that has no mask.
        pools, table = [np.insert(pool, 0, np.nan, axis=0) for pool in pools], table + 1
    table[np.arange(width) * page >= np.array(lengths)[:, None]] = -1
    arguments = (
        Operand("q", q.shape, values=q),
        Operand("k_pages", pools[0].shape, values=pools[0]),
        Operand("v_pages", pools[1].shape, values=pools[1]),
        Operand("table", table.shape, "int32", values=table),
        _lengths("lengths", lengths),
        Operand("out", q.shape, role="out"),
    )
    return Case(_describe(label, lengths, heads, splits), (*arguments, splits), suspect)


def paged_timed(batch: int, length: int, splits: int, page: int = 16) -> Case:
    rows, count = (batch, LLAMA[0], LLAMA[2]), batch * length // page
    table = np.random.default_rng(0).permutation(count).reshape(batch, -1)
    arguments = (
        Operand("q", rows),
        *(Operand(name, (count, page, *LLAMA[1:])) for name in ("k_pages", "v_pages")),
        Operand("table", table.shape, "int32", values=table),
        _lengths("lengths", [length] * batch),
        Operand("out", rows, role="out"),
    )
    return Case(f"{batch} × {length:,} keys, 32 heads on 8, {splits} splits", (*arguments, splits))


def paged_reference(
    q: Array, k_pages: Array, v_pages: Array, table: Array, lengths: Array, splits: int
) -> dict[str, Expected]:
    def cache(entry: int) -> tuple[Array, Array]:
        page, slot = np.divmod(np.arange(lengths[entry]), k_pages.shape[1])
        k, v = (pool[table[entry, page], slot].swapaxes(0, 1) for pool in (k_pages, v_pages))
        return k, v

    return {"out": _attention(q, cache)}


def plain(
    label: str,
    lengths: Sequence[int],
    splits: int,
    suspect: str = "",
    heads: Heads = (8, 2, 128),
    rng: Generator | None = None,
    level: float = 0.0,
    dtype: str = "float16",
    spacing: int = 1,
) -> Case:
    """With no `rng` the caches are full. Q's heads lie `spacing` times their size apart."""
    (query_heads, key_heads, size), batch = heads, len(lengths)
    room = max(lengths) + (50 if rng else 0)
    q, k, v = _inputs(rng, lengths, heads, room, level) if rng else (None, None, None)
    rows, cache = (batch, query_heads, size), (batch, key_heads, room, size)
    parts = batch, key_heads * splits, query_heads // key_heads
    strides = (query_heads * spacing + spacing - 1) * size, spacing * size, 1
    arguments = (
        Operand("mQ", rows, dtype, strides=strides, alignment=16, values=q),
        Operand("mK", cache, dtype, alignment=16, values=k),
        Operand("mV", cache, dtype, alignment=16, values=v),
        _lengths("mLengths", lengths),
        Operand("mO", rows, dtype, "out", alignment=16),
        Operand("mParts", (*parts, size), "float32", "out", alignment=16),
        Operand("mPartSums", parts, "float32", "out", alignment=4),
    )
    return Case(_describe(label, lengths, heads, splits), arguments, suspect)


def plain_reference(q: Array, k: Array, v: Array, lengths: Array) -> dict[str, Expected]:
    def cache(entry: int) -> tuple[Array, Array]:
        return k[entry, :, : lengths[entry]], v[entry, :, : lengths[entry]]

    return {"mO": _attention(q, cache), "mParts": WORKSPACE, "mPartSums": WORKSPACE}


def _attention(q: Array, cache: Cache) -> Expected:
    """With room for weights that were rounded to 16 bits, as in lab 7.1."""
    values, slack = np.zeros((2, *q.shape))
    epsilon = epsilon_of(q)
    for entry in range(len(q)):
        k, v = cache(entry)
        if not k.size:
            continue
        for key_head, heads in enumerate(np.arange(q.shape[1]).reshape(len(k), -1)):
            weights = _softmax(_scores(q[entry, heads], k[key_head]))
            values[entry, heads] = weights @ v[key_head]
            slack[entry, heads] = 2 * epsilon * np.sqrt(weights**2 @ v[key_head] ** 2) + 2**-18
    modes = "sequences", "heads", "columns"
    return Expected(values, slack, partial(_explain, q, cache), modes, _NOT_FINITE, _SLIGHTLY_OFF)


def _scores(q: Array, k: Array) -> Array:
    return np.asarray(q.astype(np.float64) @ k.T / math.sqrt(q.shape[-1]))


def _softmax(scores: Array) -> Array:
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return np.asarray(weights / weights.sum(-1, keepdims=True))


def _explain(q: Array, cache: Cache, got: Array, index: tuple[int, ...]) -> str | None:
    """Make each usual mistake on the wrong element's row, and see whether one gives that row."""
    entry, head = index[:2]
    k, v = cache(entry)
    if not k.size:
        return "a sequence with no key must give zeros."
    mine = head // (q.shape[1] // len(k))
    with np.errstate(all="ignore"):
        for weights, cause in _mistakes(_scores(q[entry, head], k[mine]), q.shape[2]):
            result = weights @ v[mine][: len(weights)]
            if np.linalg.norm(got[entry, head] - result) < 0.01 * np.linalg.norm(result):
                return cause
    return None


def _mistakes(scores: Array, head_size: int) -> Iterator[tuple[Array, str]]:
    yield _softmax(scores * math.sqrt(head_size)), "the scores are not multiplied by `scale`."
    yield _softmax(scores * math.log(2)), "`exp2` stands for `exp` with no factor of log₂ e."
    yield np.exp(scores - scores.max()), "a split's result is not divided by its sum of weights."
    for block in (16, 32, 64, 128):
        if padding := -len(scores) % block:
            yield (
                _softmax(np.append(scores, np.zeros(padding)))[: len(scores)],
                "keys that do not exist get a score of 0, and so a weight. Set theirs to -∞.",
            )
    for kept in range(16, len(scores), 16):
        yield _softmax(scores[:kept]), f"the keys from {kept} on are in no split. Round up."
