"""Lab 2.1: TiledMMA."""

from cutecamp.checks.build import BuildCheck, Instruction
from cutecamp.checks.gemm import gemm_case, race_with_cublas, reference
from cutecamp.checks.kernel import KernelCheck
from cutecamp.checks.mma_gemm import LDMATRIX, MMA_SYNC, ragged_cases
from cutecamp.exercise import Exercise

LAB = "2.1-tiled-mma"

EXERCISES = [
    Exercise(
        id="gemm-mma",
        title="The first rung: a GEMM through shared memory",
        lab=LAB,
        language="cute",
        solution="cutecamp_kernels.ampere.gemm_mma",
        defines=("gemm",),
        forbidden=(
            "cutecamp_kernels.linear",
            "cutecamp_kernels._linear",
            "cutecamp_kernels.hopper",
            "cutecamp_kernels.ampere.gemm_mma",
        ),
        checks=(
            KernelCheck(
                points=7,
                about="one tile, many K tiles, ragged and many-wave shapes; FP16 and BF16",
                needs="sm80",
                entry="gemm",
                cases=ragged_cases(
                    one_tile="clear the accumulator, wait at a barrier before reading the tiles, "
                    "and load and multiply every 16 of K.",
                    many_k="the sum must run over every K tile, and a second barrier must keep the "
                    "next copy from overwriting tiles that are still being read.",
                ),
                reference=reference,
            ),
            BuildCheck(
                points=2,
                about="`mma.sync`, `ldmatrix.x4`, shared-memory stores, two barriers; no spills",
                entry="gemm",
                case=gemm_case("any shape", (8, 8, 8)),
                arch="sm_80",
                instructions=(
                    MMA_SYNC,
                    LDMATRIX,
                    Instruction(
                        "stores to shared memory", r"st\.shared", "Call `copy_tile` for A and B."
                    ),
                    Instruction(
                        "pair of barriers",
                        r"(?s)(\bbar(rier)?(\.cta)?\.sync.*){2}",
                        "One barrier stands between writing the tiles and reading them, and "
                        "another between reading them and writing the next.",
                    ),
                ),
            ),
            race_with_cublas(
                points=3,
                needs="sm80",
                goal=0.25,
                rung="ldmatrix + mma.sync",
                advice="Keep the tile large and the swizzle on, and load each fragment only once.",
            ),
        ),
    ),
]
