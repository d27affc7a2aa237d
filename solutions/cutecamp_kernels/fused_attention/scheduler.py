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
    unseen: Int32
    """1 if the cluster also loads the next block, which only the partner's queries see; else 0."""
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
    clusters_m: Int32
    key_blocks: Int32
    resident: Int32
    """Clusters launched."""

    @classmethod
    def create(
        cls, config: AttentionConfig, problem: tuple[Int32, Int32, Int32, Int32], sm_count: int
    ) -> "TileScheduler":
        """`problem` is (batch, heads, queries, keys)."""
        batch, heads, queries, keys = map(Int32, problem)
        clusters_m = Int32(cute.ceil_div(queries, config.tile_m * config.cluster))
        key_blocks = Int32(cute.ceil_div(keys, config.tile_n))
        resident = _smaller(batch * heads * clusters_m, max(sm_count // config.cluster, 1))
        if not config.persistent:
            resident = batch * heads * clusters_m
        return cls(config, heads, batch * heads, clusters_m, key_blocks, resident)

    def grid(self) -> tuple[Int32, int, int]:
        return self.resident * self.config.cluster, 1, 1

    def first_tile(self, block: Int32) -> Tile:
        return self._tile_at(Int32(0), block)

    def next_tile(self, tile: Tile, block: Int32) -> Tile:
        return self._tile_at(tile.wave + 1, block)

    def _tile_at(self, wave: Int32, block: Int32) -> Tile:
        config = self.config
        count = self.all_heads * self.clusters_m
        position = wave * self.resident + _mirror(block // config.cluster, self.resident, wave)
        # Past the end, locate the last tile instead, so that no group has zero heads to divide by.
        index = _smaller(position, count - 1)
        if config.causal:
            row, head = self._by_length(index)
        else:
            row, head = index % self.clusters_m, index // self.clusters_m
        # A block whose queries lie past the end still takes them: its partner needs its loads.
        m = row * config.cluster + block % config.cluster
        blocks = self._blocks(m)
        unseen = self._blocks((row + 1) * config.cluster - 1) - blocks
        valid = Boolean(position < count)
        return Tile(valid, m, head % self.heads, head // self.heads, blocks, unseen, wave)

    def _blocks(self, m: Int32) -> Int32:
        if not self.config.causal:
            return self.key_blocks
        return _smaller(m * self.config.tile_m // self.config.tile_n + 1, self.key_blocks)

    def _by_length(self, index: Int32) -> tuple[Int32, Int32]:
        # Two waves to a group. With one, the sorting and the dealing would turn together, and the
        # same blocks would draw the long tiles every time.
        resident = self.resident if self.config.persistent else 132 // self.config.cluster
        size = Int32(
            cute.math.max(
                (self.config.group_waves * resident + self.clusters_m // 2) // self.clusters_m, 1
            )
        )
        group, within = index // (size * self.clusters_m), index % (size * self.clusters_m)
        heads = _smaller(self.all_heads - group * size, size)
        groups_left = (self.all_heads + size - 1) // size - group
        if not self.config.persistent:
            groups_left = Int32(1)
        return _mirror(within // heads, self.clusters_m, groups_left), group * size + within % heads


def _mirror(index: Int32, count: Int32, when_odd: Int32) -> Int32:
    return index + when_odd % 2 * (count - 1 - 2 * index)


def _smaller(a: Int32, b: Int32 | int) -> Int32:
    return Int32(cute.math.min(Int32(a), Int32(b)))
