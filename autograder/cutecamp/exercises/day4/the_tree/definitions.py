"""Lab 4.1: the tree."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.random import Generator

from cutecamp.checks.build import Instruction
from cutecamp.checks.compare import Expected
from cutecamp.checks.operands import Array, Case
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
    matrix,
    totals,
    tree_case,
)
from cutecamp.exercises.day4.fusions import TIMED_SIZE, Size, case_of, expect
from cutecamp.worker.references import in_worker

with in_worker():
    from cutecamp.exercises.day4 import baselines, studies

LAB = "4.1-the-tree"
HALVES = {"X": "Float16", "Y": "Float16"}
EARLY_LOADS = early_loads(
    16, "Call `begin`, and `previsit` for the first `ahead` subtiles, before `multiply`."
)
TMA_STORES = Instruction(
    "TMA stores", r"cp\.async\.bulk\.tensor\.2d\.global", "Pass each subtile's result to `store`."
)


def visitor_trials(rng: Generator) -> Iterator[Trial]:
    yield Runs(
        "TreeVisitor(Compute(abs), AccFetch())",
        lambda acc: {"D": np.abs(acc)},
        "`deduce` and `visit` must pass each child's result to `op` as an argument of its own.",
    )
    yield Runs(
        "TreeVisitor(Compute(sub), TreeVisitor(Compute(mul), ScalarBroadcast('s'), AccFetch()), "
        "ScalarBroadcast('t'))",
        lambda acc, s, t: {"D": s * acc - t},
        "keep the children in order, and give each part the state that its own `begin` returned.",
        numbers={"s": float(rng.uniform(2, 3)), "t": 0.5},
    )
    yield Deduces(
        "TreeVisitor(Compute(add), AuxLoad('X'), TreeVisitor(Compute(abs), AuxLoad('Y')))",
        HALVES,
        "Float16",
        "a tree's type is whatever `op.deduce` makes of its children's.",
    )
    yield Runs(
        "TreeVisitor(Compute(add), AccFetch(), TreeVisitor(Compute(abs), AuxLoad('X')))",
        lambda acc, X: {"D": acc + np.abs(X)},
        "`AuxLoad` starts its loads in `previsit`, which must reach every part.",
        (matrix("X"),),
    )
    for kind, size, axis, callback in (("Row", N, 0, "reduce"), ("Col", M, 1, "end")):
        yield Runs(
            f"TreeVisitor(Compute(abs), TreeVisitor({kind}Reduction('sums'), AccFetch()))",
            lambda acc, sums, axis=axis: {"D": np.abs(acc), "sums": acc.sum(axis)},
            f"`{kind}Reduction` writes its sums in `{callback}`, which must reach every part "
            "once, `op` included.",
            (totals("sums", size),),
            slack=1e-3,
        )


def deduction_trials(rng: Generator) -> Iterator[Trial]:
    mixed = "two different types give Float32: neither 16-bit type holds the other."
    for x, y, asked, expected, why in (
        ("Float16", "Float16", None, "Float16", "inputs of one type keep it."),
        ("BFloat16", "BFloat16", None, "BFloat16", "inputs of one type keep it."),
        ("Float16", "Float32", None, "Float32", mixed),
        ("Float16", "BFloat16", None, "Float32", mixed),
        ("Float32", "Float32", "BFloat16", "BFloat16", "`self.dtype`, if it is given, decides."),
        ("Float32", "Float8E4M3FN", None, "refused", "any FP8 input needs a `dtype`."),
        ("Float8E5M2", "Float8E5M2", None, "refused", "any FP8 input needs a `dtype`."),
        ("Float8E4M3FN", "Float16", "Float16", "Float16", "with a `dtype`, FP8 is welcome."),
    ):
        op = f"Compute(mul, {asked})" if asked else "Compute(mul)"
        yield Deduces(f"Tree({op}, AuxLoad('X'), AuxLoad('Y'))", {"X": x, "Y": y}, expected, why)
    yield Deduces(
        "Tree(Compute(lambda x, y, z: x * y + z), AuxLoad('X'), AuxLoad('Y'), AuxLoad('Z'))",
        HALVES | {"Z": "BFloat16"},
        "Float32",
        "every input counts, the third too.",
    )
    yield Runs(
        "Tree(Compute(lambda x: x * x / x), AuxLoad('X'))",
        lambda acc, X: {"D": X},
        "x·x passes 65,504, so widen the inputs to FP32 first, and return the deduced type.",
        (matrix("X", values=rng.uniform(300, 900, (M, N))),),
    )
    yield Runs(
        "Tree(Compute(lambda x: x + 1, Float16), AuxLoad('X'))",
        lambda acc, X: {"D": (X + 1).astype(np.float16).astype(np.float64)},
        "round the function's result to `self.dtype`, once, at the end.",
        (matrix("X", "float32", values=rng.integers(0, 2**20, (M, N)) / 2**12),),
    )


def fusion_trials(rng: Generator) -> Iterator[Trial]:
    numbers = {"alpha": float(rng.uniform(0.6, 0.9)), "beta": float(rng.uniform(-3, -2))}
    types = {"alpha": "Float32", "beta": "Float32", "C": "Float16"}
    yield Runs(
        "fusion_callbacks(LinearCombination(Float32))",
        lambda acc, C, alpha, beta: {"D": alpha * acc + beta * C},
        "`alpha` scales the accumulator alone, and `beta` scales C alone.",
        (matrix("C"),),
        numbers,
    )
    yield Runs(
        "fusion_callbacks(LinCombEltAct(relu, Float32))",
        lambda acc, C, alpha, beta: {"D": np.maximum(alpha * acc + beta * C, 0)},
        "the activation is applied last, to the whole sum.",
        (matrix("C"),),
        numbers,
    )
    for operation in ("LinearCombination(BFloat16)", "LinCombEltAct(relu, BFloat16)"):
        why = "the root's `Compute` takes `operation.output`."
        yield Deduces(f"fusion_callbacks({operation})", types, "BFloat16", why)
    yield Runs(
        "fusion_callbacks(LinCombEltAct(lambda x: x / 65536, Float16))",
        lambda acc, C, alpha, beta: {"D": (alpha * acc + beta * C) / 65536},
        "a node below the root rounds to the output's type. Here the sum is too large for FP16.",
        (matrix("C"),),
        {"alpha": 2.0**15, "beta": 2.0**15},
        slack=0.01,
    )


def walk_trials(rng: Generator) -> Iterator[Trial]:
    runs = partial(Runs, walk="one_tile")
    yield runs(
        "AccFetch()",
        lambda acc: {"D": acc},
        "`multiply` must come before any `visit`, and each subtile's result goes to `store`.",
    )
    yield runs(
        "AuxLoad('X')",
        lambda acc, X: {"D": X},
        "every subtile needs a `previsit`, with its own context, before its `visit`.",
        (matrix("X"),),
    )
    yield runs(
        "Tree(RowReduction('row'), Tree(ColReduction('column'), AccFetch()))",
        lambda acc, row, column: {"D": acc, "row": acc.sum(0), "column": acc.sum(1)},
        "`reduce` follows each `visit`, and `end` comes once, after the last subtile.",
        (totals("row", N), totals("column", M)),
        slack=1e-3,
    )
    yield runs(
        "linear_combination()",
        lambda acc, C, alpha, beta: {"D": alpha * acc + beta * C},
        "`alpha` scales the accumulator alone, and `beta` scales C alone. Leave it in FP32.",
        (matrix("C"),),
        {"alpha": float(rng.uniform(0.6, 0.9)), "beta": -1.5},
    )


def combination_case(size: Size) -> Case:
    shapes = {"mA": "MK", "mB": "NK", "mC": "MN", "mD": "MN"}
    case = case_of("", size, "", "float16", {**shapes, "alpha": 0.75, "beta": -1.5})
    return replace(case, label=" × ".join(map(str, size)))


def combination(a: Array, b: Array, c: Array, alpha: float, beta: float) -> dict[str, Expected]:
    return {"mD": expect(a, b, lambda acc: alpha * acc + beta * c)}


EXERCISES = [
    Exercise(
        id="tree-visitor",
        title="The tree visitor",
        lab=LAB,
        language="cute",
        solution="answers.day4.tree_visitor",
        defines=("TreeVisitor",),
        uses=parts.evt(but="tree"),
        checks=(
            TreeCheck(
                points=5,
                about="nested trees that need each callback, in host mode",
                trials=visitor_trials,
            ),
            TreeBuildCheck(
                points=1,
                about="the same class compiles into the Hopper GEMM; no spills",
                tree="TreeVisitor(Compute(add), AccFetch(), AuxLoad('X'))",
                case=tree_case(matrix("X"), output="float16"),
                instructions=(WGMMA, WIDE_LOADS),
            ),
        ),
    ),
    Exercise(
        id="type-deduction",
        title="Type deduction (optional)",
        lab=LAB,
        language="cute",
        solution="answers.day4.type_deduction",
        defines=("Compute",),
        uses=parts.evt(but="compute"),
        checks=(
            TreeCheck(
                points=4,
                about="each rule; arithmetic in FP32 and one rounding, in host mode",
                trials=deduction_trials,
            ),
        ),
    ),
    Exercise(
        id="linear-combination-tree",
        title="α·acc + β·C as a tree (optional)",
        lab=LAB,
        language="cute",
        solution="answers.day4.fusion_callbacks",
        defines=("fusion_callbacks", "LinearCombination", "LinCombEltAct"),
        uses=parts.evt(),
        checks=(
            TreeCheck(
                points=4,
                about="values, the root's type and where it rounds, in host mode",
                trials=fusion_trials,
            ),
        ),
    ),
    Exercise(
        id="tree-in-the-gemm",
        title="The tree in the GEMM",
        lab=LAB,
        language="cute",
        solution="answers.day4.tree_gemm",
        defines=("linear_combination", "one_tile", "gemm"),
        uses=parts.evt(),
        forbidden=("cutecamp_kernels.evt.node.walk",),
        checks=(
            TreeCheck(
                points=4,
                about="your `one_tile` with several trees, then with yours, in host mode",
                trials=walk_trials,
            ),
            TreeBuildCheck(
                points=2,
                about="WGMMA, with the loads of C before it; TMA stores; no spills",
                entry="gemm",
                case=combination_case((8, 8, 8)),
                instructions=(WGMMA, TMA_STORES, EARLY_LOADS),
            ),
            SpeedCheck(
                points=4,
                about="its result on the GPU, and its time beside a hand-written epilogue",
                needs="sm90",
                entry="gemm",
                case=combination_case(TIMED_SIZE),
                reference=combination,
                baseline=baselines.hand_written,
                baseline_name="the hand-written epilogue",
                goal=0.98,
                flops=2 * 8192**2 * 1024,
                advice="Multiply once, and start the loads before you do.",
            ),
        ),
    ),
]

STUDIES = [
    Study(name=name, task=task, language="cute", needs="sm90")
    for name, task in {
        "fusion-steps": studies.steps,
        "tree-overhead": studies.overhead,
    }.items()
]
