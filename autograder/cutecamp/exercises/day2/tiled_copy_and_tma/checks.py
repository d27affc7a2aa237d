"""Two checks of lab 2.2. Each judges an answer by its properties, since many answers are right."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.random import Generator

from cutecamp.core.attempt import Attempt
from cutecamp.core.exercise import Check, Kind
from cutecamp.errors import Failure
from cutecamp.worker.references import in_worker
from cutecamp_tools import layouts
from cutecamp_tools.figures.day1 import ownership_figures
from cutecamp_tools.figures.day2 import cp_async_figures
from cutecamp_tools.models import cp_async_loop, ownership

with in_worker():
    from cutecamp.exercises.day2.tiled_copy_and_tma import tasks
    from cutecamp.worker.tasks import functions

WARP = 32
LINE_BYTES = 128
MAX_DRAWN_CELLS = 2**13
MAX_STEPS = 1000
ITEMSIZES = {"Int8": 1, "Float16": 2, "Float32": 4}


class CopyProblem(NamedTuple):
    shape: tuple[int, int]
    stride: tuple[int, int]
    dtype: str
    threads: int


def copy_problems(rng: Generator) -> Iterator[CopyProblem]:
    yield CopyProblem((16, 32), (1024, 1), "Float16", 32)
    yield CopyProblem((16, 32), (1024, 1), "Float32", 64)
    yield CopyProblem((32, 16), (1, 1024), "Float16", 32)
    yield CopyProblem((16, 32), (1004, 1), "Float16", 32)
    yield CopyProblem((4, 64), (1001, 1), "Float32", 32)
    for _ in range(9):
        along, across = int(rng.choice([32, 64, 256])), int(rng.choice([128, 256]))
        step = (2 * int(rng.integers(128, 999)) + 1) << int(rng.integers(6))
        turn = int(rng.choice([1, -1]))
        (rows, columns), (down, right) = (across, along)[::turn], (step, 1)[::turn]
        dtype, threads = str(rng.choice(list(ITEMSIZES))), int(rng.choice([32, 128, 256]))
        yield CopyProblem((rows, columns), (down, right), dtype, threads)


@dataclass(frozen=True, kw_only=True)
class TiledCopyCheck(Check):
    """The answer's `make_copy` is traced in the real DSL, and its TV layout is read."""

    kind: ClassVar[Kind] = "correct"

    def run(self, attempt: Attempt) -> str:
        problems = list(copy_problems(attempt.rng))
        with attempt.session() as session:
            attempt.progress(f"tracing {len(problems)} tiles")
            for problem in problems:
                shape, stride, dtype, threads = problem
                call = f"In `make_copy({layouts.Layout(shape, stride)}, {dtype}, {threads})`:"
                try:
                    made = session.call(
                        tasks.tiled_copy,
                        tile=(shape, stride),
                        dtype=dtype,
                        threads=threads,
                    )
                except Failure as failure:
                    raise Failure(f"{call}\n{failure}") from None
                owned = ownership.Ownership(made["shape"], made["elements"])
                if fault := copy_fault(problem, owned, made["bits"] // 8):
                    drawable = np.prod(owned.shape) <= MAX_DRAWN_CELLS
                    picture = partial(ownership_figures.draw, {"one pass of your copy": owned})
                    raise Failure(f"{call}\n{fault}", picture if drawable else None)
        return f"All {len(problems)} copies are coalesced, with the widest vector that is safe."


def copy_fault(problem: CopyProblem, owned: ownership.Ownership, copy_bytes: int) -> str | None:
    itemsize, inner = ITEMSIZES[problem.dtype], problem.stride.index(1)
    line = ("column", "row")[inner]
    if len(owned.elements) != problem.threads:
        return f"The copy has {len(owned.elements)} threads, and the block has {problem.threads}."
    if any(np.mod(problem.shape, owned.shape)):
        return (
            f"One pass covers {owned.shape}, which does not divide the tile. It is the shape of "
            "the threads times the shape of the values, mode by mode."
        )
    if sorted(owned.elements.flat) != list(range(np.prod(owned.shape))):
        return "Some elements have two owners or none. Each layout must count from 0 without gaps."

    pitch = problem.stride[1 - inner] * itemsize
    widest = max(size for size in (1, 2, 4, 8, 16) if pitch % size == 0)
    if copy_bytes > widest:
        return (
            f"One instruction moves {copy_bytes} bytes. It can move 16 at most, and must start on "
            f"a multiple of its size: {line} 1 starts at byte {pitch:,}, which allows {widest}."
        )
    if copy_bytes < widest:
        return f"One instruction moves {copy_bytes} bytes, and could move {widest}."

    vector = widest // itemsize
    coordinates = np.unravel_index(owned.elements, owned.shape, order="F")
    along, across = coordinates[inner], coordinates[1 - inner]
    offsets = along + across * problem.stride[1 - inner]
    if offsets.shape[1] % vector or (np.diff(offsets.reshape(-1, vector)) != 1).any():
        return (
            f"An instruction's {vector} values must be adjacent in memory, and thread 0 has those "
            f"at offsets {offsets[0, :vector].tolist()}. Lay the values along mode {inner}."
        )

    piece = min(LINE_BYTES, problem.shape[inner] * itemsize)
    fewest = -(-WARP * widest // piece)
    pieces = (along * itemsize // piece + across * pitch)[:, ::vector]  # (thread, instruction)
    by_warp = pieces.T.reshape(-1, WARP)
    if (most := max(len(set(lanes)) for lanes in by_warp)) > fewest:
        return (
            f"Not coalesced: one instruction of a warp touches {most} different {piece}-byte "
            f"pieces of {line}s, where {fewest} would hold its data. Neighbouring threads must "
            f"take neighbouring vectors along mode {inner}."
        )
    return None


@dataclass(frozen=True, kw_only=True)
class ScheduleCheck(Check):
    """The answer's steps are run in `cutecamp_tools.models.cp_async_loop`."""

    kind: ClassVar[Kind] = "correct"

    def run(self, attempt: Attempt) -> str:
        problems = [(6, 3), (6, 2), (8, 4), (3, 3), (2, 4), (1, 2), (1, 5)]
        problems += [(int(attempt.rng.integers(9, 20)), count) for count in range(2, 8)]
        with attempt.session() as session:
            for k_tiles, count in problems:
                call = f"In `schedule({k_tiles}, {count})`:"
                try:
                    steps = session.call(
                        functions.call,
                        function="schedule",
                        arguments=(k_tiles, count),
                    )
                    _judge_schedule(steps, k_tiles, count)
                except Failure as failure:
                    raise Failure(f"{call}\n{failure}", failure.picture) from None
        return f"All {len(problems)} schedules are free of races and keep the ring full."


def _judge_schedule(steps: Any, k_tiles: int, count: int) -> None:
    if not isinstance(steps, list | tuple) or len(steps) > MAX_STEPS:
        raise Failure(f"Return a list of steps, {MAX_STEPS:,} at most.")
    try:
        trace = cp_async_loop.run(steps)
    except ValueError as error:
        raise Failure(str(error)) from None
    if fault := trace.race or _schedule_fault(trace, k_tiles, count):
        raise Failure(fault, partial(cp_async_figures.draw, steps))


def _schedule_fault(trace: cp_async_loop.Trace, k_tiles: int, count: int) -> str | None:
    if extra := [copy for copy in trace.copies if copy.stage >= count]:
        return f"Tile {extra[0].tile} goes to stage {extra[0].stage}, but there are only {count}."
    if trace.multiplied != list(range(k_tiles)):
        return (
            f"It multiplies tiles {trace.multiplied}, and should take 0 to {k_tiles - 1} in turn."
        )
    for k, in_flight in enumerate(trace.in_flight):
        if idle := [
            tile for tile in range(k + 1, min(k + count, k_tiles)) if tile not in in_flight
        ]:
            return (
                f"Safe, but slow: while tile {k} is multiplied, tile {idle[0]} should be in "
                "flight. Start its copy before this multiplication, and wait for it only after."
            )
    return None
