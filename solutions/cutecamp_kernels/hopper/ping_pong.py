"""D = A·Bᵀ by ping-pong: while one consumer multiplies its tile, the other stores its own."""

from dataclasses import dataclass
from typing import cast

import cutlass
import cutlass.cute as cute
from cuda.bindings.driver import CUstream
from cutlass import Constexpr, Int32, Int64
from cutlass.memory import SmemAllocator

from cutecamp_kernels.hopper.config import WARPGROUP
from cutecamp_kernels.hopper.kernel import Consumers, launch
from cutecamp_kernels.hopper.mainloop import MainloopStorage
from cutecamp_kernels.hopper.protocols import (
    Epilogue,
    Mainloop,
    Scheduler,
    Storage,
    in_halves,
    require_no_loaders,
)
from cutecamp_kernels.hopper.scheduler import PersistentScheduler, Work
from cutecamp_kernels.hopper.whole_tile import PingPongConfig, WholeTileEpilogue, WholeTileMainloop
from cutecamp_kernels.occupancy import resident_blocks

CONFIG = PingPongConfig()


@dataclass(frozen=True)
class OrderedBarrier:
    """Lets the consumers into a section one at a time. Consumer `turn % 2` has turn 0, 1, 2, …"""

    barriers: cute.Pointer
    """One mbarrier for each consumer to wait on. The other's 128 threads complete its phases."""

    def wait(self, turn: Int32) -> None:
        """Return once turn `turn - 1` is over. Turn 0 does not wait."""
        cute.arch.mbarrier_wait(self.barriers + turn % 2, (turn + 3) // 2 % 2)

    def arrive(self, turn: Int32) -> None:
        """End this turn."""
        cute.arch.mbarrier_arrive(self.barriers + (turn + 1) % 2)


@dataclass(frozen=True)
class PingPong(Consumers):
    """Each of two consumers takes every other tile, whole. They share the epilogue's buffers."""

    def check(self, scheduler: Scheduler, mainloop: Mainloop, epilogue: Epilogue[Storage]) -> None:
        if not isinstance(mainloop.config, PingPongConfig):
            raise ValueError("ping-pong needs parts that were made from a PingPongConfig")
        if not isinstance(scheduler, PersistentScheduler):
            raise ValueError(
                "ping-pong needs a PersistentScheduler: a consumer steps over the other's K "
                "blocks, so every tile must have as many"
            )
        require_no_loaders(epilogue, "ping-pong")

    @cute.jit
    def allocate(self, smem: SmemAllocator) -> cute.Pointer:
        barriers = smem.allocate_array(Int64, 4)
        if cute.arch.thread_idx()[0] == 0:
            for index in cutlass.range_constexpr(4):
                cute.arch.mbarrier_init(barriers + index, WARPGROUP)
        cute.arch.sync_threads()
        return barriers

    @cute.jit
    def run(
        self,
        scheduler: Scheduler,
        mainloop: Mainloop,
        epilogue: Epilogue[Storage],
        operands: MainloopStorage,
        storage: Storage,
        barriers: cute.Pointer,
        work: Work,
        consumer: Int32,
    ) -> None:
        mainloop_order, epilogue_order = OrderedBarrier(barriers), OrderedBarrier(barriers + 2)
        halves, block = in_halves(mainloop), cute.arch.block_idx()
        k_blocks = cast(PersistentScheduler, scheduler).k_blocks
        turn = consumer
        if turn == 1:
            work = scheduler.next_work(work, block)
        while work.valid:
            mainloop_order.wait(turn)
            # The ring also carries the other consumer's K blocks.
            acc, step = halves.issue(operands, work, turn * k_blocks)
            mainloop_order.arrive(turn)
            halves.finish(operands, step)

            epilogue_order.wait(turn)
            epilogue.store(storage, acc, work, Int32(0))
            epilogue.store_tail()
            epilogue_order.arrive(turn)

            work = scheduler.next_work(scheduler.next_work(work, block), block)
            turn += 2


@cute.jit
def gemm(
    mA: cute.Tensor,  # (M, K)
    mB: cute.Tensor,  # (N, K)
    mD: cute.Tensor,  # (M, N)
    stream: CUstream,
    config: Constexpr[PingPongConfig] = CONFIG,
) -> None:
    problem = (*mD.shape, mA.shape[1])
    scheduler = PersistentScheduler.create(config, problem, resident_blocks(config.cluster_size))
    mainloop = WholeTileMainloop.create(config, mA, mB)
    epilogue = WholeTileEpilogue.create(config, mD, mainloop.tiled_mma)
    launch(scheduler, mainloop, epilogue, stream, PingPong())
