"""D = A·Bᵀ by Stream-K. No block waits for another, and every run gives the same bits.

```python
kernel = CompiledEntry(gemm, [a_type, b_type, d_type, *WORKSPACE_TYPES])
kernel(a, b, d, *new_workspace(CONFIG))
```

`launch` takes any epilogue that `plug_in.launch` takes without loaders.
"""

from typing import Any

import cutlass
import cutlass.cute as cute
from cuda.bindings.driver import CUstream
from cutlass import Boolean, Constexpr, Int32
from cutlass.memory import SmemAllocator

from cutecamp_kernels.hopper.config import GemmConfig
from cutecamp_kernels.hopper.epilogue import TmaStoreEpilogue
from cutecamp_kernels.hopper.mainloop import Mainloop
from cutecamp_kernels.hopper.stream_k_scheduler import StreamKScheduler
from cutecamp_kernels.hopper.workspace import Meeting, Workspace

CONFIG = GemmConfig()


@cute.jit
def fix_up(meeting: Meeting, acc: cute.Tensor) -> Boolean:
    """For a split tile. True for the last peer to arrive, whose `acc` then holds the whole sum."""
    first, last, own = meeting.peers
    # Save and arrive. If everyone else came before: sum in a fixed order, and leave the counter
    # at zero. About 10 lines.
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


@cute.kernel
def stream_k_kernel(scheduler: Any, mainloop: Any, epilogue: Any, workspace: Workspace) -> None:
    block = cute.arch.block_idx()
    warp = cute.arch.make_warp_uniform(cute.arch.warp_idx())
    smem = SmemAllocator()
    sD = epilogue.allocate(smem)
    storage = mainloop.allocate(smem)
    sCount = workspace.allocate(smem)

    step = Int32(0)
    work = scheduler.first_work(block)
    if warp < 4:
        cute.arch.setmaxregister_decrease(40)
        if warp == 0:
            while work.valid:
                step = mainloop.load(storage, work, step)
                work = scheduler.next_work(work, block)
            mainloop.load_tail(storage, step)
    else:
        cute.arch.setmaxregister_increase(232)
        consumer = warp // 4 - 1
        while work.valid:
            acc, step = mainloop.mma(storage, work, step, consumer)
            peers = scheduler.peers(work, block)
            # Fix up a tile that is split. Store a tile whose sum is complete. About 5 lines.
            ### BEGIN SOLUTION
            complete = peers.first == peers.last
            if not complete:
                complete = fix_up(workspace.meeting(sCount, peers, consumer), acc)
            if complete:
                epilogue.store(sD, acc, work, consumer)
            ### END SOLUTION
            work = scheduler.next_work(work, block)
        epilogue.store_tail()


def launch(
    mainloop: Any, epilogue: Any, workspace: Workspace, stream: CUstream, scheduler: Any = None
) -> None:
    """Call this from a `@cute.jit` entry. It launches no more blocks than the workspace is for."""
    config = mainloop.config
    if scheduler is None:
        (m, k), (n, _) = mainloop.a.tensor.shape, mainloop.b.tensor.shape
        scheduler = StreamKScheduler.create(config, (m, n, k), workspace.blocks())
    stream_k_kernel(scheduler, mainloop, epilogue, workspace).launch(
        grid=scheduler.grid(),
        block=(config.threads, 1, 1),
        cluster=config.cluster,
        min_blocks_per_mp=1,
        stream=stream,
    )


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
