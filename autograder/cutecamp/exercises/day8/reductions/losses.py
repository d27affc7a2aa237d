"""Cross-entropy's cases, what both of its passes should give, and what common mistakes give."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from cutecamp.checks.compare import Expected
from cutecamp.checks.operands import Array, Case, Operand
from cutecamp.exercises.day8.lookalikes import nearest

IGNORED = -100

_EDGES = "a mask is missing, or the padding is not −∞. A padding of 0 adds e⁰ to the sum."
_RESCALE = "when the maximum rises, the sum so far must shrink by exp(old − new)."
_NOT_FINITE = (
    "Either `exp` overflowed, or −∞ was subtracted from −∞, or a load went out of bounds, into "
    "the NaNs that the grader puts round each input."
)
_SLIGHTLY = "arithmetic in FP16, padding that is not −∞, or a sum that was not rescaled."


def cases(rng: Generator, on_gpu: bool) -> Iterator[Case]:
    def case(label: str, logits: Array, suspect: str, ignoring: bool = False) -> Case:
        m, v = logits.shape
        target = rng.integers(v // 2, v, m)
        target[-1] = v - 1
        if np.isfinite(logits).all():
            target[0] = 0
        if ignoring:
            target[::3] = IGNORED  # In row 0, a load at this target is out of bounds.
        arguments = (
            Operand("logits", (m, v), values=logits),
            Operand("target", (m,), "int32", values=target),
            Operand("dlosses", (m,), "float32", values=rng.uniform(2, 8, (m,))),
            Operand("losses", (m,), "float32", "out"),
            Operand("lse", (m,), "float32", "out"),
            Operand("dlogits", (m, v), role="out"),
        )
        return Case(f"{label} (M = {m}, V = {v})", arguments, suspect)

    def drawn(m: int, v: int) -> Array:
        return 2 * rng.standard_normal((m, v))

    m, v, long = (
        int(rng.integers(17, 32)),
        int(rng.integers(150, 200)),
        int(rng.integers(9000, 9999)),
    )
    yield case("one tile", drawn(16, 256), "the loss is lse minus the target's logit.")
    yield case("ragged", drawn(m, v) - 6, _EDGES)
    yield case("rising logits, in several blocks", drawn(3, long) + np.arange(long) / 800, _RESCALE)
    yield case("falling logits", drawn(3, long) - np.arange(long) / 40, "the maximum never falls.")
    yield case(
        "logits near ±1,000",
        drawn(m, v) + np.where(np.arange(m) % 2, 1000, -1000)[:, None],
        "take `exp` only of a logit less the maximum, and start the maximum at `LOWEST`.",
    )
    yield case(
        "ignored rows",
        drawn(m, v),
        "a row with a negative target has a loss and a gradient of 0, and no logit to load.",
        ignoring=True,
    )
    yield case(
        "a whole block of −∞",
        np.where(np.arange(long) < 4200, -np.inf, drawn(2, long)),
        "a maximum that starts at −∞ gives −∞ − (−∞), which is NaN. Start it at `LOWEST`.",
    )
    if on_gpu:
        yield case("Llama 3's vocabulary", drawn(40 + m, 128256), _EDGES, ignoring=True)


def log_sum_exp(logits: Array) -> Array:
    return np.asarray(np.logaddexp.reduce(logits, axis=1))


def gradient(logits: Array, target: Array, dlosses: Array) -> tuple[Array, dict[str, Array]]:
    """The right one, and those of common mistakes."""
    softmax = np.exp(logits - log_sum_exp(logits)[:, None])
    hit, scale = np.arange(logits.shape[1]) == target[:, None], dlosses[:, None]
    kept = scale * (target >= 0)[:, None]
    return (softmax - hit) * kept, {
        "1 must be subtracted at the target.": softmax * kept,
        "the sign is reversed: it is the softmax, less 1 at the target.": (hit - softmax) * kept,
        "a row with a negative target must have a gradient of 0.": (softmax - hit) * scale,
        "each row must be scaled by its share of the loss.": (softmax - hit) * (kept != 0),
    }


def reference(logits: Array, target: Array, dlosses: Array) -> dict[str, Expected]:
    logits = logits.astype(np.float64)
    lse, counts = log_sum_exp(logits), target >= 0
    chosen = logits[np.arange(len(logits)), target * counts]
    losses = np.where(counts, lse - chosen, 0.0)
    dlogits, wrong = gradient(logits, target, dlosses)
    # An error in the logarithm, which is rounded to FP32, is a relative one in each probability.
    slack = 2.0**-21 * np.abs(lse) + 2.0**-15
    softmax = np.exp(logits - lse[:, None])

    def wrong_losses() -> dict[str, Array]:
        return {
            "the sign is reversed: the loss is lse minus the target's logit.": -losses,
            "the logarithm of the sum lacks the maximum.": losses - logits.max(1) * counts,
        }

    of_dlogits = softmax * (slack * dlosses)[:, None] + 2.0**-23
    return {
        "losses": Expected(
            losses, slack, nearest(losses, wrong_losses), ("rows",), _NOT_FINITE, _SLIGHTLY
        ),
        "lse": Expected(lse, slack, None, ("rows",), _NOT_FINITE, _SLIGHTLY),
        "dlogits": Expected(
            dlogits, of_dlogits, nearest(dlogits, lambda: wrong), (), _NOT_FINITE, _SLIGHTLY
        ),
    }
