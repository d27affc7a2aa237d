"""Lab 2.3: TMA in depth."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from cutecamp.checks import gemm
from cutecamp.checks.build import BuildCheck, Instruction
from cutecamp.checks.compare import Expected
from cutecamp.checks.function import FunctionCheck
from cutecamp.checks.kernel import KernelCheck
from cutecamp.checks.operands import Array, Case, Operand
from cutecamp.core.exercise import Exercise, Study
from cutecamp.exercises import parts
from cutecamp.exercises.day2 import contracts
from cutecamp.exercises.day2.tiled_copy_and_tma.definitions import (
    BARRIER_INSTRUCTIONS,
    STORE_INSTRUCTIONS,
    TMA_LOAD,
)
from cutecamp.exercises.day2.tma_in_depth import examples
from cutecamp.worker.references import in_worker

with in_worker():
    from cutecamp.exercises.day2 import studies
    from cutecamp.exercises.day2.tiled_copy_and_tma import tasks
    from cutecamp.exercises.day2.tma_in_depth import driver_studies, probe_studies

LAB = "2.3-tma-in-depth"
MAP_WORDS = 32


def gemm_cases(rng: Generator, on_gpu: bool) -> Iterator[Case]:
    m, n, k = (16 * int(count) + 8 for count in rng.integers(17, 40, 3))
    yield gemm.gemm_case(
        "one K block",
        (128, 256, 64),
        "the accumulator must start at zero, every k16 slice needs its WGMMA, and the mbarrier "
        "must expect the bytes of both A and B.",
    )
    yield gemm.gemm_case(
        "many K blocks",
        (256, 256, 1024),
        "K block k waits on parity k % 2, and every WGMMA must add to the accumulator.",
    )
    yield gemm.gemm_case("ragged", (m + 3, n, k), "a box that overhangs still counts in full.")
    yield gemm.gemm_case("one row", (1, 8, 8), "a box that overhangs still counts in full.")
    yield gemm.gemm_case(
        "many waves",
        (2600 + m, 2800 + n, k),
        "the next loads overwrite a buffer that is still being read. Wait for the WGMMAs, then "
        "`sync_threads`.",
    )
    yield gemm.gemm_case(
        "BF16, MN-major",
        (m, n, k),
        "the WGMMA's type or major modes are assumed.",
        "bfloat16",
        False,
    )


def batch_shape(table: Array) -> tuple[int, int, int]:
    """The smallest that holds every matrix, with rows of a multiple of 16 bytes."""
    _, rows, columns, _ = map(int, table.max(axis=0))
    return len(table), rows, columns + -columns % 8


def stack_case(label: str, shapes: Array, blocks: int, suspect: str = "") -> Case:
    """Matrices of these shapes lie one after another in the pool, most with gaps between rows."""
    rows, columns = shapes.T
    strides = columns + -columns % 8 + 8 * (np.arange(len(shapes)) % 3)
    ends = np.cumsum(rows * strides)
    table = np.stack([ends - rows * strides, rows, columns, strides], axis=1)
    operands = (
        Operand("mPool", (int(ends[-1]),), alignment=16),
        Operand("mTable", table.shape, "int32", alignment=16, values=table),
        Operand("mBatch", batch_shape(table), role="out", alignment=16),
        Operand("mMaps", (blocks, MAP_WORDS), "int32", "inout", alignment=128),
    )
    return Case(f"{label} (count = {len(shapes)}, blocks = {blocks})", operands, suspect)


def stack_cases(rng: Generator, on_gpu: bool) -> Iterator[Case]:
    def shapes(count: int, largest: tuple[int, int]) -> Array:
        return rng.integers(1, np.add(largest, 1), (count, 2))

    stale = "TMA used an old descriptor. Update, release and acquire it for every matrix."
    yield stack_case(
        "one tile",
        np.array([[64, 64]]),
        1,
        "the load used the stand-in's descriptor. Pass `tma_desc_ptr=in_slot`.",
    )
    yield stack_case(
        "a block for each matrix",
        shapes(5, (150, 136)),
        5,
        "`phase` must flip after every load, and a store must finish reading before the next.",
    )
    yield stack_case("one block for all", shapes(7, (150, 136)), 1, stale)
    yield stack_case("more blocks than matrices", shapes(2, (3, 8)), 4)
    yield stack_case("many small matrices", shapes(1500, (40, 72)), 200, stale)
    yield stack_case("large matrices", shapes(6, (700, 904)), 4, stale)


def stack_reference(pool: Array, table: Array, maps: Array) -> dict[str, Expected]:
    batch = np.zeros(batch_shape(table), pool.dtype)
    for padded, (start, rows, columns, stride) in zip(batch, table, strict=True):
        padded[:rows, :columns] = pool[start:][: rows * stride].reshape(rows, stride)[:, :columns]
    # The workspace may be left holding anything.
    return {"mBatch": Expected(batch), "mMaps": Expected(np.zeros(maps.shape), slack=np.inf)}


EXERCISES = [
    Exercise(
        id="descriptor-fields",
        title="From layouts to a descriptor (optional)",
        lab=LAB,
        language="cute",
        solution="answers.day2.descriptor_fields",
        defines=("descriptor_fields",),
        uses=parts.SMALL,
        forbidden=("cutecamp_tools.models.tma",),
        checks=(
            FunctionCheck(
                points=6,
                about="real DSL layouts of rank 2 to 5, in any order; every swizzle",
                examples=examples.field_examples,
                task=tasks.descriptor_fields,
            ),
        ),
    ),
    Exercise(
        id="descriptor-rules",
        title="What would the driver say? (optional)",
        lab=LAB,
        language="python",
        solution="answers.day2.descriptor_rules",
        defines=("refusal",),
        uses=(),
        checks=(
            FunctionCheck(
                points=4,
                about="over 300 descriptors, at each limit and just past it",
                examples=examples.rule_examples,
            ),
        ),
    ),
    Exercise(
        id="box-source",
        title="Be the TMA unit",
        lab=LAB,
        language="python",
        solution="answers.day2.box_source",
        defines=("source",),
        uses=(),
        forbidden=("cutecamp_tools.models.tma",),
        checks=(
            FunctionCheck(
                points=5,
                about="corners, edges, every swizzle, three dimensions",
                examples=examples.source_examples,
            ),
        ),
    ),
    Exercise(
        id="mbarrier-phases",
        title="Be the mbarrier",
        lab=LAB,
        language="python",
        solution="answers.day2.mbarrier_phases",
        defines=("completed_phases", "wait_passes"),
        uses=(),
        forbidden=("cutecamp_tools.models.mbarrier",),
        checks=(
            FunctionCheck(
                points=4,
                about="arrivals and bytes in any order; both parities",
                examples=examples.barrier_examples,
            ),
        ),
    ),
    Exercise(
        id="gemm-tma-wgmma",
        title="The first TMA + WGMMA GEMM",
        lab=LAB,
        language="cute",
        solution="answers.day2.gemm_tma_wgmma",
        defines=("gemm",),
        uses=(*parts.SMALL, *parts.PIPELINE, *parts.SCHEDULER, *parts.EPILOGUE),
        checks=(
            KernelCheck(
                points=7,
                about="tiny, ragged and many-wave shapes; FP16 and BF16; K-major and MN-major",
                needs="sm90",
                entry="gemm",
                cases=gemm_cases,
                reference=gemm.reference,
            ),
            BuildCheck(
                points=2,
                about="TMA loads with their mbarrier; WGMMA with its fence, commit and wait",
                entry="gemm",
                contract=contracts.hopper_gemm,
                case=gemm.gemm_case("any shape", (8, 8, 8)),
                arch="sm_90a",
                instructions=(
                    Instruction("TMA loads", TMA_LOAD, "Call `cute.copy` with `a.atom`, `b.atom`."),
                    *BARRIER_INSTRUCTIONS,
                    Instruction(
                        "WGMMA", r"wgmma\.mma_async", "Build the TiledMMA on a `warpgroup` op."
                    ),
                    Instruction(
                        "fence before the WGMMAs",
                        r"(?s)wgmma\.fence.*wgmma\.mma_async",
                        "Call `warpgroup.fence()` before each batch.",
                    ),
                    Instruction(
                        "commit after the WGMMAs",
                        r"(?s)wgmma\.mma_async.*wgmma\.commit_group",
                        "A wait covers only what `warpgroup.commit_group()` has closed.",
                    ),
                    Instruction(
                        "wait for all of them",
                        r"(?s)wgmma\.commit_group.*wgmma\.wait_group\S*\s+0",
                        "With one buffer nothing may stay in flight: `warpgroup.wait_group(0)`.",
                    ),
                    Instruction(
                        "barrier before the buffer is refilled",
                        r"(?s)wgmma\.wait_group.*(bar\.sync|barrier\S*\.sync|mbarrier\.arrive\.sh)",
                        "Warp 0 must not load again until all four warps have finished reading: "
                        "end the K block with `cute.arch.sync_threads()`.",
                    ),
                ),
            ),
            gemm.race_with_cublas(
                points=3,
                needs="sm90",
                goal=0.50,
                rung="TMA + WGMMA",
                advice="Keep the 128 × 128 × 64 tile, so that several blocks share an SM, and wait "
                "once for a K block's WGMMAs, not once for each.",
            ),
        ),
    ),
    Exercise(
        id="tma-stack",
        title="One kernel over many tensors (stretch)",
        lab=LAB,
        language="cute",
        solution="answers.day2.tma_stack",
        defines=("stack",),
        uses=(*parts.SMALL, *parts.PIPELINE),
        checks=(
            KernelCheck(
                points=4,
                about="1 to 1,500 matrices of random shapes; one block for each, and one for all",
                needs="sm90",
                entry="stack",
                cases=stack_cases,
                reference=stack_reference,
            ),
            BuildCheck(
                points=1,
                about="the descriptor is rewritten, released and acquired, in that order",
                entry="stack",
                contract=contracts.stack,
                case=stack_case("any shapes", np.array([[8, 8]]), 1),
                arch="sm_90a",
                instructions=(
                    Instruction(
                        "descriptor update",
                        r"tensormap\.replace",
                        "Call `cpasync.update_tma_descriptor`.",
                    ),
                    Instruction(
                        "release after the update",
                        r"(?s)tensormap\.replace.*tensormap::generic\.release",
                        "`cp_fence_tma_desc_release` copies the draft to global memory.",
                    ),
                    Instruction(
                        "acquire after the release",
                        r"(?s)tensormap::generic\.release.*tensormap::generic\.acquire",
                        "Without `fence_tma_desc_acquire`, TMA may use a copy that it has cached.",
                    ),
                    Instruction(
                        "TMA load after the acquire",
                        rf"(?s)tensormap::generic\.acquire.*{TMA_LOAD}",
                        "Call `cute.copy` with `tma_bar_ptr=` and `tma_desc_ptr=`.",
                    ),
                    *BARRIER_INSTRUCTIONS,
                    *STORE_INSTRUCTIONS,
                ),
            ),
        ),
    ),
]

STUDIES = [
    Study(name=name, task=task, language="cute", needs="sm90")
    for name, task in {
        "tensor-map-verdicts": driver_studies.verdicts,
        "tma-box-contents": probe_studies.boxes,
        "tma-misaligned": probe_studies.misaligned,
        "mbarrier-phases": probe_studies.phases,
        "wgmma-tiles": studies.wgmma_tiles,
    }.items()
]
