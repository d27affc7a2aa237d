"""Lab 4.3: stores and your own fusion."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from cutecamp.checks.build import Instruction
from cutecamp.checks.compare import Expected
from cutecamp.checks.kernel import KernelCheck
from cutecamp.checks.operands import Array, Case, Operand
from cutecamp.checks.speed import SpeedCheck
from cutecamp.core.exercise import Exercise, Study
from cutecamp.exercises import parts
from cutecamp.exercises.day4.checks import (
    WGMMA,
    WIDE_LOADS,
    Deduces,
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
    totals,
    tree_case,
)
from cutecamp.exercises.day4.fusions import Size, case_of, expect, usual_cases
from cutecamp.exercises.day4.stores import solo
from cutecamp.worker.references import in_worker

with in_worker():
    from cutecamp.exercises.day4 import baselines, studies

LAB = "4.3-stores-and-your-own-fusion"
STORES = ("AuxStore", "RowReduction", "ColReduction", "ScalarReduction")
E4M3_MAX = 448
ATOMICS = Instruction(
    "atomics", r"\b(atom|red)\.\S*global", "A reduction hands its results to `ctx.combine`."
)


def store_trials(rng: Generator) -> Iterator[Trial]:
    yield Runs(
        "Tree(Compute(abs), Tree(AuxStore('X'), AccFetch()))",
        lambda acc: {"D": np.abs(acc), "X": acc},
        "`AuxStore` writes its input, and returns it as it came: unrounded, in its own type.",
        (matrix("X", role="out"),),
    )
    shifted = "Tree(Compute(sub), AccFetch(), ScalarBroadcast('s'))"
    for kind, size, axis in (("Row", N, 0), ("Col", M, 1), ("Scalar", 1, None)):
        yield Runs(
            f"Tree({kind}Reduction('sums'), {shifted})",
            lambda acc, sums, s, axis=axis: {"D": acc - s, "sums": sums + (acc - s).sum(axis)},
            "every subtile must count once, and the padding, which holds −s here, not at all. "
            "The node returns its input.",
            (totals("sums", size, 5.0),),
            {"s": float(rng.uniform(3, 4))},
            slack=1e-3,
        )
    yield Runs(
        "Tree(ScalarReduction('least', Reduce.MIN, abs), Tree(ColReduction('most', Reduce.MAX), "
        "AuxLoad('X')))",
        lambda acc, X, least, most: {"D": X, "least": np.abs(X).min(), "most": X.max(1)},
        "use `self.op` and its `identity` throughout: 0 is harmless only in a sum. Apply "
        "`self.of` to the terms, not to what the node returns.",
        (
            matrix("X", values=rng.uniform(-900, -2, (M, N))),
            totals("least", 1, np.inf),
            totals("most", M, -np.inf),
        ),
    )


def sharing_trials(rng: Generator) -> Iterator[Trial]:
    yield Runs(
        "Tree(Compute(sub), Tree(Compute(abs), AccFetch()), AuxLoad('X'))",
        lambda acc, X: {"D": np.abs(acc) - X},
        "a step comes after its children's, and lists their positions from left to right.",
        (matrix("X"),),
    )
    yield Runs(
        "Tree(Compute(mul), Tree(Compute(abs), AccFetch()), Tree(Compute(abs), AuxLoad('X')))",
        lambda acc, X: {"D": np.abs(acc * X)},
        "one operation on different children makes two steps: look up subtrees, not operations.",
        (matrix("X"),),
    )
    counted = "Tree(ScalarReduction('total'), Tree(Compute(abs), AccFetch()))"
    yield Runs(
        f"Tree(Compute(sub), Tree(Compute(mul), z := {counted}, z), z)",
        lambda acc, total: {"D": acc * acc - np.abs(acc), "total": np.abs(acc).sum()},
        "a subtree that is used twice must be one step, which both users point to.",
        (totals("total", 1),),
        slack=0.1,
    )
    yield Runs(
        f"Tree(Compute(add), {counted}, {counted})",
        lambda acc, total: {"D": 2 * np.abs(acc), "total": np.abs(acc).sum()},
        "these subtrees are equal, although they are two objects. Do not go by `id`.",
        (totals("total", 1),),
        slack=0.1,
    )


def fp8_case(label: str, size: Size, suspect: str = "", scale: float = 9.0) -> Case:
    m, n, _ = size
    shapes: dict[str, str | Operand] = {"mA": "MK", "mB": "NK", "mBias": "N"}
    shapes["mScale"] = Operand("mScale", (1,), "float32", alignment=4, values=np.full(1, scale))
    shapes["mZ"] = Operand("mZ", (m, n), role="out", alignment=16)
    shapes["mAmax"] = replace(totals("mAmax", 1), alignment=4)
    shapes["mD"] = Operand("mD", (m, n), "float8_e4m3fn", alignment=8)
    return case_of(label, size, suspect, "float16", shapes)


def fp8_cases(rng: Generator, on_gpu: bool) -> Iterator[Case]:
    order = "z is saved before GELU; amax is of y, before the scale; D is y times the scale."
    yield from usual_cases(fp8_case, rng, on_gpu, order)
    yield fp8_case("too large a scale", (128, 256, 64), "values past 448 must stay at 448.", 100)
    case = fp8_case("every y negative", (77, 136, 8), "amax is the largest absolute value.")
    a, b, bias, *rest = case.arguments
    assert isinstance(a, Operand) and isinstance(bias, Operand)
    a = replace(a, values=0.01 * rng.standard_normal(a.shape))
    yield replace(case, arguments=(a, b, replace(bias, values=np.full(136, -1.0)), *rest))


def fp8(a: Array, b: Array, bias: Array, scale: Array, amax: Array) -> dict[str, Expected]:
    z = expect(a, b, lambda acc: acc + bias)
    assert z.slack is not None
    y = gelu_tanh(z.values)
    # Below 2⁻⁶ the steps of E4M3 are 2⁻⁹ apart.
    d = Expected(np.clip(y * scale, -E4M3_MAX, E4M3_MAX), scale * z.slack + 2**-10)
    return {"mZ": z, "mAmax": Expected(np.maximum(amax, np.abs(y).max()), z.slack), "mD": d}


def gate_trials(rng: Generator) -> Iterator[Trial]:
    yield Runs(
        "Tree(Gate('Up'), AccFetch())",
        lambda acc, Up: {"D": silu(acc) * Up},
        "SiLU applies to the input alone. Declare the matrix in `deduce`, and if you load it "
        "in `previsit`, keep each load under its own subtile.",
        (matrix("Up"),),
    )
    yield Deduces(
        "Tree(Gate('Up'), AuxLoad('X'))",
        {"Up": "Float16", "X": "Float16"},
        "Float32",
        "the result is Float32, whatever the inputs are.",
    )
    yield Runs(
        "Tree(Gate('Up'), Tree(Gate('V'), AuxLoad('X')))",
        lambda acc, X, V, Up: {"D": silu(silu(X) * V) * Up},
        "the node gates its input, which need not be the accumulator or FP32, by `self.name`.",
        (matrix("X"), matrix("V", "bfloat16"), matrix("Up")),
    )


def gate_case(size: Size) -> Case:
    case = case_of("", size, "", "float16", {"mA": "MK", "mB": "NK", "mUp": "MN", "mD": "MN"})
    return replace(case, label=" × ".join(map(str, size)))


def gate(a: Array, b: Array, up: Array) -> dict[str, Expected]:
    return {"mD": expect(a, b, lambda acc: silu(acc) * up, gain=1.2 * np.abs(up))}


FP8_IS_RIGHT = KernelCheck(
    points=5,
    about="all three outputs; ragged and many-wave shapes; saturation; negative values",
    needs="sm90",
    entry="gemm",
    cases=fp8_cases,
    reference=fp8,
)

EXERCISES = [
    Exercise(
        id="store-nodes",
        title="Aux store and reductions",
        lab=LAB,
        language="cute",
        solution="answers.day4.store_nodes",
        defines=STORES,
        uses=parts.evt(but="stores"),
        checks=(
            TreeCheck(
                points=7,
                about="each node on a ragged shape; sum, maximum and minimum, in host mode",
                trials=store_trials,
            ),
            TreeBuildCheck(
                points=1,
                about="the same classes compile into the Hopper GEMM, with atomics",
                tree="Tree(ColReduction('sums'), Tree(AuxStore('X'), AccFetch()))",
                case=tree_case(matrix("X"), totals("sums", M), output="float16"),
                instructions=(WGMMA, ATOMICS),
                spill_limit=128,
            ),
        ),
    ),
    Exercise(
        id="shared-subtrees",
        title="Shared subtrees",
        lab=LAB,
        language="cute",
        solution="answers.day4.shared_subtrees",
        defines=("Tree",),
        uses=parts.evt(but="tree"),
        checks=(
            TreeCheck(
                points=4,
                about="trees with and without shared parts, in host mode",
                trials=sharing_trials,
            ),
        ),
    ),
    Exercise(
        id="fp8-amax",
        title="FP8 output, with amax and the saved pre-activation",
        lab=LAB,
        language="cute",
        solution="answers.day4.fp8_amax",
        defines=("gemm",),
        uses=parts.evt(),
        checks=(
            FP8_IS_RIGHT,
            TreeBuildCheck(
                points=1,
                about="WGMMA, a saturating conversion to E4M3 and an atomic maximum",
                entry="gemm",
                case=fp8_case("any shape", (8, 8, 8)),
                on_host=FP8_IS_RIGHT,
                instructions=(
                    WGMMA,
                    Instruction(
                        "conversion to E4M3", r"cvt\.rn\.satfinite\.e4m3x2", "`mD` is the output."
                    ),
                    Instruction(
                        "atomic maximum", r"\b(atom|red)\.\S*max", "Reduce with `Reduce.MAX`."
                    ),
                ),
                spill_limit=256,
            ),
        ),
    ),
    Exercise(
        id="gate-node",
        title="A node of your own: the gate",
        lab=LAB,
        language="cute",
        solution="answers.day4.gate_node",
        defines=("Gate", "gemm"),
        uses=(
            *parts.evt(but="loads"),
            "evt.AccFetch",
            "evt.RowBroadcast",
            "evt.ColBroadcast",
            "evt.ScalarBroadcast",
        ),
        checks=(
            TreeCheck(
                points=5, about="alone and nested, in three types, in host mode", trials=gate_trials
            ),
            TreeBuildCheck(
                points=1,
                about="the same class compiles into the Hopper GEMM: early loads, no spills",
                entry="gemm",
                case=gate_case((8, 8, 8)),
                instructions=(WGMMA, WIDE_LOADS, early_loads(16, "Fetch in `previsit`.")),
            ),
            SpeedCheck(
                points=3,
                about="its result on the GPU, and its time beside eager PyTorch, on a ragged shape",
                needs="sm90",
                entry="gemm",
                case=gate_case((8101, 8136, 1024)),
                reference=gate,
                baseline=baselines.eager_gate,
                baseline_name="eager PyTorch",
                goal=1.5,
                flops=2 * 8101 * 8136 * 1024,
                advice="Start each load in `previsit`, and use the library's `silu`.",
            ),
        ),
    ),
    solo.exercise(LAB),
]

STUDIES = [
    Study(
        name="side-outputs",
        task=studies.side_outputs,
        language="cute",
        needs="sm90",
    )
]
