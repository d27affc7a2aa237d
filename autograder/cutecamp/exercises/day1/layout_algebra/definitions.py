"""Lab 1.1: layout algebra."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from cutecamp.checks.build import BuildCheck, Instruction
from cutecamp.checks.compare import Expected
from cutecamp.checks.kernel import KernelCheck
from cutecamp.checks.operands import Array, Case, Operand
from cutecamp.checks.speed import SpeedCheck
from cutecamp.core.exercise import Exercise, Study
from cutecamp.exercises import parts
from cutecamp.exercises.day1 import contracts
from cutecamp.exercises.day1.layout_algebra import problems
from cutecamp.exercises.day1.layout_algebra.checks import AlgebraCheck
from cutecamp.worker.references import in_worker

with in_worker():
    from cutecamp.exercises.day1 import studies
    from cutecamp.exercises.day1.layout_algebra import baselines

LAB = "1.1-layout-algebra"

OTHER_ALGEBRAS = ("cutlass", "tensor_layouts")
VECTOR_ADVICE = (
    "Divide by a tile of 8 neighbours in a row, slice out one tile, and move it whole: `.load()` "
    "it, or assign to it. Indexing element by element gives 16-bit accesses."
)


def add_case(
    label: str, m: int, n: int, suspect: str = "", gaps: tuple[int, int, int] = (0, 0, 0)
) -> Case:
    a, b, c = ((n + gap, 1) for gap in gaps)
    operands = (
        Operand("mA", (m, n), strides=a, alignment=16),
        Operand("mB", (m, n), strides=b, alignment=16),
        Operand("mC", (m, n), role="out", strides=c, alignment=16),
    )
    return Case(f"{label} ({m} × {n})", operands, suspect)


def add_cases(rng: Generator, on_gpu: bool) -> Iterator[Case]:
    m, n = 101 + 2 * int(rng.integers(50)), 8 * (11 + 2 * int(rng.integers(20)))
    edge = "the last block has threads to spare. Round the grid up, and test `i`."
    yield add_case("whole blocks", 32, 256, "each thread must take a vector of its own.")
    yield add_case("a wide matrix", 4, 1024, "`i` is split by the wrong one of the two sizes.")
    yield add_case("a partial block", m, n, edge)
    yield add_case("one vector", 1, 8, edge)
    yield add_case("gaps between rows", m, n, "each tensor has its own row stride.", (8, 24, 16))
    yield add_case("many waves", 2000 + m, 1000 + n, "the grid is too small.")


def add_reference(a: Array, b: Array) -> dict[str, Expected]:
    return {"mC": Expected((a + b).astype(np.float16).astype(np.float32))}


EXERCISES = [
    Exercise(
        id="layout-offset",
        title="From a coordinate to an offset",
        lab=LAB,
        language="python",
        solution="answers.day1.layout_offset",
        defines=("flatten", "offset"),
        uses=(),
        checks=(
            AlgebraCheck(
                points=2,
                about="beside the DSL: nested shapes; whole, partial and one-integer coordinates",
                problems=problems.offset_problems,
            ),
        ),
        forbidden=(*OTHER_ALGEBRAS, "cutecamp_tools"),
    ),
    Exercise(
        id="layout-coalesce",
        title="Coalesce (optional)",
        lab=LAB,
        language="python",
        solution="answers.day1.layout_coalesce",
        defines=("coalesce",),
        uses=(),
        checks=(
            AlgebraCheck(
                points=2,
                about="beside the DSL: nested layouts with size-1 modes and zero strides",
                problems=problems.coalesce_problems,
            ),
        ),
        forbidden=(*OTHER_ALGEBRAS, "cutecamp_tools.algebra"),
    ),
    Exercise(
        id="layout-complement",
        title="Complement (optional)",
        lab=LAB,
        language="python",
        solution="answers.day1.layout_complement",
        defines=("complement",),
        uses=(),
        checks=(
            AlgebraCheck(
                points=3,
                about="beside the DSL: leaves in any order; totals that do not divide",
                problems=problems.complement_problems,
            ),
        ),
        forbidden=(*OTHER_ALGEBRAS, "cutecamp_tools.algebra.complement"),
    ),
    Exercise(
        id="layout-composition",
        title="Composition",
        lab=LAB,
        language="python",
        solution="answers.day1.layout_composition",
        defines=("composition",),
        uses=(),
        checks=(
            AlgebraCheck(
                points=5,
                about="beside the DSL: nested layouts, zero strides and by-mode tilers",
                problems=problems.composition_problems,
            ),
        ),
        forbidden=(*OTHER_ALGEBRAS, "cutecamp_tools.algebra.composition"),
    ),
    Exercise(
        id="layout-divide",
        title="Division",
        lab=LAB,
        language="python",
        solution="answers.day1.layout_divide",
        defines=("logical_divide", "zipped_divide"),
        uses=(),
        checks=(
            AlgebraCheck(
                points=3,
                about="beside the DSL: nested and by-mode tilers; tiles that do not divide",
                problems=problems.divide_problems,
            ),
        ),
        forbidden=OTHER_ALGEBRAS,
    ),
    Exercise(
        id="layout-product",
        title="Products (stretch)",
        lab=LAB,
        language="python",
        solution="answers.day1.layout_product",
        defines=("logical_product", "blocked_product"),
        uses=(),
        checks=(
            AlgebraCheck(
                points=2,
                about="beside the DSL: tiles with gaps; arrangements that skip places",
                problems=problems.product_problems,
            ),
        ),
        forbidden=OTHER_ALGEBRAS,
    ),
    Exercise(
        id="vector-add",
        title="An elementwise kernel, 128 bits at a time",
        lab=LAB,
        language="cute",
        solution="answers.day1.vector_add",
        defines=("add",),
        uses=parts.SMALL,
        checks=(
            KernelCheck(
                points=5,
                about="tiny, ragged and large matrices; gaps between rows",
                needs="sm80",
                entry="add",
                cases=add_cases,
                reference=add_reference,
            ),
            BuildCheck(
                points=2,
                about="128-bit loads and stores; a bounds test",
                entry="add",
                contract=contracts.add,
                case=add_case("any shape", 8, 64),
                arch="sm_80",
                instructions=(
                    Instruction(
                        "128-bit loads", r"ld\.global\S*\.(v4\.b32|v2\.b64)", VECTOR_ADVICE
                    ),
                    Instruction(
                        "128-bit stores", r"st\.global\S*\.(v4\.b32|v2\.b64)", VECTOR_ADVICE
                    ),
                    Instruction(
                        "bounds test", r"@!?%p\d+\s+bra", "The last block may reach past the end."
                    ),
                ),
            ),
            SpeedCheck(
                points=3,
                about="time beside `torch.add` at 4096 × 4096",
                needs="sm80",
                entry="add",
                case=add_case("FP16", 4096, 4096),
                reference=add_reference,
                baseline=baselines.add,
                baseline_name="PyTorch",
                goal=0.95,
                advice=(
                    "Do neighbouring threads take neighbouring vectors of one row? A single "
                    "integer as a coordinate goes down the columns."
                ),
            ),
        ),
    ),
]

STUDIES = [
    Study(
        name="copy-layouts",
        task=studies.copy_layouts,
        language="cute",
        needs="sm80",
    )
]
