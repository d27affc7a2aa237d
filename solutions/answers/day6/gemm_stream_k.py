"""D = A·Bᵀ by Stream-K. No block waits for another, and every run gives the same bits."""

from dataclasses import dataclass

import cutlass
import cutlass.cute as cute
from cuda.bindings.driver import CUstream
from cutlass import Boolean, Constexpr, Int32
from cutlass.memory import SmemAllocator

from cutecamp_kernels.hopper import kernel
from cutecamp_kernels.hopper.config import GemmConfig
from cutecamp_kernels.hopper.epilogue import TmaStoreEpilogue
from cutecamp_kernels.hopper.mainloop import Mainloop
from cutecamp_kernels.hopper.scheduler import Work
from cutecamp_kernels.hopper.stream_k_scheduler import StreamKScheduler
from cutecamp_kernels.hopper.workspace import Meeting, Workspace

CONFIG = GemmConfig()


@cute.jit
def fix_up(meeting: Meeting, acc: cute.Tensor) -> Boolean:
    """For a split tile. True for the last peer to arrive, whose `acc` then holds the whole sum."""
    first, last, own = meeting.peers
    # About 10 lines.
    ### BEGIN SOLUTION
    others = last - first
    # The sum runs from worker `last` down. If that worker comes last too, which is usual, its
    # partial can stay in registers.
    arrived = Int32(0)
    if own == last:
        arrived = meeting.count(Int32(0))
    counted = others
    if arrived < others:
        meeting.save(acc)
        arrived = meeting.count(Int32(1))
        counted = others + 1
    if arrived == others:
        if own != last:
            meeting.load(acc, last)
        for back in cutlass.range(others, unroll=1):
            meeting.add(acc, last - 1 - back)
        meeting.count(-counted)
    return arrived == others
    ### END SOLUTION


@dataclass(frozen=True)
class FixUp:
    """Stands where the kernel expects its epilogue, and gives `inner` only finished sums."""

    inner: TmaStoreEpilogue
    scheduler: StreamKScheduler
    workspace: Workspace

    def allocate(self, smem: SmemAllocator) -> tuple[cute.Tensor, cute.Tensor]:
        return self.inner.allocate(smem), self.workspace.allocate(smem)

    @cute.jit
    def store(
        self, both: tuple[cute.Tensor, cute.Tensor], acc: cute.Tensor, work: Work, consumer: Int32
    ) -> None:
        """Each consumer calls this after each piece, with that piece's sums."""
        epilogue, workspace, (sD, sCount) = self.inner, self.workspace, both
        peers = self.scheduler.peers(work, cute.arch.block_idx())
        # The tile may be whole or split. About 5 lines.
        ### BEGIN SOLUTION
        complete = peers.first == peers.last
        if not complete:
            complete = fix_up(workspace.meeting(sCount, peers, consumer), acc)
        if complete:
            epilogue.store(sD, acc, work, consumer)
        ### END SOLUTION

    def store_tail(self) -> None:
        self.inner.store_tail()


@cute.jit
def gemm(
    mA: cute.Tensor,  # (M, K)
    mB: cute.Tensor,  # (N, K)
    mD: cute.Tensor,  # (M, N)
    mPartials: cute.Tensor,
    mCounters: cute.Tensor,
    stream: CUstream,
    config: Constexpr[GemmConfig] = CONFIG,
) -> None:
    mainloop = Mainloop.create(config, mA, mB)
    epilogue = TmaStoreEpilogue.create(config, mD, mainloop.tiled_mma)
    workspace = Workspace(config, mPartials, mCounters)
    (m, k), (n, _) = mainloop.a.tensor.shape, mainloop.b.tensor.shape
    scheduler = StreamKScheduler.create(config, (m, n, k), workspace.blocks())
    kernel.launch(scheduler, mainloop, FixUp(epilogue, scheduler, workspace), stream)
