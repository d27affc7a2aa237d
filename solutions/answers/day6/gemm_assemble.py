"""D = A·Bᵀ on Hopper: a persistent, warp-specialized kernel, wired together from its parts."""

import cutlass.cute as cute
from cuda.bindings.driver import CUstream
from cutlass import Constexpr, Int32
from cutlass.memory import SmemAllocator

from cutecamp_kernels.hopper.config import GemmConfig
from cutecamp_kernels.hopper.epilogue import TmaStoreEpilogue
from cutecamp_kernels.hopper.mainloop import Mainloop
from cutecamp_kernels.hopper.scheduler import PersistentScheduler
from cutecamp_kernels.launch import sm_count

CONFIG = GemmConfig()


@cute.kernel
def gemm_kernel(
    scheduler: PersistentScheduler, mainloop: Mainloop, epilogue: TmaStoreEpilogue
) -> None:
    block = cute.arch.block_idx()
    warp = cute.arch.make_warp_uniform(cute.arch.warp_idx())
    smem = SmemAllocator()
    sD = epilogue.allocate(smem)
    storage = mainloop.allocate(smem)

    # The rest of the kernel. About 20 lines.
    ### BEGIN SOLUTION
    step = Int32(0)
    work = scheduler.first_work(block)
    if warp < 4:
        # The producer gives up registers that the accumulators need: 40 + 2 × 232 ≤ 512.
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
            epilogue.store(sD, acc, work, consumer)
            work = scheduler.next_work(work, block)
        epilogue.store_tail()
    ### END SOLUTION


@cute.jit
def gemm(
    mA: cute.Tensor,  # (M, K)
    mB: cute.Tensor,  # (N, K)
    mD: cute.Tensor,  # (M, N)
    stream: CUstream,
    config: Constexpr[GemmConfig] = CONFIG,
) -> None:
    # The host side. About 12 lines.
    ### BEGIN SOLUTION
    problem = (mD.shape[0], mD.shape[1], mA.shape[1])
    scheduler = PersistentScheduler.create(config, problem, sm_count())
    mainloop = Mainloop.create(config, mA, mB)
    epilogue = TmaStoreEpilogue.create(config, mD, mainloop.tiled_mma)
    gemm_kernel(scheduler, mainloop, epilogue).launch(
        grid=scheduler.grid(),
        block=(config.threads, 1, 1),
        cluster=config.cluster,
        min_blocks_per_mp=1,
        stream=stream,
    )
    ### END SOLUTION
