"""Which block takes which queries, and in what order."""

from dataclasses import dataclass
from typing import NamedTuple

import cutlass
import cutlass.cute as cute
from cutlass import Boolean, Constexpr, Int32
from cutlass.cute import FastDivmodDivisorV2 as Divisor

from cutecamp_kernels.fused_attention.config import AttentionConfig
from cutecamp_kernels.fused_attention.visibility import Visibility


class Tile(NamedTuple):
    """`tile_m` queries of one head."""

    valid: Boolean
    m: Int32
    head: Int32
    batch: Int32
    blocks: Int32
    """Blocks of keys that some query of the tile sees. At least 1."""
    wave: Int32
    """Tiles that this thread block has taken before."""
    first_key: Int32
    """Where the first of the blocks begins."""
    length: Int32
    """Keys of this batch entry."""
    part: Int32
    """The head of the output. If the keys are split, a head has one for each split."""


@dataclass(frozen=True)
class TileScheduler:
    """Launches one block per SM and deals the tiles out, a few heads at a time to stay in L2.

    Causal tiles differ in length. Each group of heads is sorted by length, up and down in turn
    and ending on the shortest, and the waves are dealt left to right and right to left in turn.
    A block that drew a long tile in one wave then draws a short one in the next.

    Nothing here reads the hardware: callers pass their block index, so it also runs on a CPU.
    """

    config: Constexpr[AttentionConfig]
    visibility: Visibility
    parts: Divisor
    """Heads of the output."""
    splits: Int32
    all_heads: Int32
    """Of the output, over the whole batch."""
    tiles_m: Divisor
    resident: Int32
    """Thread blocks launched."""
    group_heads: Divisor
    last_heads: Divisor
    """Of the last group, which may have fewer."""
    zigzag: Int32
    """1 if every other wave is dealt right to left, and otherwise 0."""

    @classmethod
    def create(
        cls,
        config: AttentionConfig,
        problem: tuple[Int32, Int32, Int32, Int32],
        sm_count: int,
        mLengths: cute.Tensor | None = None,
        splits: Int32 | int = 1,
    ) -> "TileScheduler":
        """`problem` is (batch, heads, queries, keys)."""
        batch, heads, queries, keys = map(Int32, problem)
        tiles_m = Int32(cute.ceil_div(queries, config.tile_m))
        visibility, parts = Visibility(config.causal, queries, keys, mLengths), heads * splits
        resident = _smaller(batch * parts * tiles_m, sm_count)
        # A group has heads for about two waves. With one wave, the sorting and the dealing would
        # turn together, and the same blocks would draw the long tiles every time.
        size = _larger((2 * resident + tiles_m // 2) // _larger(tiles_m, 1), 1)
        # But if whole heads fill a wave, the sorting alone evens the work out, and L2 holds less.
        zigzag = _smaller(resident % _larger(tiles_m, 1), 1)
        size = _larger(zigzag * size, _larger(resident // _larger(tiles_m, 1), 1))
        return cls(
            config,
            visibility,
            _divisor(parts),
            Int32(splits),
            batch * parts,
            _divisor(tiles_m),
            resident,
            _divisor(size),
            _divisor((batch * parts - 1) % size + 1),
            zigzag,
        )

    def grid(self) -> tuple[Int32, int, int]:
        return self.resident, 1, 1

    def first_tile(self, block: Int32) -> Tile:
        return self._tile_at(Int32(0), block)

    def next_tile(self, tile: Tile, block: Int32) -> Tile:
        return self._tile_at(tile.wave + 1, block)

    def _tile_at(self, wave: Int32, block: Int32) -> Tile:
        config = self.config
        count = self.all_heads * self.tiles_m.divisor
        position = wave * self.resident + _mirror(block, self.resident, wave * self.zigzag)
        # Past the end, locate the last tile instead, so that no group has zero heads to divide by.
        index = _smaller(position, count - 1)
        if config.causal:
            m, head = self._by_length(index)
        else:
            head, m = divmod(index, self.tiles_m)
        batch, part = divmod(head, self.parts)
        length = self.visibility.length(batch)
        end = self.visibility.seen_by((m + 1) * config.tile_m - 1, length)
        head, first_key, blocks = part, Int32(0), Int32(cute.ceil_div(end, config.tile_n))
        if config.ragged:
            head, (first_key, blocks) = part // self.splits, self._split(end, part % self.splits)
        valid = Boolean(position < count)
        return Tile(valid, m, head, batch, blocks, wave, first_key, length, part)

    def _split(self, end: Int32, split: Int32) -> tuple[Int32, Int32]:
        """The first key and the blocks of one split. With no key left it has a block of padding."""
        tile_n = self.config.tile_n
        each = Int32(cute.ceil_div(end, self.splits * tile_n))
        end = _larger(end - split * each * tile_n, 0)
        blocks = _larger(_smaller(cute.ceil_div(end, tile_n), each), 1)
        return end - blocks * tile_n, blocks

    def _by_length(self, index: Int32) -> tuple[Int32, Int32]:
        size, tiles_m = self.group_heads.divisor, self.tiles_m.divisor
        group = index // self.tiles_m // self.group_heads
        groups_left = (self.all_heads - 1) // self.group_heads + 1 - group
        within = index - group * size * tiles_m
        last, other = divmod(within, self.last_heads), divmod(within, self.group_heads)
        rank, head = (
            Int32(cutlass.select_(groups_left == 1, *x)) for x in zip(last, other, strict=True)
        )
        return _mirror(rank, tiles_m, groups_left), group * size + head


def _divisor(value: Int32) -> Divisor:
    """Made on the host, so that the kernel divides by a multiplication and a shift. Never 0."""
    return Divisor(_larger(value, 1))


def _mirror(index: Int32, count: Int32, when_odd: Int32) -> Int32:
    return index + when_odd % 2 * (count - 1 - 2 * index)


def _larger(a: Int32, b: Int32 | int) -> Int32:
    return Int32(cute.math.max(Int32(a), Int32(b)))


def _smaller(a: Int32, b: Int32 | int) -> Int32:
    return Int32(cute.math.min(Int32(a), Int32(b)))
