"""Asking L2 for the first weights while barriers are set up and the kernel before is ending."""

from dataclasses import dataclass
from typing import cast

import cutlass
import cutlass.cute as cute
from cutlass import AddressSpace, Constexpr, Int32
from cutlass.memory import SmemAllocator

from cutecamp_kernels.hopper.config import SWIZZLE_ALIGNMENT
from cutecamp_kernels.hopper.mainloop import Mainloop, MainloopStorage
from cutecamp_kernels.hopper.protocols import Scheduler, moved
from cutecamp_kernels.hopper.scheduler import Work
from cutecamp_kernels.tuned import edges
from cutecamp_kernels.tuned.chain import Chain
from cutecamp_kernels.tuned.unsigned import UnsignedMainloop

_AHEAD = 256
"""Elements along K. More would hold up the loads that the first WGMMAs wait for."""


@dataclass(frozen=True)
class HeadStart(UnsignedMainloop, edges.InwardMainloop):
    """That kernel may still be writing them. It does no harm: its writes go through L2 too."""

    scheduler: Scheduler
    swapped: Constexpr[bool]

    @cute.jit
    def allocate(self, smem: SmemAllocator) -> MainloopStorage:
        work = self.scheduler.first_work(cute.arch.block_idx())
        if cute.arch.make_warp_uniform(cute.arch.warp_idx()) == 1:
            end = cute.math.min(work.k_end, work.k_begin + _AHEAD // self.config.tile_k)
            for k in cutlass.range(work.k_begin, end, unroll=1):
                self._prefetch(work, k)
        return UnsignedMainloop.allocate(self, smem)

    def _prefetch(self, work: Work, k: Int32) -> None:
        first = self.inner.inner if isinstance(self.inner, Chain) else self.inner
        loop = cast(Mainloop, moved(first, *edges.shift(self.config, work, *self.shape)))
        x, y, _ = cute.arch.block_in_cluster_idx()
        weights, row, sharer = (loop.a, work.m, y) if self.swapped else (loop.b, work.n, x)
        # Partitioning wants a destination, although a prefetch has none.
        layout = weights.smem_layout
        nowhere = cute.make_ptr(
            weights.dtype, 0, AddressSpace.smem, assumed_align=SWIZZLE_ALIGNMENT
        )
        staged = cute.make_tensor(cute.recast_ptr(nowhere, layout.inner), layout.outer)
        cute.prefetch(weights.atom, weights.partition(staged, row, sharer)[1][None, k])
