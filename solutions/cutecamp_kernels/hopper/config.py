"""The compile-time choices that the parts of a Hopper GEMM must agree on."""

from dataclasses import dataclass

WARP = 32
WARPGROUP = 128
WGMMA_M = 64
"""Rows of one WGMMA, and so of one consumer warpgroup's share of a tile."""
SWIZZLE_ALIGNMENT = 1024
"""The 128-byte swizzle repeats every eight rows, and a buffer must start where it does."""


@dataclass(frozen=True)
class GemmConfig:
    """Tile, cluster and buffer sizes. The defaults suit large 16-bit problems."""

    tile_m: int = 128
    tile_n: int = 256
    tile_k: int = 64
    cluster_m: int = 2
    cluster_n: int = 1
    stages: int = 4
    """Shared-memory buffers for A and B."""
    store_n: int = 64
    """Columns of the output that one TMA store carries."""
    store_stages: int = 2
    """Shared-memory buffers for the output, per consumer warpgroup."""
    group_m: int = 8
    """Rows of clusters that the scheduler sweeps together."""

    def __post_init__(self) -> None:
        if self.tile_m % WGMMA_M:
            raise ValueError(f"tile_m must be a multiple of {WGMMA_M}, not {self.tile_m}")
        if self.tile_n % (self.store_n * self.store_stages):
            raise ValueError("tile_n must be a multiple of store_n × store_stages")
        if self.stages < 2:
            raise ValueError("stages must be at least 2: a WGMMA in flight holds one")

    @property
    def tile(self) -> tuple[int, int, int]:
        return self.tile_m, self.tile_n, self.tile_k

    @property
    def cluster(self) -> tuple[int, int, int]:
        return self.cluster_m, self.cluster_n, 1

    @property
    def cluster_size(self) -> int:
        return self.cluster_m * self.cluster_n

    @property
    def consumers(self) -> int:
        """Warpgroups that multiply. One more, the producer, loads."""
        return self.tile_m // WGMMA_M

    @property
    def threads(self) -> int:
        return (1 + self.consumers) * WARPGROUP
