"""Examples for the plan of a reduction and for the gradients' formulas."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.random import Generator

from cutecamp.checks.function import Example
from cutecamp.checks.operands import Array
from cutecamp.exercises.day8.reductions import losses, norms

_FIXED_PLANS = (
    (4096, 32, (128, 1, 1), "Each of 128 threads holds 32 of the 4,096."),
    (128, 16, (8, 1, 1), "A short row needs only part of a warp."),
    (8, 32, (1, 1, 1), "One thread can hold all of this row."),
    (5120, 32, (256, 1, 1), "160 threads would do. Round up to a power of two."),
    (4104, 32, (256, 1, 1), "128 threads hold only 4,096. Round the division up."),
    (32768, 32, (1024, 1, 1), "This row just fits in one block."),
    (32776, 32, (1024, 2, 1), "One block holds only 32,768, so a second must help."),
    (128256, 32, (1024, 4, 1), "Blocks come in powers of two as well."),
    (262144, 32, (1024, 8, 1), "This row just fits in the largest cluster."),
    (262152, 32, (1024, 1, 2), "No cluster holds this row. One full block reads it twice."),
)


def plans(rng: Generator) -> Iterator[Example]:
    for n, held, expected, hint in _FIXED_PLANS:
        yield Example("plan", (n, held), expected, hint)
    for n in (8 * int(2**bits) for bits in rng.uniform(0, 16, 6)):
        held = int(rng.choice([8, 16, 32, 64]))
        sharers = 1 << (-(-n // held) - 1).bit_length()
        plan = (1024, 1, 2) if sharers > 8192 else (min(sharers, 1024), -(-sharers // 1024), 1)
        yield Example(
            "plan", (n, held), plan, "Count the threads first, then cut them into blocks."
        )
    runs = (
        [32, 40, 48, 56],
        "That gives each thread a run of its own, so a warp's loads lie far apart. Neighbouring "
        "threads must take neighbouring vectors.",
    )
    yield Example("columns", (128, 4, 1), [8, 40, 72, 104], "A vector is 8 columns.", (runs,))
    yield Example("columns", (72, 4, 1), [8, 40], "Column 72 is past the end.")
    yield Example("columns", (16, 4, 3), [], "The row ends before this thread's first vector.")
    for threads in (32, 128):
        n, thread = 8 * int(rng.integers(200, 600)), int(rng.integers(threads))
        mine = [8 * vector for vector in range(n // 8) if vector % threads == thread]
        yield Example("columns", (n, threads, thread), mine, "Deal the vectors out in turn.")
    for threads, blocks, hint in (
        (32, 1, "A warp needs five shuffles, and no shared memory."),
        (8, 1, "A distance of 8 or more would mix in another row's sum."),
        (1, 1, "A thread that has the whole row has nothing to exchange."),
        (128, 1, "After the warps' sums meet in shared memory, only 4 values are left to add."),
        (64, 1, "Two warps already need shared memory."),
        (1024, 4, "The blocks' sums meet last, and are added as the warps' were."),
        (2 ** int(rng.integers(11)), 2 ** int(rng.integers(4)), "Leave out a level of one."),
    ):
        steps = _butterfly(min(threads, 32))
        for level, count in (("shared", threads // 32), ("cluster", blocks)):
            steps += [(level, count), *_butterfly(count)] if count > 1 else []
        yield Example("steps", (threads, blocks), steps, hint)


def _butterfly(lanes: int) -> list[tuple[str, int]]:
    return [("shuffle", 2**bit) for bit in reversed(range(int(math.log2(lanes))))]


def gradients(rng: Generator) -> Iterator[Example]:
    def drawn(*shape: int) -> Array:
        return np.round(rng.standard_normal(shape) + 0.3, 2)

    row, dy = np.array([[3.0, 4.0]]), np.array([[1.0, 0.0]])
    yield _norm(dy, row, np.ones(2), 0.0, "dx is r times dy, less the part of it along x.")
    yield _norm(dy + 1, row, np.array([2.0, 5.0]), 0.0, "The weight scales dy before all else.")
    yield _norm(
        drawn(2, 3), drawn(2, 3), drawn(3), 1e-6, "Means go along rows, dweight's sum down."
    )
    yield _norm(drawn(3, 3), drawn(3, 3), drawn(3), 1e-6, "Keep each row's numbers as a column.")
    yield _norm(drawn(2, 3), drawn(2, 3), drawn(3), 0.5, "`eps` goes under the root.")
    yield _loss(np.zeros((1, 4)), [2], "It is the softmax, less 1 at the target.")
    yield _loss(drawn(3, 3), [0, 2, 1], "Each row has its own softmax, and a third of the loss.")
    yield _loss(drawn(2, 3) + np.array([[900], [-900]]), [1, 0], "Subtract each row's own maximum.")
    yield _loss(drawn(3, 4), [3, losses.IGNORED, 0], "The mean is over the rows that count.")
    yield _loss(drawn(2, 3), [-1, 1], "Any negative target is ignored. It is not an index.")


def _rounded(*arrays: Array) -> list[Any]:
    return [np.round(array, 6).tolist() for array in arrays]


def _sentence(text: str) -> str:
    return text if text.startswith(("r ", "dx", "dy", "dw")) else text[0].upper() + text[1:]


def _norm(dy: Array, x: Array, weight: Array, eps: float, hint: str) -> Example:
    given = dy, x, weight, eps
    dx, dweight = norms.gradients(*given)
    wrong = [(_rounded(bad, dweight), why) for why, bad in norms.wrong_dx(*given).items()]
    wrong += [(_rounded(dx, bad), why) for why, bad in norms.wrong_dweight(*given).items()]
    arguments = dy.tolist(), x.tolist(), weight.tolist(), eps
    mistakes = tuple((result, _sentence(why)) for result, why in wrong)
    return Example("rms_norm_gradients", arguments, _rounded(dx, dweight), hint, mistakes)


def _loss(logits: Array, classes: list[int], hint: str) -> Example:
    target = np.array(classes)
    shares = np.full(len(target), 1 / np.count_nonzero(target >= 0))
    right, wrong = losses.gradient(logits, target, shares)
    wrong["ignored rows do not count in the mean."] = right * np.mean(target >= 0)
    mistakes = tuple((_rounded(bad)[0], _sentence(why)) for why, bad in wrong.items())
    arguments = logits.tolist(), classes
    return Example("cross_entropy_gradient", arguments, _rounded(right)[0], hint, mistakes)
