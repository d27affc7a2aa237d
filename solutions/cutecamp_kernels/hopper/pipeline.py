"""A ring of shared-memory stages that TMA fills and WGMMA drains, guarded by mbarriers."""

from dataclasses import dataclass

import cutlass
import cutlass.cute as cute
from cutlass import Constexpr, Int32, Int64
from cutlass.memory import SmemAllocator

from cutecamp_kernels.hopper.config import WARP, WARPGROUP, RingConfig


@dataclass(frozen=True)
class TmaPipeline:
    """Each stage has a *full* barrier, which consumers wait on, and an *empty* one for producers.

    Each role counts the K blocks that it has handled since the kernel began. That count, `step`,
    is all the state there is: the stage is `step % stages`, and the barrier's phase is the parity
    of the lap, `step // stages`.
    """

    config: Constexpr[RingConfig]
    stage_bytes: Constexpr[int]
    full: cute.Pointer
    empty: cute.Pointer

    @classmethod
    def create(cls, config: RingConfig, stage_bytes: int, smem: SmemAllocator) -> "TmaPipeline":
        """Allocate and initialize the barriers. Every thread of the cluster must call this."""
        barriers = smem.allocate_array(Int64, 2 * config.stages)
        pipeline = cls(config, stage_bytes, barriers, barriers + config.stages)
        pipeline._initialize()
        return pipeline

    def stage(self, step: Int32) -> Int32:
        return step % self.config.stages

    @cute.jit
    def producer_acquire(self, step: Int32) -> cute.Pointer:
        """Wait until the stage is free. Returns the barrier that its TMA loads must signal."""
        self._wait_empty(step)
        full = self.full + self.stage(step)
        with cute.arch.elect_one():
            cute.arch.mbarrier_arrive_and_expect_tx(full, self.stage_bytes)
        return full

    @cute.jit
    def producer_tail(self, step: Int32) -> None:
        """Outlive every release: a partner block must not arrive on a block that has exited."""
        for ahead in cutlass.range_constexpr(self.config.stages):
            self._wait_empty(step + ahead)

    def consumer_wait(self, step: Int32) -> None:
        cute.arch.mbarrier_wait(self.full + self.stage(step), self._lap(step) % 2)

    @cute.jit
    def consumer_release(self, step: Int32) -> None:
        """Tell every producer in the cluster that this warp has finished reading the stage."""
        lane = cute.arch.lane_idx()
        if lane < self.config.cluster_size:
            block = lane if cutlass.const_expr(self.config.cluster_size > 1) else None
            cute.arch.mbarrier_arrive(self.empty + self.stage(step), block)

    def _lap(self, step: Int32) -> Int32:
        return step // self.config.stages

    def _wait_empty(self, step: Int32) -> None:
        # This waits for the lap before. On lap 0 that is parity 1, which a new barrier lets pass.
        cute.arch.mbarrier_wait(self.empty + self.stage(step), (self._lap(step) + 1) % 2)

    @cute.jit
    def _initialize(self) -> None:
        config = self.config
        consumer_warps = config.consumers * WARPGROUP // WARP
        if cute.arch.thread_idx()[0] == 0:
            for stage in cutlass.range_constexpr(config.stages):
                cute.arch.mbarrier_init(self.full + stage, 1)
                cute.arch.mbarrier_init(self.empty + stage, consumer_warps * config.cluster_size)
        cute.arch.mbarrier_init_fence()
        # No block may multicast to a partner whose barriers do not exist yet.
        if cutlass.const_expr(config.cluster_size > 1):
            cute.arch.cluster_arrive_relaxed()
            cute.arch.cluster_wait()
        cute.arch.sync_threads()
