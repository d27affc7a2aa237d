"""D = A·Bᵀ by Stream-K. No block waits for another, and every run gives the same bits.

```python
kernel = CompiledEntry(gemm, [a_type, b_type, d_type, *WORKSPACE_TYPES])
kernel(a, b, d, *new_workspace(CONFIG))
```

`launch` takes any epilogue that `plug_in.launch` takes without loaders.
"""

from dataclasses import dataclass
from typing import Generic, cast

import cutlass
import cutlass.cute as cute
from cuda.bindings.driver import CUstream
from cutlass import Boolean, Constexpr, Int32
from cutlass.memory import SmemAllocator

from cutecamp_kernels.hopper import kernel, protocols
from cutecamp_kernels.hopper.config import GemmConfig
from cutecamp_kernels.hopper.epilogue import TmaStoreEpilogue
from cutecamp_kernels.hopper.mainloop import Mainloop
from cutecamp_kernels.hopper.protocols import Epilogue, Storage, require_no_loaders
from cutecamp_kernels.hopper.scheduler import Work
from cutecamp_kernels.hopper.stream_k_scheduler import StreamKScheduler
from cutecamp_kernels.hopper.workspace import Meeting, Workspace

CONFIG = GemmConfig()


@cute.jit
def fix_up(meeting: Meeting, acc: cute.Tensor) -> Boolean:
    """For a split tile. True for the last peer to arrive, whose `acc` then holds the whole sum."""
    first, last, own = meeting.peers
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


@dataclass(frozen=True)
class FixUp(Generic[Storage]):
    """Gives `inner` only finished sums: the last of a split tile's peers to arrive stores it."""

    inner: Epilogue[Storage]
    scheduler: StreamKScheduler
    workspace: Workspace

    def __post_init__(self) -> None:
        require_no_loaders(self.inner, "Stream-K")

    def allocate(self, smem: SmemAllocator) -> tuple[Storage, cute.Tensor]:
        return self.inner.allocate(smem), self.workspace.allocate(smem)

    @cute.jit
    def store(
        self, both: tuple[Storage, cute.Tensor], acc: cute.Tensor, work: Work, consumer: Int32
    ) -> None:
        inner, workspace, (storage, sCount) = self.inner, self.workspace, both
        peers = self.scheduler.peers(work, cute.arch.block_idx())
        complete = peers.first == peers.last
        if not complete:
            complete = fix_up(workspace.meeting(sCount, peers, consumer), acc)
        if complete:
            inner.store(storage, acc, work, consumer)

    def store_tail(self) -> None:
        self.inner.store_tail()


def launch(
    mainloop: protocols.Mainloop,
    epilogue: Epilogue[Storage],
    workspace: Workspace,
    stream: CUstream,
    scheduler: StreamKScheduler | None = None,
    early: bool = False,
) -> None:
    """Call this from a `@cute.jit` entry. It launches no more blocks than the workspace is for.

    With no `scheduler`, the problem's sizes are read from the mainloop's `a` and `b`.
    """
    config = mainloop.config
    if (workspace.config.tile, workspace.config.cluster) != (config.tile, config.cluster):
        raise ValueError("the workspace and the mainloop must have the same tile and cluster")
    if scheduler is None:
        plain = cast(Mainloop, mainloop)
        (m, k), (n, _) = plain.a.tensor.shape, plain.b.tensor.shape
        scheduler = StreamKScheduler.create(config, (m, n, k), workspace.blocks())
    kernel.launch(scheduler, mainloop, FixUp(epilogue, scheduler, workspace), stream, early=early)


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
    launch(mainloop, epilogue, Workspace(config, mPartials, mCounters), stream)
