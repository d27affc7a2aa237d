"""Stream-K's partition: which worker sums which K blocks of which tile."""

from dataclasses import dataclass
from typing import NamedTuple

import cutlass
import cutlass.cute as cute
from cutlass import Boolean, Int32


class Piece(NamedTuple):
    """K blocks `k_begin` up to, but not including, `k_end` of one tile."""

    valid: Boolean
    tile: Int32
    k_begin: Int32
    k_end: Int32


@dataclass(frozen=True)
class Partition:
    """The first `streamed` tiles are shared out by K blocks. The others are dealt out whole.

    Lay the K blocks of the streamed tiles end to end: K block k of tile t is *iteration*
    t × k_blocks + k. Each worker's *range* is one run of iterations. Unless `streamed` is 0, there
    are at least as many iterations as workers.
    """

    tiles: Int32
    k_blocks: Int32
    workers: Int32
    streamed: Int32

    def start(self, worker: Int32) -> Int32:
        """The first iteration of a worker's range. For `workers`, the number of iterations."""
        # About 3 lines.
        ### BEGIN SOLUTION
        total = self.streamed * self.k_blocks
        short, longer = total // self.workers, total % self.workers
        return worker * short + cute.math.min(worker, longer)
        ### END SOLUTION

    def owner(self, iteration: Int32) -> Int32:
        """The worker whose range holds this iteration."""
        # Undo `start`, with no loop. About 5 lines.
        ### BEGIN SOLUTION
        total = self.streamed * self.k_blocks
        short, longer = total // self.workers, total % self.workers
        among_longer = iteration // (short + 1)
        among_shorter = (iteration - longer) // short
        return Int32(cutlass.select_(among_longer < longer, among_longer, among_shorter))
        ### END SOLUTION

    @cute.jit
    def piece(self, worker: Int32, number: Int32) -> Piece:
        """A worker's pieces, counted from 0: its range, last tile first, and then whole tiles."""
        # About 11 lines.
        ### BEGIN SOLUTION
        begin, end = self.start(worker), self.start(worker + 1)
        past = (end + self.k_blocks - 1) // self.k_blocks
        touched = past - begin // self.k_blocks
        tile = self.streamed + worker + (number - touched) * self.workers
        k_begin, k_end = Int32(0), self.k_blocks
        if number < touched:
            # Going backwards, every worker sets out from K block 0, so they share loads in L2.
            tile = past - 1 - number
            k_begin = cute.math.max(begin - tile * self.k_blocks, Int32(0))
            k_end = cute.math.min(end - tile * self.k_blocks, self.k_blocks)
        return Piece(tile < self.tiles, tile, k_begin, k_end)
        ### END SOLUTION
