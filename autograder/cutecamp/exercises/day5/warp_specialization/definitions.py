"""Lab 5.1: warp specialization."""

from cutecamp.checks import gemm, mainloop
from cutecamp.checks.function import FunctionCheck
from cutecamp.core.exercise import Exercise, Study
from cutecamp.exercises import parts
from cutecamp.exercises.day5.warp_specialization import examples
from cutecamp.worker.references import in_worker

with in_worker():
    from cutecamp.exercises.day5 import studies

LAB = "5.1-warp-specialization"

EXERCISES = [
    Exercise(
        id="warp-jobs",
        title="A job for every warp (optional)",
        lab=LAB,
        language="python",
        solution="answers.day5.warp_jobs",
        defines=("warp_job",),
        uses=(),
        checks=(
            FunctionCheck(
                points=3,
                about="every warp of seven kinds of block",
                examples=examples.job_examples,
            ),
        ),
    ),
    Exercise(
        id="register-budget",
        title="The register budget",
        lab=LAB,
        language="python",
        solution="answers.day5.register_budget",
        defines=("consumer_registers", "widest_tile"),
        uses=(),
        checks=(
            FunctionCheck(
                points=4,
                about="1 to 4 consumers; 1 to 3 blocks on an SM",
                examples=examples.register_examples,
            ),
        ),
    ),
    Exercise(
        id="stage-budget",
        title="The stage budget (optional)",
        lab=LAB,
        language="python",
        solution="answers.day5.stage_budget",
        defines=("stages_that_fit",),
        uses=(),
        checks=(
            FunctionCheck(
                points=4,
                about="random tiles, and some that fit or fail by a few bytes",
                examples=examples.stage_examples,
            ),
        ),
    ),
    Exercise(
        id="ring-state",
        title="Round the ring (optional)",
        lab=LAB,
        language="python",
        solution="answers.day5.ring_state",
        defines=("state_at", "loads_issued"),
        uses=(),
        checks=(
            FunctionCheck(
                points=3,
                about="three laps of 1 to 4 stages; warps that lag",
                examples=examples.state_examples,
            ),
        ),
    ),
    Exercise(
        id="gemm-warp-specialized",
        title="The warp-specialized GEMM",
        lab=LAB,
        language="cute",
        solution="answers.day5.gemm_warp_specialized",
        defines=("gemm",),
        uses=(*parts.ROUND_A_MAINLOOP, *parts.PIPELINE),
        checks=(
            *mainloop.run_and_build(
                "a trade of registers that adds up; acquire, wait and release in their places",
                mainloop.ROLES,
            ),
            gemm.race_with_cublas(
                points=3,
                needs="sm90",
                goal=0.80,
                rung="warp-specialized",
                advice="Keep three stages, so that two blocks share an SM, and wait once for a K "
                "block's WGMMAs.",
            ),
        ),
    ),
]

STUDIES = [
    Study(
        name="warp-roles",
        task=studies.roles,
        language="cute",
        needs="sm90",
    )
]
