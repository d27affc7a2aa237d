"""Day 4's kernel from an empty cell: a two-layer network's score for each row."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from cutecamp.checks.build import BuildCheck, Instruction
from cutecamp.checks.compare import Expected
from cutecamp.checks.in_flight import TMA_LOAD, WGMMA
from cutecamp.checks.mainloop import GuardedRun
from cutecamp.checks.matmul import product
from cutecamp.checks.operands import Array, Case, Operand
from cutecamp.checks.speed import SpeedCheck
from cutecamp.core.exercise import Exercise
from cutecamp.exercises import parts
from cutecamp.exercises.day4.fusions import Size, case_of
from cutecamp.rehearsal.contract import Contract, Problem
from cutecamp.rehearsal.terms import LEDGER, Terms
from cutecamp.worker.references import in_worker

with in_worker():
    from cutecamp.exercises.day4.stores import baselines

TIMED = (131072, 1024, 128)
_ROWS_AT_A_TIME = 8192


def score_case(label: str, size: Size, suspect: str = "", dtype: str = "float16") -> Case:
    shapes: dict[str, str | Operand] = {"mX": "MK", "mW": "NK", "mBias": "N", "mV": "N"}
    shapes["mScore"] = Operand("mScore", size[:1], "float32", alignment=16)
    return case_of(label, size, suspect, dtype, shapes)


def cases(rng: Generator, on_gpu: bool) -> Iterator[Case]:
    m, n = (8 * (2 * int(half) + 1) for half in rng.integers(17, 30, 2))
    yield score_case(
        "one tile",
        (128, 128, 64),
        "a row's terms lie in the four lanes of a quad, and the bias goes by column.",
    )
    yield score_case("three K blocks", (128, 128, 192), "ReLU comes after the whole K loop.")
    yield score_case(
        "many units",
        (128, 768, 192),
        "each tile of the hidden layer needs a cleared accumulator, while the scores and the "
        "barrier's phase carry on.",
    )
    edge = "past the last unit there is no bias and no weight to read, and nothing may be added."
    yield score_case("ragged", (m + 3, n, 72), edge)
    yield score_case("one row", (1, 8, 8), edge)
    yield score_case("many waves", (60000 + m, n, 136), "a buffer is refilled while it is read.")
    yield score_case("BF16", (m, n, 72), "a type is assumed.", "bfloat16")


def reference(x: Array, w: Array, bias: Array, v: Array) -> dict[str, Expected]:
    """The errors of a row's products add up as independent ones do."""
    scores, slack = [], 0.0
    for top in range(0, len(x), _ROWS_AT_A_TIME):
        hidden = product(x[top : top + _ROWS_AT_A_TIME], w.T)
        assert isinstance(hidden.slack, float)
        scores.append(np.maximum(hidden.values + bias, 0) @ v.astype(np.float64))
        slack = max(slack, hidden.slack * float(np.linalg.norm(v)))
    rounded = "the hidden layer or the sum is rounded to 16 bits. Keep both in FP32."
    return {"mScore": Expected(np.concatenate(scores), slack, if_slightly_off=rounded)}


def contract() -> Contract:
    """Tiles of one K block and then of two, for a barrier's phase must carry on through both."""

    def problem(size: Size, dtype: str = "float16") -> Problem:
        label = "M = {}, N = {}, K = {}".format(*size) + ", BF16" * (dtype != "float16")
        return Problem(label, score_case("", size, "", dtype).arguments)

    def outputs(x: Terms, w: Terms, bias: Terms, v: Terms) -> dict[str, Terms]:
        hidden = (x.times_transposed(w) + bias[None]).apply("max", 0.0)
        return {"mScore": Terms(LEDGER.total((hidden * v[None]).cells))}

    problems = problem((139, 8, 8), "bfloat16"), problem((11, 264, 8)), problem((2, 136, 72))
    return Contract(entry="score", problems=problems, outputs=outputs)


def exercise(lab: str) -> Exercise:
    build = BuildCheck(
        points=2,
        about="TMA loads, WGMMA and shuffles; no spills",
        entry="score",
        case=score_case("any shape", (8, 8, 8)),
        arch="sm_90a",
        instructions=(
            TMA_LOAD,
            WGMMA,
            Instruction(
                "shuffle between lanes",
                r"shfl\.sync\.(bfly|down|up)",
                "Merge a quad's partial sums with `cute.arch.shuffle_sync_bfly`.",
            ),
        ),
        contract=contract,
    )
    return Exercise(
        id="solo-mlp-score",
        title="On your own: a hidden layer that is never stored",
        lab=lab,
        language="cute",
        solution="answers.day4.solo_mlp_score",
        defines=("score",),
        uses=(),
        forbidden=parts.THE_COURSE,
        checks=(
            GuardedRun(
                points=6,
                about="one and many tiles of units; ragged and many-wave shapes; FP16 and BF16",
                needs="sm90",
                entry="score",
                cases=cases,
                reference=reference,
                build=build,
            ),
            build,
            SpeedCheck(
                points=2,
                about="time beside eager PyTorch at 131072 × 1024 × 128",
                needs="sm90",
                entry="score",
                case=replace(score_case("", TIMED), label=" × ".join(map(str, TIMED))),
                reference=reference,
                baseline=baselines.eager_score,
                baseline_name="eager PyTorch",
                goal=1.5,
                advice="Keep running sums in registers, and shuffle once, after the last tile. "
                "Leave room for several blocks on an SM, so that one multiplies while another "
                "loads.",
            ),
        ),
    )
