"""Lab 3.1: the epilogue."""

from collections.abc import Iterator
from functools import partial

from numpy.random import Generator

from cutecamp.checks.build import BuildCheck, Instruction
from cutecamp.checks.function import FunctionCheck
from cutecamp.checks.kernel import KernelCheck
from cutecamp.checks.operands import Case
from cutecamp.core.exercise import Exercise, Study
from cutecamp.exercises import parts
from cutecamp.exercises.day3 import contracts, epilogue, examples
from cutecamp.exercises.day3.epilogue import CUTE_NAMES, TRITON_NAMES
from cutecamp.worker.references import in_worker

with in_worker():
    from cutecamp.exercises.day3 import studies

LAB = "3.1-the-epilogue"

cute_case = partial(epilogue.addmm_case, CUTE_NAMES)
triton_case = partial(epilogue.addmm_case, TRITON_NAMES)

UNREAD = "C holds NaNs here, and 0 × NaN is NaN. When β is 0, C must not be read."
OWN_STRIDES = "C and D each have strides of their own."


def direct_cases(rng: Generator, on_gpu: bool) -> Iterator[Case]:
    m, n, k = (16 * int(count) + 8 for count in rng.integers(17, 31, 3))
    edge = "test each pair's coordinate against the whole matrix's shape, for C as well as for D."
    yield cute_case("whole tiles", (256, 512, 64), "C, D and `acc` must be partitioned alike.")
    yield cute_case("ragged", (m + 3, n, k), edge)
    yield cute_case("one row", (1, 8, 8), edge)
    yield cute_case("slices", (m, n, k), OWN_STRIDES, strides=((n + 8, 1), (n + 40, 1)))
    yield cute_case("β = 0", (m, n, k), UNREAD, (2.0, 0.0))
    yield cute_case("BF16", (m, n, k), "an element type is assumed.", dtype="bfloat16")
    yield cute_case("many waves", (2600 + m, 2800 + n, 136), "each tile has its own `work`.")


def triton_cases(rng: Generator, on_gpu: bool) -> Iterator[Case]:
    m, n = (2 * int(half) + 1 for half in rng.integers((70, 135), (90, 150)))
    edge = "the load of C and the store of D both need a mask on rows and on columns."
    yield triton_case("whole tiles", (256, 512, 64), "rows start at `top`, and columns at `left`.")
    yield triton_case("ragged", (m, n, 72), edge)
    yield triton_case("one element", (1, 1, 8), edge)
    yield triton_case("C a slice", (m, n, 8), OWN_STRIDES, strides=((n + 5, 1), None))
    yield triton_case("C and D by columns", (m, n, 8), OWN_STRIDES, strides=((1, m), (1, m + 2)))
    yield triton_case("β = 0", (m, n, 8), UNREAD, (2.0, 0.0))
    if on_gpu:
        yield triton_case("many waves", (2600 + m, 2800 + n, 136), edge)


EXERCISES = [
    Exercise(
        id="output-coordinates",
        title="From an accumulator value to its place in D (optional)",
        lab=LAB,
        language="python",
        solution="answers.day3.output_coordinates",
        defines=("coordinate", "owner", "pairs_inside"),
        uses=(),
        checks=(
            FunctionCheck(
                points=5,
                about="chosen and random values, in both directions; ragged edges",
                examples=examples.coordinate_examples,
            ),
        ),
    ),
    Exercise(
        id="epilogue-budget",
        title="The epilogue tile and the storage budget (optional)",
        lab=LAB,
        language="python",
        solution="answers.day3.epilogue_budget",
        defines=("auto_tile", "epilogue_bytes", "mainloop_stages"),
        uses=(),
        forbidden=("cutlass",),
        checks=(
            FunctionCheck(
                points=4,
                about="common and odd tiles; 8 to 32 bits; with and without C; tight fits",
                examples=examples.budget_examples,
            ),
        ),
    ),
    Exercise(
        id="triton-epilogue",
        title="D = αAcc + βC in Triton",
        lab=LAB,
        language="triton",
        solution="answers.day3.triton_epilogue",
        defines=("gemm",),
        uses=parts.TRITON,
        checks=(
            KernelCheck(
                points=5,
                about="ragged and tiny shapes; any strides of C and D; β = 0; precision",
                entry="gemm",
                cases=triton_cases,
                reference=epilogue.reference_for(TRITON_NAMES),
            ),
            epilogue.race_with_addmm(
                TRITON_NAMES,
                points=1,
                needs="sm80",
                goal=0.70,
                advice="Load C once and store D once, each as a whole block.",
            ),
        ),
    ),
    Exercise(
        id="epilogue-direct",
        title="The direct epilogue",
        lab=LAB,
        language="cute",
        solution="answers.day3.epilogue_direct",
        defines=("gemm",),
        uses=parts.ROUND_AN_EPILOGUE,
        checks=(
            KernelCheck(
                points=6,
                about="tiny, ragged, sliced and many-wave shapes; β = 0; FP16 and BF16",
                needs="sm90",
                entry="gemm",
                cases=direct_cases,
                reference=epilogue.reference_for(CUTE_NAMES),
            ),
            BuildCheck(
                points=2,
                about="C is read and D is written a pair at a time; no spills",
                entry="gemm",
                contract=contracts.skips_c_if_beta_is_zero,
                case=cute_case("any shape", (8, 8, 8)),
                arch="sm_90a",
                instructions=(
                    Instruction(
                        "4-byte loads of C",
                        r"ld\.global\S*\.(v2\.[buf]16|[buf]32)",
                        "Move a `pair` at a time, with `cute.autovec_copy`.",
                    ),
                    Instruction(
                        "4-byte stores of D",
                        r"st\.global\S*\.(v2\.[buf]16|[buf]32)",
                        "Move a `pair` at a time, with `cute.autovec_copy`.",
                    ),
                ),
            ),
            epilogue.race_with_addmm(
                CUTE_NAMES,
                points=2,
                needs="sm90",
                goal=0.60,
                advice="Load all of this thread's C before you store any D. A load that follows a "
                "store can't be moved ahead of it, so each waits out the whole trip to memory.",
            ),
        ),
    ),
]

STUDIES = [
    Study(name=name, task=task, language="cute", needs="sm90")
    for name, task in {
        "epilogue-share": studies.share,
        "epilogue-rungs": studies.rungs,
        "epilogue-staging": studies.staging,
        "epilogue-depth": studies.depth,
    }.items()
]
