"""The compile-time choices that the parts of an `mma.sync` GEMM must agree on."""

from dataclasses import dataclass

import cutlass.cute as cute

WARP = 32
VECTOR = 8
"""16-bit elements in 16 bytes: one thread's widest copy, and one row of an `ldmatrix`."""


@dataclass(frozen=True)
class GemmConfig:
    """A block's tile, how its warps share it, and its buffers. The operands are 16-bit."""

    tile_m: int = 128
    tile_n: int = 128
    tile_k: int = 64
    warps_m: int = 2
    warps_n: int = 2
    stages: int = 1
    """Shared-memory buffers for A and B."""
    swizzle: bool = True
    """Off only to measure what bank conflicts cost."""

    def __post_init__(self) -> None:
        if min(self.tile_m, self.tile_n, self.warps_m, self.warps_n, self.stages) < 1:
            raise ValueError("tile sizes, warp counts and stages must be positive")
        if self.tile_k not in (32, 64):
            raise ValueError(f"tile_k must be 32 or 64, not {self.tile_k}")
        rows_per_copy = self.threads * VECTOR // self.tile_k
        for name, size, warps in (
            ("tile_m", self.tile_m, self.warps_m),
            ("tile_n", self.tile_n, self.warps_n),
        ):
            if size % (16 * warps):
                raise ValueError(f"{name} must be a multiple of 16 for each of its {warps} warps")
            if size % rows_per_copy:
                raise ValueError(f"{name} must be a multiple of the {rows_per_copy} rows of a copy")

    def check(self, tiled_mma: cute.TiledMma) -> None:
        """Refuse a TiledMMA that would compile, but not suit this block or `ldmatrix.x4`."""
        if tiled_mma.size != self.threads:
            raise ValueError(
                f"the TiledMMA has {tiled_mma.size} threads, and the block has {self.threads}"
            )
        if (values := cute.size(tiled_mma.tv_layout_B_tiled, mode=[1])) % VECTOR:
            raise ValueError(
                f"the TiledMMA's tile is too narrow: it gives a thread {values} values of B, and "
                f"an ldmatrix.x4 loads {VECTOR}. Widen it with permutation_mnk"
            )

    @property
    def threads(self) -> int:
        return self.warps_m * self.warps_n * WARP

    @property
    def shared_bytes(self) -> int:
        return 2 * self.stages * (self.tile_m + self.tile_n) * self.tile_k
