"""Lab 6.1: persistent scheduling."""

from collections.abc import Iterator
from dataclasses import replace

from numpy.random import Generator

from cutecamp.checks.build import BuildCheck, Instruction
from cutecamp.checks.gemm import gemm_case, race_with_cublas, reference
from cutecamp.checks.mainloop import IN_A_CLUSTER, ROLES, GuardedRun
from cutecamp.checks.operands import Case
from cutecamp.core.exercise import Exercise, Study
from cutecamp.exercises import parts
from cutecamp.exercises.day6 import contracts
from cutecamp.exercises.day6.persistent.checks import FewPrograms, FollowsScheduler, SchedulerCheck
from cutecamp.exercises.day6.persistent.tile_order import SwizzleCheck
from cutecamp.worker.references import in_worker

with in_worker():
    from cutecamp.exercises.day6 import studies

LAB = "6.1-persistent-scheduling"
HOPPER_SMEM = 227 * 1024
WGMMA = Instruction("WGMMA", r"wgmma\.mma_async", "Nothing is multiplied.")
TMA_STORE = Instruction("TMA stores", r"cp\.async\.bulk\.tensor\.2d\.global", "Nothing is stored.")


def ragged(rng: Generator) -> tuple[int, int, int]:
    m, n, k = (8 * (2 * int(half) + 1) for half in rng.integers(17, 30, 3))
    return m + 3, n, k


def ampere_cases(rng: Generator, on_gpu: bool) -> Iterator[Case]:
    m, n, k = ragged(rng)
    yield gemm_case("ragged", (m, n + 256, k))
    yield gemm_case("many waves", (2800 + m, 1600 + n, k))


def hopper_cases(rng: Generator, on_gpu: bool) -> Iterator[Case]:
    m, n, k = ragged(rng)
    carried = "`step` must carry on from tile to tile, while the K block starts again at `k_begin`."
    yield gemm_case("one cluster", (256, 256, 64), "one tile is day 5's kernel: compare with it.")
    yield gemm_case("ragged", (m, n + 512, k), "the tile is `work.m`, `work.n`, not the block.")
    yield gemm_case("one row", (1, 8, 8), "a block whose tile is outside D must still work.")
    yield gemm_case(
        "many waves",
        (2600 + m, 2800 + n, 512),
        "each tile needs a cleared accumulator, and its own `work.m` and `work.n`.",
    )
    yield gemm_case("tiles that end in mid-ring", (2600 + m, 2800 + n, 296), carried)
    yield gemm_case("one K block a tile, BF16", (2600 + m, 2800 + n, 40), carried, "bfloat16")


def triton_cases(rng: Generator, on_gpu: bool) -> Iterator[Case]:
    m, n, _ = ragged(rng)
    loop = "a program takes tiles `program_id`, `program_id + num_programs` and so on."
    yield gemm_case("one tile", (128, 128, 128), "B is (N, K), so its block needs `tl.trans`.")
    yield gemm_case("several tiles a program", (256, 768, 64), f"{loop} Clear `acc` for each.")
    yield gemm_case("ragged", (m, n, 72), "round the numbers of tiles and of K blocks up.")
    yield gemm_case("one row", (1, 8, 8), loop)
    yield gemm_case("a short last band", (2056 + m, 264, 8), "the last band has fewer rows.")
    if on_gpu:
        yield gemm_case("many waves", (2600 + m, 2800 + n, 136), f"{loop} Clear `acc` for each.")


PERSISTENT_BUILD = FollowsScheduler(
    points=2,
    about="both roles follow the scheduler; day 5's waits and releases; both tails; no spills",
    entry="gemm",
    contract=contracts.persistent,
    case=gemm_case("any shape", (8, 8, 8)),
    arch="sm_90a",
    instructions=(
        *(
            replace(one, advice=one.advice.replace("params.store", "params.epilogue.store"))
            for one in ROLES
        ),
        *(replace(one, advice=one.advice.replace("`load`", "`produce`")) for one in IN_A_CLUSTER),
        Instruction(
            "wait for the last store",
            r"cp\.async\.bulk\.wait_group\.read\s+0",
            "Consumers must end with `params.epilogue.store_tail`.",
        ),
    ),
)

EXERCISES = [
    Exercise(
        id="persistent-scheduler",
        title="A scheduler that visits each tile once",
        lab=LAB,
        language="cute",
        solution="answers.day6.persistent_scheduler",
        defines=("Scheduler", "gemm"),
        uses=(*parts.SMALL, "ampere.persistent"),
        forbidden=("cutlass.utils.StaticPersistentTileScheduler",),
        checks=(
            SchedulerCheck(
                points=7,
                about="random problems, clusters and SM counts; with any GPU, also in a kernel",
                entry="gemm",
                cases=ampere_cases,
                reference=reference,
            ),
        ),
    ),
    Exercise(
        id="tile-swizzle",
        title="A swizzle of your own (optional)",
        lab=LAB,
        language="cute",
        solution="answers.day6.tile_swizzle",
        defines=("tile_at",),
        uses=parts.SMALL,
        forbidden=("cutlass.utils.StaticPersistentTileScheduler",),
        checks=(
            SwizzleCheck(
                points=5,
                about="every cluster tile once, on random grids; traffic in the L2 model",
                marks=(
                    ((8192, 8192, 4096), 0.6),
                    ((4096, 16384, 2048), 0.3),
                    ((11008, 7424, 4096), 0.65),
                ),
            ),
        ),
    ),
    Exercise(
        id="triton-persistent",
        title="A persistent GEMM in Triton (optional)",
        lab=LAB,
        language="triton",
        solution="answers.day6.triton_persistent",
        defines=("gemm",),
        uses=("triton_mainloop.Tiling", "triton_mainloop.tiling", "triton_mainloop.operands"),
        checks=(
            FewPrograms(
                points=4,
                about="the size of the grid; ragged, tiny and many-tile shapes",
                entry="gemm",
                cases=triton_cases,
                reference=reference,
            ),
            BuildCheck(
                points=1,
                about="on an H100, WGMMA and TMA stores within 227 KB; no spills",
                entry="gemm",
                case=gemm_case("aligned", (512, 512, 512)),
                arch="sm_90",
                instructions=(WGMMA, replace(TMA_STORE, advice="Write with `d_desc.store`.")),
                shared_limit=HOPPER_SMEM,
            ),
            race_with_cublas(
                points=2,
                needs="sm80",
                goal=0.95,
                rung="persistent, Triton",
                advice="Give the tile loop `flatten=True`, and take the tiles in bands.",
            ),
        ),
    ),
    Exercise(
        id="gemm-persistent",
        title="The persistent Hopper GEMM",
        lab=LAB,
        language="cute",
        solution="answers.day6.gemm_persistent",
        defines=("gemm",),
        uses=(*parts.ROUND_A_MAINLOOP, *parts.PIPELINE),
        checks=(
            GuardedRun(
                points=6,
                about="tiny, ragged and many-wave shapes; tiles that end in mid-ring; BF16",
                needs="sm90",
                entry="gemm",
                cases=hopper_cases,
                reference=reference,
                build=PERSISTENT_BUILD,
            ),
            PERSISTENT_BUILD,
            race_with_cublas(
                points=3,
                needs="sm90",
                goal=0.95,
                rung="persistent",
                advice="Call the tails once, after the last tile, and keep a K block in flight.",
            ),
        ),
    ),
]

STUDIES = [
    Study(
        name="persistence",
        task=studies.persistence,
        language="cute",
        needs="sm90",
    ),
    Study(
        name="tile-orders",
        task=studies.orders,
        language="cute",
        needs="sm90",
        live=False,
    ),
]
