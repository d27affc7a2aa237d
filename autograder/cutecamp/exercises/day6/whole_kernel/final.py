"""Lab 6.3's last exercise: a fused, batched GEMM with its host API."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from cutecamp.checks.build import BuildCheck, Instruction
from cutecamp.checks.compare import Expected
from cutecamp.checks.matmul import product
from cutecamp.checks.operands import Array, Case, Operand
from cutecamp.core.exercise import Exercise
from cutecamp.exercises import parts
from cutecamp.exercises.day6 import contracts
from cutecamp.exercises.day6.whole_kernel.checks import HostCheck, WorstShapeCheck
from cutecamp.worker.references import in_worker

with in_worker():
    from cutecamp.exercises.day6.whole_kernel import tasks

TIMED = {
    "square": (8, 2048, 2048, 2048),
    "short K": (4, 4096, 4096, 512),
    "few tiles": (1, 1536, 3072, 16384),
}


def batch_case(
    label: str, size: tuple[int, ...], suspect: str = "", dtype: str = "float16", padding: int = 0
) -> Case:
    """`size` is (L, M, N, K). `padding` elements follow each row, and each matrix."""
    batches, m, n, k = size

    def matrices(name: str, rows: int, columns: int) -> Operand:
        pitch = columns + padding
        strides = (rows * pitch + padding, pitch, 1)
        return Operand(name, (batches, rows, columns), dtype, strides=strides, alignment=16)

    bias = Operand("bias", (batches, n), dtype, strides=(n + padding, 1), alignment=16)
    out = replace(matrices("out", m, n), role="out")
    arguments = (matrices("a", m, k), matrices("b", n, k), bias, out)
    return Case(f"{label} (L = {batches}, M = {m}, N = {n}, K = {k})", arguments, suspect)


def cases(rng: Generator, on_gpu: bool) -> Iterator[Case]:
    m, n, k = (8 * (2 * int(half) + 1) for half in rng.integers(17, 23, 3))
    yield batch_case("one problem", (1, 256, 512, 64), "the tree, or the corner that it is given.")
    yield batch_case(
        "a batch",
        (3, 256, 256, 64),
        "`work.m` counts down the whole stack. Both parts must split it into a problem and a row.",
    )
    yield batch_case(
        "three rows of tiles",
        (3, m + 3, n, k),
        "a cluster straddles two problems, whose B differs. Round `tiles_m` up to whole clusters.",
    )
    yield batch_case("one row", (5, 1, 8, 8), "a load or a store passes the matrix's edge.")
    yield batch_case(
        "split tiles",
        (2, m, n, 4096 + k),
        "the tree must see the whole sum, once; and the workspace's counters must start at zero.",
    )
    yield batch_case("many waves", (41, m, n, 72), "the scheduler's M is that of the whole stack.")
    yield batch_case(
        "BF16, padded", (2, m, n, k), "a type or a stride is assumed.", "bfloat16", padding=24
    )


def reference(a: Array, b: Array, bias: Array) -> dict[str, Expected]:
    products = [product(x, y.T) for x, y in zip(a, b, strict=True)]
    plain = np.stack([one.values for one in products])

    def explain(got: Array, index: tuple[int, ...]) -> str | None:
        batch, row, _ = index
        sums = plain[batch, row]
        mistakes = {
            "there is no ReLU.": sums + bias[batch],
            "the bias is missing.": np.maximum(sums, 0),
            "the bias is added after the ReLU.": np.maximum(sums, 0) + bias[batch],
            "every problem has the first one's bias.": np.maximum(sums + bias[0], 0),
        }
        close = (w for w, x in mistakes.items() if np.allclose(got[batch, row], x, 2**-7, 0.01))
        return next(close, None)

    slack = np.array([one.slack for one in products], np.float32)[:, None, None]
    return {"out": Expected(np.maximum(plain + bias[:, None], 0), slack, explain)}


def _with_workspace(case: Case) -> Case:
    partials = Operand("mPartials", (8,), "float32", alignment=16)
    counters = Operand("mCounters", (8,), "int32", alignment=4)
    return replace(case, arguments=(*case.arguments, partials, counters))


def _with_wide_bias(case: Case) -> Case:
    a, b, bias, out = case.arguments
    assert isinstance(bias, Operand)
    arguments = (a, b, replace(bias, dtype="float32"), out)
    return Case("an FP32 bias beside FP16 matrices", arguments, "Call `can_implement` first.")


def exercise(lab: str) -> Exercise:
    tiny = batch_case("any shape", (2, 8, 8, 8))
    return Exercise(
        id="gemm-final",
        title="The final: a fused, batched GEMM",
        lab=lab,
        language="cute",
        solution="answers.day6.gemm_final",
        defines=("gemm", "batched_gemm"),
        uses=(
            *parts.HOPPER,
            *parts.ONE_TILE,
            *parts.evt(),
            *parts.HOPPER_KERNELS,
            "hopper.batch_rules",
            "_operands",
        ),
        checks=(
            HostCheck(
                points=6,
                about="ragged, padded and split problems in one launch; FP16 and BF16; bad input",
                needs="sm90",
                entry="batched_gemm",
                cases=cases,
                reference=reference,
                bind=tasks.bind,
                refused=_with_wide_bias(tiny),
            ),
            BuildCheck(
                points=2,
                about="3-D TMA loads and stores, WGMMA, the ReLU, Stream-K's counter; no spills",
                entry="gemm",
                contract=contracts.batched,
                case=_with_workspace(tiny),
                arch="sm_90a",
                instructions=(
                    Instruction(
                        "3-D TMA loads",
                        r"cp\.async\.bulk\.tensor\.3d\.shared",
                        "Create the mainloop from `batch_last(mA)` and `batch_last(mB)`.",
                    ),
                    Instruction("WGMMA", r"wgmma\.mma_async", "Use the library's mainloop."),
                    Instruction(
                        "3-D TMA stores",
                        r"cp\.async\.bulk\.tensor\.3d\.global",
                        "`store` must end by calling the inner epilogue's.",
                    ),
                    Instruction(
                        "ReLU", r"(max|setp)\S*\.f32", "Apply a tree that ends in `evt.relu`."
                    ),
                    Instruction(
                        "Stream-K counter", r"atom\.\S*add", "Launch with `stream_k.launch`."
                    ),
                ),
            ),
            WorstShapeCheck(
                points=3,
                about="time beside cuBLAS on a square, a short-K and a few-tile shape",
                needs="sm90",
                entry="batched_gemm",
                case=Case("the worst of three shapes", ()),
                shapes=tuple(batch_case(label, size) for label, size in TIMED.items()),
                reference=reference,
                bind=tasks.bind,
                baseline=tasks.bmm,
                baseline_name="cuBLAS",
                goal=0.90,
                rung="fused, batched (worst of 3 shapes)",
                advice="Few tiles need Stream-K, and a workspace with room for every SM.",
            ),
        ),
    )
