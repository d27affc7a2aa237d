"""What the two backward kernels share: their cases, the reference and its tolerance."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.random import Generator

from cutecamp.checks import blas
from cutecamp.checks.compare import Expected
from cutecamp.checks.operands import Array, Call, Case, Operand
from cutecamp.exercises.day7.attention.cases import TIMED, TIMED_LABEL, Shape
from cutecamp.exercises.day8.attention_checks import WORKSPACE, epsilon_of

TIMED_FLOPS = 10 * math.prod(TIMED) * TIMED[2]
"""Of five products, however many a kernel does."""

_STEP = 64
"""Queries in a step of the Hopper kernel, and keys of one of its consumers."""
_SCORES_IN_FULL = 2**25
"""Past this many scores, one random row in each `_STEP` is compared. The rest must be finite."""
_NOT_FINITE = (
    "Either a load went out of bounds, where the grader puts NaNs; or the weight of a hidden key "
    "overflowed, as the log-sum-exp bounds only the visible scores. Select 0 for it: ∞ × 0 is NaN."
)
_SLIGHTLY_OFF = (
    "a few pairs are counted that should not be, or the reverse; or precision is lost. Only P and "
    "dS may be rounded to 16 bits: not the scores, dP, the means or the sums."
)


@dataclass(frozen=True)
class Interface:
    """How an answer takes Q, K, V, O, dO, the log-sum-exp and the three gradients."""

    names: tuple[str, ...]
    workspace: bool

    def blank(self, label: str, shape: Shape, group: int = 1, dtype: str = "float16") -> Case:
        """Random inputs that come from no forward pass, but give weights of the usual size."""
        batch, heads, length, size = shape
        keys = batch, heads // group, length, size
        shapes = shape, keys, keys, shape, shape, shape[:3], shape, keys, keys
        operands = [
            Operand(name, each, dtype, "out" if place > 5 else "in", alignment=16)
            for place, (name, each) in enumerate(zip(self.names, shapes, strict=True))
        ]
        log_sums = np.broadcast_to(math.log(length) + 0.5, shape[:3])
        operands[5] = replace(operands[5], dtype="float32", alignment=4, values=log_sums)
        if self.workspace:
            steps = batch, heads, -(-length // _STEP)
            for name, width in (("mRows", 2 * _STEP), ("mSums", _STEP * size)):
                operands.append(Operand(name, (*steps, width), "float32", "out", alignment=16))
        return Case(label, tuple(operands))

    @property
    def timed(self) -> Case:
        return self.blank(TIMED_LABEL, TIMED)

    @blas.one_thread()
    def case(
        self,
        rng: Generator,
        causal: bool,
        label: str,
        shape: Shape,
        suspect: str,
        group: int = 1,
        dtype: str = "float16",
        given: tuple[Array, ...] = (),
    ) -> Case:
        """O and the log-sum-exp are the forward pass's. `given` holds the values of Q and K."""
        operands = [
            x for x in self.blank("", shape, group, dtype).arguments if isinstance(x, Operand)
        ]
        for place, values in enumerate(given):
            operands[place] = replace(operands[place], values=values)
        q, k, v = Call(Case("", tuple(operands[:3])), rng).inputs()
        scores = q.astype(np.float64) @ k.repeat(group, 1).swapaxes(2, 3) / math.sqrt(shape[3])
        scores[..., ~np.tri(shape[2], dtype=bool) & causal] = -np.inf
        largest = scores.max(-1, keepdims=True)
        log_sums = largest + np.log(np.exp(scores - largest).sum(-1, keepdims=True))
        out = np.exp(scores - log_sums) @ v.repeat(group, 1)
        for place, values in {0: q, 1: k, 2: v, 3: out, 5: log_sums[..., 0]}.items():
            operands[place] = replace(operands[place], values=values)
        shared = f", {group} heads to a key head" * (group > 1)
        return Case(f"{label} (shape {shape}{shared})", tuple(operands), suspect)

    @blas.one_thread()
    def reference(self, *inputs: Array, causal: bool | int = False) -> dict[str, Expected]:
        """A seventh input is `causal`."""
        q, k, v, out, d_out, log_sums, *flag = inputs
        gradients = _Gradients(q, k, v, out, d_out, log_sums, bool(causal or any(flag)))
        expected = {name: gradients.expected(place) for place, name in enumerate(self.names[6:])}
        return expected | {"mRows": WORKSPACE, "mSums": WORKSPACE}


@dataclass(frozen=True)
class _Gradients:
    """Gradient 0 is dQ, 1 is dK and 2 is dV. Given the log-sum-exp, any row can be had alone."""

    q: Array
    k: Array
    v: Array
    out: Array
    d_out: Array
    log_sums: Array
    causal: bool

    @property
    def scale(self) -> float:
        return 1 / math.sqrt(self.q.shape[3])

    @property
    def sampled(self) -> bool:
        return bool(self.log_sums.size * self.q.shape[2] > _SCORES_IN_FULL)

    def expected(self, which: int) -> Expected:
        """With room for P and dS to be rounded to 16 bits. The errors add in quadrature."""
        shape = (self.k if which else self.q).shape
        values, slack = np.zeros(shape, np.float32), np.full(shape, np.inf, np.float32)
        rng = np.random.default_rng(self.q[0, 0, 0].view(np.uint32))
        epsilon = epsilon_of(self.v[0, 0])
        for head in np.ndindex(shape[:2]):
            rows = np.arange(0, shape[2], _STEP if self.sampled else 1)
            if self.sampled:
                rows = np.minimum(rows + rng.integers(_STEP, size=len(rows)), shape[2] - 1)
            total = variance = np.zeros(())
            for factors, noise, other in self._terms(which, head, rows):
                error = epsilon * np.abs(factors) + noise
                total, variance = total + factors @ other, variance + error**2 @ other**2
            values[head][rows], slack[head][rows] = total, 2 * np.sqrt(variance) + 2**-23
        modes = "batches", "heads", "rows", "columns"
        explain = partial(self._explain, which)
        return Expected(values, slack, explain, modes, _NOT_FINITE, _SLIGHTLY_OFF)

    def _terms(
        self, which: int, head: tuple[int, ...], rows: Array, mistake: str = ""
    ) -> Iterator[tuple[Array, Array, Array]]:
        """For each query head that adds to these rows: the product's left factor, how far that
        may be off before it is rounded, and the right factor."""
        (batch, index), group = head, self.q.shape[1] // self.k.shape[1]
        everything, precision = np.arange(self.q.shape[2]), "f4" if self.sampled else "f8"
        queries, keys = (everything, rows) if which else (rows, everything)
        for member in range(index * group, (index + 1) * group) if which else [index]:
            q, out, d_out, log_sums = (
                x[batch, member][queries].astype(precision)
                for x in (self.q, self.out, self.d_out, self.log_sums)
            )
            k, v = (x[batch, member // group][keys] for x in (self.k, self.v))
            exponents = q @ k.T * self.scale - log_sums[:, None]
            if mistake == "base":
                exponents += log_sums[:, None] * (1 - math.log(2))
            if self.causal and mistake != "no mask":
                lead = {"late": 1, "early": -1}.get(mistake, 0)
                exponents[keys > queries[:, None] + lead] = -np.inf
            weights = np.exp(exponents)
            # FP16's smallest numbers are 2⁻²⁴ apart, and dP - mean may cancel in FP32.
            noise = np.full_like(weights, 2**-24)
            if which == 2:
                yield weights.T, noise.T, d_out
                continue
            means = (out * d_out).sum(1, keepdims=True) * (mistake != "no mean")
            d_scores = weights * (d_out @ v.T - means) * self.scale
            noise += weights * 2**-18 * self.q.shape[3] * self.scale
            yield (d_scores.T, noise.T, q) if which else (d_scores, noise, k)

    def _explain(self, which: int, got: Array, index: tuple[int, ...]) -> str | None:
        """Make each usual mistake on the wrong element's row, and see whether one gives it."""

        def terms(mistake: str = "") -> list[Array]:
            made = self._terms(which, index[:2], np.array(index[2:3]), mistake)
            return [(factors @ other)[0] for factors, _, other in made]

        right = terms()
        with np.errstate(all="ignore"):
            guesses = [
                (np.sum(right, 0) / self.scale, "the gradient is not multiplied by the scale."),
                (np.sum(right, 0) * self.scale, "the gradient has a factor of the scale too many."),
                *((one, "it must be summed over every head of the group.") for one in right),
                *((np.sum(terms(name), 0), cause) for name, cause in _MISTAKES.items()),
            ]
        for result, cause in guesses:
            if np.linalg.norm(got[index[:3]] - result) <= 0.01 * np.linalg.norm(result) < np.inf:
                return cause
        return None


_MISTAKES = {
    "no mean": "dS is P × (dP - mean), and the mean is missing, or 0.",
    "base": "`log_sums` is a natural log. With `exp2` it needs the factor log₂ e, as scores do.",
    "no mask": "the causal mask is missing from a block that the diagonal crosses.",
    "late": "query i sees key i + 1, one too many.",
    "early": "query i does not see key i, its own.",
}
