"""Ways to share tiles among workers, found by listing every K block. Time is in K blocks."""

import itertools
from typing import NamedTuple

import numpy as np


class Piece(NamedTuple):
    tile: int
    k_begin: int
    k_end: int


Schedule = list[list[Piece]]
"""Each worker's pieces, in the order that it takes them."""


def whole_tiles(tiles: int, k_blocks: int, workers: int) -> Schedule:
    return split_k(tiles, k_blocks, workers, 1)


def split_k(tiles: int, k_blocks: int, workers: int, splits: int) -> Schedule:
    """Every tile is cut into `splits` pieces, and the pieces are dealt out."""
    cuts = [k_blocks * i // splits for i in range(splits + 1)]
    pieces = [Piece(tile, *cut) for tile in range(tiles) for cut in itertools.pairwise(cuts)]
    return [pieces[worker::workers] for worker in range(workers)]


def stream_k(
    tiles: int, k_blocks: int, workers: int, streamed: int | None = None, backwards: bool = True
) -> Schedule:
    """The first `streamed` tiles, by default all, are shared out. The rest are dealt out whole."""
    streamed = tiles if streamed is None else streamed
    if not 0 <= streamed <= tiles:
        raise ValueError(f"streamed must be between 0 and {tiles}, not {streamed}")
    schedule = []
    for worker, share in enumerate(np.array_split(np.arange(streamed * k_blocks), workers)):
        pieces = []
        for tile, run in itertools.groupby(share.tolist(), lambda i: i // k_blocks):
            ks = [i % k_blocks for i in run]
            pieces.append(Piece(tile, ks[0], ks[-1] + 1))
        whole = [Piece(tile, 0, k_blocks) for tile in range(streamed + worker, tiles, workers)]
        schedule.append(pieces[:: -1 if backwards else 1] + whole)
    return schedule


def loads(schedule: Schedule) -> list[int]:
    """The K blocks that each worker sums."""
    return [sum(piece.k_end - piece.k_begin for piece in pieces) for pieces in schedule]


def peers(schedule: Schedule) -> dict[int, list[int]]:
    """For each tile that is split, the worker of each of its pieces."""
    found: dict[int, list[int]] = {}
    for worker, pieces in enumerate(schedule):
        for piece in pieces:
            found.setdefault(piece.tile, []).append(worker)
    return {tile: workers for tile, workers in sorted(found.items()) if len(workers) > 1}
