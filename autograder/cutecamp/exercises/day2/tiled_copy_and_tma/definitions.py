"""Lab 2.2: TiledCopy and TMA."""

from collections.abc import Iterator

from numpy.random import Generator

from cutecamp.checks.build import BuildCheck, Instruction
from cutecamp.checks.compare import Expected
from cutecamp.checks.kernel import KernelCheck
from cutecamp.checks.operands import Array, Case, Operand
from cutecamp.checks.speed import SpeedCheck
from cutecamp.core.exercise import Exercise, Study
from cutecamp.exercises import parts
from cutecamp.exercises.day0.matmul import definitions
from cutecamp.exercises.day2 import contracts
from cutecamp.exercises.day2.tiled_copy_and_tma import gemm_cp_async
from cutecamp.exercises.day2.tiled_copy_and_tma.checks import ScheduleCheck, TiledCopyCheck
from cutecamp.worker.references import in_worker

with in_worker():
    from cutecamp.exercises.day2 import studies
    from cutecamp.worker.tasks import baselines

LAB = "2.2-tiled-copy-and-tma"

TMA_LOAD = r"cp\.async\.bulk\.tensor\.\dd\.shared"
TMA_STORE = r"cp\.async\.bulk\.tensor\.\dd\.global"
BARRIER_INSTRUCTIONS = (
    Instruction(
        "announcement of the bytes",
        r"mbarrier\S*\.expect_tx",
        "Call `mbarrier_arrive_and_expect_tx`, or the wait will never end.",
    ),
    Instruction(
        "wait on the mbarrier",
        r"mbarrier\.(try|test)_wait",
        "A TMA load only starts the copy. Call `mbarrier_wait` before the data is used.",
    ),
)
STORE_INSTRUCTIONS = (
    Instruction(
        "TMA store after the wait",
        rf"(?s)mbarrier\.(try|test)_wait.*{TMA_STORE}",
        "Once the tile has landed, call `cute.copy` with the store's atom.",
    ),
    Instruction(
        "committed store that is waited for",
        r"(?s)cp\.async\.bulk\.commit_group.*cp\.async\.bulk\.wait_group(\.read)?\s+0",
        "TMA is still reading shared memory when `cute.copy` returns. Call "
        "`cp_async_bulk_commit_group()`, then `cp_async_bulk_wait_group(0, read=True)`.",
    ),
)


def copy_case(
    label: str, shape: tuple[int, int], suspect: str = "", gap: int = 0, dtype: str = "float16"
) -> Case:
    src = Operand("mSrc", shape, dtype, strides=(shape[1] + gap, 1), alignment=16)
    dst = Operand("mDst", shape, dtype, "out", (shape[1] + 2 * gap, 1), alignment=16)
    return Case(f"{label} ({shape[0]} × {shape[1]})", (src, dst), suspect)


def copy_cases(rng: Generator, on_gpu: bool) -> Iterator[Case]:
    rows, columns = 2 * int(rng.integers(150, 200)) + 1, 16 * int(rng.integers(33, 47)) + 8
    order = "the store must start only after the wait on the mbarrier."
    edge = "round the grid up. TMA clips the last tiles itself, so there is nothing to mask."
    yield copy_case("whole tiles", (256, 512), f"rows and columns are swapped, or {order}")
    yield copy_case("ragged", (rows, columns), edge)
    yield copy_case("smaller than a tile", (1, 8), edge)
    yield copy_case(
        "slices of wider matrices", (rows, columns), "each atom needs its own tensor.", gap=24
    )
    yield copy_case("FP32", (rows, columns), "an element's size is assumed.", dtype="float32")
    yield copy_case("many waves", (4000 + rows, 2048 + columns), order)


def copy_reference(src: Array) -> dict[str, Expected]:
    return {"mDst": Expected(src)}


def descriptor_cases(rng: Generator, on_gpu: bool) -> Iterator[Case]:
    m, n, k = (16 * int(count) + 8 for count in rng.integers((8, 9, 5), (12, 14, 8)))
    case = definitions.matmul_case
    yield case(
        "whole tiles",
        (256, 256, 128),
        "a descriptor takes the position of the box's corner in elements, not in tiles, as "
        "[row, column]: [top, k] for `a` and [k, left] for `b`.",
    )
    yield case("ragged", (m + 3, n, k), "the K loop must round up. The overhang reads as zero.")
    yield case(
        "slices of wider matrices",
        (m, n, k),
        "a descriptor must be given the tensor's own strides.",
        (k + 8, 1),
        (n + 24, 1),
        (n + 16, 1),
    )
    yield case("smaller than a tile", (1, 8, 8), "there must be one K block even so.")
    yield case("a long K", (16, 16, 1024), "the K loop must cover all of K.")
    if on_gpu:
        yield case("many waves", (2400 + m, 1600 + n, k), "some tiles are missed or mixed up.")


EXERCISES = [
    Exercise(
        id="coalesced-copy",
        title="A coalesced, vectorised TiledCopy",
        lab=LAB,
        language="cute",
        solution="answers.day2.coalesced_copy",
        defines=("make_copy",),
        uses=parts.SMALL,
        checks=(
            TiledCopyCheck(points=8, about="row- and column-major tiles; three types; odd strides"),
        ),
    ),
    Exercise(
        id="stage-schedule",
        title="Schedule a ring of stages",
        lab=LAB,
        language="python",
        solution="answers.day2.stage_schedule",
        defines=("schedule",),
        uses=(),
        checks=(ScheduleCheck(points=7, about="no race, and a full ring, with 2 to 7 stages"),),
    ),
    gemm_cp_async.EXERCISE,
    Exercise(
        id="tma-copy",
        title="A copy by TMA",
        lab=LAB,
        language="cute",
        solution="answers.day2.tma_copy",
        defines=("copy",),
        uses=(*parts.SMALL, *parts.PIPELINE),
        checks=(
            KernelCheck(
                points=4,
                about="ragged, tiny, sliced and many-wave matrices; FP16 and FP32",
                needs="sm90",
                entry="copy",
                cases=copy_cases,
                reference=copy_reference,
            ),
            BuildCheck(
                points=1,
                about="a TMA load with its mbarrier; a TMA store that is waited for",
                entry="copy",
                contract=contracts.copy,
                case=copy_case("any shape", (8, 8)),
                arch="sm_90a",
                instructions=(
                    Instruction("TMA load", TMA_LOAD, "Call `cute.copy` with `tma_bar_ptr=`."),
                    *BARRIER_INSTRUCTIONS,
                    *STORE_INSTRUCTIONS,
                ),
            ),
            SpeedCheck(
                points=2,
                about="time beside a plain copy of 8192 × 8192",
                needs="sm90",
                entry="copy",
                case=Case("8192 × 8192", copy_case("", (8192, 8192)).arguments),
                reference=copy_reference,
                baseline=baselines.plain_copy,
                baseline_name="a plain copy",
                goal=0.90,
                advice="Take a box of 8 to 32 KB whose rows are 128 bytes or more.",
            ),
        ),
    ),
    Exercise(
        id="triton-matmul-tma",
        title="The Triton matmul on tensor descriptors",
        lab=LAB,
        language="triton",
        solution="answers.day2.triton_matmul_tma",
        defines=("matmul",),
        uses=(),
        checks=(
            KernelCheck(
                points=7,
                about="ragged, tiny and sliced operands; precision; stray writes",
                entry="matmul",
                cases=descriptor_cases,
                reference=definitions.reference,
            ),
            BuildCheck(
                points=1,
                about="on an H100, TMA loads, WGMMA and a TMA store; no spills",
                entry="matmul",
                case=definitions.matmul_case("aligned", (512, 512, 512)),
                arch="sm_90",
                instructions=(
                    Instruction("TMA load", TMA_LOAD, "Read `a` and `b` with `desc.load`."),
                    Instruction("WGMMA", r"wgmma\.mma_async", "Multiply with `tl.dot`."),
                    Instruction("TMA store", TMA_STORE, "Write `out` with `desc.store`."),
                ),
            ),
            definitions.race_with_cublas(
                points=2,
                about="time beside cuBLAS at 4096³",
                goal=0.65,
                rung="tensor descriptors",
                advice="Keep the given block sizes, warps and stages.",
            ),
        ),
    ),
]

STUDIES = [
    Study(
        name="copy-arrangements",
        task=studies.arrangements,
        language="cute",
        needs="sm80",
    ),
    Study(
        name="cp-async-stages",
        task=studies.async_stages,
        language="cute",
        needs="sm80",
    ),
    Study(
        name="tma-box-speeds",
        task=studies.tma_boxes,
        language="cute",
        needs="sm90",
    ),
]
