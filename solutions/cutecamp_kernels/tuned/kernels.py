"""Each design of the menu, wired from the course's parts.

The GEMMs are *programmatic dependent launches*: a kernel may start while the one before it on the
stream is finishing, set up its barriers, and only then wait for that kernel's results.
"""

from typing import Any

import cutlass
import cutlass.cute as cute
from cuda.bindings.driver import CUstream
from cutlass import Int32
from cutlass.memory import SmemAllocator

from cutecamp_kernels.hopper.mainloop import Mainloop
from cutecamp_kernels.hopper.ping_pong import ping_pong_kernel
from cutecamp_kernels.hopper.scheduler import PersistentScheduler
from cutecamp_kernels.hopper.stream_k import stream_k_kernel
from cutecamp_kernels.hopper.stream_k_scheduler import StreamKScheduler
from cutecamp_kernels.launch import sm_count
from cutecamp_kernels.tuned import split_k
from cutecamp_kernels.tuned.fusion import Fusion
from cutecamp_kernels.tuned.menu import Kernel
from cutecamp_kernels.tuned.parts import TunedEpilogue, TunedMainloop


@cute.kernel
def cooperative_kernel(scheduler: Any, mainloop: Mainloop, epilogue: Any) -> None:
    """`hopper.gemm`'s kernel for one, two or three consumers."""
    block = cute.arch.block_idx()
    warp = cute.arch.make_warp_uniform(cute.arch.warp_idx())
    smem = SmemAllocator()
    sD = epilogue.allocate(smem)
    storage = mainloop.allocate(smem)
    consumers = mainloop.config.consumers

    step = Int32(0)
    work = scheduler.first_work(block)
    if warp < 4:
        # With one consumer there are registers enough for everyone.
        if cutlass.const_expr(consumers > 1):
            cute.arch.setmaxregister_decrease(40 if consumers == 2 else 32)
        if warp == 0:
            while work.valid:
                step = mainloop.load(storage, work, step)
                work = scheduler.next_work(work, block)
            mainloop.load_tail(storage, step)
    else:
        if cutlass.const_expr(consumers > 1):
            cute.arch.setmaxregister_increase(232 if consumers == 2 else 160)
        consumer = warp // 4 - 1
        while work.valid:
            acc, step = mainloop.mma(storage, work, step, consumer)
            epilogue.store(sD, acc, work, consumer)
            work = scheduler.next_work(work, block)
        epilogue.store_tail()


@cute.kernel
def clear_kernel(mCounters: cute.Tensor) -> None:
    """Launching this from compiled code takes the host less time than `torch.zeros` does."""
    mCounters[cute.arch.thread_idx()[0]] = Int32(0)


def launch(
    kernel: Kernel,
    mA: cute.Tensor,  # (M, K)
    mB: cute.Tensor,  # (N, K)
    mD: cute.Tensor,  # (M, N)
    fusion: Fusion,
    workspace: Any,
    stream: CUstream,
) -> None:
    """`workspace` is Stream-K's `Workspace`, or split-K's (M, N, split) FP32 tensor, or None."""
    config, problem = kernel.config, (*mD.shape, mA.shape[1])
    mainloop = TunedMainloop.of(kernel, mA, mB)
    scheduler: Any = PersistentScheduler.create(config, problem, sm_count())
    epilogue = TunedEpilogue.of(kernel, fusion, mD, mainloop.tiled_mma)
    match kernel.design:
        case "cooperative":
            call = cooperative_kernel(scheduler, mainloop, epilogue)
        case "ping-pong":
            call = ping_pong_kernel(scheduler, mainloop, epilogue)
        case "stream-k":
            threads = (cute.size(workspace.mCounters), 1, 1)
            clear_kernel(workspace.mCounters).launch(grid=(1, 1, 1), block=threads, stream=stream)
            scheduler = StreamKScheduler.create(config, problem, workspace.blocks())
            call = stream_k_kernel(scheduler, mainloop, epilogue, workspace)
        case "split-k":
            scheduler = split_k.SplitKScheduler(scheduler, workspace.shape[2])
            partials = split_k.PartialEpilogue(kernel, workspace)
            call = cooperative_kernel(scheduler, mainloop, partials)
    call.launch(
        grid=scheduler.grid(),
        block=(config.threads, 1, 1),
        cluster=config.cluster,
        min_blocks_per_mp=1,
        stream=stream,
        use_pdl=True,
    )
    if kernel.design == "split-k":
        split_k.launch_sum(workspace, mD, fusion, stream)
