"""Which kernel suits a problem: estimate the cycles of each, and take the least.

The first constant is the hardware's. The others were fitted to timings on an H100. Where two costs
overlap, their `hypot` stands for a maximum that is never quite reached.
"""

from functools import lru_cache
from math import ceil, hypot, inf

from cutecamp_kernels.tuned.menu import MENU, Kernel

PRODUCTS = 2048
"""Multiply-adds that one SM makes in a cycle."""
FETCHED, RECEIVED = 100, 160
"""Bytes a cycle that a block fetches from L2, and that it takes in, its partners' included."""
BLANKED = 60
"""Bytes a cycle that TMA makes up for rows outside a matrix: fewer than it fetches."""
STREAMED = 1800
"""Bytes a cycle from and to device memory."""
IDLE = 0.52
"""What an idle SM costs, of a busy one's time. The others get its power and its bandwidth."""
STORED, STORED_ACTIVATED = 8.6, 4
"""Values that an epilogue finishes in a cycle, without an activation and with one."""
CLUSTER = 350
"""Cycles that a cluster takes to gather and to part."""
FIX_UP, OUT_OF_STEP = 5.7, 0.13
"""K blocks that Stream-K's fix-up is worth, and mainloops that it loses beside that: its blocks
stand at different K, so they find less of each other's loads in L2."""
SECOND_LAUNCH, SUMMED = 1220, 200
"""Split-K's cycles for its second kernel, and the partial sums that it gets through in one more."""


def tiles(kernel: Kernel, m: int, n: int) -> int:
    """Counts the empty tiles that fill up a cluster."""
    c, (m, n) = kernel.config, (n, m) if kernel.swapped else (m, n)
    return ceil(m / (c.tile_m * c.cluster_m)) * ceil(n / (c.tile_n * c.cluster_n)) * c.cluster_size


def splits(kernel: Kernel, m: int, n: int, k: int, sms: int) -> int:
    """As many slices of K as fill one wave."""
    if kernel.design != "split-k":
        return 1
    return min(sms // tiles(kernel, m, n), ceil(k / kernel.config.tile_k))


def cycles(kernel: Kernel, m: int, n: int, k: int, sms: int, activated: bool = False) -> float:
    c, slices = kernel.config, splits(kernel, m, n, k, sms)
    if kernel.design == "split-k" and slices < 2:
        return inf
    k_block = hypot(c.tile_m * c.tile_n * c.tile_k / PRODUCTS, _loading(kernel, m, n))
    mainloop = ceil(k / c.tile_k / slices) * k_block
    epilogue = c.tile_m * c.tile_n / (STORED_ACTIVATED if activated else STORED)
    busy = tiles(kernel, m, n) * slices / sms
    waves = ceil(busy)
    mainloops = (busy + IDLE * (waves - busy)) * mainloop
    apart: float = CLUSTER * (c.cluster_size > 1)
    match kernel.design:
        case "cooperative":
            work = mainloops + waves * epilogue
        case "ping-pong":
            work = max(mainloops, (waves - 1) * epilogue) + epilogue
        case "stream-k":
            # The fewer the tiles, the more peers each has, and one block adds up all their sums.
            fix_up = FIX_UP * max(1 / busy, 1) * k_block
            work = (busy + OUT_OF_STEP) * mainloop + fix_up + waves * epilogue
        case "split-k":
            work, apart = mainloops, apart + SECOND_LAUNCH + slices * m * n / SUMMED
    return hypot(work, (m * k + n * k + m * n) * 2 / STREAMED) + apart


def _loading(kernel: Kernel, m: int, n: int) -> float:
    """Cycles for one K block's operands. The blocks of a cluster divide a tile that they share."""
    c, (m, n) = kernel.config, (n, m) if kernel.swapped else (m, n)
    fetched = c.tile_m / c.cluster_n + c.tile_n / c.cluster_m
    outside = max(c.tile_m - m, 0) / c.cluster_n + max(c.tile_n - n, 0) / c.cluster_m
    return (fetched / FETCHED + outside / BLANKED) * c.tile_k * 2 + c.stage_bytes / RECEIVED


@lru_cache(maxsize=4096)
def choose(
    m: int, n: int, k: int, sms: int, activated: bool = False, modes: tuple[int, int] = (1, 1)
) -> tuple[Kernel, int]:
    """The kernel, and into how many slices it cuts K. `modes` are A's and B's contiguous ones."""
    suited = (kernel for kernel in MENU if kernel.suits(modes))
    kernel = min(suited, key=lambda kernel: cycles(kernel, m, n, k, sms, activated))
    return kernel, splits(kernel, m, n, k, sms)
