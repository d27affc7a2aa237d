"""Lab 6.3: the whole kernel."""

import math
from collections.abc import Iterator

from numpy.random import Generator

from cutecamp.checks.build import BuildCheck, Instruction
from cutecamp.checks.function import FunctionCheck
from cutecamp.checks.gemm import gemm_case, race_with_cublas, reference
from cutecamp.checks.kernel import KernelCheck
from cutecamp.checks.operands import Case
from cutecamp.checks.protocol import ProtocolCheck
from cutecamp.core.exercise import Exercise, Study
from cutecamp.exercises import parts
from cutecamp.exercises.day6 import contracts
from cutecamp.exercises.day6.whole_kernel import examples, final, hunt, solo, turns
from cutecamp.worker.references import in_worker

with in_worker():
    from cutecamp.exercises.day6.whole_kernel import (
        attention_studies,
        hunt_studies,
        library_studies,
        linear_studies,
        ping_pong_studies,
        triton_studies,
    )

LAB = "6.3-the-whole-kernel"
SHORT_K = (8192, 8192, 512)
_END_OF_TURN = r"mbarrier\.arrive\.shared(::cta)?\.b64"
"""On this block's own barrier. A stage's release goes through the cluster."""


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


def ping_pong_cases(rng: Generator, on_gpu: bool) -> Iterator[Case]:
    m, n, k = (8 * (2 * int(half) + 1) for half in rng.integers(17, 40, 3))
    yield gemm_case(
        "one tile a block", (256, 192, 64), "turn 0 must not wait, and consumer 1 has no tile here."
    )
    yield gemm_case("ragged", (m + 3, n + 512, k), "`finish` must come before the store.")
    yield gemm_case("one row", (1, 8, 8), "a block whose tile is outside the matrix must work.")
    yield gemm_case(
        "two tiles a block",
        (2048, 3072, 192),
        "consumer 1 starts at the block's second tile, with `step` past the first's K blocks. "
        "A turn at the epilogue ends with `store_tail`.",
    )
    yield gemm_case(
        "many short turns",
        (3800 + m, 4000 + n, 8),
        "the consumers share the store buffers. Wait for the epilogue's turn, and call "
        "`store_tail` before you end it.",
    )
    yield gemm_case(
        "many long turns",
        (2600 + m, 2800 + n, 256 + k),
        "each consumer skips the other's tile, and the other's K blocks in the ring.",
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
        solution="answers.day6.gemm_assemble",
        defines=("gemm",),
        uses=parts.HOPPER,
        checks=(
            KernelCheck(
                points=6,
                about="tiny, ragged and many-wave shapes; FP16 and BF16; K-major and MN-major",
                needs="sm90",
                entry="gemm",
                cases=gemm_cases,
                reference=reference,
            ),
            BuildCheck(
                points=2,
                about="multicast TMA loads, WGMMA, `stmatrix`, TMA stores, `setmaxnreg`; no spills",
                entry="gemm",
                contract=contracts.persistent,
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
                points=3,
                needs="sm90",
                goal=0.97,
                rung="the whole kernel",
                advice="Give the scheduler every SM, and keep the default configuration.",
            ),
        ),
    ),
    Exercise(
        id="can-implement",
        title="What a kernel can take (optional)",
        lab=LAB,
        language="python",
        solution="answers.day6.can_implement",
        defines=("can_implement",),
        uses=(),
        checks=(
            FunctionCheck(
                points=10,
                about="each rule, just kept and just broken; FP8, FP16 and FP32; both designs",
                examples=examples.rule_examples,
            ),
        ),
    ),
    Exercise(
        id="choose-kernel",
        title="Choose a kernel (optional)",
        lab=LAB,
        language="python",
        solution="answers.day6.choose_kernel",
        defines=("cycles", "choose"),
        uses=(),
        checks=(
            FunctionCheck(
                points=10,
                about="four kernels on square, short-K, few-tile and random shapes",
                examples=examples.choice_examples,
            ),
        ),
    ),
    Exercise(
        id="ordered-barriers",
        title="Taking turns",
        lab=LAB,
        language="python",
        solution="answers.day6.ordered_barriers",
        defines=("ping_pong",),
        uses=(),
        checks=(
            ProtocolCheck(
                points=10,
                about="every schedule of 1 to 7 tiles is safe, and the consumers overlap",
                scenarios=tuple(
                    turns.scenario(*sizes)
                    for sizes in ((1, 1, 2), (2, 1, 2), (2, 3, 2), (5, 1, 3), (7, 2, 3))
                ),
            ),
        ),
    ),
    Exercise(
        id="gemm-ping-pong",
        title="The ping-pong GEMM",
        lab=LAB,
        language="cute",
        solution="answers.day6.gemm_ping_pong",
        defines=("gemm",),
        uses=parts.HOPPER,
        forbidden=("cutlass.pipeline",),
        checks=(
            KernelCheck(
                points=5,
                about="one, two and many tiles for each block; ragged shapes; FP16 and BF16",
                needs="sm90",
                entry="gemm",
                cases=ping_pong_cases,
                reference=reference,
            ),
            BuildCheck(
                points=1,
                about="WGMMA and its last wait, TMA stores, two ordered barriers; no spills",
                entry="gemm",
                contract=contracts.ping_pong,
                case=gemm_case("any shape", (8, 8, 8)),
                arch="sm_90a",
                instructions=(
                    Instruction(
                        "WGMMA", r"wgmma\.mma_async", "Consumers must call `mainloop.issue`."
                    ),
                    Instruction(
                        "wait for the last WGMMA",
                        r"wgmma\.wait_group\S*\s+0",
                        "Call `mainloop.finish` before the store.",
                    ),
                    Instruction(
                        "TMA stores",
                        r"cp\.async\.bulk\.tensor\.2d\.global",
                        "Consumers must call `epilogue.store`.",
                    ),
                    Instruction(
                        "arrival before the last WGMMA ends",
                        rf"(?s)wgmma\.commit_group.*{_END_OF_TURN}.*wgmma\.wait_group\S*\s+0",
                        "End the mainloop's turn between `issue` and `finish`.",
                    ),
                    Instruction(
                        "arrival after the last store",
                        rf"(?s)cp\.async\.bulk\.wait_group\.read\s+0.*{_END_OF_TURN}",
                        "Call `epilogue.store_tail`, and only then end the epilogue's turn.",
                    ),
                ),
            ),
            race_with_cublas(
                points=2,
                about="time beside cuBLAS at 8192 × 8192 × 512",
                needs="sm90",
                case=Case("8192 × 8192 × 512", gemm_case("", SHORT_K).arguments),
                flops=2 * math.prod(SHORT_K),
                goal=1.10,
                previous="gemm-assemble",
                rung="ping-pong (at K = 512)",
                advice="End the mainloop's turn as soon as `issue` returns, before the epilogue.",
            ),
        ),
    ),
    final.exercise(LAB),
    hunt.exercise(LAB),
    solo.exercise(LAB),
]

STUDIES = [
    *(
        Study(name=name, task=task, language="cute", needs="sm90")
        for name, task in {
            "linear": linear_studies.suite,
            "linear-one-kernel": linear_studies.one_kernel,
            "linear-models": linear_studies.models,
            "linear-gradients": linear_studies.gradients,
            "awkward-shapes": triton_studies.awkward_shapes,
            "library": library_studies.compare,
            "attention": attention_studies.compare,
        }.items()
    ),
    Study(
        name="linear-unseen",
        task=linear_studies.unseen,
        language="cute",
        needs="sm90",
        live=False,
    ),
    Study(
        name="hunt-awkward-sizes-report",
        task=hunt_studies.report,
        language="cute",
        needs="sm90",
        live=False,
    ),
    Study(
        name="ping-pong",
        task=ping_pong_studies.compare,
        language="cute",
        needs="sm90",
    ),
]
