"""Day 6's kernel from an empty cell: the persistent, warp-specialized GEMM."""

from collections.abc import Iterator
from dataclasses import replace

from numpy.random import Generator

from cutecamp.checks import contracts, gemm, in_flight
from cutecamp.checks.build import Instruction
from cutecamp.checks.compare import Expected
from cutecamp.checks.mainloop import GuardedRun
from cutecamp.checks.operands import Array, Case
from cutecamp.core.exercise import Exercise
from cutecamp.exercises import parts
from cutecamp.rehearsal.contract import Contract, Problem
from cutecamp.worker.references import in_worker

with in_worker():
    from cutecamp.exercises.day6.whole_kernel import baselines


def case_on(
    sms: int, label: str, size: contracts.Size, suspect: str = "", dtype: str = "float16"
) -> Case:
    case = gemm.gemm_case(f"{label}, {sms} SMs", size, suspect, dtype)
    return replace(case, arguments=(*case.arguments, sms))


def timed(sms: int) -> Case:
    return replace(case_on(sms, "", (gemm.SIDE,) * 3), label=f"{gemm.SIDE}³")


def cases(rng: Generator, on_gpu: bool) -> Iterator[Case]:
    m, n, k = (16 * int(count) + 8 for count in rng.integers(17, 40, 3))
    carried = "the place in the ring carries on from tile to tile, while the K block starts again."
    yield case_on(132, "one K block", (256, 256, 64), "each consumer takes its own 64 rows.")
    yield case_on(132, "several laps", (256, 512, 1088), "the parity comes from the lap.")
    yield case_on(132, "ragged", (m + 3, n, k), "round the numbers of tiles and of K blocks up.")
    yield case_on(132, "one row", (1, 8, 8), "a consumer whose rows are outside D must still work.")
    yield case_on(
        2, "several tiles a block", (512, 768, 512), "each tile needs a cleared accumulator."
    )
    yield case_on(6, "tiles that end in mid-ring", (512 + m, 512 + n, 296), carried)
    yield case_on(
        132,
        "many waves",
        (25 * 128 - 5, 2800 + n, k),  # 25 rows of tiles, or 13 of cluster tiles: a short band.
        "the last band is short, or a stage is released while a WGMMA may still be reading it.",
    )
    yield case_on(
        132,
        "one K block a tile, BF16",
        (2600 + m, 2800 + n, 40),
        "a type is assumed, or an output buffer is refilled before TMA has read it.",
        "bfloat16",
    )


def reference(a: Array, b: Array, sms: int) -> dict[str, Expected]:
    return gemm.reference(a, b)


def contract() -> Contract:
    """Tiles of three K blocks, three or more to a block. Then a short band, and a ragged edge."""

    def problem(size: contracts.Size, dtype: str) -> Problem:
        plain = contracts.gemm_problem(size, dtype)
        label = f"{plain.label}, sms = 2"
        return replace(plain, label=label, arguments=(*plain.arguments, 2), most_blocks=2)

    return Contract(
        entry="gemm",
        problems=(problem((139, 520, 136), "float16"), problem((264, 8, 8), "bfloat16")),
        outputs=lambda a, b, sms: contracts.product(a, b),
    )


def exercise(lab: str) -> Exercise:
    build = in_flight.KeepsInFlight(
        points=3,
        about="a persistent grid, a trade of registers, WGMMAs in flight, TMA stores; no spills",
        entry="gemm",
        case=case_on(132, "any shape", (8, 8, 8)),
        arch="sm_90a",
        instructions=(
            *in_flight.SPECIALIZED,
            Instruction(
                "TMA store",
                r"cp\.async\.bulk\.tensor\.\dd\.global",
                "Send D through shared memory, as in lesson 3.2.",
            ),
        ),
        advice=in_flight.CAUSES,
        contract=contract,
    )
    return Exercise(
        id="solo-gemm",
        title="On your own: the whole GEMM",
        lab=lab,
        language="cute",
        solution="answers.day6.solo_gemm",
        defines=("gemm",),
        uses=(),
        forbidden=parts.THE_COURSE,
        checks=(
            GuardedRun(
                points=8,
                about="tiny, ragged and many-wave shapes; 2 to 132 blocks; FP16 and BF16",
                needs="sm90",
                entry="gemm",
                cases=cases,
                reference=reference,
                build=build,
            ),
            build,
            gemm.race_with_cublas(
                points=4,
                needs="sm90",
                case=timed(132),
                sized=timed,
                reference=reference,
                baseline=baselines.gemm_on_any_sms,
                goal=0.90,
                advice="Use all `sms` blocks, a 128 × 256 tile and four stages of 64. Give the "
                "buffers their swizzled layouts, and release a tile's last stage before storing.",
            ),
        ),
    )
