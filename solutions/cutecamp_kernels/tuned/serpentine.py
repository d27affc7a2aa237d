"""Every other wave of tiles sums over K backwards.

Two waves in a row read the same rows of A. If one wave's operands are more than L2 holds, it has
dropped the first K blocks by the end, but still has the last. So the next wave starts with those.
That saves no cycles. It saves reads of device memory, and at the power limit that raises the clock.
"""

from dataclasses import dataclass

import cutlass
import cutlass.cute as cute
from cutlass import Int32

from cutecamp_kernels.hopper.mainloop import MainloopStorage
from cutecamp_kernels.hopper.protocols import MainloopWrapper
from cutecamp_kernels.hopper.scheduler import Work
from cutecamp_kernels.tuned.unsigned import divide


@dataclass(frozen=True)
class Serpentine(MainloopWrapper):
    """Only the producer need know: a consumer adds up whatever comes.

    It is not for the overlapping tiles of `edges.py`, which must both write the same bits.
    """

    resident: Int32
    """Clusters in one wave of a `PersistentScheduler`."""

    @cute.jit
    def load(self, storage: MainloopStorage, work: Work, step: Int32) -> Int32:
        backwards = divide(work.position, self.resident)[0] & 1
        k = work.k_begin + backwards * (work.k_end - 1 - work.k_begin)
        for _ in cutlass.range(work.k_begin, work.k_end, unroll=1):
            step = self.inner.load(storage, work._replace(k_begin=k, k_end=k + 1), step)
            k += 1 - 2 * backwards
        return step
