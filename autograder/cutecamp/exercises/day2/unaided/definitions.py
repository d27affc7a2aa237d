"""The end of lab 2.3: a bug hunt, and a kernel from an empty cell."""

from cutecamp.checks.build import BuildCheck, Instruction
from cutecamp.checks.kernel import KernelCheck
from cutecamp.checks.speed import SpeedCheck
from cutecamp.core.exercise import Exercise, Study
from cutecamp.exercises import parts
from cutecamp.exercises.day1.without_helpers.definitions import IN_FP32
from cutecamp.exercises.day2.tiled_copy_and_tma.definitions import BARRIER_INSTRUCTIONS, TMA_LOAD
from cutecamp.exercises.day2.unaided import contracts, problems
from cutecamp.worker.references import in_worker

with in_worker():
    from cutecamp.exercises.day2.unaided import baselines, studies

LAB = "2.3-tma-in-depth"
BLOCK_BARRIER = r"bar(rier)?(\.cta)?\.sync"

HUNT = Exercise(
    id="hunt-two-products",
    title="Bug hunt: it was right until it was tuned",
    lab=LAB,
    language="cute",
    solution="answers.day2.hunt_two_products",
    defines=("two_products",),
    uses=(*parts.AMPERE_TILES, *parts.AMPERE_MMA),
    checks=(
        KernelCheck(
            points=3,
            about="tiny, ragged and many-wave shapes, three times each",
            needs="sm80",
            entry="two_products",
            cases=problems.products_cases,
            reference=problems.products_reference,
        ),
        BuildCheck(
            points=1,
            about="the fault is gone from the compiled code",
            entry="two_products",
            contract=contracts.two_products,
            case=problems.products_case("any shape", 8),
            arch="sm_80",
            instructions=(
                Instruction("`mma.sync`", r"mma\.sync", "Keep both calls of `multiply_tiles`."),
                Instruction(
                    "block-wide barrier between the stores of H and its loads",
                    rf"(?s)\A(?!.*st\.shared(?:(?!{BLOCK_BARRIER}).)*ldmatrix)",
                    "Keep the 2 × 2 warps, and see who reads what each of them writes.",
                ),
            ),
        ),
        SpeedCheck(
            points=1,
            about="time beside PyTorch's three kernels, at M = 262,144",
            needs="sm80",
            entry="two_products",
            case=problems.products_case("FP16", 2**18),
            reference=problems.products_reference,
            baseline=baselines.three_kernels,
            baseline_name="PyTorch",
            goal=1.2,
            advice="The mend is one line. Keep H in shared memory, and keep the tile.",
        ),
    ),
)

SOLO = Exercise(
    id="solo-causal-conv",
    title="On your own: a causal convolution",
    lab=LAB,
    language="cute",
    solution="answers.day2.solo_causal_conv",
    defines=("causal_conv",),
    uses=(),
    forbidden=parts.THE_COURSE,
    checks=(
        KernelCheck(
            points=5,
            about="tiny, ragged, sliced and many-wave shapes; no race",
            needs="sm90",
            entry="causal_conv",
            cases=problems.conv_cases,
            reference=problems.conv_reference,
        ),
        BuildCheck(
            points=2,
            about="`mX` comes by TMA, on an mbarrier of your own",
            entry="causal_conv",
            contract=contracts.causal_conv,
            case=problems.conv_case("any shape", 8, 8),
            arch="sm_90a",
            instructions=(
                Instruction("TMA load", TMA_LOAD, "Make the atom with `make_tiled_tma_atom`."),
                Instruction("mbarrier", r"mbarrier\.init", "One thread calls `mbarrier_init`."),
                Instruction(
                    "fence after its initialization",
                    r"fence\.(mbarrier_init|proxy\.async)",
                    "Call `mbarrier_init_fence()`, and then `sync_threads()`.",
                ),
                *BARRIER_INSTRUCTIONS,
                Instruction("loads from shared memory", r"ld\.shared", "Read what TMA brought."),
                IN_FP32,
            ),
        ),
        SpeedCheck(
            points=3,
            about="time beside a plain copy of `mX`, at 8192 × 4096",
            needs="sm90",
            entry="causal_conv",
            case=problems.conv_case("FP16", 8192, 4096),
            reference=problems.conv_reference,
            baseline=baselines.copy_rows,
            baseline_name="a plain copy",
            goal=0.80,
            advice="Move 8 channels at a time, with neighbouring threads along a row. Keep the "
            "box to a few tens of KB, so that an SM has other blocks to run while one waits.",
        ),
    ),
)

EXERCISES = [HUNT, SOLO]
STUDIES = [
    Study(
        name="hunt-two-products-report",
        task=studies.racecheck,
        language="cute",
        needs="sm80",
        live=False,
    )
]
