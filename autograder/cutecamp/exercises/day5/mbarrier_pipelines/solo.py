"""Day 5's kernel from an empty cell: a product and its low-rank update, through one ring."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from cutecamp.checks import in_flight
from cutecamp.checks.compare import Expected
from cutecamp.checks.mainloop import GuardedRun
from cutecamp.checks.matmul import product
from cutecamp.checks.operands import Array, Case, Operand
from cutecamp.checks.speed import SpeedCheck
from cutecamp.core.exercise import Exercise
from cutecamp.exercises import parts
from cutecamp.rehearsal.contract import Contract, Problem
from cutecamp.rehearsal.terms import Terms
from cutecamp.worker.references import in_worker

with in_worker():
    from cutecamp.exercises.day5.mbarrier_pipelines import baselines

Size = tuple[int, int, int, int]
_SIZES = "M = {}, N = {}, K = {}, R = {}"


def lora_case(label: str, size: Size, suspect: str = "", dtype: str = "float16") -> Case:
    m, n, k, r = size
    shapes = {"mX": (m, k), "mW": (n, k), "mU": (m, r), "mV": (n, r)}
    inputs = (Operand(name, shape, dtype, alignment=16) for name, shape in shapes.items())
    d = Operand("mD", (m, n), dtype, "out", alignment=16)
    return Case(f"{label} ({_SIZES.format(*size)})", (*inputs, d), suspect)


def cases(rng: Generator, on_gpu: bool) -> Iterator[Case]:
    m, n, k = (16 * int(count) + 8 for count in rng.integers(17, 40, 3))
    yield lora_case(
        "one K block of each",
        (256, 256, 64, 64),
        "both products go into one accumulator, and each consumer takes its own rows.",
    )
    yield lora_case(
        "the update begins in mid-ring",
        (256, 512, 1088, 192),
        "the place in the ring carries on from X and W, while the K block of U and V starts at 0.",
    )
    edge = "round the K blocks of each product up by themselves, and test every store."
    yield lora_case("ragged", (m + 3, n, k, 72), edge)
    yield lora_case("one row", (1, 8, 8, 8), edge)
    yield lora_case(
        "many waves",
        (2600 + m, 2800 + n, k, 16),
        "a stage is released while a WGMMA may still be reading it.",
    )
    yield lora_case("BF16", (m, n, k, 16), "a type is assumed.", "bfloat16")


def reference(x: Array, w: Array, u: Array, v: Array) -> dict[str, Expected]:
    """The two are one product, over K + R."""
    return {"mD": replace(product(np.hstack([x, u]), np.hstack([w, v]).T), explain=None)}


def contract() -> Contract:
    """Seven K blocks of 64 and then three, so the update begins in mid-ring and crosses a lap."""

    def problem(size: Size, dtype: str) -> Problem:
        label = _SIZES.format(*size) + ", BF16" * (dtype != "float16")
        return Problem(label, lora_case("", size, "", dtype).arguments)

    def outputs(x: Terms, w: Terms, u: Terms, v: Terms) -> dict[str, Terms]:
        return {"mD": x.times_transposed(w) + u.times_transposed(v)}

    problems = problem((139, 264, 8, 8), "bfloat16"), problem((72, 72, 392, 136), "float16")
    return Contract(entry="lora", problems=problems, outputs=outputs)


def exercise(lab: str) -> Exercise:
    build = in_flight.KeepsInFlight(
        points=2,
        about="TMA loads, a trade of registers, WGMMAs that stay in flight; no spills",
        entry="lora",
        case=lora_case("any shape", (8, 8, 8, 8)),
        arch="sm_90a",
        instructions=in_flight.SPECIALIZED,
        advice=in_flight.CAUSES,
        contract=contract,
    )
    return Exercise(
        id="solo-lora",
        title="On your own: two products through one ring",
        lab=lab,
        language="cute",
        solution="answers.day5.solo_lora",
        defines=("lora",),
        uses=(),
        forbidden=parts.THE_COURSE,
        checks=(
            GuardedRun(
                points=6,
                about="tiny, ragged and many-wave shapes; ranks from 8 to 192; FP16 and BF16",
                needs="sm90",
                entry="lora",
                cases=cases,
                reference=reference,
                build=build,
            ),
            build,
            SpeedCheck(
                points=2,
                about="time beside two calls of cuBLAS, at 4096³ and a rank of 64",
                needs="sm90",
                entry="lora",
                case=replace(lora_case("", (4096, 4096, 4096, 64)), label="4096³, rank 64"),
                reference=reference,
                baseline=baselines.two_products,
                baseline_name="cuBLAS",
                goal=0.85,
                advice="Start from lesson 5.2's sizes: two consumers on a 128 × 256 tile, and "
                "four stages of 64. Store D in pairs of elements, or by TMA.",
            ),
        ),
    )
