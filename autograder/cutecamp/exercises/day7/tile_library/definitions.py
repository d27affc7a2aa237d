"""Lab 7.4: tiles as a library."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.random import Generator

from cutecamp.checks.build import BuildCheck, Instruction
from cutecamp.checks.compare import Expected
from cutecamp.checks.gemm import gemm_case, race_with_cublas, reference
from cutecamp.checks.kernel import KernelCheck
from cutecamp.checks.matmul import product
from cutecamp.checks.operands import Array, Case, Operand
from cutecamp.core.exercise import Exercise, Study
from cutecamp.exercises import parts
from cutecamp.exercises.day7 import contracts
from cutecamp.exercises.day7.tile_library.checks import RegisterTileCheck, SharedTileCheck
from cutecamp.worker.references import address, in_worker

with in_worker():
    from cutecamp.exercises.day7.tile_library import studies
    from cutecamp_kernels.tiles import one_buffer

LAB = "7.4-tiles-as-a-library"
ON_THE_ANSWERS_OPS = address(one_buffer.gemm)
HEAD, EPSILON = 128, 1e-6

_build = partial(BuildCheck, case=gemm_case("any shape", (8, 128, 8)), arch="sm_90a")
_STORE = r"cp\.async\.bulk\.tensor\.\dd\.global"
_LOAD = r"cp\.async\.bulk\.tensor\.\dd\.shared"
_STORE_WAIT = r"cp\.async\.bulk\.wait_group"
_BARRIER = r"\bbar(rier)?\."
_NO_WRITE = r"((?!st\.shared).)*?"
"""A stretch of code in which no thread writes to shared memory."""
_ONE_THREAD_COUNTS = (
    rf"(?s){_LOAD}.*\bbra\s+\S+;((?!\$L__).)*mbarrier\.expect_tx((?!elect|cp\.async).)*\$L__\w+:"
)
"""The second load's count has a branch to itself."""
_ALWAYS_ADDS = r"(?s)\A(?!.*mov\.b32\s+(%r\d+), 0;.*setp\.ne\.b32 p, \1, 0;\s*wgmma)"
_WAITS_BETWEEN = (
    rf"(?s)\A(?!.*{_STORE}((?!{_STORE_WAIT}).)*st\.shared)"
    rf"(.*wgmma\.wait_group{_NO_WRITE}{_STORE_WAIT}.*st\.shared"
    rf"|(?>.*{_STORE}).*{_STORE_WAIT}.*{_STORE_WAIT})"
)
"""Between strips, and between tasks: before the first write, or after the last store. The
template has a last wait of its own."""


def _ragged(rng: Generator) -> tuple[int, int, int]:
    m, n, k = (8 * (2 * int(half) + 1) for half in rng.integers(17, 40, 3))
    return m + 3, n, k


def ops_cases(rng: Generator, on_gpu: bool) -> Iterator[Case]:
    m, n, k = _ragged(rng)
    yield gemm_case(
        "one WGMMA", (64, 32, 16), "`ACCUMULATE` is off, or `cute.copy` has its target first."
    )
    yield gemm_case("one K block", (64, 96, 128), "`mma_ABt` needs a WGMMA for every 16 of K.")
    yield gemm_case("two warpgroups", (128, 96, 128), "the second warpgroup's first warp is 4.")
    yield gemm_case("many K blocks", (128, 96, 1024), "`mma_ABt` must add to the accumulator.")
    yield gemm_case("ragged", (m, n, k), "`place` is (row, column), and counts tiles.")
    yield gemm_case(
        "many blocks",
        (1000 + m, 1000 + n, 64),
        "a store needs a fence and a barrier before it, and a wait and a barrier after it.",
    )
    yield gemm_case("BF16", (m, n, k), "the element type is assumed.", "bfloat16")


def gemm_cases(rng: Generator, on_gpu: bool) -> Iterator[Case]:
    m, n, k = _ragged(rng)
    yield gemm_case("one small tile", (64, 64, 64), "`compute` must end with `mma_wait`.")
    yield gemm_case(
        "both consumers",
        (128, 256, 64),
        "each consumer multiplies its own 64 rows of A, and calls `store_wait` for every strip.",
    )
    yield gemm_case("many steps", (128, 256, 1024), "step k loads column k of both grids of tiles.")
    yield gemm_case(
        "ragged",
        (m, n + 512, k),
        "a place in the output counts the output's own tiles, which are smaller than a task.",
    )
    yield gemm_case("one row", (1, 8, 8), "`count` rounds up; `//` does not.")
    yield gemm_case(
        "many waves",
        (1500 + m, 2304 + n, 8),
        "the last store may still be reading `scratch`. Call `store_wait` before each write to it.",
    )
    yield gemm_case("BF16", (m, n, k), "the element type is assumed.", "bfloat16")


def head_norm_cases(rng: Generator, on_gpu: bool) -> Iterator[Case]:
    m, _, k = _ragged(rng)
    yield gemm_case("one head", (64, HEAD, 64), "`finish` stores `acc`: change it in place.")
    yield gemm_case("two heads", (128, 2 * HEAD, 64), "each head has a sum of its own.")
    yield gemm_case("ragged, five heads", (m, 5 * HEAD, k))
    yield gemm_case("many waves", (1500 + m, 21 * HEAD, 64))
    yield gemm_case("BF16", (m, 3 * HEAD, k), "the element type is assumed.", "bfloat16")
    quiet = gemm_case("tiny sums", (64, HEAD, 64), "ε goes inside the root, after the mean.")
    a, b, d = quiet.arguments
    assert isinstance(a, Operand)
    small = replace(a, values=rng.standard_normal(a.shape) * 2.0**-13)
    yield replace(quiet, arguments=(small, b, d))


def head_norm(a: Array, b: Array) -> dict[str, Expected]:
    plain = product(a, b.T)
    heads = plain.values.reshape(len(a), -1, HEAD)
    root = np.sqrt(np.mean(heads * heads, axis=2) + EPSILON).repeat(HEAD, axis=1)
    values = plain.values / root

    def explain(got: Array, index: tuple[int, ...]) -> str | None:
        at = np.s_[index[0], index[1] : index[1] + 2]
        mistakes = {
            "this is the bare product. `map` returns a new tile: write it back.": plain.values[at],
            "divide the sum of squares by the size of a head.": values[at] / HEAD**0.5,
        }
        return next((why for why, x in mistakes.items() if np.allclose(got[at], x, 2**-7)), None)

    # A sum's error comes through the division twice: above the line, and in the root.
    assert plain.slack is not None
    return {"mD": Expected(values, plain.slack / root * (1 + np.abs(values)), explain)}


EXERCISES = [
    Exercise(
        id="shared-tile",
        title="The shared tile",
        lab=LAB,
        language="cute",
        solution="answers.day7.shared_tile",
        defines=("tile_layout", "SharedTile"),
        uses=(),
        forbidden=("cutlass.utils.hopper_helpers", "cutlass.cute.nvgpu.warpgroup"),
        checks=(
            SharedTileCheck(
                points=10,
                about="every element's address, in tiles of each panel width and in their strips",
            ),
        ),
    ),
    Exercise(
        id="register-tile",
        title="The register tile",
        lab=LAB,
        language="cute",
        solution="answers.day7.register_tile",
        defines=("RegisterTile",),
        uses=(),
        checks=(
            RegisterTileCheck(
                points=14,
                about="each method in all 128 threads; three memory layouts; views and copies",
            ),
        ),
    ),
    Exercise(
        id="tile-ops",
        title="Load, multiply, store",
        lab=LAB,
        language="cute",
        solution="answers.day7.tile_ops",
        defines=("load_async", "mma_ABt", "mma_wait", "store_async", "store_wait"),
        uses=parts.TILES,
        checks=(
            KernelCheck(
                points=8,
                about="a given GEMM on your operations: tiny, ragged and large; FP16 and BF16",
                needs="sm90",
                entry=ON_THE_ANSWERS_OPS,
                cases=ops_cases,
                reference=reference,
            ),
            _build(
                points=2,
                about="each instruction with its byte count, fences, barriers and waits; no spills",
                entry=ON_THE_ANSWERS_OPS,
                contract=contracts.tile_ops,
                instructions=(
                    Instruction(
                        "byte count before a TMA load",
                        rf"(?s)mbarrier\.expect_tx.*{_LOAD}",
                        "`load_async` must call `mbarrier_expect_tx`, which does not arrive.",
                    ),
                    Instruction(
                        "count from one thread only",
                        _ONE_THREAD_COUNTS,
                        "Put `mbarrier_expect_tx` under `elect_one`, or all 32 lanes count. Leave "
                        "`cute.copy` outside: it elects its own thread, and needs the whole warp.",
                    ),
                    Instruction(
                        "eight WGMMAs between a fence and a commit",
                        r"(?s)wgmma\.fence(?>.*?wgmma\.mma_async){8}.*wgmma\.commit_group",
                        "`mma_ABt` must fence, issue a WGMMA for every 16 of K, and commit.",
                    ),
                    Instruction(
                        "addition to the accumulator",
                        _ALWAYS_ADDS,
                        "`ACCUMULATE` is off until you set it.",
                    ),
                    Instruction(
                        "proxy fence and barrier before a TMA store",
                        rf"(?s)fence\.proxy\.async{_NO_WRITE}{_BARRIER}{_NO_WRITE}{_STORE}",
                        "In `store_async`, every thread fences, all meet, and one warp copies.",
                    ),
                    Instruction(
                        "commit of the store",
                        r"cp\.async\.bulk\.commit_group",
                        "A wait covers only the stores that were committed.",
                    ),
                    Instruction(
                        "barrier after the wait for a store",
                        rf"(?s){_STORE_WAIT}{_NO_WRITE}{_BARRIER}",
                        "In `store_wait`, the other warps must wait for the one that stored.",
                    ),
                ),
            ),
        ),
    ),
    Exercise(
        id="tile-gemm",
        title="A GEMM in 40 lines",
        lab=LAB,
        language="cute",
        solution="answers.day7.tile_gemm",
        defines=("gemm",),
        uses=(*parts.TILES, "tiles.ops", "tiles.template"),
        checks=(
            KernelCheck(
                points=5,
                about="tiny, ragged and many-wave shapes; FP16 and BF16",
                needs="sm90",
                entry="gemm",
                cases=gemm_cases,
                reference=reference,
            ),
            _build(
                points=2,
                about="the template's roles, TMA, WGMMA and its wait; no spills",
                entry="gemm",
                contract=contracts.tile_gemm,
                instructions=(
                    Instruction("`setmaxnreg`", r"setmaxnreg", "Start it with `Program.launch`."),
                    Instruction(
                        "TMA loads",
                        _LOAD,
                        "`load` must call `load_async`.",
                    ),
                    Instruction("WGMMA", r"wgmma\.mma_async", "`compute` must call `mma_ABt`."),
                    Instruction(
                        "wait for WGMMA before the stage's release",
                        r"(?s)wgmma\.commit_group((?!mbarrier\.arrive).)*wgmma\.wait_group\S*\s+0",
                        "The stage is released when `compute` returns, so end it with `mma_wait`.",
                    ),
                    Instruction("TMA stores", _STORE, "`finish` must call `store_async`."),
                    Instruction(
                        "wait between each store and the next write",
                        _WAITS_BETWEEN,
                        "Call `store_wait` before each write to `scratch`.",
                    ),
                ),
            ),
            race_with_cublas(
                points=3,
                needs="sm90",
                goal=0.80,
                advice="Take 128 × 256 of D for a task, and as many stages as fit. Count the tasks "
                "in the inputs' tiles: the output's are smaller.",
            ),
        ),
    ),
    Exercise(
        id="tile-head-norm",
        title="Normalize the heads",
        lab=LAB,
        language="cute",
        solution="answers.day7.tile_head_norm",
        defines=("head_norm",),
        uses=(*parts.TILES, "tiles.ops", "tiles.template", "tiles.gemm.Gemm"),
        checks=(
            KernelCheck(
                points=4,
                about="one head to many; ragged M and K; sums near zero; FP16 and BF16",
                needs="sm90",
                entry="head_norm",
                cases=head_norm_cases,
                reference=head_norm,
            ),
            _build(
                points=1,
                about="WGMMA, shuffles and a square root; no spills",
                entry="head_norm",
                contract=contracts.head_norm,
                instructions=(
                    Instruction("WGMMA", r"wgmma\.mma_async", "Keep `Gemm`'s `compute`."),
                    Instruction(
                        "shuffles", r"shfl\.sync\.bfly", "A row lies in four threads: `row_reduce`."
                    ),
                    Instruction(
                        "square root", r"sqrt", "Use `cute.math.rsqrt`, and write the result back."
                    ),
                ),
            ),
        ),
    ),
]

STUDIES = [
    Study(
        name="tile-library",
        task=studies.compare,
        language="cute",
        needs="sm90",
    ),
]
