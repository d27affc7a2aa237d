"""Examples for lab 8.3's two plain Python exercises, each cut from a whole backward pass."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from cutecamp.checks.function import Example, FunctionCheck
from cutecamp.checks.operands import Array
from cutecamp.errors import Failure
from cutecamp.worker.session import Session

_SCALE = "`scale` is missing. It multiplies Q·Kᵀ, and so the gradients of Q and of K."
_MEAN = "The softmax's gradient is P × (dP - mean), with each query's own mean."


@dataclass(frozen=True, kw_only=True)
class MatrixCheck(FunctionCheck):
    """An example expects matrices by name, and each of its mistakes is of one of them."""

    def _try(self, example: Example, session: Session) -> None:
        heading = f"In `{example.function}`, on {example.shown_as}:"
        try:
            got = session.call(self.task, function=example.function, arguments=example.arguments)
        except Failure as failure:
            raise Failure(f"{heading}\n{failure}") from None
        names = list(example.expected)
        results = [got] if len(names) == 1 else got
        if got is None or not isinstance(results, tuple | list) or len(results) != len(names):
            raise Failure(f"{heading}\nIt must return {', '.join(names)}.")
        for name, result in zip(names, results, strict=True):
            if fault := _fault(name, result, example):
                raise Failure(f"{heading}\n{fault}")


def _fault(name: str, result: Any, example: Example) -> str | None:
    try:
        got, want = np.array(result, float), example.expected[name]
    except (TypeError, ValueError):
        return f"{name} is not an array of numbers."
    if got.shape != want.shape:
        return f"{name} has shape {got.shape}, and should have {want.shape}."
    if (close := np.isclose(got, want, 1e-7, 1e-9)).all():
        return None
    index = tuple(np.argwhere(~close)[0].tolist())
    known = (why for (of, x), why in example.mistakes if of == name and np.allclose(got, x))
    cause = next(known, example.hint)
    return f"{name}{list(index)} is {got[index]:.6g}, and should be {want[index]:.6g}.\n{cause}"


def _block(rng: Generator, label: str, causal: bool, spread: float, hint: str) -> Iterator[Example]:
    """Queries 4 to 6 and keys 3 to 7, of 9. dS comes from the softmax's whole Jacobian."""
    size, scale = 4, float(rng.uniform(0.3, 0.7))
    q, k, v, d_out = rng.standard_normal((4, 9, size))
    q[4:7, 0], k[7, 0] = 1 + np.abs(q[4:7, 0]), spread
    visible = np.tri(9, dtype=bool) | (not causal)
    scores = np.where(visible, q @ k.T * scale, -np.inf)
    log_sums = np.logaddexp.reduce(scores, axis=1)
    p, dp = np.exp(scores - log_sums[:, None]), d_out @ v.T
    ds = np.array([(np.diag(row) - np.outer(row, row)) @ x for row, x in zip(p, dp, strict=True)])
    out, means = p @ v, (p * dp).sum(axis=1)

    rows, keys = np.s_[4:7], np.s_[3:8]
    q, out, d_out, log_sums, means = (x[rows] for x in (q, out, d_out, log_sums, means))
    visible, p, dp, ds = (x[rows, keys] for x in (visible, p, dp, ds))
    k, v, shown = k[keys], v[keys], f"3 queries and 5 keys of size {size}, {label}"

    def example(
        function: str, given: tuple[Any, ...], right: dict[str, Array], why: str, *mistakes: Any
    ) -> Example:
        known = tuple(((name, wrong), cause) for name, wrong, cause in mistakes)
        return Example(function, given, right, why, known, shown)

    with np.errstate(all="ignore"):
        own = "A row of P sums to 1 over all its keys, not over this block's. Use `log_sums`."
        yield example(
            "block_weights",
            (q, k, log_sums, visible, scale),
            {"P": p},
            hint,
            ("P", np.exp(q @ k.T - log_sums[:, None]), _SCALE),
            ("P", p / p.sum(axis=1, keepdims=True), own),
            ("P", np.exp(q @ k.T * scale - log_sums[:, None]), "A hidden key has a weight of 0."),
        )
    yield example(
        "row_means",
        (out, d_out),
        {"means": means},
        "Write dP as dO·Vᵀ in the sum of P × dP, and find O in it.",
        ("means", means / size, "The weights already sum to 1: add the products, don't average."),
    )
    gradients = {"dQ": scale * ds @ k, "dK": scale * ds.T @ q, "dV": p.T @ d_out}
    local = p * (dp - (p * dp).sum(axis=1, keepdims=True))
    yield example(
        "block_gradients",
        (q, k, v, d_out, p, means, scale),
        gradients,
        "dP = dO·Vᵀ, and from it dS. Then dQ is from dS and K, dK from dS and Q, dV from P and dO.",
        *((name, gradients[name] / scale, _SCALE) for name in ("dQ", "dK")),
        ("dV", gradients["dV"] * scale, "V meets the weights after the softmax: dV has no scale."),
        ("dQ", scale * (p * dp) @ k, f"The mean is not subtracted. {_MEAN}"),
        ("dQ", scale * (dp - means[:, None]) @ k, f"The factor P is missing. {_MEAN}"),
        ("dQ", scale * local @ k, "The mean is over all the keys, not this block's. Use `means`."),
    )


def block_examples(rng: Generator) -> Iterator[Example]:
    weight = "A weight is exp(scaled score - its query's log-sum-exp)."
    yield from _block(rng, "all visible", False, 1, weight)
    yield from _block(rng, "across the diagonal", True, 1, "A hidden key has a weight of 0.")
    huge = "The log-sum-exp does not bound a hidden score, and ∞ × 0 is NaN. Select with `where`."
    yield from _block(rng, "where a hidden key's score is over 1,000", True, 4000, huge)


def _query_blocks(first: int, block_n: int, block_m: int, length: int, hint: str) -> Example:
    keys = np.arange(first, min(first + block_n, length))
    queries = np.arange(length + -length % block_m).reshape(-1, block_m, 1)
    visible = keys <= queries
    counts = int((~visible.any((1, 2))).sum()), int((~visible.all((1, 2))).sum())
    return Example("query_blocks", (first, block_n, block_m, length), counts, hint)


def _registers(block_n: int, block_m: int, size: int, warpgroups: int) -> Example:
    gradient, scores = (block_n * columns // (128 * warpgroups) for columns in (size, block_m))
    mistakes = (
        (gradient + 2 * scores, "dK and dV are two accumulators, each block_n × head_size."),
        (2 * gradient + scores, "The scores and dP are alive together: dS needs both."),
        (2 * (gradient + scores) * warpgroups, "The warpgroups share these between them."),
    )
    hint = "Count the FP32 values of four matrices, and divide by the threads."
    arguments = block_n, block_m, size, warpgroups
    return Example("accumulator_registers", arguments, 2 * (gradient + scores), hint, mistakes)


def _added(length: int, block_n: int, size: int, causal: bool, hint: str) -> Example:
    visible = np.tri(length, math.ceil(length / block_n) * block_n, dtype=bool) | (not causal)
    rows = int(visible.reshape(length, -1, block_n).any(axis=2).sum())
    mistakes = ((rows * size * 2, "The sums are FP32: 4 bytes each."),)
    return Example("added_bytes", (length, block_n, size, causal), rows * size * 4, hint, mistakes)


def plan_examples(rng: Generator) -> Iterator[Example]:
    yield _query_blocks(8, 4, 4, 16, "Skip the queries before these keys, and mask the diagonal.")
    yield _query_blocks(8, 8, 4, 24, "The diagonal can cross several blocks: the last key decides.")
    yield _query_blocks(12, 4, 8, 24, "A block is needed if its last query sees the first key.")
    yield _query_blocks(8, 8, 4, 11, "Keys past the length do not exist, and need no mask here.")
    yield _query_blocks(0, 5, 4, 16, "Query i sees key i, so a block that begins there is clear.")
    yield _registers(64, 32, 128, 1)
    yield _registers(128, 64, 128, 2)
    yield _added(16, 4, 8, False, "Each owner adds one row for every query.")
    yield _added(18, 4, 8, False, "A ragged last block of keys has an owner too.")
    later = "An owner adds a row for each query from its first key on."
    yield _added(16, 4, 8, True, later)
    for _ in range(15):
        block_n, block_m = (int(rng.choice([1, 16, 48, 64, 128])) for _ in range(2))
        length, size = int(rng.integers(1, 700)), int(rng.choice([64, 128]))
        first = int(rng.integers(length)) // block_n * block_n
        general = "The first key decides `needed`, and the last that exists decides `clear`."
        yield _query_blocks(first, block_n, block_m, length, general)
        yield _added(length, block_n, size, bool(rng.integers(2)), later)
        warpgroups, bands, steps = map(int, rng.integers(1, 4, 3))
        yield _registers(64 * warpgroups * bands, 32 * steps, size, warpgroups)
