"""Day 5's bug hunt: a kernel that is right, and whose WGMMAs the assembler has serialized."""

from collections.abc import Iterator
from dataclasses import replace

from numpy.random import Generator

from cutecamp.checks import contracts, gemm, in_flight, mainloop
from cutecamp.checks.compare import Expected
from cutecamp.checks.matmul import product
from cutecamp.checks.operands import Array, Case
from cutecamp.core.exercise import Exercise
from cutecamp.exercises import parts
from cutecamp.rehearsal.contract import Contract
from cutecamp.rehearsal.terms import Terms
from cutecamp.worker.references import in_worker

with in_worker():
    from cutecamp.exercises.day5.mbarrier_pipelines import baselines

ALPHA = -0.75


def scaled_case(label: str, size: tuple[int, int, int], suspect: str = "") -> Case:
    case = gemm.gemm_case(label, size, suspect)
    return replace(case, arguments=(*case.arguments, ALPHA))


def cases(rng: Generator, on_gpu: bool) -> Iterator[Case]:
    m, n, k = (16 * int(count) + 8 for count in rng.integers(17, 40, 3))
    yield scaled_case("one tile", (128, 128, 512), "α must multiply the finished sums, once.")
    yield scaled_case("ragged", (m + 3, n, k), "round the numbers of tiles and of K blocks up.")
    yield scaled_case("a short last band", (2600 + m, 2800 + n, k), "each tile needs one block.")


def reference(a: Array, b: Array, alpha: float) -> dict[str, Expected]:
    return {"mD": product(alpha * a, b.T)}


def contract() -> Contract:
    def outputs(a: Terms, b: Terms, alpha: Terms) -> dict[str, Terms]:
        return {"mD": alpha * a.times_transposed(b)}

    problems = map(contracts.gemm_problem, ((72, 8, 456), (264, 136, 8)))
    scaled = tuple(replace(one, arguments=(*one.arguments, "alpha")) for one in problems)
    return Contract(entry="gemm", problems=scaled, outputs=outputs)


def exercise(lab: str) -> Exercise:
    build = in_flight.KeepsInFlight(
        points=1,
        about="the machine code of the K loop; no spills",
        entry="gemm",
        case=scaled_case("any shape", (8, 8, 8)),
        arch="sm_90a",
        instructions=(in_flight.TMA_LOAD, in_flight.WGMMA, in_flight.IN_FLIGHT),
        advice="Undo one change at a time, and count again.",
        contract=contract,
    )
    return Exercise(
        id="hunt-three-changes",
        title="Bug hunt: three harmless changes",
        lab=lab,
        language="cute",
        solution="answers.day5.hunt_three_changes",
        defines=("gemm",),
        uses=parts.HOPPER,
        checks=(
            mainloop.GuardedRun(
                points=2,
                about="one tile, ragged and many-wave shapes",
                needs="sm90",
                entry="gemm",
                cases=cases,
                reference=reference,
                build=build,
            ),
            build,
            gemm.race_with_cublas(
                points=2,
                needs="sm90",
                case=replace(scaled_case("", (gemm.SIDE,) * 3), label=f"{gemm.SIDE}³"),
                reference=reference,
                baseline=baselines.scaled_gemm,
                goal=0.75,
                advice="Keep the configuration, and change only what the evidence points to.",
            ),
        ),
    )
