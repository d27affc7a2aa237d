"""Lab 1.3: atoms."""

from collections.abc import Iterator

from numpy.random import Generator

from cutecamp.checks.build import BuildCheck, Instruction
from cutecamp.checks.gemm import gemm_case, reference
from cutecamp.checks.kernel import KernelCheck
from cutecamp.checks.operands import Case
from cutecamp.exercise import Exercise

LAB = "1.3-atoms"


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
        "each k has its own tiles of A and B, and the FP32 accumulator is both C and D of the atom.",
    )
    yield gemm_case("many warps", (16 * m, 8 * n, 16 * k), "use the tiles `gA`, `gB` and `gD`.")
    yield gemm_case(
        "BF16",
        (16 * n, 8 * m, 16 * k),
        "take each type from a tensor's `element_type`.",
        "bfloat16",
    )


EXERCISES = [
    Exercise(
        id="warp-matmul",
        title="A one-warp tensor-core matmul",
        lab=LAB,
        language="cute",
        solution="answers.day1.warp_matmul",
        defines=("warp_matmul",),
        forbidden=("cutecamp_kernels", "cutlass.cute.make_tiled_mma"),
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
