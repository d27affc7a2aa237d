"""Lab 6.3: the whole kernel."""

from collections.abc import Iterator

from numpy.random import Generator

from cutecamp.checks.build import BuildCheck, Instruction
from cutecamp.checks.gemm import gemm_case, race_with_cublas, reference
from cutecamp.checks.kernel import KernelCheck
from cutecamp.checks.operands import Case
from cutecamp.exercise import Exercise, Study

LAB = "6.3-the-whole-kernel"


def gemm_cases(rng: Generator, on_gpu: bool) -> Iterator[Case]:
    m, n, k = (8 * (2 * int(half) + 1) for half in rng.integers(17, 40, 3))
    problem = "the scheduler's problem is (M, N, K), in that order."
    yield gemm_case("one cluster", (256, 256, 64), "consumers count from 0: warps 4 to 7 are 0.")
    yield gemm_case("many K blocks", (256, 256, 1024), problem)
    yield gemm_case("ragged", (m + 3, n + 512, k), problem)
    yield gemm_case(
        "one row", (1, 8, 8), "a block whose tile is outside the matrix must still work."
    )
    yield gemm_case(
        "many waves",
        (2600 + m, 2800 + n, k),
        "a persistent block has several tiles. Each role loops until `work.valid` is false, and "
        "carries `step` from one tile to the next.",
    )
    yield gemm_case(
        "BF16, MN-major", (m, n, k), "a type or a layout is assumed.", "bfloat16", False
    )


EXERCISES = [
    Exercise(
        id="gemm-assemble",
        title="Assemble the Hopper GEMM",
        lab=LAB,
        language="cute",
        solution="cutecamp_kernels.hopper.gemm",
        defines=("gemm",),
        forbidden=(
            "cutecamp_kernels.linear",
            "cutecamp_kernels._linear",
            "cutecamp_kernels.hopper.gemm",
            "cutecamp_kernels.hopper.plug_in",
        ),
        checks=(
            KernelCheck(
                points=8,
                about="tiny, ragged and many-wave shapes; FP16 and BF16; K-major and MN-major",
                needs="sm90",
                entry="gemm",
                cases=gemm_cases,
                reference=reference,
            ),
            BuildCheck(
                points=3,
                about="multicast TMA loads, WGMMA, `stmatrix`, TMA stores, `setmaxnreg`; no spills",
                entry="gemm",
                case=gemm_case("any shape", (8, 8, 8)),
                arch="sm_90a",
                instructions=(
                    Instruction(
                        "multicast TMA loads",
                        r"cp\.async\.bulk\.tensor\S*multicast",
                        "The producer must call `mainloop.load`.",
                    ),
                    Instruction(
                        "WGMMA", r"wgmma\.mma_async", "Consumers must call `mainloop.mma`."
                    ),
                    Instruction("`stmatrix`", r"stmatrix", "Consumers must call `epilogue.store`."),
                    Instruction(
                        "TMA stores",
                        r"cp\.async\.bulk\.tensor\.2d\.global",
                        "Consumers must call `epilogue.store`.",
                    ),
                    Instruction(
                        "wait for the last store",
                        r"cp\.async\.bulk\.wait_group\.read\s+0",
                        "Consumers must end with `epilogue.store_tail`.",
                    ),
                    Instruction(
                        "`setmaxnreg.dec`",
                        r"setmaxnreg\.dec",
                        "The producer must give up registers.",
                    ),
                    Instruction(
                        "`setmaxnreg.inc`", r"setmaxnreg\.inc", "Consumers must claim registers."
                    ),
                ),
            ),
            race_with_cublas(
                points=4,
                needs="sm90",
                goal=0.97,
                rung="the whole kernel",
                advice="Give the scheduler every SM, and keep the default configuration.",
            ),
        ),
    ),
]

STUDIES = [
    Study(name="linear", task="cutecamp.studies.linear:suite", language="cute", needs="sm90")
]
