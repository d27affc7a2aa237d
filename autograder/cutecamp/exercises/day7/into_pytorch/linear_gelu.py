"""What gelu(x·weightᵀ + bias) and its gradients should be, and what common mistakes give."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from cutecamp.checks.compare import Expected
from cutecamp.checks.operands import EPSILON, Array, Case, Operand

_SCALE, _CUBIC = 2 * math.sqrt(2 / math.pi), 0.044715


def gate(z: Array) -> Array:
    return np.asarray(0.5 + 0.5 * np.tanh(_SCALE / 2 * (z + _CUBIC * z**3)))


def gelu(z: Array) -> Array:
    return np.asarray(z * gate(z))


def slope(z: Array, three: float = 3) -> Array:
    s = gate(z)
    return np.asarray(s + z * s * (1 - s) * _SCALE * (1 + three * _CUBIC * z * z))


def layer_case(
    label: str,
    size: tuple[int, int, int],
    suspect: str = "",
    strides: Mapping[str, tuple[int, ...]] | None = None,
    dtype: str = "float16",
    kept: int | None = None,
) -> Case:
    """x, weight, bias and dy, then room for the results: for `kept` rows of each, or for all."""
    (m, n, k), strides = size, strides or {}
    inputs = {"x": (m, k), "weight": (n, k), "bias": (n,), "dy": (m, n)}
    results = {"y": (m, n), "dbias": (n,), "dx": (m, k), "dweight": (n, k)}
    arguments = [Operand(name, s, dtype, "in", strides.get(name)) for name, s in inputs.items()]
    arguments += [
        Operand(name, (kept or rows, *rest), dtype, "out")
        for name, (rows, *rest) in results.items()
    ]
    return Case(f"{label} (M = {m}, N = {n}, K = {k})", tuple(arguments), suspect)


def with_weights(case: Case, rng: Generator) -> Case:
    """Weights small enough that z stays where GELU bends."""
    x, weight, *rest = case.arguments
    assert isinstance(weight, Operand)
    values = rng.standard_normal(weight.shape, np.float32) / math.sqrt(weight.shape[1])
    return replace(case, arguments=(x, replace(weight, values=values), *rest))


def reference(
    x: Array, weight: Array, bias: Array, dy: Array, dtype: str = "float16", kept: int | None = None
) -> dict[str, Expected]:
    """The slack allows for z and dz being rounded to `dtype`, and for an approximate tanh."""
    rows, columns = (slice(None, None, size // kept if kept else 1) for size in dy.shape)
    x, weight, bias, dy = (np.asarray(t, np.float64) for t in (x, weight, bias, dy))
    z = x[rows] @ weight.T + bias
    dz_columns = dy[:, columns] * slope(x @ weight[columns].T + bias[columns])
    unit = 4 * EPSILON[dtype]

    def slack(a: Array, b: Array) -> Array:
        """In proportion to each element of a·b, had its terms random signs."""
        return np.asarray(unit * np.sqrt(np.outer((a * a).sum(1), (b * b).mean(0))))

    ones = np.ones((len(x), 1))
    return {
        "y": Expected(gelu(z), unit),
        "dbias": Expected(dz_columns.sum(0), slack(dy[:, columns].T, ones)[:, 0]),
        "dx": Expected(dy[rows] * slope(z) @ weight, slack(dy[rows], weight)),
        "dweight": Expected(dz_columns.T @ x, slack(dy[:, columns].T, x)),
    }


def diagnose(inputs: list[Array], got: Mapping[str, Array]) -> str | None:
    """The mistake whose result is nearest to `got`, if it is much nearer than the right one."""
    x, weight, bias, dy = (np.asarray(t, np.float64) for t in inputs)
    for name, right, mistakes in _mistakes(x @ weight.T, bias, dy, weight):
        errors = {why: np.linalg.norm(got[name] - values) for why, values in mistakes.items()}
        why = min(errors, key=lambda why: float(errors[why]))
        if errors[why] < 0.2 * np.linalg.norm(got[name] - right):
            return why
    expected = reference(x, weight, bias, dy)
    fine = {
        name: np.linalg.norm(got[name] - one.values) < 0.01 * np.linalg.norm(one.values)
        for name, one in expected.items()
    }
    if fine["y"] and fine["dx"] and not fine["dbias"]:
        return "only the bias's gradient is wrong. Sum dz, not dy, and from zeros at every call."
    return None


def _mistakes(
    acc: Array, bias: Array, dy: Array, weight: Array
) -> Iterator[tuple[str, Array, dict[str, Array]]]:
    z = acc + bias
    wrong_y = {
        "y is z: GELU is missing, or the two outputs are swapped.": z,
        "the bias is missing.": gelu(acc),
        "the bias is added after GELU.": gelu(acc) + bias,
    }
    yield "y", gelu(z), wrong_y
    wrong_dz = {
        "dy is used where dz = dy · gelu′(z) belongs.": dy,
        "dz lacks its factor dy.": slope(z),
        "gelu′ is taken at y. It needs z, the value before GELU.": dy * slope(gelu(z)),
        "gelu′ is taken at x·weightᵀ, without the bias.": dy * slope(acc),
        "gelu′ lacks the product rule's second term, z · gate′(z).": dy * gate(z),
        "gelu′ lacks a factor: the derivative of z³ is 3z².": dy * slope(z, three=1),
    }
    dz = dy * slope(z)
    yield "dbias", dz.sum(0), {why: values.sum(0) for why, values in wrong_dz.items()}
    yield "dx", dz @ weight, {why: values @ weight for why, values in wrong_dz.items()}


def small_mlp(rng: Generator) -> list[Array]:
    """Inputs, targets, two layers' weights and biases, and a linear head. The layers are alike in
    shape, so that one can be mistaken for the other."""
    rows, width = 64, 32
    x = rng.standard_normal((rows, width))
    arrays = [x, np.abs(x[:, 0]) + x[:, 1]]
    for _ in range(2):
        arrays += [rng.standard_normal((width, width)) / math.sqrt(width), np.zeros(width)]
    arrays.append(rng.standard_normal(width) / math.sqrt(width))
    return [array.astype(np.float32) for array in arrays]


def descend(arrays: list[Array], steps: int, rate: float) -> Array:
    """The mean squared error before each step of gradient descent on `small_mlp`."""
    x, target, *hidden, head = (array.astype(np.float64) for array in arrays)
    losses = []
    for _ in range(steps):
        y, tape = x, []
        for weight, bias in zip(hidden[::2], hidden[1::2], strict=True):
            z = y @ weight.T + bias
            tape.append((y, z, weight, bias))
            y = gelu(z)
        error = y @ head - target
        losses.append(np.mean(error**2))
        pull = 2 * error / len(error)
        dy = np.outer(pull, head)
        head -= rate * (pull @ y)
        for y, z, weight, bias in reversed(tape):
            dz = dy * slope(z)
            dy = dz @ weight
            weight -= rate * (dz.T @ y)
            bias -= rate * dz.sum(0)
    return np.array(losses)
