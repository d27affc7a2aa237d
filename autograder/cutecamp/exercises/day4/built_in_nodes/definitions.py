"""Lab 4.2: built-in nodes."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.random import Generator

from cutecamp.checks.build import Instruction
from cutecamp.checks.compare import Expected
from cutecamp.checks.kernel import KernelCheck
from cutecamp.checks.operands import Array, Case, Operand
from cutecamp.checks.speed import SpeedCheck
from cutecamp.core.exercise import Exercise
from cutecamp.exercises import parts
from cutecamp.exercises.day4.checks import (
    WGMMA,
    WIDE_LOADS,
    M,
    N,
    Runs,
    TreeBuildCheck,
    TreeCheck,
    Trial,
    early_loads,
    gelu_tanh,
    matrix,
    silu,
    tree_case,
)
from cutecamp.exercises.day4.fusions import TIMED_SIZE, Size, case_of, expect, usual_cases
from cutecamp.worker.references import in_worker

with in_worker():
    from cutecamp.exercises.day4 import baselines

LAB = "4.2-built-in-nodes"
LOADS = ("AccFetch", "AuxLoad", "SrcFetch", "RowBroadcast", "ColBroadcast", "ScalarBroadcast")
CUTE_NAMES = ("mA", "mB", "mBias", "mResidual", "mD")
TRITON_NAMES = ("a", "b", "bias", "residual", "d")


def activation_trials(rng: Generator) -> Iterator[Trial]:
    values = 3 * rng.standard_normal((M, N))
    values[-1, :8] = 0, 1e-20, -20, 20, -100, 100, -1e4, 1e4
    for name, function, why in (
        ("relu", lambda x: np.maximum(x, 0), "relu(x) is x where that is positive, and else 0."),
        ("gelu_tanh", gelu_tanh, "check each constant, and that the cube is inside the tanh."),
        ("silu", silu, "silu(x) = x / (1 + e⁻ˣ). A form with eˣ above the line gives ∞/∞."),
    ):
        yield Runs(
            f"Tree(Compute({name}), AuxLoad('X'))",
            lambda acc, X, function=function: {"D": function(X)},
            why,
            (matrix("X", "float32", values=values),),
            slack=2e-5,
        )
    yield Runs(
        "Tree(Compute(lambda y: where(y == y, y, 7.0)), Tree(Compute(relu), AuxLoad('X')))",
        lambda acc, X: {"D": np.full_like(X, 7)},
        "X is all NaN, and your `relu` made a number of it. That would hide a diverging model.",
        (matrix("X", "float32", values=np.full((M, N), np.nan)),),
    )


def load_trials(rng: Generator) -> Iterator[Trial]:
    yield Runs("AccFetch()", lambda acc: {"D": acc}, "the accumulator is `ctx.acc()`, in Float32.")
    yield Runs(
        "Tree(Compute(sub), ScalarBroadcast('s'), ScalarBroadcast('t'))",
        lambda acc, s, t: {"D": np.full((M, N), s - t[0])},
        "`visit` returns a whole fragment, in the scalar's own type.",
        (Operand("t", (1,), "bfloat16"),),
        {"s": float(rng.uniform(1, 2))},
    )
    yield Runs(
        "Tree(Compute(sub, Float32), AuxLoad('X'), SrcFetch())",
        lambda acc, X, C: {"D": X - C},
        "`previsit` runs ahead of `visit`, so keep each load under its own subtile. "
        "Return the matrix's own type.",
        (matrix("X", "bfloat16"), matrix("C")),
    )
    yield Runs(
        "Tree(Compute(add), AccFetch(), RowBroadcast('v'))",
        lambda acc, v: {"D": acc + v},
        "a row has N values and strides (0, 1), and each subtile needs other columns of it.",
        (Operand("v", (N,)),),
    )
    yield Runs(
        "Tree(Compute(mul), AccFetch(), ColBroadcast('v'))",
        lambda acc, v: {"D": acc * v[:, None]},
        "a column has M values and strides (1, 0).",
        (Operand("v", (M,), "bfloat16"),),
    )


def scaled_trials(rng: Generator) -> Iterator[Trial]:
    def z(acc: Array, **x: Array) -> Array:
        scale = x["alpha"] * x["scale_a"][:, None] * x["scale_b"]
        return np.asarray(scale * acc + x["beta"] * x["C"] + x["bias"])

    def operands(dtype: str, size: float) -> tuple[Operand, ...]:
        return (
            Operand("scale_a", (M,), dtype, values=rng.uniform(0.5, 1.5, M) * size),
            Operand("scale_b", (N,), dtype, values=rng.uniform(0.5, 1.5, N) * size),
            Operand("bias", (N,)),
            matrix("C"),
        )

    yield Runs(
        "scaled_linear(lambda z: z)",
        lambda acc, **x: {"D": z(acc, **x)},
        "`scale_a` has a value for each row, so it is a column. The scales touch `acc` alone.",
        operands("float32", 1),
        {"alpha": 0.75, "beta": -1.5},
    )
    yield Runs(
        "scaled_linear(silu)",
        lambda acc, **x: {"D": silu(z(acc, **x))},
        "the activation comes last. And the scales are FP16 here: a node whose inputs are all "
        "FP16 rounds to FP16, in which scale_a·scale_b is 0.",
        operands("float16", 2**-13),
        {"alpha": 2.0**26, "beta": 0.5},
    )


def block_case(
    names: tuple[str, ...], label: str, size: Size, suspect: str = "", dtype: str = "float16"
) -> Case:
    shapes = dict(zip(names, ("MK", "NK", "N", "MN", "MN"), strict=True))
    return case_of(label, size, suspect, dtype, shapes)


def block_cases(names: tuple[str, ...], rng: Generator, on_gpu: bool) -> Iterator[Case]:
    order = "add the bias by column, apply GELU, and only then add the residual."
    yield from usual_cases(partial(block_case, names), rng, on_gpu, order)


def block(name: str, a: Array, b: Array, bias: Array, residual: Array) -> dict[str, Expected]:
    mistakes = {
        "the residual is added before GELU.": lambda acc: gelu_tanh(acc + bias + residual),
        "the bias is added after GELU.": lambda acc: gelu_tanh(acc) + bias + residual,
        "the residual is missing.": lambda acc: gelu_tanh(acc + bias),
    }
    return {name: expect(a, b, lambda acc: gelu_tanh(acc + bias) + residual, mistakes=mistakes)}


def correct(names: tuple[str, ...]) -> partial[KernelCheck]:
    cases, reference = partial(block_cases, names), partial(block, names[-1])
    about = "one tile, a ragged shape, one row and, on a GPU, many waves"
    return partial(KernelCheck, about=about, entry="gemm", cases=cases, reference=reference)


def race_with_eager(names: tuple[str, ...], goal: float, advice: str) -> SpeedCheck:
    return SpeedCheck(
        points=3,
        about="time beside eager PyTorch's three kernels, at 8192 × 8192 × 1024",
        needs="sm90",
        entry="gemm",
        case=Case("8192 × 8192 × 1024", block_case(names, "", TIMED_SIZE).arguments),
        reference=partial(block, names[-1]),
        baseline=baselines.eager_block,
        baseline_name="eager PyTorch",
        goal=goal,
        flops=2 * 8192**2 * 1024,
        advice=advice,
    )


BLOCK_IS_RIGHT = correct(CUTE_NAMES)(points=3, needs="sm90")

EXERCISES = [
    Exercise(
        id="activations",
        title="ReLU, GELU and SiLU (optional)",
        lab=LAB,
        language="cute",
        solution="answers.day4.activations",
        defines=("relu", "gelu_tanh", "silu"),
        uses=parts.evt(but="activations"),
        checks=(
            TreeCheck(
                points=3,
                about="ordinary, tiny and huge values, and NaN, in host mode",
                trials=activation_trials,
            ),
        ),
    ),
    Exercise(
        id="load-nodes",
        title="The load nodes",
        lab=LAB,
        language="cute",
        solution="answers.day4.load_nodes",
        defines=LOADS,
        uses=parts.evt(but="loads"),
        checks=(
            TreeCheck(
                points=7,
                about="each node, on a ragged shape and in several types, in host mode",
                trials=load_trials,
            ),
            TreeBuildCheck(
                points=1,
                about="the same classes compile into the Hopper GEMM, and load before its mainloop",
                tree="Tree(Compute(lambda s, x, b, c: s * x + b + c), ColBroadcast('s'), "
                "AccFetch(), RowBroadcast('b'), SrcFetch())",
                case=tree_case(
                    Operand("s", (M,)), Operand("b", (N,)), matrix("C"), output="float16"
                ),
                instructions=(
                    WGMMA,
                    WIDE_LOADS,
                    early_loads(22, "Fetch a column in `begin`, and the others in `previsit`."),
                ),
                spill_limit=128,
            ),
        ),
    ),
    Exercise(
        id="scaled-linear-combination",
        title="A scaled linear combination (optional)",
        lab=LAB,
        language="cute",
        solution="answers.day4.scaled_linear",
        defines=("scaled_linear",),
        uses=parts.evt(),
        checks=(
            TreeCheck(
                points=3,
                about="FP32 scales, and very small FP16 ones, in host mode",
                trials=scaled_trials,
            ),
        ),
    ),
    Exercise(
        id="bias-gelu-residual",
        title="Bias, GELU and residual in one launch",
        lab=LAB,
        language="cute",
        solution="answers.day4.bias_gelu_residual",
        defines=("gemm",),
        uses=parts.evt(),
        checks=(
            BLOCK_IS_RIGHT,
            TreeBuildCheck(
                points=1,
                about="WGMMA, 128-bit loads and the hardware's tanh; no spills",
                entry="gemm",
                case=block_case(CUTE_NAMES, "any shape", (8, 8, 8)),
                on_host=BLOCK_IS_RIGHT,
                instructions=(
                    WGMMA,
                    WIDE_LOADS,
                    Instruction(
                        "hardware tanh",
                        r"tanh\.approx",
                        "`evt.gelu_tanh` uses it, and so does `tanh(x, fastmath=True)`.",
                    ),
                ),
            ),
            race_with_eager(CUTE_NAMES, 1.5, "Launch once, and use the fast tanh."),
        ),
    ),
    Exercise(
        id="triton-bias-gelu-residual",
        title="The same fusion in Triton",
        lab=LAB,
        language="triton",
        solution="answers.day4.triton_bias_gelu_residual",
        defines=("gemm",),
        uses=parts.TRITON,
        checks=(
            correct(TRITON_NAMES)(points=4),
            race_with_eager(TRITON_NAMES, 1.2, "Keep the subtiles, and take one exponential."),
        ),
    ),
]
