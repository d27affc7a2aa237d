"""The compile-time choices that the parts of the attention kernel must agree on."""

from dataclasses import dataclass

from cutecamp_kernels.fused_attention.visibility import Causal
from cutecamp_kernels.hopper.config import WARPGROUP, WGMMA_M

HEAD_SIZES = (64, 128)


@dataclass(frozen=True)
class AttentionConfig:
    """A block takes `tile_m` queries of one head, and meets that head's keys `tile_n` at a time."""

    head_size: int = 128
    causal: Causal = False
    tile_m: int = 128
    tile_n: int = 128
    stages: int = 2
    """Shared-memory buffers for K, and as many for V."""
    ping_pong: bool = True
    """The consumers take turns to issue their WGMMAs."""
    overlap: bool = True
    """A consumer works on one block's softmax while the block before is multiplied by V."""
    lazy_rescale: bool = True
    """A row keeps its old maximum until that is far too small, so O is seldom rescaled."""
    q_in_registers: bool = True
    """Q is read from shared memory once for each tile, instead of by every WGMMA."""
    scale: float | None = None
    """What the scores are multiplied by. It is positive, and None means 1 / √head size."""
    ragged: bool = False
    """Blocks of keys are counted back from the last one that a tile sees, and not on from key 0.

    Then nothing past it is loaded, and the diagonal lies in the leading block wherever it falls.
    But the final block may reach back before key 0, and needs `Consumer.mask_front`.
    """
    optimistic: bool = False
    """The loop is `attend_optimistically`. Only that one can mask a causal tile of 192 queries."""
    early: bool = False
    """The kernel may start, and set up its barriers, while the one before it ends."""
    cache_hints: bool = False
    """L2 is told to give up first what is read only once."""
    one_store: bool = False
    """A 16-bit output leaves in one piece, and not 64 columns at a time."""

    def __post_init__(self) -> None:
        if self.head_size not in HEAD_SIZES:
            raise ValueError(f"the head size must be 64 or 128, not {self.head_size}")
        if self.consumers not in (1, 2, 3) or (self.ping_pong and self.consumers == 1):
            raise ValueError("tile_m must be 128 or 192, or 64 without ping-pong")
        if self.consumers == 3 and (self.head_size, self.tile_n) != (64, 128):
            raise ValueError("with three consumers, the head size must be 64 and tile_n 128")
        if self.causal and self.tile_n % self.tile_m and not self.masks_second:
            raise ValueError("a causal tile must meet the diagonal in one block of keys")
        if self.causal == "lower_right" and not self.ragged:
            raise ValueError("for the lower-right mask the blocks must be ragged")
        if self.stages < 1 or self.tile_n not in range(16, 257, 16):
            raise ValueError("stages must be at least 1, and tile_n a multiple of 16 up to 256")

    @property
    def consumers(self) -> int:
        """Warpgroups that multiply, 64 queries each. One more, the producer, loads."""
        return self.tile_m // WGMMA_M

    @property
    def masks_second(self) -> bool:
        """The diagonal of a tile of 192 queries crosses two blocks, and the loop masks both."""
        return bool(self.causal) and self.optimistic and self.consumers == 3

    @property
    def registers(self) -> tuple[int, int]:
        """Of a producer's thread, and of a consumer's."""
        return (32, 160) if self.consumers == 3 else (24, 240)

    @property
    def q_stages(self) -> int:
        """Queries that stay in shared memory hold their buffer, so have a second if it fits."""
        return 1 if self.q_in_registers or self.head_size > 64 else 2

    @property
    def threads(self) -> int:
        return (1 + self.consumers) * WARPGROUP
