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

    def __str__(self) -> str:
        c = self.config
        return f"{self.design} {c.tile_m}×{c.tile_n}, cluster {c.cluster_m}×{c.cluster_n}"


def kernel(
    design: Design, tile: tuple[int, int], cluster: tuple[int, int] = (1, 1), group_m: int = 4
) -> Kernel:
    kind = PingPongConfig if design == "ping-pong" else GemmConfig
    buffers = 0 if design == "split-k" else AUTO  # Its partial sums leave from the registers.
    (x, y) = cluster
    config = kind(*tile, cluster_m=x, cluster_n=y, store_stages=buffers, group_m=group_m)
    return Kernel(design, config)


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
