"""Lab 1.2: swizzles and tensors."""

from collections.abc import Iterator

from numpy.random import Generator

from cutecamp.checks.build import BuildCheck, Instruction
from cutecamp.checks.compare import Expected
from cutecamp.checks.function import FunctionCheck
from cutecamp.checks.kernel import KernelCheck
from cutecamp.checks.operands import Array, Case, Operand
from cutecamp.checks.speed import SpeedCheck
from cutecamp.core.exercise import Exercise, Study
from cutecamp.exercises import parts
from cutecamp.exercises.day1 import contracts
from cutecamp.exercises.day1.swizzles.examples import (
    SwizzleDesignCheck,
    share_examples,
    swizzle_examples,
    wavefront_examples,
)
from cutecamp.worker.references import in_worker

with in_worker():
    from cutecamp.exercises.day1 import studies
    from cutecamp.exercises.day1.swizzles import tasks
    from cutecamp.worker.tasks import baselines

LAB = "1.2-swizzles-and-tensors"


def transpose_case(label: str, m: int, n: int, suspect: str = "", gap: int = 0) -> Case:
    operands = (
        Operand("mA", (m, n), "float32", strides=(n + gap, 1), alignment=4),
        Operand("mB", (n, m), "float32", "out", (m + 2 * gap, 1), alignment=4),
    )
    return Case(f"{label} ({m} × {n})", operands, suspect)


def transpose_cases(rng: Generator, on_gpu: bool) -> Iterator[Case]:
    m, n = 129 + int(rng.integers(30)), 225 + int(rng.integers(30))
    barrier = "`sync_threads` is missing between the writes to `sA` and the reads from `sB`."
    edge = "each copy that touches global memory needs a predicate, from its own matrix's shape."
    yield transpose_case("one tile", 64, 64, f"the tile is not read from `sB`, or {barrier}")
    yield transpose_case(
        "whole tiles", 128, 256, f"tile (m, n) of A must go to (n, m) of B, or {barrier}"
    )
    yield transpose_case("partial tiles", m, n, edge)
    yield transpose_case("one element", 1, 1, edge)
    yield transpose_case("gaps between rows", n, m, "each tensor has its own row stride.", gap=3)
    yield transpose_case("many waves", 2000 + m, 1500 + n, barrier)


def transpose_reference(a: Array) -> dict[str, Expected]:
    def explain(got: Array, index: tuple[int, ...]) -> str | None:
        if got.shape == a.shape and (got == a).all():
            return "this is a copy of A, not its transpose. Read the tile back through `sB`."
        return None

    return {"mB": Expected(a.T, explain=explain)}


EXERCISES = [
    Exercise(
        id="swizzle-function",
        title="The swizzle function (optional)",
        lab=LAB,
        language="python",
        solution="answers.day1.swizzle_function",
        defines=("swizzle",),
        uses=(),
        checks=(
            FunctionCheck(points=2, about="random B, M, S and offsets", examples=swizzle_examples),
        ),
        forbidden=("cutlass", "tensor_layouts", "cutecamp_tools.layouts"),
    ),
    Exercise(
        id="count-wavefronts",
        title="A conflict counter (optional)",
        lab=LAB,
        language="python",
        solution="answers.day1.count_wavefronts",
        defines=("wavefronts",),
        uses=(),
        checks=(
            FunctionCheck(
                points=4,
                about="strided, broadcast and random accesses of 4, 8 and 16 bytes",
                examples=wavefront_examples,
            ),
        ),
        forbidden=("cutecamp_tools.models.banks",),
    ),
    Exercise(
        id="design-swizzle",
        title="Design a conflict-free swizzle",
        lab=LAB,
        language="python",
        solution="answers.day1.design_swizzle",
        defines=("design_swizzle",),
        uses=(),
        checks=(
            SwizzleDesignCheck(
                points=4, about="rows of 32 to 512 bytes, in the bank model; vectors stay whole"
            ),
        ),
    ),
    Exercise(
        id="copy-share",
        title="One thread's partition of a ragged tile",
        lab=LAB,
        language="cute",
        solution="answers.day1.copy_share",
        defines=("copy_share",),
        uses=parts.SMALL,
        checks=(
            FunctionCheck(
                points=4,
                about="run on the CPU: exactly this thread's elements, and none outside the matrix",
                examples=share_examples,
                task=tasks.written,
            ),
        ),
    ),
    Exercise(
        id="swizzled-transpose",
        title="A transpose through swizzled shared memory",
        lab=LAB,
        language="cute",
        solution="answers.day1.swizzled_transpose",
        defines=("transpose",),
        uses=parts.SMALL,
        checks=(
            KernelCheck(
                points=6,
                about="tiny, ragged and large matrices; gaps between rows; no race",
                needs="sm80",
                entry="transpose",
                cases=transpose_cases,
                reference=transpose_reference,
            ),
            BuildCheck(
                points=2,
                about="goes through shared memory, with a barrier, a swizzle and predicates",
                entry="transpose",
                contract=contracts.transpose,
                case=transpose_case("any shape", 8, 8),
                arch="sm_80",
                instructions=(
                    Instruction("stores to shared memory", r"st\.shared", "Copy the tile to `sA`."),
                    Instruction("loads from shared memory", r"ld\.shared", "Read it from `sB`."),
                    Instruction(
                        "barrier between the stores and the loads",
                        r"(?s)st\.shared.*bar(rier)?\.sync.*ld\.shared",
                        "A thread reads what other warps wrote: call `cute.arch.sync_threads()`.",
                    ),
                    Instruction(
                        "XOR", r"xor\.b", "Put a swizzle on the layout; padding does not count."
                    ),
                    Instruction("bounds tests", r"setp\.", "Give the global copies a `pred`."),
                ),
            ),
            SpeedCheck(
                points=3,
                about="time beside a plain copy of the same bytes, at 4096 × 4096",
                needs="sm80",
                entry="transpose",
                case=transpose_case("FP32", 4096, 4096),
                reference=transpose_reference,
                baseline=baselines.plain_copy,
                baseline_name="a plain copy",
                goal=0.85,
                advice=(
                    "Count the wavefronts of a column of your `smem_layout`. A row has 64 floats, "
                    "so which bit of the offset is the lowest bit of the row number?"
                ),
            ),
        ),
    ),
]

STUDIES = [
    Study(
        name="transposes",
        task=studies.transposes,
        language="cute",
        needs="sm80",
    ),
    Study(
        name="bank-conflicts",
        task=studies.bank_conflicts,
        language="cute",
        needs="sm80",
        live=False,
    ),
]
