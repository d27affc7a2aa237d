"""Lab 0.2: a matmul in Triton."""

from collections.abc import Iterator
from functools import partial

from numpy.random import Generator

from cutecamp.checks.compare import Expected
from cutecamp.checks.function import Example, FunctionCheck
from cutecamp.checks.kernel import KernelCheck
from cutecamp.checks.matmul import product
from cutecamp.checks.operands import Array, Case, Operand
from cutecamp.checks.speed import SpeedCheck
from cutecamp.core.exercise import Exercise, Study
from cutecamp.worker.references import in_worker

with in_worker():
    from cutecamp.exercises.day0.matmul import studies
    from cutecamp.worker.tasks import baselines

LAB = "0.2-a-matmul-in-triton"
SIDE = 4096

Strides = tuple[int, int] | None


def tile_examples(rng: Generator) -> Iterator[Example]:
    problems = [(8, 12, 4, 4), (10, 7, 4, 2), (1, 1, 64, 64)]
    problems += [(int(rng.integers(65, 300)), int(rng.integers(65, 300)), 64, 32) for _ in range(2)]
    for m, n, block_m, block_n in problems:
        corners = [(top, left) for top in range(0, m, block_m) for left in range(0, n, block_n)]
        sizes = (m, n, block_m, block_n)
        rounded_down = (m // block_m) * (n // block_n)
        yield Example(
            "grid_size",
            sizes,
            len(corners),
            "Count the tiles down and the tiles across, and multiply.",
            ((rounded_down, "`//` rounds down, which drops the partial tiles at the edges."),),
        )
        for program, (top, left) in enumerate(corners):
            unclipped = (top, top + block_m, left, left + block_n)
            yield Example(
                "tile_bounds",
                (program, *sizes),
                (top, min(top + block_m, m), left, min(left + block_n, n)),
                "Programs run along a row of tiles first: divide by the number of tiles across.",
                ((unclipped, "This tile hangs over the edge. Clip it to the matrix."),),
            )


def matmul_case(
    label: str,
    size: tuple[int, int, int],
    suspect: str = "",
    a: Strides = None,
    b: Strides = None,
    out: Strides = None,
) -> Case:
    m, n, k = size
    operands = (
        Operand("a", (m, k), strides=a),
        Operand("b", (k, n), strides=b),
        Operand("out", (m, n), role="out", strides=out),
    )
    return Case(f"{label} (M = {m}, N = {n}, K = {k})", operands, suspect)


def matmul_cases(rng: Generator, on_gpu: bool) -> Iterator[Case]:
    m, n, k = (2 * int(half) + 1 for half in rng.integers((65, 33, 33), (75, 48, 48)))
    edges = "M and N are not multiples of the tile. Round the grid up, and mask rows and columns."
    strides = "strides are ignored or mixed up. Element (i, j) is at i·stride(0) + j·stride(1)"
    yield matmul_case(
        "whole tiles",
        (256, 256, 128),
        "check the map from program id to tile, and that both operands move along K at each step.",
    )
    yield matmul_case("ragged M and N", (m, n, 128), edges)
    yield matmul_case(
        "ragged K",
        (m, n, k),
        "no K mask. The last K block overhangs: mask both loads along K, with `other=0.0`.",
    )
    yield matmul_case(
        "transposed inputs", (n, n + 2, k), f"{strides}, in `a` and `b`.", (1, n), (1, k)
    )
    yield matmul_case(
        "sliced operands and a transposed output",
        (n, n + 2, k),
        f"{strides}, in `out` too, and neither stride need be 1.",
        (2 * k + 3, 2),
        (3 * n + 8, 3),
        (2, 2 * n + 5),
    )
    yield matmul_case(
        "one element", (1, 1, 1), "the matrix is smaller than a tile. Mask every edge."
    )
    yield matmul_case("a long K", (16, 16, 1024), "the K loop must cover all of K.")
    if on_gpu:
        yield matmul_case(
            "many waves", (2400 + m, 1600 + n, k), "some tiles are missed or mixed up."
        )


def reference(a: Array, b: Array) -> dict[str, Expected]:
    return {"out": product(a, b)}


race_with_cublas = partial(
    SpeedCheck,
    needs="sm80",
    entry="matmul",
    case=Case(f"{SIDE}³", matmul_case("", (SIDE, SIDE, SIDE)).arguments),
    reference=reference,
    baseline=baselines.matmul,
    baseline_name="cuBLAS",
    flops=2 * SIDE**3,
)

EXERCISES = [
    Exercise(
        id="program-to-tile",
        title="From a program id to a tile",
        lab=LAB,
        language="python",
        solution="answers.day0.program_to_tile",
        defines=("grid_size", "tile_bounds"),
        uses=(),
        checks=(
            FunctionCheck(points=3, about="every tile of five matrices", examples=tile_examples),
        ),
    ),
    Exercise(
        id="triton-matmul",
        title="A matmul for any shape and strides",
        lab=LAB,
        language="triton",
        solution="answers.day0.triton_matmul",
        defines=("matmul",),
        uses=(),
        checks=(
            KernelCheck(
                points=8,
                about="ragged, tiny, transposed and sliced operands; precision; stray writes",
                entry="matmul",
                cases=matmul_cases,
                reference=reference,
            ),
            race_with_cublas(
                points=2,
                about="time beside cuBLAS at 4096³",
                goal=0.30,
                rung="first matmul",
                advice="Small tiles reload the same data. Try 64 × 64 × 32, with `tl.dot`.",
            ),
        ),
    ),
]

STUDIES = [
    Study(
        name="tile-sizes",
        task=studies.tile_sizes,
        language="triton",
        needs="sm80",
    )
]
