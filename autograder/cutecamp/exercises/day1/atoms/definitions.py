"""Lab 1.3: atoms."""

from collections.abc import Iterator

from numpy.random import Generator

from cutecamp.checks.build import BuildCheck, Instruction
from cutecamp.checks.gemm import gemm_case, reference
from cutecamp.checks.kernel import KernelCheck
from cutecamp.checks.operands import Case
from cutecamp.checks.ownership import OwnershipCheck, Puzzle
from cutecamp.core.exercise import Exercise, Study
from cutecamp.exercises import parts
from cutecamp.exercises.day1 import contracts
from cutecamp.worker.references import in_worker

with in_worker():
    from cutecamp.exercises.day1.atoms import studies

LAB = "1.3-atoms"
READY_MADE = (
    "cutlass.cute.nvgpu",
    "cutlass.cute.make_mma_atom",
    "cutlass.cute.make_copy_atom",
    "cutlass.utils",
    "cutecamp_tools.compilers.mma_puzzles",
)


def mma_puzzles(rng: Generator) -> Iterator[Puzzle]:
    yield Puzzle("layout_a", (16,), "In A a step along m adds 1, and a step along k adds 16.")
    yield Puzzle("layout_b", (16,), "B is (n, k) and has 8 rows, so a step along k adds 8.")
    for bits in (8, 32):
        hint = (
            f"A register now holds {32 // bits} of them. That changes how many neighbours along k "
            "a lane has, and so every larger step along k."
        )
        yield Puzzle("layout_a", (bits,), hint)
        yield Puzzle("layout_b", (bits,), hint)


def ldmatrix_puzzles(rng: Generator) -> Iterator[Puzzle]:
    repeat = "There are always 32 lanes. A thread mode of stride 0 makes the spare ones repeat."
    for matrices in (1, 4, 2):
        hint = "Lane t points at row t % 8 of matrix t // 8." if matrices == 4 else repeat
        yield Puzzle("source_layout", (matrices,), hint)
        yield Puzzle(
            "destination_layout",
            (matrices, False),
            "A lane gets the same two places of every matrix, and the pair comes first.",
        )
    for matrices in (1, 4, 2):
        yield Puzzle(
            "destination_layout",
            (matrices, True),
            "Transposing exchanges rows and columns inside each matrix, and moves no matrix.",
        )


def wgmma_puzzles(rng: Generator) -> Iterator[Puzzle]:
    yield Puzzle(
        "accumulator_layout",
        (8,),
        "Each warp holds 16 rows as it would hold an m16n8 accumulator, but a column is 64 long.",
    )
    for n in (16, 24, 8 * int(rng.integers(4, 32)), 256):
        yield Puzzle(
            "accumulator_layout", (n,), "Each further 8 columns give a thread 4 further values."
        )


def warp_cases(rng: Generator, on_gpu: bool) -> Iterator[Case]:
    m, n, k = (int(count) for count in rng.integers(3, 12, 3))
    yield gemm_case(
        "one instruction",
        (16, 8, 16),
        "each operand needs its own TV layout, the lane is the first coordinate of the "
        "composition, and the accumulator must start at zero.",
    )
    yield gemm_case(
        "a long sum",
        (16, 8, 1024),
        "each k has its own tiles of A and B, and the FP32 accumulator is the atom's C and D.",
    )
    yield gemm_case("many warps", (16 * m, 8 * n, 16 * k), "use the tiles `gA`, `gB` and `gD`.")
    yield gemm_case(
        "BF16",
        (16 * n, 8 * m, 16 * k),
        "take types from `element_type`.",
        "bfloat16",
    )


EXERCISES = [
    Exercise(
        id="mma-layouts",
        title="The operands of m16n8k16",
        lab=LAB,
        language="cute",
        solution="answers.day1.mma_layouts",
        defines=("layout_a", "layout_b"),
        uses=parts.SMALL,
        forbidden=READY_MADE,
        checks=(
            OwnershipCheck(
                points=4,
                about="every lane's every value, against the DSL's FP16, FP8 and TF32 atoms",
                puzzles=mma_puzzles,
            ),
        ),
    ),
    Exercise(
        id="ldmatrix-layouts",
        title="Both sides of `ldmatrix` (optional)",
        lab=LAB,
        language="cute",
        solution="answers.day1.ldmatrix_layouts",
        defines=("source_layout", "destination_layout"),
        uses=parts.SMALL,
        forbidden=READY_MADE,
        checks=(
            OwnershipCheck(
                points=4,
                about="one, two and four matrices, plain and transposed, against the DSL's atoms",
                puzzles=ldmatrix_puzzles,
            ),
        ),
    ),
    Exercise(
        id="wgmma-accumulator",
        title="The accumulator of `wgmma` (optional)",
        lab=LAB,
        language="cute",
        solution="answers.day1.wgmma_accumulator",
        defines=("accumulator_layout",),
        uses=parts.SMALL,
        forbidden=READY_MADE,
        checks=(
            OwnershipCheck(
                points=3,
                about="widths from 8 to 256, against the DSL's atoms",
                puzzles=wgmma_puzzles,
            ),
        ),
    ),
    Exercise(
        id="warp-matmul",
        title="A one-warp tensor-core matmul",
        lab=LAB,
        language="cute",
        solution="answers.day1.warp_matmul",
        defines=("warp_matmul",),
        uses=(),
        forbidden=("cutlass.cute.make_tiled_mma",),
        checks=(
            KernelCheck(
                points=7,
                about="one instruction, a long sum, many warps; FP16 and BF16",
                needs="sm80",
                entry="warp_matmul",
                cases=warp_cases,
                reference=reference,
            ),
            BuildCheck(
                points=1,
                about="`mma.sync` with FP32 sums; the lanes load and store their own values",
                entry="warp_matmul",
                contract=contracts.warp_matmul,
                case=gemm_case("any shape", (16, 8, 16)),
                arch="sm_80",
                instructions=(
                    Instruction(
                        "global stores", r"st\.global", "Copy the rounded sums to `gD`'s elements."
                    ),
                    Instruction(
                        "`mma.sync` with FP32 sums",
                        r"mma\.sync\.aligned\.m16n8k16\.row\.col\.f32",
                        "Call `cute.mma_atom_call`, and store what it adds up.",
                    ),
                    Instruction("global loads", r"ld\.global", "Fill the fragments of A and B."),
                    Instruction(
                        "use of the lane's index",
                        r"%tid\.x|%laneid",
                        "Each lane holds other elements: `lane_values` must use `lane`.",
                    ),
                ),
            ),
        ),
    ),
]

STUDIES = [
    Study(name=name, task=task, language="cute", needs="sm80")
    for name, task in {
        "one-mma": studies.one_mma,
        "one-ldmatrix": studies.one_ldmatrix,
        "first-matmuls": studies.first_matmuls,
    }.items()
]
