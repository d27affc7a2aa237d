"""The kernels that `linear` can choose from."""

from dataclasses import dataclass
from typing import Literal

from cutecamp_kernels.hopper.config import AUTO, GemmConfig
from cutecamp_kernels.hopper.whole_tile import PingPongConfig

Design = Literal["cooperative", "ping-pong", "stream-k", "split-k"]


@dataclass(frozen=True, eq=False)
class Kernel:
    design: Design
    config: GemmConfig
    swapped: bool = False
    """It computes Dᵀ = B·Aᵀ, so that D's rows lie along WGMMA's N: any multiple of 8, not of 64."""

    def __str__(self) -> str:
        c = self.config
        name = f"{self.design} {c.tile_m}×{c.tile_n}, cluster {c.cluster_m}×{c.cluster_n}"
        return name + ", swapped" * self.swapped

    def suits(self, modes: tuple[int, int]) -> bool:
        """An operand whose contiguous mode is 0 loads quickly only in runs of 64 rows."""
        sides = self.config.tile[1::-1] if self.swapped else self.config.tile[:2]
        return all(mode == 1 or side % 64 == 0 for mode, side in zip(modes, sides, strict=True))


def kernel(
    design: Design,
    tile: tuple[int, ...],
    cluster: tuple[int, int] = (1, 1),
    group_m: int = 4,
    swapped: bool = False,
    stages: int = AUTO,
) -> Kernel:
    """`tile` is (M, N), or (M, N, K)."""
    kind = PingPongConfig if design == "ping-pong" else GemmConfig
    tile_m, tile_n, tile_k = (*tile, GemmConfig.tile_k)[:3]
    store_n, buffers = (16, tile_n // 16) if tile_n % 32 else (AUTO, AUTO)
    if design == "split-k":  # Its partial sums leave from the registers.
        store_n, buffers = AUTO, 0
    config = kind(
        tile_m, tile_n, tile_k, *cluster, stages, store_n, buffers, group_m=group_m, operand_bits=16
    )
    return Kernel(design, config, swapped)


MENU = (
    # Large problems. Tiles of several shapes make it likelier that one fills its last wave.
    kernel("cooperative", (128, 256), (2, 1)),
    kernel("cooperative", (192, 192), (2, 1)),
    kernel("ping-pong", (128, 192), (2, 1)),
    kernel("ping-pong", (192, 128), (1, 2), group_m=8),
    kernel("ping-pong", (128, 160), (2, 1)),
    kernel("ping-pong", (128, 128), (2, 1)),
    kernel("stream-k", (128, 256), (2, 1), group_m=8),
    # Small outputs. Here a cluster costs more in waiting than it saves in loads.
    kernel("cooperative", (128, 64)),
    kernel("cooperative", (64, 128)),
    kernel("cooperative", (64, 64)),
    # Small outputs with a long K.
    kernel("split-k", (128, 128), (2, 1)),
    kernel("split-k", (64, 128)),
    kernel("split-k", (64, 64)),
)
