"""Which kernel suits a problem: estimate the cycles of each, and take the least.

The first constant is the hardware's. The others were fitted to timings on an H100.
"""

from functools import lru_cache
from math import cbrt, ceil, inf, pow

from cutecamp_kernels.tuned.cluster_sum import SPLITS
from cutecamp_kernels.tuned.menu import MENU, Kernel

PRODUCTS = 2048
"""Multiply-adds that one SM makes in a cycle."""
RECEIVED, FETCHED = 142, 60
"""Bytes a cycle that a block takes in, and that L2 finds for it while every SM is asking."""
APART = 1.46
"""What A costs, of what B does, if neither is multicast: neighbouring blocks read one tile of B."""
MISALIGNED = 55
"""Bytes that take a cycle more if their rows do not begin at multiples of 128 bytes."""
BLANKED = 110
"""Bytes a cycle that TMA makes up for rows outside a matrix."""
STREAMED = 2770
"""Bytes a cycle from and to device memory."""
IDLE = 0.9
"""What an idle SM costs, of a busy one's time. The others get its power and its bandwidth."""
HOT, POWERED = 250_000, 250
"""After so many cycles the chip is at its power limit, and so many bytes from L2 slow its clock by
one cycle's worth, however well they are hidden."""
STORED, STORED_NARROW, ACTIVATED = 10, 8.9, 7.5
"""Values a cycle that are stored, stored in rows of 32 bytes, and put through an activation."""
DEFERRED = 0.45
"""The part of a store that deferring does not hide."""
CLUSTER = 530
"""Cycles that a cluster which multicasts takes to gather and to part."""
FIX_UP, OUT_OF_STEP = 5.6, 0.19
"""K blocks that Stream-K's fix-up is worth, and mainloops that it loses beside that: its blocks
stand at different K, so they find less of each other's loads in L2."""
SECOND_LAUNCH, SUMMED = 1690, 260
"""Split-K's cycles for its second kernel, and the partial sums that it gets through in one more."""
MEETING, EXCHANGED = 280, 2.7
"""A cluster sum's cycles for its barriers, and the values that a block exchanges in one more."""


def tiles(kernel: Kernel, m: int, n: int) -> int:
    """Counts the empty tiles that fill up a cluster."""
    down, across = _clusters(kernel, m, n)
    return down * across * kernel.config.cluster_size


def splits(kernel: Kernel, m: int, n: int, k: int, sms: int) -> int:
    """As many slices of K as fill one wave."""
    count, k_blocks = tiles(kernel, m, n), ceil(k / kernel.config.tile_k)
    if kernel.design == "split-k":
        return min(_blocks(kernel, sms) // count, k_blocks)
    if kernel.design == "cluster-sum":
        return max((s for s in SPLITS if s <= k_blocks and count <= _resident(s, sms)), default=1)
    return 1


def cycles(kernel: Kernel, m: int, n: int, k: int, sms: int, activated: bool = False) -> float:
    c, slices = kernel.config, splits(kernel, m, n, k, sms)
    if kernel.design in ("split-k", "cluster-sum") and slices < 2:
        return inf
    blocks, resident = tiles(kernel, m, n) * slices, _blocks(kernel, sms)
    values, busy, waves = c.tile_m * c.tile_n, blocks / resident, ceil(blocks / resident)
    loading = _loading(kernel, m, n, k, min(blocks, resident) / sms)
    k_block = _overlapped(values * c.tile_k / PRODUCTS, loading, 8)
    sent = (c.tile_m / c.cluster_n + c.tile_n / c.cluster_m) * c.tile_k * 2
    k_block += min(m * n * k / (sms * PRODUCTS * HOT), 1) * sent / POWERED
    mainloop = ceil(k / c.tile_k / slices) * k_block
    mainloops = (busy + IDLE * (waves - busy)) * mainloop
    store = values / (STORED_NARROW if c.store_n == 16 and not kernel.swapped else STORED)
    epilogue = store + activated * values / ACTIVATED
    deferred = waves * epilogue - (waves - 1) * (1 - DEFERRED) * store
    apart: float = CLUSTER * (c.cluster_size > 1)
    match kernel.design:
        case "cooperative" | "tall":
            work = mainloops + waves * epilogue
        case "deferred":
            work = mainloops + deferred
        case "ping-pong":
            work = max(mainloops, (waves - 1) * epilogue) + epilogue
        case "stream-k":
            # The fewer the tiles, the more peers each has, and one block adds up all their sums.
            work = (busy + OUT_OF_STEP) * mainloop + FIX_UP * max(1 / busy, 1) * k_block + deferred
        case "split-k":
            work, apart = mainloops, apart + SECOND_LAUNCH + slices * m * n / SUMMED
        case "cluster-sum":
            work, apart = mainloops, MEETING + values / EXCHANGED
    return _overlapped(work, (m * k + n * k + m * n) * 2 / STREAMED, 4) + apart


def _loading(kernel: Kernel, m: int, n: int, k: int, asking: float) -> float:
    """Cycles for one K block's operands, while the given part of the SMs is asking L2.

    Requests for one tile merge on the way there, unless they are multicasts.
    """
    c, (down, across) = kernel.config, _clusters(kernel, m, n)
    m, n = (n, m) if kernel.swapped else (m, n)
    rows_a, rows_b = c.tile_m / c.cluster_n, c.tile_n / c.cluster_m
    asked_a = rows_a * (1 if c.cluster_n > 1 else APART / cbrt(across))
    asked_b = rows_b * (1 if c.cluster_m > 1 else 1 / cbrt(down))
    outside = max(c.tile_m - m, 0) + max(c.tile_n - n, 0)
    per_byte = (
        (c.tile_m + c.tile_n) / RECEIVED
        + (asked_a + asked_b) * asking / FETCHED
        + (k % 64 > 0) * (rows_a + rows_b) / MISALIGNED
        + outside / BLANKED
    )
    return per_byte * c.tile_k * 2


def _overlapped(a: float, b: float, power: int) -> float:
    """A little more than the larger of two costs, since neither quite hides the other."""
    return pow(a**power + b**power, 1 / power)


def _clusters(kernel: Kernel, m: int, n: int) -> tuple[int, int]:
    c, (m, n) = kernel.config, (n, m) if kernel.swapped else (m, n)
    return ceil(m / (c.tile_m * c.cluster_m)), ceil(n / (c.tile_n * c.cluster_n))


def _blocks(kernel: Kernel, sms: int) -> int:
    """In one wave."""
    size = kernel.config.cluster_size
    return sms if size == 1 else max(_resident(size, sms), 1) * size


def _resident(size: int, sms: int) -> int:
    """Clusters in one wave. More than two blocks must share a GPC of 16, and 1 SM in 11 can't."""
    whole, rest = divmod(sms * 10 // 11, 16)
    return sms // 2 if size == 2 else whole * (16 // size) + rest // size


@lru_cache(maxsize=4096)
def choose(
    m: int, n: int, k: int, sms: int, activated: bool = False, modes: tuple[int, int] = (1, 1)
) -> tuple[Kernel, int]:
    """The kernel, and into how many slices it cuts K. `modes` are A's and B's contiguous ones."""
    suited = (kernel for kernel in MENU if kernel.suits(modes))
    kernel = min(suited, key=lambda kernel: cycles(kernel, m, n, k, sms, activated))
    return kernel, splits(kernel, m, n, k, sms)
