"""Which kernel suits a problem: estimate the cycles of each, and take the least.

The first constant is the hardware's. The others were fitted to timings on an H100.
"""

from functools import lru_cache
from math import ceil, inf

from cutecamp_kernels.hopper.stream_k_scheduler import FIX_UP_COST
from cutecamp_kernels.tuned.menu import MENU, Kernel

PRODUCTS = 2048
"""Multiply-adds that one SM makes in a cycle."""
LOADED = 128
"""Bytes from L2 that cost a block as much as one more cycle."""
STORED, STORED_ACTIVATED = 10, 4
"""Values that an epilogue finishes in a cycle, without an activation and with one."""
SECOND_LAUNCH, SUMMED = 2500, 160
"""Split-K's cycles for its second kernel, and the partial sums that it gets through in one more."""


def tiles(kernel: Kernel, m: int, n: int) -> int:
    """Counts the empty tiles that fill up a cluster."""
    c = kernel.config
    return ceil(m / (c.tile_m * c.cluster_m)) * ceil(n / (c.tile_n * c.cluster_n)) * c.cluster_size


def splits(kernel: Kernel, m: int, n: int, k: int, sms: int) -> int:
    """As many slices of K as fill one wave."""
    if kernel.design != "split-k":
        return 1
    return min(sms // tiles(kernel, m, n), ceil(k / kernel.config.tile_k))


def cycles(kernel: Kernel, m: int, n: int, k: int, sms: int, activated: bool = False) -> float:
    c, count = kernel.config, tiles(kernel, m, n)
    waves, k_blocks = ceil(count / sms), ceil(k / c.tile_k)
    loaded = (c.tile_m / c.cluster_n + c.tile_n / c.cluster_m) * c.tile_k * 2
    k_block = c.tile_m * c.tile_n * c.tile_k / PRODUCTS + loaded / LOADED
    epilogue = c.tile_m * c.tile_n / (STORED_ACTIVATED if activated else STORED)
    match kernel.design:
        case "cooperative":
            return waves * (k_blocks * k_block + epilogue)
        case "ping-pong":
            return waves * max(k_blocks * k_block, epilogue) + min(k_blocks * k_block, epilogue)
        case "stream-k":
            # The fewer the tiles, the more peers each has, and one block adds up all their sums.
            fix_up = FIX_UP_COST * max(sms / count, 1)
            return (count * k_blocks / sms + fix_up) * k_block + waves * epilogue
        case "split-k":
            if (slices := splits(kernel, m, n, k, sms)) < 2:
                return inf
            return ceil(k_blocks / slices) * k_block + SECOND_LAUNCH + slices * m * n / SUMMED


@lru_cache(maxsize=4096)
def choose(m: int, n: int, k: int, sms: int, activated: bool = False) -> tuple[Kernel, int]:
    """The kernel, and into how many slices it cuts K."""
    kernel = min(MENU, key=lambda kernel: cycles(kernel, m, n, k, sms, activated))
    return kernel, splits(kernel, m, n, k, sms)
