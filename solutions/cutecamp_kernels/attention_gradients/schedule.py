"""Which keys a thread block owns, and which queries it meets."""

from dataclasses import dataclass
from typing import NamedTuple

import cutlass.cute as cute
from cutlass import Constexpr, Int32

from cutecamp_kernels.fused_attention.visibility import Visibility

KEYS = 128
"""Of one thread block: 64 for each of its two consumers."""
PIECE = 64
"""Each consumer works out a square of dQ this large at every step."""


@dataclass(frozen=True)
class BackwardConfig:
    head_size: int
    scale: float
    stages: int = 2

    @property
    def queries(self) -> int:
        """Of one step: as many as give each consumer one piece of dQ."""
        return 2 * PIECE * PIECE // self.head_size


class Work(NamedTuple):
    """`KEYS` keys of one head, and the queries of every head that shares them."""

    batch: Int32
    key_head: Int32
    first_key: Int32
    """Blocks are counted back from the last key, so the first may begin before key 0."""
    length: Int32
    """Keys of this batch entry."""
    blocks: Int32
    """Of each head's queries, the last so many blocks see one of these keys."""


Step = tuple[Int32, Int32]
"""A head of queries, and one of its blocks."""


@dataclass(frozen=True)
class Schedule:
    """One thread block for each block of keys. Under a causal mask the first keys are the most
    work, so a few heads at a time hand theirs out first keys first."""

    config: Constexpr[BackwardConfig]
    visibility: Visibility
    key_heads: Int32
    group: Int32
    """Heads of queries for each head of keys."""
    all_heads: Int32
    """Of keys, over the whole batch."""
    together: Int32
    first_block: Int32
    key_blocks: Int32
    """This launch takes so many blocks of each head's keys, from `first_block` on."""

    @property
    def query_blocks(self) -> Int32:
        return Int32(cute.ceil_div(self.visibility.queries, self.config.queries))

    def work(self, index: Int32) -> Work:
        head, block = self._owner(index)
        batch, key_head = _divide(head, self.key_heads)
        length = self.visibility.length(batch)
        first_key = (self.first_block + block) * KEYS - (-length & (KEYS - 1))
        first_query = self.visibility.first_query(first_key, length)
        blocks = self.query_blocks - first_query // self.config.queries
        blocks = Int32(cute.math.max(blocks, 0)) * Int32(first_key < length)
        return Work(batch, key_head, first_key, length, blocks)

    def first_step(self, work: Work) -> Step:
        """The last queries come first, since every block of keys needs those."""
        return work.key_head * self.group, self.query_blocks - 1

    def next_step(self, work: Work, head: Int32, block: Int32) -> Step:
        """One head's queries, and then the next head's."""
        done = Int32(block == self.query_blocks - work.blocks)
        return head + done, block - 1 + done * work.blocks

    def _owner(self, index: Int32) -> tuple[Int32, Int32]:
        """The head, over the whole batch, and which of this launch's blocks of its keys.

        The heads that are left over go first: at the end, their long blocks would run on alone.
        """
        missing = self.together - 1 - (self.all_heads - 1) % self.together
        section = (index // self.key_blocks + missing) // self.together
        first = Int32(cute.math.max(section * self.together - missing, 0))
        heads = (section + 1) * self.together - missing - first
        block, head = _divide(index - first * self.key_blocks, heads)
        return first + head, block


def _divide(a: Int32, b: Int32) -> tuple[Int32, Int32]:
    return a // b, a % b
