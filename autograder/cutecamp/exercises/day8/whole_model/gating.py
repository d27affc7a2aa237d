"""SwiGLU's cases, what it and its gradients should be, and what common mistakes give."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeVar

import numpy as np
from numpy.random import Generator

from cutecamp.checks.compare import Expected
from cutecamp.checks.contracts import Size
from cutecamp.checks.matmul import product
from cutecamp.checks.operands import Array, Case, Operand
from cutecamp.exercises.day8.lookalikes import nearest
from cutecamp.rehearsal.contract import Contract, Problem
from cutecamp.rehearsal.terms import Terms

TIMED = (8192, 14336, 4096)
_WIDTHS = "Is the scheduler's tile as wide as what is stored?"

Values = TypeVar("Values", Array, Terms)


def sigmoid(x: Array) -> Array:
    return np.asarray(0.5 + 0.5 * np.tanh(0.5 * x))


def silu(x: Array) -> Array:
    return np.asarray(x * sigmoid(x))


def wrong_gatings(gates: Array, ups: Array) -> dict[str, Array]:
    return _wrong_gatings(gates, ups, sigmoid)


def _wrong_gatings(
    gates: Values, ups: Values, sigmoid: Callable[[Values], Values]
) -> dict[str, Values]:
    def silu(x: Values) -> Values:
        return x * sigmoid(x)

    return {
        "the two are swapped: SiLU belongs on the gate's product.": silu(ups) * gates,
        "SiLU is missing.": gates * ups,
        "SiLU is g·σ(g), and not σ(g) alone.": sigmoid(gates) * ups,
        "SiLU is taken of the product. It belongs on the gate alone.": silu(gates * ups),
        "both factors come from the gate.": silu(gates) * gates,
        "both factors come from `up`.": silu(ups) * ups,
    }


def _gated(gates: Expected, ups: Expected) -> Expected:
    """The slack allows for each sum's own, for an approximate tanh, and for no more."""
    g, u = gates.values, ups.values
    out = silu(g) * u
    slack = np.abs(u) * (2.0**-11 * np.abs(g) + 1.1 * gates.slack) + np.abs(g) * ups.slack  # type: ignore[operator]
    return Expected(out, slack, nearest(out, lambda: wrong_gatings(g, u)))


def _inputs(
    names: tuple[str, str, str], size: Size, dtype: str, rng: Generator | None
) -> list[Operand]:
    """With `rng`, the weights are small enough that the gate stays where SiLU bends."""
    m, n, k = size
    operands = [Operand(names[0], (m, k), dtype, alignment=16)]
    for name in names[1:]:
        values = 1.5 * rng.standard_normal((n, k)) / np.sqrt(k) if rng else None
        operands.append(Operand(name, (n, k), dtype, alignment=16, values=values))
    return operands


def _label(label: str, size: Size) -> str:
    return "{} (M = {}, N = {}, K = {})".format(label, *size)


def cute_case(
    label: str, size: Size, suspect: str = "", rng: Generator | None = None, dtype: str = "float16"
) -> Case:
    inputs = _inputs(("mX", "mGate", "mUp"), size, dtype, rng)
    output = Operand("mD", size[:2], dtype, "out", alignment=16)
    return Case(_label(label, size), (*inputs, output), suspect)


def timed_case() -> Case:
    return replace(cute_case("", TIMED, dtype="bfloat16"), label="8192 × 14336 × 4096 in BF16")


def cute_cases(rng: Generator, on_gpu: bool) -> Iterator[Case]:
    m, n, k = (8 * (2 * int(half) + 1) for half in rng.choice(range(20, 40), 3, replace=False))
    tiles = f"`work.n` must count tiles of D's columns, in the loads and the store. {_WIDTHS}"
    yield cute_case("one cluster", (256, 96, 64), "a half of `sB` has the wrong weight.", rng)
    yield cute_case("several tiles", (512, 384, 640), tiles, rng)
    yield cute_case("ragged", (m + 1, n, k), tiles, rng)
    yield cute_case("BF16", (m, n, k), "a type is assumed.", rng, "bfloat16")
    yield cute_case("many waves", (4000 + m, 2000 + n, k), "`step` must carry over.", rng)


def cute_reference(x: Array, gate: Array, up: Array) -> dict[str, Expected]:
    return {"mD": _gated(product(x, gate.T), product(x, up.T))}


def contract() -> Contract:
    def outputs(x: Terms, gate: Terms, up: Terms) -> dict[str, Terms]:
        half = 0.5 * x.times_transposed(gate)
        return {"mD": (half + half * half.apply("tanh")) * x.times_transposed(up)}

    def mistakes(x: Terms, gate: Terms, up: Terms) -> dict[str, Terms]:
        gates, ups = x.times_transposed(gate), x.times_transposed(up)
        bare = (
            "it is the gate's product alone. Is the epilogue a `GatedEpilogue`, and does it gate?"
        )
        wrong = _wrong_gatings(gates, ups, lambda g: 0.5 + 0.5 * (0.5 * g).apply("tanh"))
        return {**wrong, bare: gates}

    def problem(size: Size) -> Problem:
        return Problem("M = {}, N = {}, K = {}".format(*size), cute_case("", size).arguments)

    return Contract(
        entry="swiglu",
        problems=(problem((136, 200, 264)),),
        outputs=outputs,
        mistakes=mistakes,
        hint=_WIDTHS,
    )


def triton_cases(rng: Generator, on_gpu: bool) -> Iterator[Case]:
    def case(label: str, size: Size, suspect: str, dtype: str = "float16") -> Case:
        outputs = (Operand(name, size[:2], dtype, "out") for name in ("out", "gates", "ups"))
        inputs = _inputs(("x", "gate", "up"), size, dtype, rng)
        return Case(_label(label, size), (*inputs, *outputs), suspect)

    m, n, k = (2 * int(half) + 1 for half in rng.choice(range(66, 90), 3, replace=False))
    edges = "a store lacks its mask, or the last K block is left out."
    yield case("one tile", (128, 128, 64), "a product has the wrong weight, or the wrong output.")
    yield case("several K blocks", (128, 128, 192), "each accumulator must be added to.")
    yield case("ragged", (m, n, k // 16 * 16 + 8), edges)
    yield case("BF16", (40, 24, 72), "a type is assumed.", "bfloat16")
    if on_gpu:
        yield case("large", (2000 + m, 2000 + n, 520), edges)


def triton_reference(x: Array, gate: Array, up: Array) -> dict[str, Expected]:
    gates, ups = product(x, gate.T), product(x, up.T)
    return {"gates": gates, "ups": ups, "out": _gated(gates, ups)}


def backward_cases(rng: Generator, on_gpu: bool) -> Iterator[Case]:
    def case(label: str, shape: tuple[int, int], suspect: str, scale: float = 2.0) -> Case:
        gates = Operand("gates", shape, values=scale * rng.standard_normal(shape))
        outputs = (Operand(name, shape, role="out") for name in ("dgates", "dups"))
        arguments = (Operand("dout", shape), gates, Operand("ups", shape), *outputs)
        return Case(f"`swiglu_backward`, {label} ({shape[0]} × {shape[1]})", arguments, suspect)

    ragged = int(rng.integers(33, 63)), 2 * int(rng.integers(70, 120)) + 1
    yield case("one block", (32, 128), "silu′(g) is σ + g·σ·(1 − σ).")
    yield case("ragged", ragged, "a mask is missing.")
    yield case("large gates", ragged, "an exponential overflows. Use `tl.sigmoid`.", scale=60.0)


def backward_reference(dout: Array, gates: Array, ups: Array) -> dict[str, Expected]:
    dout, g, u = (np.asarray(t, np.float64) for t in (dout, gates, ups))
    s = sigmoid(g)
    dgates, dups = dout * u * s * (1 + g * (1 - s)), dout * g * s
    wrong_dgates = {
        "silu′ lacks the product rule's second term, g·σ·(1 − σ).": dout * u * s,
        "dgates lacks its factor `ups`.": dout * s * (1 + g * (1 - s)),
        "the two outputs are swapped.": dups,
    }
    wrong_dups = {"dups is dout × silu(gates), and silu(g) is g·σ(g).": dout * s}
    slack = 2.0**-17 * np.abs(dout) * (1 + np.abs(u)) * (1 + np.abs(g)) + 2.0**-24
    return {
        "dgates": Expected(dgates, slack, nearest(dgates, lambda: wrong_dgates)),
        "dups": Expected(dups, slack, nearest(dups, lambda: wrong_dups)),
    }
