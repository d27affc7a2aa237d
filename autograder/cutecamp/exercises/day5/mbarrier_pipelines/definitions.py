"""Lab 5.3: mbarrier pipelines."""

from functools import partial

from cutecamp.checks import gemm, mainloop
from cutecamp.checks.protocol import ProtocolCheck
from cutecamp.core.exercise import Exercise, Study
from cutecamp.exercises import parts
from cutecamp.exercises.day5.k_loop_proofs import k_loop
from cutecamp.exercises.day5.mbarrier_pipelines import hunt, solo
from cutecamp.worker.references import in_worker
from cutecamp_tools.pipeline_checker.report import Outcome

with in_worker():
    from cutecamp.exercises.day5 import studies
    from cutecamp.exercises.day5.mbarrier_pipelines import hunt_studies
    from cutecamp_tools import broken_pipelines, ring_models

LAB = "5.3-mbarrier-pipelines"

_LAPS = "The parity comes from the lap, `step // stages`, and flips on every lap."
_WARPS = "An empty barrier needs one arrival from each consumer warp."
_BLOCKS = (
    "Every block's producer writes into this block's stage. So each consumer warp arrives once in "
    "every block, and an empty barrier counts the warps of all blocks."
)
_OUT_OF_STEP: tuple[Outcome, ...] = ("deadlock", "early read", "overwrite", "barrier misuse")
_FIRST_STEP: dict[Outcome, str] = {
    "deadlock": "On lap 0 the producer must pass at once, so it waits on parity 1. The consumer "
    "waits on parity 0, and the tail only for releases that will come.",
    "early read": "On lap 0 the consumer waits on parity 0 of the stage's full barrier, which "
    "must await all of `stage_bytes`.",
    "byte count": "Announce `stage_bytes`, once, from one thread.",
}
_IN_A_CLUSTER = dict.fromkeys(_OUT_OF_STEP, _BLOCKS)
_IN_A_CLUSTER["exited block"] = (
    "A release went to a block that had gone. `producer_tail` must wait for the last release of "
    "every stage, as if to fill it again."
)

_on_pipeline = partial(k_loop, ring_models.on_pipeline, "Pipeline")

PIPELINE = ProtocolCheck(
    points=10,
    about="every schedule of 1 to 7 K blocks, 2 or 3 stages, 1 or 2 warps, 1 or 2 blocks",
    scenarios=(
        _on_pipeline(_FIRST_STEP, stages=2, k_blocks=1),
        _on_pipeline(dict.fromkeys(_OUT_OF_STEP, _LAPS), stages=2, k_blocks=5),
        _on_pipeline(dict.fromkeys(_OUT_OF_STEP, _LAPS), stages=3, k_blocks=7),
        _on_pipeline(dict.fromkeys(_OUT_OF_STEP, _WARPS), stages=2, k_blocks=3, consumer_warps=2),
        _on_pipeline(_IN_A_CLUSTER, stages=2, k_blocks=3, blocks=2),
        _on_pipeline(_IN_A_CLUSTER, stages=3, k_blocks=1, blocks=2),
        _on_pipeline(_IN_A_CLUSTER, stages=2, k_blocks=3, consumer_warps=2, blocks=2),
    ),
)


def _repair(name: str, title: str, hints: dict[Outcome, str], in_flight: int = 0) -> Exercise:
    repaired = partial(k_loop, broken_pipelines.repair, "Repaired", hints, in_flight, of=name)
    check = ProtocolCheck(
        points=2,
        about="every schedule, at four sizes; one method",
        scenarios=tuple(
            repaired(stages=stages, k_blocks=k_blocks)
            for stages, k_blocks in ((2, 3), (2, 6), (3, 1), (3, 4))
        ),
    )
    return Exercise(
        id=f"repair-{name.lower()}",
        title=title,
        lab=LAB,
        language="python",
        solution=f"answers.day5.repair_{name.lower()}",
        defines=("Repaired",),
        uses=(),
        checks=(check,),
    )


REPAIRS = (
    _repair(
        "First",
        "Repair: it hangs at once (optional)",
        {
            "deadlock": "Which role must be able to start with nobody's help?",
            "early read": "A consumer's first wait must block until the first load has landed.",
        },
    ),
    _repair(
        "Second",
        "Repair: it broke when the cluster grew",
        {
            "byte count": "Add up everything that lands in one stage of one block.",
            "early read": "The barrier flipped too soon. Add up what lands in one block's stage.",
            "deadlock": "Each block's barrier counts only the bytes that land in that block.",
        },
    ),
    _repair(
        "Third",
        "Repair: it is wrong once in a while",
        {"overwrite": "At the release, which `wait_group` has covered that K block?"},
        in_flight=1,
    ),
    _repair(
        "Fourth",
        "Repair: the result is right, and then it crashes (optional)",
        {
            "exited block": "What keeps a block alive until its partner's last release?",
            "deadlock": "Wait only for releases that will come: one more lap, from where the loop "
            "stopped.",
        },
    ),
)

EXERCISES = [
    Exercise(
        id="mbarrier-pipeline",
        title="The pipeline, from raw mbarriers",
        lab=LAB,
        language="cute",
        solution="answers.day5.mbarrier_pipeline",
        defines=("Pipeline",),
        uses=parts.SMALL,
        forbidden=("cutlass.pipeline",),
        checks=(PIPELINE,),
    ),
    *REPAIRS,
    Exercise(
        id="gemm-own-pipeline",
        title="The GEMM on your own pipeline",
        lab=LAB,
        language="cute",
        solution="answers.day5.gemm_own_pipeline",
        defines=("gemm", "Pipeline"),
        uses=parts.ROUND_A_MAINLOOP,
        forbidden=("cutlass.pipeline",),
        checks=(
            *mainloop.run_and_build(
                "`Pipeline` is proved again; multicast, a group in flight, both tails",
                (*mainloop.ROLES, *mainloop.IN_A_CLUSTER),
                parts=(PIPELINE,),
            ),
            gemm.race_with_cublas(
                points=3,
                needs="sm90",
                goal=0.90,
                rung="your own pipeline",
                advice="Run the sweep. A ring that holds too little K leaves the consumers "
                "waiting for loads.",
            ),
        ),
    ),
    hunt.exercise(LAB),
    solo.exercise(LAB),
]

STUDIES = [
    Study(
        name="ring-depth",
        task=studies.depth,
        language="cute",
        needs="sm90",
    ),
    Study(
        name="hunt-three-changes-report",
        task=hunt_studies.report,
        language="cute",
        needs="sm90",
        live=False,
    ),
]
