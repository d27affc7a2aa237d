"""The check of a Stream-K partition, against one found by listing every K block."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np

from cutecamp.core.attempt import Attempt
from cutecamp.core.exercise import Check, Kind
from cutecamp.errors import Failure
from cutecamp.worker.references import in_worker
from cutecamp.worker.session import Session
from cutecamp_tools.models import k_partitions
from cutecamp_tools.models.k_partitions import Piece, Schedule

with in_worker():
    from cutecamp.exercises.day6 import scheduler_tasks

_DRAWN_UP_TO = 8
"""Workers."""

Ask = Callable[[str, list[tuple[int, ...]]], list[list[int]]]


class Sizes(NamedTuple):
    tiles: int
    k_blocks: int
    workers: int
    streamed: int


@dataclass(frozen=True, kw_only=True)
class PartitionCheck(Check):
    kind: ClassVar[Kind] = "correct"

    def run(self, attempt: Attempt) -> str:
        problems = list(_problems(attempt.rng))
        with attempt.session() as session:
            attempt.progress(f"trying {len(problems)} partitions")
            for part, sizes in itertools.product((_starts, _owners, _pieces), problems):
                try:
                    part(partial(_ask, session, sizes), sizes)
                except Failure as failure:
                    written = repr(sizes).replace("Sizes", "Partition")
                    raise Failure(f"In `{written}`:\n{failure}", failure.picture) from None
        return f"In all {len(problems)} partitions, every K block of every tile is summed once."


def _problems(rng: np.random.Generator) -> Iterator[Sizes]:
    for sizes in ((4, 4, 2, 4), (3, 4, 2, 3), (5, 6, 4, 5), (1, 7, 3, 1), (9, 6, 4, 5)):
        yield Sizes(*sizes)
    yield from (Sizes(7, 3, 3, 0), Sizes(2, 2, 4, 2), Sizes(72, 256, 66, 72))
    for _ in range(40):
        tiles, k_blocks = rng.integers(1, (300, 40)).tolist()
        streamed = int(rng.integers(1, tiles + 1))
        workers = int(rng.integers(1, min(streamed * k_blocks, 132) + 1))
        yield Sizes(tiles, k_blocks, workers, streamed)


def _ask(session: Session, sizes: Sizes, method: str, calls: list[tuple[int, ...]]) -> Any:
    return session.call(scheduler_tasks.partition, method=method, sizes=sizes, calls=calls)


def _lengths(sizes: Sizes) -> list[int]:
    return k_partitions.loads(k_partitions.stream_k(sizes.streamed, sizes.k_blocks, sizes.workers))


def _starts(ask: Ask, sizes: Sizes) -> None:
    wanted = [0, *itertools.accumulate(_lengths(sizes))]
    for worker, (got, *_) in enumerate(ask("start", [(w,) for w in range(len(wanted))])):
        if got != wanted[worker]:
            raise Failure(
                f"`start({worker})` gave {got}, and should give {wanted[worker]}. The streamed "
                f"tiles have {wanted[-1]} iterations. The first {wanted[-1] % sizes.workers} "
                "ranges take one of the leftover iterations each."
            )


def _owners(ask: Ask, sizes: Sizes) -> None:
    if not (wanted := np.repeat(np.arange(sizes.workers), _lengths(sizes)).tolist()):
        return
    for iteration, (got, *_) in enumerate(ask("owner", [(i,) for i in range(len(wanted))])):
        if got != wanted[iteration]:
            raise Failure(
                f"`owner({iteration})` gave {got}, and should give {wanted[iteration]}. Ranges "
                "come in two lengths, so there are two cases: among the longer, or past them."
            )


def _pieces(ask: Ask, sizes: Sizes) -> None:
    wanted = k_partitions.stream_k(*sizes)
    numbers = max(map(len, wanted)) + 2
    rows = ask("piece", list(itertools.product(range(sizes.workers), range(numbers))))
    got = [
        [Piece(*row[1:]) for row in itertools.takewhile(lambda row: row[0], rows[i : i + numbers])]
        for i in range(0, len(rows), numbers)
    ]
    for worker, (yours, right) in enumerate(zip(got, wanted, strict=True)):
        if yours != right:
            drawable = sizes.workers <= _DRAWN_UP_TO and min(k_partitions.loads(got)) > 0
            raise Failure(
                f"Worker {worker} gets (tile, k_begin, k_end) = {list(map(tuple, yours))[:6]}, "
                f"and should get {list(map(tuple, right))[:6]}.\n{_diagnosis(got, sizes)}",
                partial(_draw, got, wanted) if drawable else None,
            )


def _diagnosis(schedule: Schedule, sizes: Sizes) -> str:
    seen: Counter[tuple[int, int]] = Counter()
    for tile, k_begin, k_end in itertools.chain(*schedule):
        if not 0 <= tile < sizes.tiles:
            return f"There is no tile {tile}: `valid` must be false by then."
        if k_begin >= k_end:
            return "A piece is empty. A range that ends on a tile's edge does not touch the next."
        if k_begin < 0 or k_end > sizes.k_blocks:
            return (
                "A piece reaches outside its tile. Count K blocks from the tile's start, and clip."
            )
        seen.update((tile, k) for k in range(k_begin, k_end))
    for tile, k in np.ndindex(sizes.tiles, sizes.k_blocks):
        if (count := seen[tile, k]) != 1:
            return f"K block {k} of tile {tile} is summed {count} times."
    return (
        "Every K block is summed once, but in another order. A worker takes its range from the "
        "last tile back to the first, and then whole tiles from `streamed + worker` on."
    )


def _draw(got: Schedule, wanted: Schedule) -> Any:
    from cutecamp_tools.figures.day6.stream_k_figures import timelines

    return timelines({"yours": got, "wanted": wanted})
