"""The end of lab 3.3: a bug hunt, and a kernel from an empty cell."""

from cutecamp.checks.build import BuildCheck, Instruction
from cutecamp.checks.kernel import KernelCheck
from cutecamp.checks.speed import SpeedCheck
from cutecamp.core.exercise import Exercise, Study
from cutecamp.exercises import parts
from cutecamp.exercises.day3.unaided import contracts, problems
from cutecamp.worker.references import in_worker

with in_worker():
    from cutecamp.exercises.day3.unaided import baselines, studies

LAB = "3.3-epilogue-pipelines"
TMA_STORE = r"cp\.async\.bulk\.tensor\.\dd\.global"

HUNT = Exercise(
    id="hunt-scale-rows",
    title="Bug hunt: right, but wasteful",
    lab=LAB,
    language="cute",
    solution="answers.day3.hunt_scale_rows",
    defines=("gemm",),
    uses=parts.ROUND_AN_EPILOGUE,
    checks=(
        KernelCheck(
            points=2,
            about="it is still right: tiny, ragged and many-wave shapes; FP16 and BF16",
            needs="sm90",
            entry="gemm",
            cases=problems.rows_cases,
            reference=problems.rows_reference,
        ),
        BuildCheck(
            points=1,
            about="the waste is gone from the compiled code",
            entry="gemm",
            contract=contracts.scale_rows,
            case=problems.rows_case("any shape", (8, 8, 8)),
            arch="sm_90a",
            instructions=(Instruction("WGMMA", r"wgmma\.mma_async", "Keep the given mainloop."),),
        ),
        SpeedCheck(
            points=2,
            about="time beside cuBLAS's bare product, at 8192 × 8192 × 512",
            needs="sm90",
            entry="gemm",
            case=problems.rows_case("FP16", (8192, 8192, 512)),
            reference=problems.rows_reference,
            baseline=baselines.unscaled,
            baseline_name="cuBLAS",
            flops=2 * 8192**2 * 512,
            goal=0.45,
            advice="Keep the configuration, the stores of pairs, and one load of a row's scale.",
        ),
    ),
)

SOLO = Exercise(
    id="solo-scores",
    title="On your own: attention's scores",
    lab=LAB,
    language="cute",
    solution="answers.day3.solo_scores",
    defines=("scores",),
    uses=(),
    forbidden=parts.THE_COURSE,
    checks=(
        KernelCheck(
            points=5,
            about="tiny, ragged, interleaved and many-wave shapes; no race",
            needs="sm90",
            entry="scores",
            cases=problems.scores_cases,
            reference=problems.scores_reference,
        ),
        BuildCheck(
            points=2,
            about="TMA loads, WGMMA, `stmatrix` and a TMA store, with their fences and waits",
            entry="scores",
            contract=contracts.scores,
            case=problems.scores_case("any shape", (2, 8, 8)),
            arch="sm_90a",
            instructions=(
                Instruction(
                    "TMA loads",
                    r"cp\.async\.bulk\.tensor\.\dd\.shared",
                    "Bring Q and K in with atoms from `make_tiled_tma_atom`.",
                ),
                Instruction(
                    "fence after the mbarrier's initialization",
                    r"fence\.mbarrier_init",
                    "Call `mbarrier_init_fence()`, and then `sync_threads()`.",
                ),
                Instruction(
                    "WGMMA with its fence, commit and wait",
                    r"(?s)wgmma\.fence.*wgmma\.mma_async.*wgmma\.commit_group.*wgmma\.wait_group",
                    "See lesson 2.3.",
                ),
                Instruction("`stmatrix`", r"stmatrix", "See `make_tiled_copy_C_atom`, lesson 3.2."),
                Instruction("TMA store", TMA_STORE, "S needs an atom of its own."),
                Instruction(
                    "proxy fence between `stmatrix` and the store",
                    rf"(?s)stmatrix.*fence\.proxy\.async.*{TMA_STORE}",
                    "Each thread fences its own writes, and then all meet at a barrier.",
                ),
            ),
        ),
        SpeedCheck(
            points=3,
            about="time beside `baddbmm_`, at 16 heads of 2048 × 2048",
            needs="sm90",
            entry="scores",
            case=problems.scores_case("FP16", (16, 2048, 2048)),
            reference=problems.scores_reference,
            baseline=baselines.scores,
            baseline_name="cuBLAS",
            goal=0.80,
            advice="A block loads, multiplies and stores in turn, so only other blocks can overlap "
            "with it: leave room on an SM for two or three. Swizzle the buffer of S.",
        ),
    ),
)

EXERCISES = [HUNT, SOLO]
STUDIES = [
    Study(
        name="hunt-scale-rows-report",
        task=studies.profile,
        language="cute",
        needs="sm90",
        live=False,
    )
]
