"""The grouped GEMM's cases and reference, and what is asked of its launcher."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from cutecamp.checks.compare import Expected, judge
from cutecamp.checks.kernel import KernelCheck
from cutecamp.checks.operands import Array, Call, Case, Operand
from cutecamp.core.attempt import Attempt
from cutecamp.errors import Failure
from cutecamp.worker.references import in_worker
from cutecamp.worker.session import Session

with in_worker():
    from cutecamp.exercises.day7.fp8_and_grouped import grouped_tasks

TIMED_SIZES = tuple(0 if e % 16 == 5 else 16 + 37 * e * e % 241 for e in range(64))
"""Rows of 64 experts: four are empty, and the rest have from 16 to 256."""


def experts_case(
    label: str,
    sizes: Sequence[int],
    width: tuple[int, int],
    suspect: str = "",
    scalars: tuple[float, float] = (1.5, -0.75),
    dtype: str = "float16",
    padding: int = 0,
) -> Case:
    """`width` is (N, K). With `padding`, no two of the matrices have the same pitch."""
    (n, k), total, experts = width, sum(sizes), len(sizes)
    pitch = k + 2 * padding
    c = Operand("c", (total, n), dtype, strides=(n + padding, 1))
    arguments = (
        Operand("a", (total, k), dtype, strides=(k + padding, 1)),
        Operand("b", (experts, n, k), dtype, strides=(n * pitch + padding, pitch, 1)),
        c if scalars[1] else replace(c, values=np.full((total, n), np.nan)),
        Operand("d", (total, n), dtype, "out", strides=(n + 3 * padding, 1)),
        Operand("sizes", (experts,), "int32", values=np.array(sizes)),
    )
    rows = f"sizes {list(sizes)}" if experts <= 8 else f"{experts} experts"
    return Case(f"{label} ({rows}, N = {n}, K = {k})", (*arguments, *scalars), suspect)


def cases(rng: Generator, on_gpu: bool) -> Iterator[Case]:
    n, k = (8 * (2 * int(half) + 1) for half in rng.integers(8, 12, 2))
    few, some, many = (int(x) for x in rng.integers((2, 65, 257), (31, 127, 300)))
    small = (64, 32)
    yield experts_case("one expert", [128], (128, 64), "B is (N, K), so transpose its block.")
    yield experts_case(
        "whole tiles",
        [128, 256, 128, 128],
        (256, 64),
        "a row of tiles belongs to the first expert whose running total of tiles exceeds it.",
    )
    yield experts_case(
        "uneven experts",
        [some, many, few, 128],
        small,
        "an expert starts where the rows before it end, not at a multiple of BLOCK_M. Round each "
        "expert's number of tiles up.",
    )
    yield experts_case(
        "a tile for one row",
        [1, 129, 1, 1, 129, 1, 1, 1],
        small,
        "the grid is too small. Each expert can waste BLOCK_M - 1 rows.",
    )
    yield experts_case(
        "empty experts",
        [0, some, 0, 0, many, few, 0],
        small,
        "an empty expert has no tile, but it has a number and weights. Also mask the load of "
        "`sizes`, since BLOCK_E is rounded up.",
    )
    yield experts_case(
        "ragged and padded",
        [few, many, some],
        (n, k),
        "mask the columns too, and give C and D each its own pitch.",
        padding=8,
    )
    yield experts_case(
        "β = 0, and C is all NaN", [few, some], small, "0 × NaN is NaN: do not read C.", (2.0, 0.0)
    )
    crowd = rng.integers(0, 40, 70) * (rng.random(70) < 0.2)
    yield experts_case("a crowd", [*crowd, few], (8, 8), "a number of experts is assumed.")
    if on_gpu:
        sizes = list(rng.integers(0, 300, 100))
        yield experts_case("BF16", sizes, (256 + n, k), "a type is assumed.", dtype="bfloat16")


def reference(
    a: Array, b: Array, c: Array, sizes: Array, alpha: float, beta: float
) -> dict[str, Expected]:
    owner, ends = np.repeat(np.arange(len(sizes)), sizes), np.cumsum(sizes)[:-1]
    sums = np.concatenate(
        [x.astype(np.float64) @ w.T for x, w in zip(np.split(a, ends), b, strict=True)]
    )
    added = beta * c if beta else np.zeros_like(c)

    def explain(got: Array, index: tuple[int, ...]) -> str | None:
        row, part = index[0], slice(index[1], index[1] + 8)
        mistakes = {
            "β·C is missing.": alpha * sums[row],
            "α is missing.": sums[row] + added[row],
            "α scales only the product, not β·C.": alpha * (sums[row] + added[row]),
        }
        for other, weights in enumerate(b):
            if other != owner[row]:
                mistakes[_stranger(row, owner[row], other)] = alpha * weights @ a[row] + added[row]
        close = (
            w for w, x in mistakes.items() if np.allclose(got[row][part], x[part], 2**-6, 0.02)
        )
        return next(close, None)

    slack = abs(alpha) * np.sqrt(a.shape[1]) * 2**-13
    return {"d": Expected(alpha * sums + added, slack, explain)}


def _stranger(row: int, owner: int, other: int) -> str:
    return (
        f"row {row} is expert {owner}'s, but was multiplied by expert {other}'s weights. Either "
        "the tile has the wrong expert, or its store runs past that expert's last row."
    )


@dataclass(frozen=True, kw_only=True)
class GroupedCheck(KernelCheck):
    """One launch, made without reading the sizes, that is right in whatever order it runs."""

    def run(self, attempt: Attempt) -> str:
        with attempt.session("interpreter") as session:
            grids = session.call(grouped_tasks.launches, total=12, experts=12)
        if len(grids) != 1:
            raise Failure(f"`{self.entry}` must make one launch, and makes {len(grids)}.")
        if grids[0] is not None and grids[0] < 12:
            raise Failure(
                f"The grid is too small. Twelve experts of one row each need twelve tiles, and "
                f"`programs` is {grids[0]}. Each expert can waste BLOCK_M - 1 rows."
            )
        return super().run(attempt)

    def _try(self, call: Call, attempt: Attempt, session: Session) -> None:
        super()._try(call, attempt, session)
        if attempt.gpu:
            return
        # In the interpreter's order, a store into the next expert's rows is overwritten unseen.
        reply = session.call(
            grouped_tasks.interpret_backwards, entry=self.entry, sent=call.message()
        )
        try:
            judge(call, self.reference, reply.get("runs"))
        except Failure as failure:
            raise Failure(
                "Right when the programs run first to last, but wrong when they run last to "
                f"first, as they may on a GPU. Two of them write the same element.\n{failure}",
                failure.picture,
            ) from None
