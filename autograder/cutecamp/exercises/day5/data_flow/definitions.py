"""Lab 5.2: data flow and WGMMA."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from cutecamp.checks import gemm, mainloop
from cutecamp.checks.build import BuildCheck, Instruction
from cutecamp.checks.compare import Expected
from cutecamp.checks.function import Example, FunctionCheck
from cutecamp.checks.operands import Array, Case, Operand
from cutecamp.checks.protocol import ProtocolCheck, Scenario
from cutecamp.core.exercise import Exercise, Study
from cutecamp.exercises import parts
from cutecamp.exercises.day5 import contracts
from cutecamp.exercises.day5.data_flow import examples
from cutecamp.exercises.day5.k_loop_proofs import k_loop
from cutecamp.worker.references import in_worker

with in_worker():
    from cutecamp.exercises.day5 import studies
    from cutecamp.exercises.day5.data_flow import tasks
    from cutecamp_tools import ring_models

LAB = "5.2-data-flow-and-wgmma"


def center_case(label: str, values: Array, suspect: str = "") -> Case:
    operands = (
        Operand("mX", values.shape, "float32", values=values),
        Operand("mY", values.shape, "float32", "out"),
    )
    return Case(f"{label} ({values.shape[0]} × {values.shape[1]})", operands, suspect)


def center_cases(rng: Generator, on_gpu: bool) -> Iterator[Case]:
    def rows(count: int, length: int) -> Array:
        """Every part of a row adds its own amount to the mean, and every row has its own."""
        ramp = np.linspace(1, 3, length) * rng.uniform(1, 2, (count, 1))
        return np.asarray(rng.standard_normal((count, length)) + ramp)

    yield center_case(
        "one element a thread",
        rows(1, 2048),
        "every warp of every block needs its own slot, and every thread needs the sum of all 64.",
    )
    yield center_case("one element", rows(1, 1), "a warp whose sum is 0 must still send it.")
    yield center_case("long, ragged rows", rows(5, int(rng.integers(60_000, 90_000))))
    yield center_case("many clusters", rows(700, 3001), "the inbox is read before it is full.")


def center_reference(x: Array) -> dict[str, Expected]:
    return {"mY": Expected(x - x.mean(axis=1, keepdims=True, dtype=np.float64), slack=1e-4)}


def sharing_examples(rng: Generator) -> Iterator[Example]:
    for shape in ((2, 1), (2, 2), (2, 4)):
        plans = [examples.plan(shape, rank) for rank in range(shape[0] * shape[1])]
        yield Example(
            "sharing",
            shape,
            plans,
            "A goes to the blocks with the same x, and B to those with the same y. Every block "
            "in either mask releases the stage, and is counted once.",
            mistakes=(
                (
                    [(b, a, readers) for a, b, readers in plans],
                    "The masks are swapped. `mode` is the mode that varies among the receivers.",
                ),
            ),
            shown_as=f"sharing, for each rank of a {shape[0]} × {shape[1]} cluster",
        )


def in_flight_scenario(in_flight: int, k_blocks: int) -> Scenario:
    """With no stage to spare, a release that comes late is a deadlock."""
    return k_loop(
        ring_models.on_consumer,
        "consume",
        {
            "deadlock": "The producer waits for one release of every K block, the last ones too. "
            "Release each as soon as its WGMMAs are known to have finished.",
            "overwrite": "After `wait_group(n)`, the newest n committed groups may still be "
            "running. Only older K blocks may be released.",
            "early read": "Call `ring.wait(k)` before `ring.multiply(k)`.",
            "exited block": "End with `wait_group(0)`, and commit every K block.",
        },
        overlap=in_flight,
        stages=in_flight + 1,
        k_blocks=k_blocks,
        in_flight=in_flight,
    )


SHARING = FunctionCheck(
    points=0,
    about="",
    examples=sharing_examples,
    task=tasks.sharing,
)

CENTER_BUILD = BuildCheck(
    points=1,
    about="announce, meet the cluster, send with `st.async` and wait, in that order",
    entry="center",
    contract=contracts.center,
    case=center_case("any shape", np.ones((2, 2))),
    arch="sm_90a",
    instructions=(
        Instruction(
            "announcement of the bytes",
            r"(?s)mbarrier\.init.*mbarrier\S*\.expect_tx",
            "One thread calls `mbarrier_init`, then `mbarrier_arrive_and_expect_tx`.",
        ),
        Instruction(
            "store to another block",
            r"st\.async\S*shared::cluster",
            "Send with `cute.arch.store_async_dsmem`.",
        ),
        Instruction(
            "cluster barrier before the remote store",
            r"(?s)mbarrier\.init.*barrier\.cluster\.arrive.*barrier\.cluster\.wait.*st\.async",
            "The receiver's mbarrier must exist first, and `sync_threads` covers one block only. "
            "Call `cluster_arrive()` and `cluster_wait()`.",
        ),
        Instruction(
            "wait before the inbox is read",
            r"(?s)st\.async.*mbarrier\.(try|test)_wait.*ld\.shared",
            "Every thread must call `mbarrier_wait` after sending.",
        ),
    ),
)

EXERCISES = [
    Exercise(
        id="matrix-descriptor",
        title="Write a matrix descriptor (optional)",
        lab=LAB,
        language="python",
        solution="answers.day5.matrix_descriptor",
        defines=("descriptor",),
        uses=(),
        checks=(
            FunctionCheck(
                points=5,
                about="any stage, slab and slice of K; all three swizzles",
                examples=examples.descriptor_examples,
            ),
        ),
    ),
    Exercise(
        id="wgmma-in-flight",
        title="Keep the tensor cores fed",
        lab=LAB,
        language="python",
        solution="answers.day5.wgmma_in_flight",
        defines=("consume",),
        uses=(),
        checks=(
            ProtocolCheck(
                points=6,
                about="every schedule with 0 to 3 groups in flight; K loops shorter than that",
                scenarios=tuple(
                    in_flight_scenario(*sizes)
                    for sizes in ((0, 3), (1, 5), (1, 1), (2, 7), (2, 1), (3, 2), (3, 5))
                ),
            ),
        ),
    ),
    Exercise(
        id="multicast-plan",
        title="Masks, arrivals and bytes (optional)",
        lab=LAB,
        language="python",
        solution="answers.day5.multicast_plan",
        defines=("masks", "empty_arrivals", "stage_traffic"),
        uses=(),
        checks=(
            FunctionCheck(
                points=7,
                about="every block of eight cluster shapes",
                examples=examples.multicast_examples,
            ),
        ),
    ),
    Exercise(
        id="gemm-multicast",
        title="Two consumers, WGMMA in flight, and multicast",
        lab=LAB,
        language="cute",
        solution="answers.day5.gemm_multicast",
        defines=("gemm", "sharing"),
        uses=(*parts.ROUND_A_MAINLOOP, *parts.PIPELINE),
        checks=(
            *mainloop.run_and_build(
                "`sharing` runs on the CPU; multicast, a group in flight, the last release",
                (*mainloop.ROLES, *mainloop.IN_A_CLUSTER),
                parts=(SHARING,),
            ),
            gemm.race_with_cublas(
                points=3,
                needs="sm90",
                goal=0.90,
                rung="two consumers, multicast",
                advice="Keep the given configuration, and release each stage as soon as "
                "`wait_group(1)` allows.",
            ),
        ),
    ),
    Exercise(
        id="cluster-reduce",
        title="A sum across a cluster (stretch)",
        lab=LAB,
        language="cute",
        solution="answers.day5.cluster_reduce",
        defines=("center",),
        uses=parts.SMALL,
        checks=(
            mainloop.GuardedRun(
                points=4,
                about="rows of 1 to 90,000 elements; one cluster, and 700",
                needs="sm90",
                entry="center",
                cases=center_cases,
                reference=center_reference,
                build=CENTER_BUILD,
            ),
            CENTER_BUILD,
        ),
    ),
]

STUDIES = [
    Study(
        name="mainloop-changes",
        task=studies.changes,
        language="cute",
        needs="sm90",
    )
]
