"""The checks of lab 7.4's shared and register tiles, which run in the DSL's host mode."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from cutecamp.checks.operands import Array
from cutecamp.core.attempt import Attempt
from cutecamp.core.exercise import Check, Kind
from cutecamp.errors import Failure
from cutecamp.worker.references import in_worker
from cutecamp.worker.session import Session

with in_worker():
    from cutecamp.exercises.day7.tile_library import tasks

ITEMSIZES = {"Int8": 1, "Float16": 2, "Float32": 4}


def panelled(shape: tuple[int, int], itemsize: int, panel: int) -> Array:
    """Each element's byte address in panels of `panel` bytes, before the swizzle."""
    row, column = np.indices(shape)
    which, within = np.divmod(column * itemsize, panel)
    return np.asarray((which * shape[0] + row) * panel + within)


def swizzled(addresses: Array, panel: int, chunk: int = 16) -> Array:
    """XOR the low bits of the number of a line of eight chunks into the number of the chunk."""
    return np.asarray(addresses ^ (addresses // (8 * chunk) % (panel // 16)) * chunk)


@dataclass(frozen=True, kw_only=True)
class SharedTileCheck(Check):
    kind: ClassVar[Kind] = "correct"

    def run(self, attempt: Attempt) -> str:
        rows, odd = 8 * int(attempt.rng.integers(2, 9)), 2 * int(attempt.rng.integers(1, 4)) + 1
        tiles = [
            ((8, 64), "Float16", None),
            ((rows, 32), "Float16", None),
            ((rows, 16 * odd), "Float16", None),
            ((rows, 256), "Float16", None),
            ((rows, 16 * odd), "Float32", None),
            ((rows, 128 * odd), "Int8", None),
            ((128, 64), "Float16", (64, 1)),
            ((3 * rows, 192), "Float16", (rows, 2)),
        ]
        with attempt.session() as session:
            for shape, dtype, strip in tiles:
                what = f"a {dtype} tile of {shape}"
                with _trying(attempt, f"`rows{strip}` of {what}" if strip else what):
                    got = session.call(tasks.addresses, shape=shape, dtype=dtype, strip=strip)
                    _judge_addresses(got, shape, ITEMSIZES[dtype], strip)
        return f"All {len(tiles)} tiles lie where TMA and WGMMA expect them."


def _judge_addresses(
    got: Any, shape: tuple[int, int], itemsize: int, strip: tuple[int, int] | None
) -> None:
    row_bytes = shape[1] * itemsize
    panel = min(row_bytes & -row_bytes, 128)
    plain = panelled(shape, itemsize, panel)
    expected = swizzled(plain, panel)
    if strip:
        count, index = strip
        mistakes = [
            (expected[:count], "This is strip 0, whatever `index` is."),
            (expected[index : index + count], "`index` counts strips, not rows."),
        ]
        expected = expected[count * index :][:count]
        hint = "A strip keeps its parent's strides: its panels are as far apart as the parent's."
    else:
        mistakes = [
            (plain, "Nothing is swizzled."),
            (
                swizzled(plain, panel, 16 // itemsize),
                "The swizzle acts on byte addresses, so M is 4 for every element type.",
            ),
            (
                swizzled(panelled(shape, itemsize, row_bytes), panel),
                "Your rows are whole, but a wide tile is several panels, each with every row.",
            ),
            *(
                (swizzled(plain, other), f"This is the swizzle for panels of {other} bytes.")
                for other in (32, 64, 128)
            ),
            *(
                (swizzled(panelled(shape, itemsize, other), other), f"Yours are of {other}.")
                for other in (32, 64, 128)
            ),
        ]
        hint = "Check the panel's width in elements, the strides, and the swizzle's B, M and S."
    if (at := _first_difference(got, expected)) is not None:
        why = next((why for wrong, why in mistakes if np.array_equal(got, wrong)), hint)
        raise Failure(
            f"Element {at} is at byte {got[at]}, and should be at {expected[at]}. A row has "
            f"{row_bytes} bytes, so the panels should be {panel} bytes wide.\n{why}"
        )


def accumulator_places(columns: int) -> tuple[Array, Array]:
    """The row and the column of each (thread, value) of a WGMMA accumulator."""
    thread, value = np.indices((128, columns // 2))
    row = 16 * (thread // 32) + thread % 32 // 4 + 8 * (value // 2 % 2)
    return row, 8 * (value // 4) + 2 * (thread % 4) + value % 2


@dataclass(frozen=True, kw_only=True)
class RegisterTileCheck(Check):
    """Each method starts from values that the grader sets, so none depends on another."""

    kind: ClassVar[Kind] = "correct"

    def run(self, attempt: Attempt) -> str:
        count = 8 * int(attempt.rng.integers(2, 5))
        # Whole numbers sum exactly in any order. None is positive, so a maximum can't start at 0.
        values = -attempt.rng.integers(1, 1000, (128, 3 * count // 2)).astype(np.float32)
        with attempt.session() as session:
            for columns, order in ((8, "row-major"), (count, "column-major"), (64, "swizzled")):
                with _trying(attempt, f"`owned`, on a {order} tensor of (64, {columns})"):
                    _try_owned(session, columns, order)
            with _trying(attempt, f"`columns({count}, 1)`, of {3 * count} columns"):
                _try_columns(session, values, count, 1)
            for fold in ("sum", "maximum"):
                with _trying(attempt, f"`row_partials`, as a {fold} of {3 * count} columns"):
                    _try_partials(session, values, fold)
            with _trying(attempt, "`spread(thread, thread + 1000)`"):
                _try_spread(session, values)
        return "All four methods are right, in each of 128 threads."


def _try_owned(session: Session, columns: int, order: str) -> None:
    got = session.call(tasks.owned, columns=columns, order=order)
    row, column = accumulator_places(columns)
    if (at := _first_difference(got["held"], row * columns + column)) is not None:
        hint = (
            "Compose with the tensor itself: its layout need not be row-major."
            if order != "row-major"
            else "A TV layout gives the index row + 64 × column, so a step of one column is 64."
        )
        raise Failure(
            f"Value {at[1]} of thread {at[0]} is element {divmod(int(got['held'][at]), columns)}, "
            f"and should be ({row[at]}, {column[at]}).\n{hint}"
        )
    if not np.array_equal(got["stored"].ravel(), np.arange(64 * columns)):
        raise Failure("`load` is right, but `store` writes nothing. Return a view, not a copy.")


def _try_columns(session: Session, values: Array, count: int, index: int) -> None:
    got = session.call(tasks.call, method="columns", values=values, arguments=(count, index))
    strip = np.s_[:, index * count // 2 : (index + 1) * count // 2]
    hint = "The last mode of `values` counts groups of 8 columns, and `index` counts strips."
    _compare(got["result"], values[strip], hint)
    negated = values.copy()
    negated[strip] *= -1
    if not np.array_equal(got["values"], negated):
        raise Failure("A change to the strip did not reach the tile. Return a view, not a copy.")


def _try_partials(session: Session, values: Array, fold: str) -> None:
    got = session.call(tasks.call, method="row_partials", values=values, arguments=(fold,))
    grouped = values.reshape(128, -1, 2, 2)  # (thread, group, row, column)
    reduce = np.sum if fold == "sum" else np.max
    hint = "Fold each of the row's values once, with `combine`."
    if np.array_equal(got["result"], reduce(grouped, axis=(1, 2))):
        hint = "These are columns. Mode 1 of `values` picks the row."
    elif not np.any(got["result"]):
        hint = "Start from the row's first value: 0 is no neutral start for a maximum."
    _compare(got["result"], reduce(grouped, axis=(1, 3)), hint)
    _compare(got["values"], values, "`row_partials` must leave the tile unchanged.")


def _try_spread(session: Session, values: Array) -> None:
    got = session.call(tasks.call, method="spread", values=values, arguments=())
    thread, value = np.indices(values.shape)
    _compare(got["result"], thread + 1000 * (value // 2 % 2), "Mode 1 of `values` picks the row.")
    _compare(got["values"], values, "`spread` must make a new tile, and leave this one unchanged.")


def _compare(got: Any, expected: Array, hint: str) -> None:
    if (at := _first_difference(got, expected)) is not None:
        raise Failure(
            f"Value {at[1]} of thread {at[0]} is {got[at]:g}, and should be {expected[at]:g}."
            f"\n{hint}"
        )


def _first_difference(got: Any, expected: Array) -> tuple[int, ...] | None:
    if not isinstance(got, np.ndarray) or got.shape != expected.shape:
        raise Failure("The answer's process sent back no outputs.")
    wrong = np.argwhere(got != expected)
    return tuple(map(int, wrong[0])) if len(wrong) else None


@contextmanager
def _trying(attempt: Attempt, what: str) -> Iterator[None]:
    attempt.progress(what)
    try:
        yield
    except Failure as failure:
        raise Failure(f"In {what}:\n{failure}") from None
