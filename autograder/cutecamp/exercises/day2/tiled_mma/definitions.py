"""Lab 2.1: TiledMMA."""

from collections.abc import Iterator
from typing import Any

from numpy.random import Generator

from cutecamp.checks.build import BuildCheck, Instruction
from cutecamp.checks.function import Example, FunctionCheck
from cutecamp.checks.gemm import gemm_case, race_with_cublas, reference
from cutecamp.checks.kernel import KernelCheck
from cutecamp.checks.ownership import OwnershipCheck, Puzzle
from cutecamp.core.exercise import Exercise, Study
from cutecamp.exercises import parts
from cutecamp.exercises.day2 import contracts
from cutecamp.exercises.day2.mma_gemm import LDMATRIX, MMA_SYNC, ragged_cases
from cutecamp.worker.references import in_worker
from cutecamp_tools.layouts import Layout

with in_worker():
    from cutecamp.exercises.day1.atoms import studies

LAB = "2.1-tiled-mma"
ATOM = (16, 8, 16)


def work_examples(rng: Generator) -> Iterator[Example]:
    # A warp's atoms along M, N and K, and the warps along M and N.
    cases = [(1, 2, 1, 1, 1), (4, 8, 4, 2, 2), (2, 16, 2, 4, 1), (16, 2, 16, 1, 4)]
    for m, pairs, k, warps_m, warps_n in rng.integers(1, 5, (8, 5)).tolist():
        cases.append((m, 2 * pairs, k, warps_m, warps_n))
    for m, n, k, warps_m, warps_n in cases:
        arguments = ((16 * m * warps_m, 8 * n * warps_n, 16 * k), (warps_m, warps_n))
        all_m, all_n = m * warps_m, n * warps_n
        yield Example(
            "fragment_shapes",
            arguments,
            ((8, m, k), (4, n, k), (4, m, n)),
            "One atom is 16 × 8 × 16, and gives a lane 8 values of A, 4 of B and 4 of C.",
            (
                (
                    ((8, all_m, k), (4, all_n, k), (4, all_m, all_n)),
                    "Those are the whole block's atoms. The warps share them out.",
                ),
                (((8, m, k), (4, k, n), (4, m, n)), "B is (N, K), so MMA_N comes before MMA_K."),
            ),
        )
        loads, mmas = (m + n // 2) * k, m * n * k
        yield Example(
            "instruction_counts",
            arguments,
            (loads, mmas),
            "An `ldmatrix.x4` gives a lane 8 values. Each (m, n, k) of atoms takes one `mma.sync`.",
            (
                (((m + n) * k, mmas), "One `ldmatrix.x4` fills two atoms' fragments of B."),
                ((mmas * 3 // 2, mmas), "A fragment is loaded once, and used by many atoms."),
            ),
        )


def picture_puzzles(rng: Generator) -> Iterator[Puzzle]:
    hints = (
        "The atom layout counts atoms, one warp for each, along M, N and K.",
        "The atom layout maps an atom's (m, n, k) to its warp. A plain tuple counts down M first.",
        "There are more atoms than warps. The permutation's sizes are in elements, not atoms.",
        "Unpermuted, the 32 columns come as (column of an atom, warp, repeat). The permutation's "
        "strides say how far apart each of those is to be.",
        "Unpermuted, the 32 columns come as (one of a pair, lane % 4, repeat). The permutation's "
        "strides say how far apart each of those is to be.",
    )
    for number, hint in enumerate(hints, 1):
        yield Puzzle(f"picture_{number}", (), hint, f"`picture_{number}`")


def partition_puzzles(rng: Generator) -> Iterator[Puzzle]:
    def puzzles(warps: Layout, tile: tuple[Any, ...], mnk: list[int], hint: str) -> list[Puzzle]:
        sent = ((warps.shape, warps.stride), tile)
        shown = ", ".join(str(x if isinstance(x, int) else Layout(*x)) for x in tile)
        return [
            Puzzle(
                "partition",
                (operand, (mnk[i], mnk[j]), *sent),
                hint,
                f"`partition` of a {mnk[i]} × {mnk[j]} {operand}, with the atom layout {warps} "
                f"and the permutation ({shown})",
            )
            for operand, i, j in (("C", 0, 1), ("A", 0, 2), ("B", 1, 2))
        ]

    yield from puzzles(
        Layout((1, 1, 1), (0, 0, 0)),
        ATOM,
        [32, 16, 32],
        "A has modes M and K, and B has N and K. Cut by the atom's size in those two.",
    )
    yield from puzzles(
        Layout((2, 2, 1), (1, 2, 0)),
        (32, 16, 16),
        [32, 32, 32],
        "Slice with the warp's place in the operand's own two modes, and ignore the third.",
    )
    yield from puzzles(
        Layout((2, 1, 2), (2, 0, 1)),
        (32, 8, 32),
        [32, 16, 32],
        "Warps can lie along K too, and in any order: take their place from `threads_vmnk`.",
    )
    yield from puzzles(
        Layout((1, 2, 1), (0, 1, 0)),
        (((8, 2), (2, 1)), ((8, 2, 2), (1, 16, 8)), ((2, 4, 2), (1, 4, 2))),
        [16 * int(rng.integers(1, 3)), 32, 16 * int(rng.integers(1, 4))],
        "Before anything else, divide each mode by its own entry of the permutation.",
    )


EXERCISES = [
    Exercise(
        id="warp-work",
        title="What is left to one warp? (optional)",
        lab=LAB,
        language="python",
        solution="answers.day2.warp_work",
        defines=("fragment_shapes", "instruction_counts"),
        uses=(),
        checks=(FunctionCheck(points=3, about="random tiles and warps", examples=work_examples),),
    ),
    Exercise(
        id="tiled-mma-pictures",
        title="Build the TiledMMA in the picture",
        lab=LAB,
        language="cute",
        solution="answers.day2.tiled_mma_pictures",
        defines=tuple(f"picture_{number}" for number in range(1, 6)),
        uses=parts.SMALL,
        forbidden=("cutecamp_tools.compilers.mma_puzzles",),
        checks=(
            OwnershipCheck(
                points=6,
                about="the tile, and every thread's every value of C, in five pictures",
                puzzles=picture_puzzles,
            ),
        ),
    ),
    Exercise(
        id="mma-partition",
        title="Rebuild `partition_A`, `partition_B` and `partition_C` (optional)",
        lab=LAB,
        language="cute",
        solution="answers.day2.mma_partition",
        defines=("partition",),
        uses=(),
        forbidden=("cutlass.cute.make_tiled_mma", "cutecamp_tools.compilers.mma_puzzles"),
        checks=(
            OwnershipCheck(
                points=4,
                about="each operand against the DSL, with warps along M, N and K, and permuted",
                puzzles=partition_puzzles,
            ),
        ),
    ),
    Exercise(
        id="gemm-mma",
        title="The first rung: a GEMM through shared memory",
        lab=LAB,
        language="cute",
        solution="answers.day2.gemm_mma",
        defines=("gemm",),
        uses=parts.SMALL,
        checks=(
            KernelCheck(
                points=7,
                about="one tile, many K blocks, ragged and many-wave shapes; FP16 and BF16",
                needs="sm80",
                entry="gemm",
                cases=ragged_cases(
                    one_tile="clear the accumulator, wait at a barrier before reading the tiles, "
                    "and load and multiply every 16 of K.",
                    many_k="the sum must take in every K block, and a second barrier must keep the "
                    "next copy from overwriting tiles that are still being read.",
                ),
                reference=reference,
            ),
            BuildCheck(
                points=2,
                about="`mma.sync`, `ldmatrix.x4`, shared-memory stores, two barriers; no spills",
                entry="gemm",
                contract=contracts.ampere_gemm,
                case=gemm_case("any shape", (8, 8, 8)),
                arch="sm_80",
                instructions=(
                    MMA_SYNC,
                    LDMATRIX,
                    Instruction(
                        "stores to shared memory", r"st\.shared", "Call `copy_tile` for A and B."
                    ),
                    Instruction(
                        "pair of barriers",
                        r"(?s)(\bbar(rier)?(\.cta)?\.sync.*){2}",
                        "One barrier stands between writing the tiles and reading them, and "
                        "another between reading them and writing the next.",
                    ),
                ),
            ),
            race_with_cublas(
                points=3,
                needs="sm80",
                goal=0.25,
                rung="ldmatrix + mma.sync",
                advice="Keep the tile large and the swizzle on, and load each fragment only once.",
            ),
        ),
    ),
]

STUDIES = [
    Study(
        name="mma-configs",
        task=studies.mma_configs,
        language="cute",
        needs="sm80",
    )
]
