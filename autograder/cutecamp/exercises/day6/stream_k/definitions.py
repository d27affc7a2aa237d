"""Lab 6.2: Stream-K."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

from numpy.random import Generator

from cutecamp.checks.build import BuildCheck, Instruction
from cutecamp.checks.function import Example, FunctionCheck
from cutecamp.checks.operands import Case
from cutecamp.checks.speed import SpeedCheck
from cutecamp.core.exercise import Exercise, Study
from cutecamp.exercises import parts
from cutecamp.exercises.day6 import contracts
from cutecamp.exercises.day6.persistent.definitions import (
    TMA_STORE,
    WGMMA,
    ragged,
)
from cutecamp.exercises.day6.stream_k.checks import Entry, StreamKCheck
from cutecamp.exercises.day6.stream_k.partition import PartitionCheck
from cutecamp.gpu.machine import SXM_SMS
from cutecamp.worker.references import in_worker
from cutecamp_tools.models import k_partitions

with in_worker():
    from cutecamp.exercises.day6 import studies
    from cutecamp.exercises.day6.stream_k import tasks

LAB = "6.2-stream-k"
TIMED_M, TIMED_K = 1536, 16384
CLUSTER_TILE = 256

CUTE = Entry(("mA", "mB", "mD", "mPartials", "mCounters"), slot=128 * 256, counters=2)
TRITON = Entry(("a", "b", "d", "partials", "counters"), slot=128 * 128, counters=1)

_WHOLE = "a tile with one worker needs no fix-up, and must still be stored."
_ONCE = "the last to arrive must add every peer's partial exactly once, and it alone stores."
_MANY = "a tile can have any number of peers, and the last to arrive can be any of them."


def cute_cases(rng: Generator, on_gpu: bool) -> Iterator[Case]:
    m, n, k = ragged(rng)
    yield CUTE.case("whole tiles", (512, 512, 128), 4, _WHOLE)
    yield CUTE.case("one tile, two peers", (256, 256, 2048), 4, _ONCE)
    yield CUTE.case("one tile, many peers", (256, 256, 8192), 16, _MANY)
    yield CUTE.case("ragged, split and whole tiles", (512 + m, 1024 + n, 4096 + k), 22, _MANY)
    yield CUTE.case("one row, BF16", (1, 8, 4096 + k), 6, _MANY, "bfloat16")


def triton_cases(rng: Generator, on_gpu: bool) -> Iterator[Case]:
    m, n, _ = ragged(rng)
    share = "a worker sums only the K blocks of the tile that lie between `begin` and `end`."
    yield TRITON.case("whole tiles", (128, 256, 64), 1, _WHOLE)
    yield TRITON.case("one tile, two peers", (128, 128, 128), 2, f"{share} And {_ONCE}")
    yield TRITON.case("one tile, many peers", (128, 128, 224), 5, _MANY)
    yield TRITON.case("ragged, ranges that span tiles", (m - 128, n, 136), 7, share)
    yield TRITON.case("more workers than K blocks", (1, 8, 72), 9, _MANY)
    if on_gpu:
        yield TRITON.case("many workers", (m + 512, n + 512, 4104), 200, _MANY)


def timed_n(sms: int) -> int:
    """Just over one wave of clusters, so that whole tiles leave most of a second wave idle."""
    return CLUSTER_TILE * (sms // 2 // (TIMED_M // CLUSTER_TILE) + 1)


def timed_case(sms: int) -> Case:
    size = TIMED_M, timed_n(sms), TIMED_K
    return Case(" × ".join(map(str, size)), CUTE.case("", size, sms).arguments)


def workspace_examples(rng: Generator) -> Iterator[Example]:
    sizes = [(4, 4, 2), (3, 4, 2), (5, 6, 4), (1, 9, 3), (6, 2, 4), (72, 256, 66), (4, 512, 66)]
    sizes += rng.integers((2, 33, 1), (150, 60, 67), (12, 3)).tolist()
    sized = []
    for tiles, k_blocks, workers in sizes:
        schedule = k_partitions.stream_k(tiles, k_blocks, workers)
        starts = [0, *itertools.accumulate(k_partitions.loads(schedule))]
        split = k_partitions.peers(schedule)
        pieces, tile = sum(map(len, split.values())), (128, 64 * int(rng.integers(1, 5)))
        yield Example(
            "count_splits",
            (starts, k_blocks),
            (len(split), pieces),
            "A range that ends on a tile's edge does not touch the next tile, and a tile with one "
            "worker is not split.",
            (
                ((len(split), 2 * len(split)), "A tile can have more than two pieces."),
                ((tiles, sum(map(len, schedule))), "A tile with one worker is not split."),
            ),
        )
        counters = 128 * len(range(0, len(split), 32))
        partials = 4 * pieces * tile[0] * tile[1]
        sized.append(
            Example(
                "get_workspace_size",
                (starts, k_blocks, tile),
                counters + partials,
                "Four bytes for each split tile, rounded up to 128, and a tile for each piece.",
                (
                    (counters + partials // 2, "Partials are FP32, whatever the type of D."),
                    (
                        4 * len(split) + partials,
                        "Round the counters up to a multiple of 128 bytes.",
                    ),
                ),
            )
        )
    yield from sized
    for workers in (2, 1, 3, 66, int(rng.integers(4, 200))):
        yield Example(
            "most_partials",
            (workers,),
            2 * workers - 2,
            "Count the cuts between ranges. How many pieces of split tiles can one cut add?",
            ((2 * workers, "That is enough, but the first and the last range have one cut end."),),
        )


EXERCISES = [
    Exercise(
        id="stream-k-partition",
        title="Partition the work",
        lab=LAB,
        language="cute",
        solution="answers.day6.stream_k_partition",
        defines=("Partition",),
        uses=parts.SMALL,
        forbidden=("cutecamp_tools.models.k_partitions",),
        checks=(
            PartitionCheck(
                points=8, about="every K block of every tile once, for random sizes and workers"
            ),
        ),
    ),
    Exercise(
        id="workspace-size",
        title="Size the workspace (optional)",
        lab=LAB,
        language="python",
        solution="answers.day6.workspace_size",
        defines=("count_splits", "get_workspace_size", "most_partials"),
        uses=(),
        forbidden=("cutecamp_tools.models.k_partitions",),
        checks=(
            FunctionCheck(
                points=4,
                about="split tiles, bytes and the worst case, for random partitions",
                examples=workspace_examples,
            ),
        ),
    ),
    Exercise(
        id="triton-stream-k",
        title="Stream-K in Triton",
        lab=LAB,
        language="triton",
        solution="answers.day6.triton_stream_k",
        defines=("gemm",),
        uses=parts.TRITON,
        checks=(
            StreamKCheck(
                points=8,
                about="whole and split tiles; counters reset; the same bits in any order",
                entry="gemm",
                cases=triton_cases,
                reference=TRITON.reference,
                repeated=TRITON.case("many peers", (256, 128, 320), 9),
            ),
            BuildCheck(
                points=1,
                about="an atomic that releases and acquires; no spills",
                entry="gemm",
                case=TRITON.case("aligned", (512, 512, 512), 2),
                arch="sm_90",
                instructions=(
                    Instruction(
                        "atomic that releases and acquires",
                        r"atom\.\S*acq_rel",
                        'Arrive with `tl.atomic_add(…, sem="acq_rel")`. The interpreter needs no '
                        "ordering, but a GPU does.",
                    ),
                ),
            ),
        ),
    ),
    Exercise(
        id="gemm-stream-k",
        title="The Stream-K GEMM",
        lab=LAB,
        language="cute",
        solution="answers.day6.gemm_stream_k",
        defines=("gemm",),
        uses=(*parts.HOPPER, *parts.ONE_TILE, "hopper.kernel"),
        checks=(
            StreamKCheck(
                points=8,
                about="whole and split tiles; many peers; counters reset; the same bits each time",
                needs="sm90",
                entry="gemm",
                cases=cute_cases,
                reference=CUTE.reference,
                repeated=CUTE.case("70 peers", (72, 64, 70 * 1024), 140),
            ),
            BuildCheck(
                points=2,
                about="partials are saved and read; a counter is used; no spills",
                entry="gemm",
                contract=contracts.stream_k,
                case=CUTE.case("any shape", (8, 8, 8), 2),
                arch="sm_90a",
                instructions=(
                    WGMMA,
                    Instruction("saved partial", r"st\.global\.v", "Call `meeting.save`."),
                    Instruction(
                        "arrival and reset",
                        r"(?s)(atom\.\S*acq_rel.*?){2}",
                        "Call `meeting.count` to arrive, and again to bring it back to zero.",
                    ),
                    Instruction("read of a partial", r"ld\.global\.v", "Call `meeting.add`."),
                    replace(TMA_STORE, advice="Call `epilogue.store` for a complete tile."),
                ),
            ),
            SpeedCheck(
                points=4,
                about="time beside lab 6.1's kernel at 1536 × 3072 × 16384; N follows the SM count",
                needs="sm90",
                entry="gemm",
                case=timed_case(SXM_SMS),
                sized=timed_case,
                reference=CUTE.reference,
                baseline=tasks.whole_tiles,
                baseline_name="the persistent kernel",
                goal=1.5,
                flops=2 * TIMED_M * timed_n(SXM_SMS) * TIMED_K,
                advice="Keep the given scheduler, and go to the workspace only for split tiles.",
            ),
        ),
    ),
]

STUDIES = [
    Study(
        name="stream-k",
        task=studies.partitions,
        language="cute",
        needs="sm90",
    )
]
