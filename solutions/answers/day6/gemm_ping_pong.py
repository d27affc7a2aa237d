"""D = A·Bᵀ by ping-pong: while one consumer multiplies its tile, the other stores its own."""

from dataclasses import dataclass

import cutlass
import cutlass.cute as cute
from cuda.bindings.driver import CUstream
from cutlass import Constexpr, Int32, Int64
from cutlass.memory import SmemAllocator

from cutecamp_kernels.hopper.config import WARPGROUP
from cutecamp_kernels.hopper.scheduler import PersistentScheduler
from cutecamp_kernels.hopper.whole_tile import PingPongConfig, WholeTileEpilogue, WholeTileMainloop
from cutecamp_kernels.launch import sm_count

CONFIG = PingPongConfig()


@dataclass(frozen=True)
class OrderedBarrier:
    """Lets the consumers into a section one at a time. Consumer `turn % 2` has turn 0, 1, 2, …"""

    barriers: cute.Pointer
    """One mbarrier for each consumer to wait on. The other's 128 threads complete its phases."""

    def wait(self, turn: Int32) -> None:
        """Return once turn `turn - 1` is over. Turn 0 does not wait."""
        # 1 line.
        ### BEGIN SOLUTION
        cute.arch.mbarrier_wait(self.barriers + turn % 2, (turn + 3) // 2 % 2)
        ### END SOLUTION

    def arrive(self, turn: Int32) -> None:
        """End this turn."""
        # 1 line.
        ### BEGIN SOLUTION
        cute.arch.mbarrier_arrive(self.barriers + (turn + 1) % 2)
        ### END SOLUTION


@cute.kernel
def ping_pong_kernel(
    scheduler: PersistentScheduler, mainloop: WholeTileMainloop, epilogue: WholeTileEpilogue
) -> None:
    block = cute.arch.block_idx()
    warp = cute.arch.make_warp_uniform(cute.arch.warp_idx())
    smem = SmemAllocator()
    sD = epilogue.allocate(smem)
    storage = mainloop.allocate(smem)
    barriers = smem.allocate_array(Int64, 4)
    if cute.arch.thread_idx()[0] == 0:
        for index in cutlass.range_constexpr(4):
            cute.arch.mbarrier_init(barriers + index, WARPGROUP)
    cute.arch.sync_threads()
    mainloop_order, epilogue_order = OrderedBarrier(barriers), OrderedBarrier(barriers + 2)

    # The producer's side and the consumers'. About 24 lines.
    ### BEGIN SOLUTION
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
        turn = warp // 4 - 1
        if turn == 1:
            work = scheduler.next_work(work, block)
        while work.valid:
            mainloop_order.wait(turn)
            # The ring also carries the other consumer's K blocks.
            acc, step = mainloop.issue(storage, work, turn * scheduler.k_blocks)
            mainloop_order.arrive(turn)
            mainloop.finish(storage, step)

            epilogue_order.wait(turn)
            epilogue.store(sD, acc, work)
            epilogue.store_tail()
            epilogue_order.arrive(turn)

            work = scheduler.next_work(scheduler.next_work(work, block), block)
            turn += 2
    ### END SOLUTION


@cute.jit
def gemm(
    mA: cute.Tensor,  # (M, K)
    mB: cute.Tensor,  # (N, K)
    mD: cute.Tensor,  # (M, N)
    stream: CUstream,
    config: Constexpr[PingPongConfig] = CONFIG,
) -> None:
    # The host side. About 10 lines.
    ### BEGIN SOLUTION
    scheduler = PersistentScheduler.create(config, (*mD.shape, mA.shape[1]), sm_count())
    mainloop = WholeTileMainloop.create(config, mA, mB)
    epilogue = WholeTileEpilogue.create(config, mD, mainloop.tiled_mma)
    ping_pong_kernel(scheduler, mainloop, epilogue).launch(
        grid=scheduler.grid(),
        block=(config.threads, 1, 1),
        cluster=config.cluster,
        min_blocks_per_mp=1,
        stream=stream,
    )
    ### END SOLUTION
