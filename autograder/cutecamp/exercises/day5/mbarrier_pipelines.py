"""Lab 5.3: mbarrier pipelines."""

from functools import partial

from cutecamp.checks import gemm, mainloop
from cutecamp.checks.rings import Proof, ProofCheck, does_the_work
from cutecamp.exercise import Exercise, Study

LAB = "5.3-mbarrier-pipelines"
LIBRARY_PIPELINES = (
    "cutlass.pipeline",
    "cutecamp_kernels.hopper.pipeline",
    "cutecamp_kernels.hopper.mainloop.TmaPipeline",
)


def _proof(sizes: tuple[int, int, int, int], **hints: str) -> Proof:
    return Proof(
        "cutecamp_tools.ring_models:on_pipeline",
        "Pipeline",
        dict(zip(("stages", "k_blocks", "consumer_warps", "blocks"), sizes, strict=True)),
        {outcome.replace("_", " "): hint for outcome, hint in hints.items()},
    )


_LAPS = "The parity comes from the lap, `step // stages`, and flips on every lap."
_WARPS = "An empty barrier needs one arrival from each consumer warp."
_BLOCKS = (
    "Every block's producer writes into this block's stage. So each consumer warp arrives once in "
    "every block, and an empty barrier counts the warps of all blocks."
)
_TAIL = (
    "A release went to a block that had gone. `producer_tail` must wait for the last release of "
    "every stage, as if to fill it again."
)

PIPELINE = ProofCheck(
    points=10,
    about="every schedule of 1 to 7 K blocks, 2 or 3 stages, 1 or 2 warps, 1 or 2 blocks",
    proofs=(
        _proof(
            (2, 1, 1, 1),
            deadlock="On lap 0 the producer must pass at once, so it waits on parity 1. The "
            "consumer waits on parity 0, and the tail only for releases that will come.",
            early_read="On lap 0 the consumer waits on parity 0 of the stage's full barrier.",
            byte_count="Announce `stage_bytes`, once, from one thread.",
        ),
        *(
            _proof(sizes, deadlock=_LAPS, early_read=_LAPS, overwrite=_LAPS, barrier_misuse=_LAPS)
            for sizes in ((2, 5, 1, 1), (3, 7, 1, 1))
        ),
        _proof((2, 3, 2, 1), deadlock=_WARPS, overwrite=_WARPS, barrier_misuse=_WARPS),
        *(
            _proof(
                sizes,
                deadlock=_BLOCKS,
                overwrite=_BLOCKS,
                barrier_misuse=_BLOCKS,
                exited_block=_TAIL,
            )
            for sizes in ((2, 3, 1, 2), (3, 1, 1, 2), (2, 3, 2, 2))
        ),
    ),
)


def _repair(name: str, title: str, hints: dict[str, str], in_flight: int = 0) -> Exercise:
    proofs = tuple(
        Proof(
            "cutecamp_tools.broken_pipelines:repair",
            "Repaired",
            {"of": name, "stages": stages, "k_blocks": k_blocks},
            hints,
            partial(does_the_work, k_blocks=k_blocks, in_flight=in_flight),
        )
        for stages, k_blocks in ((2, 3), (2, 6), (3, 1), (3, 4))
    )
    return Exercise(
        id=f"repair-{name.lower()}",
        title=title,
        lab=LAB,
        language="python",
        solution=f"answers.day5.repair_{name.lower()}",
        defines=("Repaired",),
        checks=(
            ProofCheck(points=2, about="every schedule, at four sizes; one method", proofs=proofs),
        ),
    )


REPAIRS = (
    _repair(
        "First",
        "Repair: it hangs at once",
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
        "Repair: the result is right, and then it crashes",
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
        forbidden=LIBRARY_PIPELINES,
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
        forbidden=(*mainloop.FINISHED_KERNELS, *LIBRARY_PIPELINES),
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
]

STUDIES = [
    Study(name="ring-depth", task="cutecamp.studies.mainloops:depth", language="cute", needs="sm90")
]
