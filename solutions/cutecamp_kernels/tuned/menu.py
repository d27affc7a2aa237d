"""The kernels that `linear` can choose from."""

from dataclasses import dataclass
from typing import Literal

from cutecamp_kernels.hopper.config import AUTO, GemmConfig
from cutecamp_kernels.hopper.whole_tile import PingPongConfig
from cutecamp_kernels.tuned.tall import TallConfig

Design = Literal[
    "cooperative", "ping-pong", "deferred", "tall", "stream-k", "split-k", "cluster-sum"
]
_BAND = 2048
"""Rows in a band of tiles, which makes a wave of large ones about square."""


@dataclass(frozen=True, eq=False)
class Kernel:
    design: Design
    config: GemmConfig
    swapped: bool = False
    """It computes Dᵀ = B·Aᵀ, so that D's rows lie along WGMMA's N: any multiple of 8, not of 64."""

    def __str__(self) -> str:
        c = self.config
        cluster = f", cluster {c.cluster_m}×{c.cluster_n}" * (c.cluster_size > 1)
        return f"{self.design} {c.tile_m}×{c.tile_n}{cluster}" + ", swapped" * self.swapped

    def suits(self, modes: tuple[int, int]) -> bool:
        """An operand whose contiguous mode is 0 loads quickly only in runs of 64 rows.

        Clusters of four have been timed on K-major operands alone.
        """
        if self.config.cluster_size > 2:
            return modes == (1, 1)
        sides = self.config.tile[1::-1] if self.swapped else self.config.tile[:2]
        return all(mode == 1 or side % 64 == 0 for mode, side in zip(modes, sides, strict=True))


def kernel(
    design: Design,
    tile: tuple[int, ...],
    cluster: tuple[int, int] = (1, 1),
    swapped: bool = False,
    stages: int = AUTO,
    store: tuple[int, int] | None = None,
) -> Kernel:
    """`tile` is (M, N), or (M, N, K). `store` is a buffer's columns, and the number of buffers."""
    kind = {"ping-pong": PingPongConfig, "tall": TallConfig}.get(design, GemmConfig)
    tile_m, tile_n, tile_k = (*tile, GemmConfig.tile_k)[:3]
    store_n, buffers = (16, tile_n // 16) if tile_n % 32 else (AUTO, AUTO)
    store_n, buffers = store or (store_n, buffers)
    if design in ("split-k", "cluster-sum"):  # Their sums leave without TMA.
        store_n, buffers = AUTO, 0
    group_m = _BAND // (max(tile_m, 128) * cluster[0])
    config = kind(tile_m, tile_n, tile_k, *cluster, stages, store_n, buffers, group_m, 16)
    return Kernel(design, config, swapped)


MENU = (
    # Large problems. Tiles of several shapes make it likelier that one fills its last wave.
    *(kernel("cooperative", (128, n), (2, 1)) for n in (256, 208, 176, 160, 144)),
    kernel("cooperative", (128, 240), (2, 1), swapped=True, store=(80, 1)),
    *(kernel("cooperative", (128, n), (2, 1), swapped=True) for n in (208, 176, 96)),
    kernel("cooperative", (192, 192), (2, 1)),
    kernel("tall", (256, 128), (2, 1)),
    kernel("tall", (256, 160), (1, 2), swapped=True),
    kernel("tall", (256, 144), (2, 1), swapped=True, store=(48, 1)),
    *(kernel("deferred", (128, n), (2, 1)) for n in (256, 224)),
    kernel("deferred", (128, 224), (2, 1), swapped=True),
    kernel("stream-k", (128, 256), (2, 1)),
    kernel("ping-pong", (192, 128), (1, 2)),
    kernel("ping-pong", (192, 96), (1, 2), swapped=True),
    *(kernel("ping-pong", (128, n), (1, 2)) for n in (192, 160, 128)),
    *(kernel("ping-pong", (128, n), (1, 2), swapped=True) for n in (176, 160, 144, 112)),
    # A few hundred rows. Most of these clusters share the weight, which comes from device memory.
    *(kernel("cooperative", (192, n), (1, 2), swapped=True) for n in (160, 144, 112, 80)),
    *(kernel("cooperative", (128, n), (1, 2), swapped=True) for n in (144, 128, 112, 96, 64)),
    kernel("cooperative", (128, 80), (1, 2), swapped=True, store=(80, 1)),
    kernel("cooperative", (64, 160), (2, 1)),
    # One wave that waits for L2. Clusters of four ask it for less, but leave some SMs over.
    *(kernel("cooperative", (128, n), (1, 4)) for n in (128, 112, 80, 64)),
    *(kernel("cooperative", (128, n), (1, 4), swapped=True) for n in (96, 80, 64, 48)),
    # Small outputs. K blocks of 128 halve the waits on barriers.
    *(kernel("cooperative", (64, n, 128), (1, 4)) for n in (96, 64, 48)),
    kernel("cooperative", (64, 48, 128), (1, 4), swapped=True),
    *(kernel("cooperative", (64, n, 128), (1, 2), swapped=True) for n in (80, 64, 16)),
    *(kernel("cooperative", (64, 64, 128), cluster) for cluster in ((1, 2), (2, 1))),
    kernel("cooperative", (64, 48, 128), swapped=True),
    # With half of an SM's shared memory, so that the next launch can get ready beside it.
    kernel("cooperative", (64, 16, 128), swapped=True, stages=5),
    # Fewer tiles than half of the SMs.
    *(kernel("cluster-sum", (64, n, 128), swapped=True) for n in (128, 64, 40, 24, 8)),
    kernel("cluster-sum", (128, 192), swapped=True),
    # A K so long that it pays to multicast as well, or to cut more slices than a cluster has.
    kernel("split-k", (128, 128), (2, 1)),
    *(kernel("split-k", (128, 160), cluster, swapped=True) for cluster in ((1, 2), (2, 1))),
    *(kernel("split-k", (128, n), (1, 4), swapped=True) for n in (96, 64)),
    kernel("split-k", (128, 96), (1, 2), swapped=True),
    kernel("split-k", (64, 64, 128), (2, 1)),
    *(kernel("split-k", (64, n, 128), swapped=True) for n in (32, 8)),
)
