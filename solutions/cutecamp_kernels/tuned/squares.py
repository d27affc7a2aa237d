"""A large product for a chip at its power limit, where time follows energy more than cycles.

An idle SM then costs little, since the others get its power, and every read of device memory costs
something, however well it is hidden. So the tile is the widest, and each wave is a whole square of
the output, even if that leaves a few SMs out. Its blocks keep in step, and read each operand once.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from math import ceil

import cutlass
import cutlass.cute as cute
from cuda.bindings.driver import CUstream
from cutlass import Int32

from cutecamp_kernels.hopper import kernel, protocols
from cutecamp_kernels.hopper.config import GemmConfig
from cutecamp_kernels.hopper.epilogue import TmaStoreEpilogue
from cutecamp_kernels.hopper.mainloop import Mainloop
from cutecamp_kernels.hopper.scheduler import Block, Work
from cutecamp_kernels.occupancy import resident_blocks
from cutecamp_kernels.tuned import choice
from cutecamp_kernels.tuned.chain import Chain
from cutecamp_kernels.tuned.deferred import DeferredStore, Deferring
from cutecamp_kernels.tuned.menu import Kernel
from cutecamp_kernels.tuned.serpentine import Serpentine
from cutecamp_kernels.tuned.unsigned import UnsignedMainloop, UnsignedScheduler, divide

CONFIG = GemmConfig()
_WORTH = 0.02
"""The part more cycles that it may take than `linear`'s choice, and still finish first."""


@dataclass(frozen=True)
class SquareWaves(UnsignedScheduler):
    """Every other band runs from right to left, so that it begins with the last wave's B."""

    @classmethod
    def create(
        cls, config: GemmConfig, problem: tuple[Int32, Int32, Int32], sm_count: int
    ) -> "SquareWaves":
        """Launches whole columns of a band, unless that would take one wave more."""
        order = UnsignedScheduler.create(config, problem, sm_count)
        count, most = order.clusters_m * order.clusters_n, order.resident
        fewer = cute.math.max(most - most % config.group_m, Int32(1))
        free = cute.ceil_div(count, fewer) == cute.ceil_div(count, most)
        return replace(cls(**vars(order)), resident=Int32(cutlass.select_(free, fewer, most)))

    def _work_at(self, position: Int32, block: Block) -> Work:
        work, config = super()._work_at(position, block), self.config
        backwards = divide(work.m, Int32(config.group_m * config.cluster_m))[0] & 1
        across = (self.clusters_n - 1) * config.cluster_n + 2 * block[1]
        return work._replace(n=work.n + backwards * (across - 2 * work.n))


@lru_cache(maxsize=1024)
def pays(m: int, n: int, k: int, sms: int, modes: tuple[int, int]) -> bool:
    """For a product among others like it, as in training. One alone may find the chip cool."""
    ours = Kernel("deferred", CONFIG)
    band = CONFIG.group_m * CONFIG.cluster_m
    tiles, whole = choice.tiles(ours, m, n), max(sms - sms % band, 1)
    if ceil(m / CONFIG.tile_m) % band or ceil(tiles / whole) > ceil(tiles / sms):
        return False
    best = choice.cycles(choice.choose(m, n, k, sms, modes=modes)[0], m, n, k, sms)
    return best > choice.HOT and choice.cycles(ours, m, n, k, sms) < (1 + _WORTH) * best


def launch(mD: cute.Tensor, pairs: list[tuple[cute.Tensor, cute.Tensor]], stream: CUstream) -> None:
    """The sum of A·Bᵀ over the pairs, (M, K) and (N, K), which must all be laid out alike."""
    first, *others = (Mainloop.create(CONFIG, *pair) for pair in pairs)
    k_blocks = tuple(Int32(cute.ceil_div(mA.shape[1], CONFIG.tile_k)) for mA, _ in pairs)
    chain: protocols.Mainloop = Chain(first, tuple(others), k_blocks) if others else first
    m, n = mD.shape
    scheduler, loads = ordered(chain, (m, n, sum(k_blocks) * CONFIG.tile_k))
    epilogue = DeferredStore(TmaStoreEpilogue.create(CONFIG, mD, first.tiled_mma))
    kernel.launch(scheduler, loads, epilogue, stream, Deferring(), early=True)


def ordered(
    mainloop: protocols.Mainloop, problem: tuple[Int32, Int32, Int32]
) -> tuple[SquareWaves, Serpentine]:
    """The order of the tiles, and a mainloop that takes K in the order that suits it."""
    config = mainloop.config
    scheduler = SquareWaves.create(config, problem, resident_blocks(config.cluster_size))
    return scheduler, Serpentine(UnsignedMainloop(mainloop), scheduler.resident)
