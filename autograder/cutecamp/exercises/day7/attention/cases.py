"""What the attention kernels share: their cases, the reference and its tolerance."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.random import Generator

from cutecamp.checks.compare import Expected
from cutecamp.checks.operands import EPSILON, Array, Case, Operand

Shape = tuple[int, int, int, int]
"""(batch, heads, length, head size)."""

TIMED: Shape = (2, 16, 8192, 128)
TIMED_LABEL = "batch {}, {} heads, length {}, head size {}".format(*TIMED)
TIMED_FLOPS = 4 * math.prod(TIMED) * TIMED[2]

_SCORES_IN_FULL = 2**25
"""Past this many scores, one random row in each `_STRETCH` is compared. The rest must be finite."""
_STRETCH = 64
"""A warpgroup's rows."""
_BLOCK_SIZES = (32, 64, 128, 256)
_NOT_FINITE = (
    "Either an exponential overflowed, or a row whose scores so far are all masked took -∞ from "
    "-∞, or a load went out of bounds: the grader surrounds each input with NaNs."
)
_SLIGHTLY_OFF = (
    "a few keys are counted that should not be, or the reverse; or precision is lost. Only the "
    "weights may be rounded to 16 bits: not the scaled queries, the scores or the sums."
)


@dataclass(frozen=True)
class Interface:
    """How an answer takes Q, K, V and its output."""

    names: tuple[str, str, str, str]

    def case(
        self,
        label: str,
        shape: Shape,
        suspect: str = "",
        dtype: str = "float16",
        given: tuple[Array, ...] = (),
    ) -> Case:
        """`given` holds the values of Q and K, if they are not standard normal."""
        *inputs, output = (Operand(name, shape, dtype, alignment=16) for name in self.names)
        for place, values in enumerate(given):
            inputs[place] = replace(inputs[place], values=values)
        return Case(f"{label} (shape {shape})", (*inputs, replace(output, role="out")), suspect)

    def reference(
        self, q: Array, k: Array, v: Array, causal: bool | int = False
    ) -> dict[str, Expected]:
        return {self.names[3]: attention(q, k, v, bool(causal))}


def large_scores(rng: Generator, shape: Shape) -> tuple[Array, Array]:
    """Q and K whose scores reach hundreds, so that maxima jump and a bare exponential overflows."""
    return 8 * rng.standard_normal(shape), 8 * rng.standard_normal(shape)


def negative_scores(rng: Generator, shape: Shape, level: float) -> tuple[Array, Array]:
    """Q and K whose scaled scores all lie near -`level`, so that any score of 0 stands out."""
    q, k = rng.standard_normal((2, *shape))
    q[..., 0] = math.sqrt(level * math.sqrt(shape[3]))
    k[..., 0] = -q[..., 0]
    return q, k


def attention(q: Array, k: Array, v: Array, causal: bool) -> Expected:
    """With room for weights that were rounded to the inputs' type before they met V.

    Each rounding errs by at most half an ε of its own term, and the errors add in quadrature.
    """
    batch, heads, length, _ = q.shape
    sampled = batch * heads * length * k.shape[2] > _SCORES_IN_FULL
    precision = np.float32 if sampled else np.float64
    is_bfloat16 = not (v[0, 0].view(np.uint32) & 0xFFFF).any()
    epsilon = EPSILON["bfloat16" if is_bfloat16 else "float16"]
    rng = np.random.default_rng(q[0, 0, 0].view(np.uint32))
    values, slack = np.zeros(q.shape, np.float32), np.full(q.shape, np.inf, np.float32)
    for head in np.ndindex(batch, heads):
        rows = np.arange(0, length, _STRETCH if sampled else 1)
        if sampled:
            rows = np.minimum(rows + rng.integers(_STRETCH, size=len(rows)), length - 1)
        scores = _scores(q[head][rows].astype(precision), k[head])
        if causal:
            scores[np.arange(k.shape[2]) > rows[:, None]] = -np.inf
        weights = _softmax(scores)
        values[head][rows] = weights @ v[head]
        # The constant is for weights so small that FP16 has few digits left for them.
        slack[head][rows] = 2 * epsilon * np.sqrt(weights**2 @ v[head] ** 2) + 2**-18
    return Expected(
        values,
        slack,
        partial(_explain, q, k, v, causal),
        modes=("batches", "heads", "rows", "columns"),
        if_not_finite=_NOT_FINITE,
        if_slightly_off=_SLIGHTLY_OFF,
    )


def _scores(q: Array, k: Array) -> Array:
    return np.asarray(q @ k.T / math.sqrt(q.shape[-1]))


def _softmax(scores: Array) -> Array:
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return np.asarray(weights / weights.sum(-1, keepdims=True))


def _explain(
    q: Array, k: Array, v: Array, causal: bool, got: Array, index: tuple[int, ...]
) -> str | None:
    """Make each usual mistake on the wrong element's row, and see whether one gives that row."""
    head, row = index[:2], index[2]
    scores, found = _scores(q[head][row].astype(np.float64), k[head]), got[head][row]
    with np.errstate(all="ignore"):
        for weights, cause in _mistakes(scores, row if causal else None, q.shape[3]):
            result = weights @ v[head][: len(weights)]
            if np.linalg.norm(found - result) < 0.01 * np.linalg.norm(result):
                return cause
    return None


def _mistakes(everything: Array, row: int | None, head_size: int) -> Iterator[tuple[Array, str]]:
    """The weights of the first so many keys after each mistake. `row` is given if causal."""
    scores = everything if row is None else everything[: row + 1]
    yield _softmax(scores * math.sqrt(head_size)), "the scores are not divided by √head size."
    yield (
        _softmax(scores * math.log(2)),
        "`exp2` stands for `exp`, but the scores are not multiplied by log₂ e.",
    )
    yield np.exp(scores - scores.max()), "the output is never divided by the sum of the weights."
    if row is not None:
        yield _softmax(everything[: row + 2]), f"query {row} sees key {row + 1}, one too many."
    for size in _BLOCK_SIZES:
        if row is not None:
            yield (
                _softmax(everything[: (row // size + 1) * size]),
                f"query {row} sees later keys. Mask every block that the diagonal crosses.",
            )
        yield from _block_mistakes(scores, size)
    if row:
        yield _softmax(scores[:-1]), f"query {row} does not see key {row}, its own."


def _block_mistakes(scores: Array, size: int) -> Iterator[tuple[Array, str]]:
    count = len(scores)
    if count % size:
        yield (
            _softmax(np.append(scores, np.zeros(-count % size)))[:count],
            "keys that should be hidden get a score of 0, and so a weight. Loading zeros is not "
            "enough: set their scores to -∞ before taking the maximum.",
        )
    if kept := (count - 1) // size * size:
        yield _softmax(scores[:kept]), f"keys {kept} to {count - 1}, the last block, are missing."
    maxima = np.maximum.accumulate(np.maximum.reduceat(scores, range(0, count, size)))
    stale = np.exp(scores - np.repeat(maxima, size)[:count])
    fresh = np.exp(scores - maxima[-1])
    when = "rescaled when a row's maximum grows."
    yield stale / fresh.sum(), f"the accumulator is not {when}"
    yield fresh / stale.sum(), f"the sum of the weights is not {when}"
    yield stale / stale.sum(), f"neither the accumulator nor the sum of the weights is {when}"
