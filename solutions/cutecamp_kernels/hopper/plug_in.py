"""Launching the mainloop with an epilogue of your own.

An epilogue is a frozen dataclass, made on the host and passed to the kernel. Its methods are:

- `allocate(smem)`: every thread calls it first. What it returns comes back as `storage`.
- `store(storage, acc, work, consumer)`: every thread of a consumer calls it for each tile.
- `store_tail()`: every thread of a consumer calls it after its last tile.

An epilogue with loaders also has `load(storage, work, step, consumer)`, which one otherwise idle
warp calls for each tile of each consumer. Its `store` takes `step` in the same place. Both return
`step` advanced: it starts at 0, and counts whatever the epilogue likes from tile to tile.
"""

from typing import Any

import cutlass
import cutlass.cute as cute
from cuda.bindings.driver import CUstream
from cutlass import Constexpr, Int32
from cutlass.memory import SmemAllocator

from cutecamp_kernels.hopper.mainloop import Mainloop
from cutecamp_kernels.hopper.scheduler import PersistentScheduler
from cutecamp_kernels.launch import sm_count


def launch(mainloop: Mainloop, epilogue: Any, stream: CUstream, loaders: bool = False) -> None:
    """Call this from a `@cute.jit` entry."""
    config = mainloop.config
    (m, k), (n, _) = mainloop.a.tensor.shape, mainloop.b.tensor.shape
    scheduler = PersistentScheduler.create(config, (m, n, k), sm_count())
    plug_in_kernel(scheduler, mainloop, epilogue, loaders).launch(
        grid=scheduler.grid(),
        block=(config.threads, 1, 1),
        cluster=config.cluster,
        min_blocks_per_mp=1,
        stream=stream,
    )


@cute.kernel
def plug_in_kernel(
    scheduler: PersistentScheduler, mainloop: Mainloop, epilogue: Any, loaders: Constexpr[bool]
) -> None:
    block = cute.arch.block_idx()
    warp = cute.arch.make_warp_uniform(cute.arch.warp_idx())
    smem = SmemAllocator()
    storage = epilogue.allocate(smem)
    # This ends in a barrier for all threads, which publishes the epilogue's mbarriers too.
    operands = mainloop.allocate(smem)

    k_step, step = Int32(0), Int32(0)
    work = scheduler.first_work(block)
    if warp < 4:
        cute.arch.setmaxregister_decrease(40)
        if warp == 0:  # loads A and B
            while work.valid:
                k_step = mainloop.load(operands, work, k_step)
                work = scheduler.next_work(work, block)
            mainloop.load_tail(operands, k_step)
        elif warp <= mainloop.config.consumers:  # noqa: SIM102
            # Loads for one consumer's epilogue. The next test is made at compile time.
            if cutlass.const_expr(loaders):
                while work.valid:
                    step = epilogue.load(storage, work, step, warp - 1)
                    work = scheduler.next_work(work, block)
    else:
        cute.arch.setmaxregister_increase(232)
        consumer = warp // 4 - 1
        while work.valid:
            acc, k_step = mainloop.mma(operands, work, k_step, consumer)
            if cutlass.const_expr(loaders):
                step = epilogue.store(storage, acc, work, step, consumer)
            else:
                epilogue.store(storage, acc, work, consumer)
            work = scheduler.next_work(work, block)
        epilogue.store_tail()
