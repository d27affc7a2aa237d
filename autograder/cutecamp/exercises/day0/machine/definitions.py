"""Lab 0.1: the machine."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from cutecamp.checks.build import BuildCheck, Instruction
from cutecamp.checks.compare import Expected
from cutecamp.checks.function import Example, FunctionCheck
from cutecamp.checks.kernel import KernelCheck
from cutecamp.checks.operands import Array, Case, Operand
from cutecamp.core.exercise import Exercise, Study
from cutecamp.exercises import parts
from cutecamp.exercises.day0 import contracts
from cutecamp.worker.references import in_worker
from cutecamp_tools.cards import CARDS

with in_worker():
    from cutecamp.exercises.day0.machine import studies

LAB = "0.1-the-machine"


def roofline_examples(rng: Generator) -> Iterator[Example]:
    sizes: list[tuple[int, ...]] = [(2, 3, 4, 2), (4096, 4096, 4096, 2)]
    sizes += [(*map(int, rng.integers(1, 9000, 3)), int(rng.choice([1, 2, 4]))) for _ in range(8)]
    for m, n, k, itemsize in sizes:
        flops, inputs, output = 2 * m * n * k, (m + n) * k, m * n
        moved = (inputs + output) * itemsize
        yield Example(
            "matmul_cost",
            (m, n, k, itemsize),
            (flops, moved),
            "Count a multiply and an add for each (m, n, k), and each of the matrices once.",
            (
                ((flops // 2, moved), "A multiply-add counts as two operations."),
                ((flops, inputs * itemsize), "The output must be written too."),
                ((flops, inputs + output), "That counts elements. Each is `itemsize` bytes."),
            ),
        )
    for card in CARDS.values():
        peak, bandwidth = card["peak_flops"], card["bandwidth"]
        for share_of_ridge in (rng.uniform(0.01, 0.9), rng.uniform(1.1, 9)):
            moved = int(rng.integers(10**6, 10**9))
            flops = int(moved * share_of_ridge * peak / bandwidth)
            times = {"compute": flops / peak, "memory": moved / bandwidth}
            other, limit = sorted(times, key=times.__getitem__)
            yield Example(
                "time_floor",
                (flops, moved, peak, bandwidth),
                (times[limit], limit),
                "Work out both times, in seconds, and return the larger with its name.",
                (
                    (
                        (times[other], other),
                        "The slower of the two sets the floor, not the faster.",
                    ),
                    ((sum(times.values()), limit), "The two overlap, so their times do not add."),
                ),
            )


def resident_blocks(
    threads: int, registers: int, shared: int, sm: dict[str, int], partitions: int = 4
) -> tuple[int, str]:
    """Place blocks on an SM, one after another, until something runs out."""
    warps, per_warp = -(-threads // 32), 32 * (registers + -registers % 8)
    placed = 0
    while True:
        blocks = placed + 1
        in_fullest_partition = -(-blocks * warps // partitions)
        needs = {
            "blocks": blocks,
            "threads": blocks * warps * 32,
            "registers": in_fullest_partition * per_warp * partitions,
            "shared": blocks * (shared + 1024),
        }
        if spent := [name for name, need in needs.items() if need > sm[name]]:
            return placed, spent[0]
        placed = blocks


def occupancy_examples(rng: Generator) -> Iterator[Example]:
    """Only launches for which the register partitions change nothing: the lab may ignore them."""
    h100, a100, rtx = (CARDS[name]["sm"] for name in ("H100", "A100", "RTX 3090"))
    warps = "Threads come in whole warps of 32."
    reserve = "Each block costs 1,024 bytes of shared memory more than it asks for."
    own = "Not every SM has an H100's limits: read them from `sm`."
    cases = [
        (256, 16, 0, h100, ""),
        (32, 16, 0, h100, "An SM also has a limit on blocks."),
        (128, 128, 0, h100, ""),
        (128, 32, 40_000, h100, ""),
        (100, 24, 0, h100, warps),
        (97, 24, 0, h100, warps),
        (96, 24, 0, h100, warps),
        (96, 64, 0, h100, warps),
        (100, 128, 0, h100, f"{warps} A part-filled warp takes all its registers too."),
        (128, 81, 0, h100, "A thread's registers are rounded up to a multiple of 8."),
        (128, 32, 57 * 1024, h100, reserve),
        (128, 32, 56 * 1024, h100, reserve),
        (128, 32, 56 * 1024 + 1, h100, reserve),
        (1024, 128, 0, h100, "A block that does not fit at all gives 0."),
        (32, 16, 0, rtx, own),
        (256, 16, 0, rtx, own),
        (1024, 16, 0, rtx, "Only whole blocks count."),
        (128, 32, 40_000, a100, own),
        (128, 128, 0, rtx | {"registers": 32_768}, own),
    ]
    for sm in (h100, a100, rtx) * 6:
        threads, shared = 128 * int(rng.integers(1, 5)), 1024 * int(rng.integers(0, 96))
        cases.append((threads, int(rng.integers(16, 200)), shared, sm, ""))
    for threads, registers, shared, sm, hint in cases:
        count, limit = resident_blocks(threads, registers, shared, sm)
        yield Example(
            "resident_blocks",
            (threads, registers, shared, sm),
            count,
            f"The limit here is `sm['{limit}']`. {hint}",
        )


def copy_case(label: str, n: int, strides: tuple[int, int], suspect: str) -> Case:
    src = Operand("src", (n,), "float32", strides=strides[:1])
    dst = Operand("dst", (n,), "float32", "out", strides[1:])
    return Case(f"{label} (n = {n}, strides {strides[0]} and {strides[1]})", (src, dst), suspect)


def copy_cases(rng: Generator, on_gpu: bool) -> Iterator[Case]:
    ragged = 2048 + int(rng.integers(1, 500)) * 2 + 1
    edge = "n is not a multiple of BLOCK. Round the grid up, and mask both the load and the store."
    yield copy_case(
        "whole blocks", 4096, (1, 1), "each program must start at `program_id * BLOCK`."
    )
    yield copy_case("a partial block", ragged, (1, 1), edge)
    yield copy_case("one element", 1, (1, 1), edge)
    yield copy_case("a strided source", ragged, (3, 1), "the stride of `src` is ignored.")
    yield copy_case("both strided", ragged, (2, 5), "the stride of `dst` is ignored.")
    if on_gpu:
        yield copy_case("many waves", 3_000_000 + ragged, (1, 1), "the grid is too small.")


def axpy_case(label: str, n: int, alpha: float, suspect: str = "") -> Case:
    x, y = (Operand(name, (n,), "float32", alignment=4) for name in "xy")
    out = Operand("out", (n,), "float32", "out", alignment=4)
    return Case(f"{label} (n = {n})", (alpha, x, y, out), suspect)


def axpy_cases(rng: Generator, on_gpu: bool) -> Iterator[Case]:
    edge = "n is not a multiple of the block size. Round the grid up, and test the index against n."
    for label, n, suspect in (
        ("whole blocks", 4096, "a thread's element is `block * THREADS + thread`."),
        ("a partial block", 1001 + 2 * int(rng.integers(500)), edge),
        ("one element", 1, edge),
        ("many waves", 3_000_001, "the grid is too small."),
    ):
        yield axpy_case(label, n, float(np.float32(rng.uniform(1.5, 3))), suspect)


def axpy_reference(alpha: float, x: Array, y: Array) -> dict[str, Expected]:
    scaled = alpha * x.astype(np.float64)
    return {"out": Expected(scaled + y, slack=2**-23 * np.abs(scaled))}


EXERCISES = [
    Exercise(
        id="roofline",
        title="How fast could it be?",
        lab=LAB,
        language="python",
        solution="answers.day0.roofline",
        defines=("matmul_cost", "time_floor"),
        uses=(),
        checks=(
            FunctionCheck(points=3, about="random sizes, three cards", examples=roofline_examples),
        ),
    ),
    Exercise(
        id="occupancy",
        title="How many blocks fit on an SM?",
        lab=LAB,
        language="python",
        solution="answers.day0.occupancy",
        defines=("resident_blocks",),
        uses=(),
        checks=(
            FunctionCheck(
                points=3, about="each limit and each rounding", examples=occupancy_examples
            ),
        ),
    ),
    Exercise(
        id="triton-copy",
        title="A strided, masked copy in Triton",
        lab=LAB,
        language="triton",
        solution="answers.day0.triton_copy",
        defines=("copy",),
        uses=parts.TRITON,
        checks=(
            KernelCheck(
                points=4,
                about="ragged lengths and strides; nothing written out of bounds",
                entry="copy",
                cases=copy_cases,
                reference=lambda src: {"dst": Expected(src)},
            ),
        ),
    ),
    Exercise(
        id="cute-axpy",
        title="Your first CuTe DSL kernel",
        lab=LAB,
        language="cute",
        solution="answers.day0.cute_axpy",
        defines=("axpy",),
        uses=parts.SMALL,
        checks=(
            KernelCheck(
                points=4,
                about="one compilation, run on four lengths, on the given stream",
                needs="sm80",
                entry="axpy",
                cases=axpy_cases,
                reference=axpy_reference,
            ),
            BuildCheck(
                points=1,
                about="compiles for a length known only at run time; loads, stores, tests the edge",
                entry="axpy",
                contract=contracts.axpy,
                case=axpy_case("any length", 64, 2.0),
                arch="sm_80",
                instructions=(
                    Instruction("global loads", r"ld\.global", "Read `x[i]` and `y[i]`."),
                    Instruction("global stores", r"st\.global", "Assign to `out[i]`."),
                    Instruction("block index", r"%ctaid", "Use `cute.arch.block_idx()`."),
                    Instruction("thread index", r"%tid", "Use `cute.arch.thread_idx()`."),
                    Instruction("bounds test", r"setp\.", "The last block may reach past the end."),
                ),
            ),
        ),
    ),
]

STUDIES = [
    Study(name=name, task=task, language="triton", needs="sm80")
    for name, task in {
        "device": studies.device,
        "coalescing": studies.coalescing,
        "precisions": studies.precisions,
        "intensity": studies.intensity,
    }.items()
]
