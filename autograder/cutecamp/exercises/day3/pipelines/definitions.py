"""Lab 3.3: epilogue pipelines."""

from collections.abc import Iterator
from functools import partial

from numpy.random import Generator

from cutecamp.checks.build import BuildCheck, Instruction
from cutecamp.checks.kernel import KernelCheck
from cutecamp.checks.operands import Case
from cutecamp.checks.protocol import ProtocolCheck, Scenario
from cutecamp.core.exercise import Exercise, Study
from cutecamp.exercises import parts
from cutecamp.exercises.day3 import contracts, epilogue
from cutecamp.exercises.day3.architecture.definitions import cute_case, triton_case
from cutecamp.exercises.day3.epilogue import CUTE_NAMES, TRITON_NAMES
from cutecamp.exercises.day3.tma_store.definitions import HAND_OVER, TMA_STORE, staged_cases
from cutecamp.worker.references import in_worker
from cutecamp_tools.pipeline_checker.steps import System
from cutecamp_tools.pipeline_checker.tracing import Program

with in_worker():
    from cutecamp.exercises.day3.pipelines import triton_studies

LAB = "3.3-epilogue-pipelines"
HOPPER_SMEM = 227 * 1024


def subtiled_cases(rng: Generator, on_gpu: bool) -> Iterator[Case]:
    m, n = 2 * int(rng.integers(70, 90)) + 1, 16 * int(rng.integers(21, 30)) + 8
    edge = "descriptors clip the edges: nothing needs a mask."
    yield triton_case(
        "whole tiles",
        (256, 512, 64),
        "subtile i must be columns i × BLOCK_N / 4 onward, of `acc`, C and D alike. `split` parts "
        "the last axis, so without a `permute` it gives the even and the odd columns.",
    )
    yield triton_case("ragged", (m, n, 72), edge)
    yield triton_case("one row", (1, 8, 8), edge)
    yield triton_case("slices", (m, n, 8), strides=((n + 8, 1), (n + 40, 1)))
    if on_gpu:
        yield triton_case("many waves", (2600 + m, 2800 + n, 136), edge)


def stores_in_flight(wanted: int, program: Program) -> str | None:
    """Waiting for each store at once is safe too, and no pipeline."""
    most = 0
    for steps in System(program).roles:
        stores = [step for step in steps if step.verb == "tma_store"]
        for now in stores:
            most = max(most, sum(s.index <= now.index < s.ends[0].index for s in stores))
    if most >= wanted:
        return None
    return (
        f"it waits more than it must: the most stores ever in flight is {most}, and there is room "
        f"for {wanted}. Leave more groups pending in `cp_async_bulk_wait_group`."
    )


def store_scenario(stages: int, subtiles: int) -> Scenario:
    results = [f"D{step}" for step in range(subtiles)]
    return Scenario(
        "store_pipeline",
        {"stages": stages, "subtiles": subtiles},
        {"tma_store": results},
        {
            "overwrite": "Warp 0 must wait for the stage's last store, and then tell warp 1.",
            "early read": "Warp 0 must learn that warp 1 has written its part.",
            "missing fence": "Each warp fences its own writes, before the barrier.",
            "deadlock": "Both warps must reach every barrier.",
        },
        partial(stores_in_flight, stages),
    )


def reuse_scenario(stages: int, subtiles: int, lag: int) -> Scenario:
    sources, results = ([f"{name}{step}" for step in range(subtiles)] for name in "CD")
    return Scenario(
        "buffer_reuse",
        {"stages": stages, "subtiles": subtiles, "lag": lag},
        {"tma_load": sources, "read": sources, "tma_store": results},
        {
            "overwrite": "A stage is free only when the store of its D has been waited for.",
            "early read": "A warp waits on `full` before it reads, and meets the other warp before "
            "the store.",
            "missing fence": "Each warp fences its own accesses, before the barrier.",
            "deadlock": "On lap 0 the loader must not block. After that, each stage needs as many "
            "arrivals as its `empty` was told to count.",
        },
        partial(stores_in_flight, lag + 1),
    )


EXERCISES = [
    Exercise(
        id="store-pipeline",
        title="The store pipeline, proved (optional)",
        lab=LAB,
        language="python",
        solution="answers.day3.store_pipeline",
        defines=("store_pipeline",),
        uses=(),
        checks=(
            ProtocolCheck(
                points=4,
                about="every schedule, with 1 to 4 stages; every stage is kept busy",
                scenarios=tuple(
                    store_scenario(*sizes) for sizes in ((1, 1), (1, 2), (2, 3), (2, 5), (4, 9))
                ),
            ),
        ),
    ),
    Exercise(
        id="buffer-reuse",
        title="One ring for C and D",
        lab=LAB,
        language="python",
        solution="answers.day3.buffer_reuse",
        defines=("buffer_reuse",),
        uses=(),
        checks=(
            ProtocolCheck(
                points=7,
                about="every schedule, with 1 to 4 stages and a lag of 0 to 2",
                scenarios=tuple(
                    reuse_scenario(*sizes)
                    for sizes in ((1, 1, 0), (1, 3, 0), (2, 3, 1), (2, 5, 1), (4, 9, 1), (3, 7, 2))
                ),
            ),
        ),
    ),
    Exercise(
        id="triton-epilogue-subtiled",
        title="A subtiled epilogue in Triton",
        lab=LAB,
        language="triton",
        solution="answers.day3.triton_epilogue_subtiled",
        defines=("gemm",),
        uses=parts.TRITON,
        checks=(
            KernelCheck(
                points=4,
                about="ragged, tiny and sliced operands; precision",
                entry="gemm",
                cases=subtiled_cases,
                reference=epilogue.reference_for(TRITON_NAMES),
            ),
            BuildCheck(
                points=1,
                about="on an H100, TMA stores that fit in 227 KB beside the mainloop's stages",
                entry="gemm",
                case=triton_case("aligned", (512, 512, 512)),
                arch="sm_90",
                instructions=(Instruction("TMA store", TMA_STORE, "Write with `d_desc.store`."),),
                shared_limit=HOPPER_SMEM,
            ),
            epilogue.race_with_addmm(
                TRITON_NAMES,
                points=1,
                needs="sm80",
                goal=0.60,
                advice="Keep the given blocks and stages, and move C and D by their descriptors.",
            ),
        ),
    ),
    Exercise(
        id="epilogue-pipelined",
        title="The multistage epilogue",
        lab=LAB,
        language="cute",
        solution="answers.day3.epilogue_pipelined",
        defines=("gemm",),
        uses=parts.ROUND_AN_EPILOGUE,
        checks=(
            KernelCheck(
                points=7,
                about="tiny, ragged, sliced and many-wave shapes; FP16 and BF16; races",
                needs="sm90",
                entry="gemm",
                cases=staged_cases,
                reference=epilogue.reference_for(CUTE_NAMES),
            ),
            BuildCheck(
                points=2,
                about="C comes by TMA and `ldmatrix`; a buffer is released only after a wait",
                entry="gemm",
                contract=contracts.always_reads_c,
                case=cute_case("any shape", (8, 8, 8)),
                arch="sm_90a",
                instructions=(
                    Instruction(
                        "TMA load of C beside those of A and B",
                        r"(?s)(cp\.async\.bulk\.tensor\.\dd\.shared.*?){3}",
                        "`load` must call `cute.copy` with `self.c.atom`.",
                    ),
                    Instruction(
                        "`ldmatrix`", r"ldmatrix", "Read C with `cute.copy(self.from_smem, …)`."
                    ),
                    Instruction(
                        "wait on `full` before C is read",
                        r"(?s)commit_group;(?:(?!ldmatrix).)*?mbarrier\.try_wait"
                        r"(?:(?!stmatrix).)*?ldmatrix",
                        "Every thread must wait on the buffer's `full` barrier.",
                    ),
                    *HAND_OVER,
                    Instruction(
                        "release after a wait for the store",
                        rf"(?s)cp\.async\.bulk\.wait_group(?:(?!{TMA_STORE}).)*?mbarrier\.arrive\.sh",
                        "A buffer is free once TMA has read it: `cp_async_bulk_wait_group`, then "
                        "`mbarrier_arrive` on its `empty` barrier.",
                    ),
                ),
            ),
            epilogue.race_with_addmm(
                CUTE_NAMES,
                k=1024,
                points=3,
                needs="sm90",
                goal=0.90,
                advice="Release each buffer as soon as its store has read it, so that the loader "
                "can run ahead.",
            ),
        ),
    ),
]

STUDIES = [
    Study(
        name="triton-epilogues",
        task=triton_studies.rungs,
        language="triton",
        needs="sm80",
    )
]
