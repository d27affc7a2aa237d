"""Which block takes which queries, and in what order."""

from dataclasses import dataclass
from typing import NamedTuple

import cutlass.cute as cute
from cutlass import Boolean, Constexpr, Int32

from cutecamp_kernels.fused_attention.config import AttentionConfig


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


@dataclass(frozen=True)
class TileScheduler:
    """Launches one block per SM and deals the tiles out, a few heads at a time to stay in L2.

    Causal tiles differ in length. Each group of heads is sorted by length, up and down in turn
    and ending on the shortest, and the waves are dealt left to right and right to left in turn.
    A block that drew a long tile in one wave then draws a short one in the next.

    Nothing here reads the hardware: callers pass their block index, so it also runs on a CPU.
    """

    config: Constexpr[AttentionConfig]
    heads: Int32
    all_heads: Int32
    """Over the whole batch."""
    tiles_m: Int32
    key_blocks: Int32
    resident: Int32
    """Thread blocks launched."""

    @classmethod
    def create(
        cls, config: AttentionConfig, problem: tuple[Int32, Int32, Int32, Int32], sm_count: int
    ) -> "TileScheduler":
        """`problem` is (batch, heads, queries, keys)."""
        batch, heads, queries, keys = map(Int32, problem)
        tiles_m = Int32(cute.ceil_div(queries, config.tile_m))
        key_blocks = Int32(cute.ceil_div(keys, config.tile_n))
        resident = _smaller(batch * heads * tiles_m, sm_count)
        return cls(config, heads, batch * heads, tiles_m, key_blocks, resident)

    def grid(self) -> tuple[Int32, int, int]:
        return self.resident, 1, 1

    def first_tile(self, block: Int32) -> Tile:
        return self._tile_at(Int32(0), block)

    def next_tile(self, tile: Tile, block: Int32) -> Tile:
        return self._tile_at(tile.wave + 1, block)

    def _tile_at(self, wave: Int32, block: Int32) -> Tile:
        config = self.config
        count = self.all_heads * self.tiles_m
        position = wave * self.resident + _mirror(block, self.resident, wave)
        # Past the end, locate the last tile instead, so that no group has zero heads to divide by.
        index = _smaller(position, count - 1)
        if config.causal:
            m, head = self._by_length(index)
            blocks = _smaller(m * config.tile_m // config.tile_n + 1, self.key_blocks)
        else:
            m, head = index % self.tiles_m, index // self.tiles_m
            blocks = self.key_blocks
        valid = Boolean(position < count)
        return Tile(valid, m, head % self.heads, head // self.heads, blocks, wave)

    def _by_length(self, index: Int32) -> tuple[Int32, Int32]:
        # A group has heads for about two waves. With one wave, the sorting and the dealing would
        # turn together, and the same blocks would draw the long tiles every time.
        size = Int32(cute.math.max((2 * self.resident + self.tiles_m // 2) // self.tiles_m, 1))
        group, within = index // (size * self.tiles_m), index % (size * self.tiles_m)
        heads = _smaller(self.all_heads - group * size, size)
        groups_left = (self.all_heads + size - 1) // size - group
        return _mirror(within // heads, self.tiles_m, groups_left), group * size + within % heads


def _mirror(index: Int32, count: Int32, when_odd: Int32) -> Int32:
    return index + when_odd % 2 * (count - 1 - 2 * index)


def _smaller(a: Int32, b: Int32 | int) -> Int32:
    return Int32(cute.math.min(Int32(a), Int32(b)))
