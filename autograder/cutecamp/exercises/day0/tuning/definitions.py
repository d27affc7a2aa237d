"""Lab 0.3: tuning and profiling."""

from collections.abc import Iterator
from itertools import product

from numpy.random import Generator

from cutecamp.checks.build import BuildCheck, Instruction
from cutecamp.checks.function import Example, FunctionCheck
from cutecamp.checks.kernel import KernelCheck
from cutecamp.checks.operands import Case
from cutecamp.core.exercise import Exercise, Study
from cutecamp.exercises.day0.matmul.definitions import (
    matmul_case,
    matmul_cases,
    race_with_cublas,
    reference,
)
from cutecamp.worker.references import in_worker
from cutecamp_tools import record
from cutecamp_tools.cards import CARDS

with in_worker():
    from cutecamp.exercises.day0.tuning import profile_studies, studies

LAB = "0.3-tuning-and-profiling"

DIAGNOSES = {
    "tuned": ("none", "This is the healthy matmul: each of your tests must be able to say no."),
    "small-tiles": ("none", "Slow, but for none of the three reasons. Test for each fault itself."),
    "mystery-a": ("spills", "Look at the instructions that touch local memory."),
    "mystery-b": ("few-blocks", "Compare the size of the grid with the number of SMs."),
    "mystery-c": ("uncoalesced", "Divide the sectors that global loads fetch by their requests."),
}


def broken_rule(config: tuple[int, ...], shared_limit: int) -> str | None:
    m, n, k, warps, stages = config
    if any(size not in (16, 32, 64, 128, 256, 512) for size in (m, n, k)):
        return "Each block size must be a power of two, and at least 16."
    if (need := sum(2 * k * side for side in (m, n)) * stages) > shared_limit:
        return f"It needs {need:,} bytes of shared memory."
    if m * n > 255 * 32 * warps:
        return f"Each thread would hold {m * n // (32 * warps)} accumulator values."
    return None


def fit_examples(rng: Generator) -> Iterator[Example]:
    def draw(*choices: int) -> int:
        return int(rng.choice(choices))

    for m, n, k, stages in [
        (64, 64, 32, 3),
        (128, 256, 64, 4),
        (draw(32, 64), 128, draw(16, 32), 5),
    ]:
        stage = 2 * k * (m + n)
        yield Example(
            "shared_bytes",
            (m, n, k, stages),
            stage * stages,
            "A stage holds one tile of A and one of B.",
            (
                (stage, "That is one stage."),
                (stage * stages // 2, "An FP16 element is 2 bytes."),
                (stage * stages + 2 * m * n, "The accumulator lives in registers."),
                (stage * stages + 4 * m * n, "The accumulator lives in registers."),
            ),
        )
    configs = [(64, 64, 32, 4, 3), (48, 64, 32, 4, 3), (64, 64, 8, 4, 3), (128, 256, 32, 4, 2)]
    configs += [(128, 256, 64, 8, 3), (128, 256, 64, 8, 4), (64, 96, 32, 4, 2)]
    configs += [(16, 16, 16, 1, 2), (8, 64, 32, 4, 3), (64, 8, 32, 4, 3), (64, 64, 48, 4, 3)]
    configs += [
        (draw(64, 128, 256), draw(64, 128, 256), draw(32, 64, 128), draw(4, 8), draw(2, 3, 4, 5))
        for _ in range(12)
    ]
    trials = [(config, card["shared_per_block"]) for config in configs for card in CARDS.values()]
    for config, limit in [*trials, ((64, 64, 32, 4, 6), 48 * 1024)]:
        rule = broken_rule(config, limit)
        yield Example("fits", (*config, limit), rule is None, rule or "It keeps all three rules.")


def grouped_examples(rng: Generator) -> Iterator[Example]:
    short_band = "The last band is shorter than `group_m`: wrap at its real height."
    grids = [(4, 3, 2), (3, 4, 1), (5, 3, 2), (3, 5, 8), (7, 2, 4)]
    grids += [(int(rng.integers(9, 16)), int(rng.integers(2, 7)), 4)]
    for tiles_m, tiles_n, group_m in grids:
        tiles = [(row, column) for row in range(tiles_m) for column in range(tiles_n)]
        tiles.sort(key=lambda tile: (tile[0] // group_m, tile[1], tile[0]))
        for program, tile in enumerate(tiles):
            in_short_band = tile[0] >= tiles_m - tiles_m % group_m
            hint = short_band if in_short_band else "Go down a band's column before moving right."
            row, column = tile
            no_top = (row % group_m, column), "That is its row within the band. Add the band's top."
            arguments = (program, tiles_m, tiles_n, group_m)
            yield Example("grouped_tile", arguments, tile, hint, (no_top,))


def tuned_cases(rng: Generator, on_gpu: bool) -> Iterator[Case]:
    yield from matmul_cases(rng, on_gpu)
    suspect = "the last band of tiles is shorter than GROUP_M. Wrap at its real height."
    yield matmul_case("a short last band", (1291, 259, 19), suspect)


def profile_examples(rng: Generator) -> Iterator[Example]:
    profiles = record.entry("studies", "profiles")["data"]
    for name, (diagnosis, hint) in DIAGNOSES.items():
        metrics = profiles[name]["metrics"]
        yield Example("diagnose", (metrics,), diagnosis, hint, shown_as=f"diagnose({name})")
    # The same kernels doing more work: a rule that only recognizes the recorded numbers fails.
    for scale, (name, (diagnosis, hint)) in product(
        (64, int(rng.integers(2, 40))), DIAGNOSES.items()
    ):
        metrics = {
            metric: value * scale if metric.endswith(".sum") else value
            for metric, value in profiles[name]["metrics"].items()
        }
        shown = f"diagnose({name}, with every sum {scale} times larger)"
        yield Example("diagnose", (metrics,), diagnosis, hint, shown_as=shown)
    # Near misses: a rule that tests for a symptom, or for one card, fails.
    full = "A thread can use all 255 registers and spill nothing. Count the spills themselves."
    idle = "An SM has no block whenever the grid is smaller than this card's number of SMs."
    for edits, diagnosis, hint in (
        ({"launch__registers_per_thread": 255}, "none", full),
        ({"launch__grid_size": 131}, "few-blocks", idle),
        ({"launch__grid_size": 132}, "none", idle),
        ({"launch__grid_size": 100, "launch__sm_count": 82}, "none", idle),
    ):
        metrics = profiles["tuned"]["metrics"] | {"launch__sm_count": 132} | edits
        yield Example(
            "diagnose", (metrics,), diagnosis, hint, shown_as=f"diagnose(tuned | {edits})"
        )


EXERCISES = [
    Exercise(
        id="configs-that-fit",
        title="Which configurations fit?",
        lab=LAB,
        language="python",
        solution="answers.day0.configs_that_fit",
        defines=("shared_bytes", "fits"),
        uses=(),
        checks=(FunctionCheck(points=3, about="each rule, on three cards", examples=fit_examples),),
    ),
    Exercise(
        id="grouped-order",
        title="Tiles in grouped order",
        lab=LAB,
        language="python",
        solution="answers.day0.grouped_order",
        defines=("grouped_tile",),
        uses=(),
        forbidden=("cutecamp_tools.models.triton_schedules",),
        checks=(
            FunctionCheck(points=3, about="every tile of five grids", examples=grouped_examples),
        ),
    ),
    Exercise(
        id="triton-matmul-tuned",
        title="The tuned matmul",
        lab=LAB,
        language="triton",
        solution="answers.day0.triton_matmul_tuned",
        defines=("matmul",),
        uses=(),
        checks=(
            KernelCheck(
                points=5,
                about="lab 0.2's cases and a short last band, with your first configuration",
                entry="matmul",
                cases=tuned_cases,
                reference=reference,
            ),
            BuildCheck(
                points=1,
                about="on an H100, one configuration uses WGMMA, spills nothing and fits 99 KB",
                entry="matmul",
                case=matmul_case("aligned", (512, 512, 512)),
                arch="sm_90",
                instructions=(
                    Instruction(
                        "WGMMA", r"wgmma\.mma_async", "It takes BLOCK_M ≥ 64 and 4 or 8 warps."
                    ),
                ),
                shared_limit=CARDS["RTX 3090"]["shared_per_block"],
            ),
            race_with_cublas(
                points=4,
                about="time beside cuBLAS at 4096³; the mark is midway from lab 0.2's reference",
                goal=0.65,
                rung="tuned matmul",
                previous="triton-matmul",
                advice="Offer larger tiles, 128 × 128 and up, with three or four stages.",
            ),
        ),
    ),
    Exercise(
        id="diagnose-profiles",
        title="Diagnose three profiles",
        lab=LAB,
        language="python",
        solution="answers.day0.diagnose_profiles",
        defines=("diagnose",),
        uses=(),
        forbidden=("cutecamp_tools.record",),
        checks=(
            FunctionCheck(
                points=4,
                about="five recorded profiles, and edited copies of them",
                examples=profile_examples,
            ),
        ),
    ),
]

STUDIES = [
    *(
        Study(name=name, task=task, language="triton", needs="sm80")
        for name, task in {
            "configurations": studies.configurations,
            "waves": studies.waves,
            "grouping": studies.grouping,
            "stopwatches": studies.stopwatches,
        }.items()
    ),
    Study(
        name="profiles",
        task=profile_studies.profiles,
        language="triton",
        needs="sm90",
        live=False,
    ),
]
