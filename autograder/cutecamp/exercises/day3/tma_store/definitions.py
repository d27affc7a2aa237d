"""Lab 3.2: shared memory and the TMA store."""

from collections.abc import Iterator

from numpy.random import Generator

from cutecamp.checks.build import BuildCheck, Instruction
from cutecamp.checks.function import FunctionCheck
from cutecamp.checks.kernel import KernelCheck
from cutecamp.checks.operands import Case
from cutecamp.core.exercise import Exercise
from cutecamp.exercises import parts
from cutecamp.exercises.day3 import contracts, epilogue, examples
from cutecamp.exercises.day3.architecture.definitions import cute_case
from cutecamp.exercises.day3.epilogue import CUTE_NAMES
from cutecamp.exercises.day3.tma_store.checks import StagingCheck

LAB = "3.2-shared-memory-and-tma-store"

TMA_STORE = r"cp\.async\.bulk\.tensor\.\dd\.global"
NAMED_BARRIER = r"bar(rier)?(\.cta)?\.sync\S*\s+[^;,]+,"
_NO_STORE_BETWEEN = rf"(?:(?!{TMA_STORE}).)*?"
HAND_OVER = (
    Instruction("`stmatrix`", r"stmatrix", "Write the buffer with `cute.copy(self.to_smem, …)`."),
    Instruction("TMA store", TMA_STORE, "Call `cute.copy` with `self.d.atom`."),
    Instruction(
        "proxy fence, then barrier, between `stmatrix` and the store",
        rf"(?s)stmatrix{_NO_STORE_BETWEEN}fence\.proxy\.async"
        rf"(?:(?!stmatrix|{TMA_STORE}).)*?{NAMED_BARRIER}(?:(?!stmatrix).)*?{TMA_STORE}",
        "Each thread fences its own writes. The barrier comes after that, and then the store.",
    ),
    Instruction(
        "commit after the store",
        rf"(?s){TMA_STORE}.*cp\.async\.bulk\.commit_group",
        "A wait covers only what `cp_async_bulk_commit_group()` has closed.",
    ),
    Instruction(
        "wait for the last store",
        r"cp\.async\.bulk\.wait_group(\.read)?\s+0",
        "`store_tail` must wait until no store is still reading shared memory.",
    ),
)


def staged_cases(rng: Generator, on_gpu: bool) -> Iterator[Case]:
    m, n, k = (16 * int(count) + 8 for count in rng.integers(17, 31, 3))
    reuse = "a buffer is overwritten while a store reads it, or is stored before it is full."
    yield cute_case(
        "one subtile", (64, 32, 64), "`stmatrix` and the TMA store must use the same buffer."
    )
    yield cute_case(
        "whole tiles", (256, 512, 64), f"subtile i of `acc` goes to subtile i of D. Or {reuse}"
    )
    yield cute_case("ragged", (m + 3, n, k), "TMA clips the edges: no subtile needs skipping.")
    yield cute_case("one row", (1, 8, 8), "TMA clips the edges: no subtile needs skipping.")
    yield cute_case("slices", (m, n, k), strides=((n + 8, 1), (n + 40, 1)))
    yield cute_case("BF16", (m, n, k), "an element type is assumed.", dtype="bfloat16")
    yield cute_case("many waves", (2600 + m, 2800 + n, 136), reuse)
    yield cute_case("many waves, a short K", (4096, 4096, 8), reuse)


EXERCISES = [
    Exercise(
        id="stmatrix-rows",
        title="`stmatrix` by hand (optional)",
        lab=LAB,
        language="python",
        solution="answers.day3.stmatrix_rows",
        defines=("stmatrix", "pointer"),
        uses=(),
        checks=(
            FunctionCheck(
                points=4,
                about="regular and scattered pointers; every part of the thread's index",
                examples=examples.stmatrix_examples,
            ),
        ),
    ),
    Exercise(
        id="staging-layout",
        title="A conflict-free staging layout",
        lab=LAB,
        language="cute",
        solution="answers.day3.staging_layout",
        defines=("staging_layout",),
        uses=(),
        forbidden=("cutlass.utils", "cutlass.cute.nvgpu"),
        checks=(
            StagingCheck(
                points=6,
                about="ten shapes, on the real compiler: no gaps, no bank conflicts, legal for TMA",
            ),
        ),
    ),
    Exercise(
        id="epilogue-tma-store",
        title="Registers, shared memory, TMA",
        lab=LAB,
        language="cute",
        solution="answers.day3.epilogue_tma_store",
        defines=("gemm",),
        uses=(*parts.ROUND_AN_EPILOGUE, "hopper.slabs"),
        checks=(
            KernelCheck(
                points=6,
                about="tiny, ragged, sliced and many-wave shapes; FP16 and BF16; races",
                needs="sm90",
                entry="gemm",
                cases=staged_cases,
                reference=epilogue.reference_for(CUTE_NAMES),
            ),
            BuildCheck(
                points=2,
                about="`stmatrix`, the fence, the barriers, the TMA store and its waits, in order",
                entry="gemm",
                contract=contracts.always_reads_c,
                case=cute_case("any shape", (8, 8, 8)),
                arch="sm_90a",
                instructions=(
                    *HAND_OVER,
                    Instruction(
                        "wait, then barrier, before a buffer is refilled",
                        rf"(?s)cp\.async\.bulk\.wait_group(?:(?!stmatrix).)*?{NAMED_BARRIER}"
                        r".*stmatrix",
                        "Only the issuer can wait for its stores. A barrier tells the other warps.",
                    ),
                ),
            ),
            epilogue.race_with_addmm(
                CUTE_NAMES,
                beta=0.0,
                points=2,
                needs="sm90",
                goal=0.90,
                previous="epilogue-direct",
                advice="Leave stores in flight: wait only for the one that used this buffer.",
            ),
        ),
    ),
]
