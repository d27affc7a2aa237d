"""The kernels that `linear` can choose from."""

from dataclasses import dataclass
from typing import Literal

from cutecamp_kernels.hopper.config import WGMMA_M, GemmConfig
from cutecamp_kernels.hopper.whole_tile import PingPongConfig

Design = Literal["cooperative", "ping-pong", "stream-k", "split-k"]

_SHARED_MEMORY = 227 * 1024
_BARRIER_ROOM = 256
_MAX_STAGES = 12


@dataclass(frozen=True, eq=False)
class Kernel:
    design: Design
    config: GemmConfig

    def __str__(self) -> str:
        c = self.config
        return f"{self.design} {c.tile_m}×{c.tile_n}, cluster {c.cluster_m}×{c.cluster_n}"


def kernel(
    design: Design, tile: tuple[int, int], cluster: tuple[int, int] = (1, 1), group_m: int = 4
) -> Kernel:
    """Gives the ring all the shared memory that the epilogue leaves."""
    (tile_m, tile_n), tile_k = tile, GemmConfig.tile_k
    store_n, buffers = (64 if tile_n % 128 == 0 else 32), 2
    if design == "ping-pong" and tile_n % 128:  # Its consumers share buffers, so it can have more.
        store_n = 32 if tile_n % 64 else 64
        buffers = tile_n // store_n
    store_rows = {"ping-pong": WGMMA_M, "split-k": 0}.get(design, tile_m)
    room = _SHARED_MEMORY - _BARRIER_ROOM - buffers * store_rows * store_n * 2
    stages = min(room // ((tile_m + tile_n) * tile_k * 2), _MAX_STAGES)
    kind = PingPongConfig if design == "ping-pong" else GemmConfig
    return Kernel(design, kind(*tile, tile_k, *cluster, stages, store_n, buffers, group_m))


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
