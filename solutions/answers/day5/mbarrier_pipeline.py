"""A ring of stages from raw mbarriers. The same class runs in the checker and in the kernel."""

from dataclasses import dataclass
from typing import Any

from cutlass import Constexpr, Int32, cute


@dataclass(frozen=True)
class Pipeline:
    """Every method is called by a whole warp. `step` counts that warp's K blocks from 0."""

    arch: Constexpr[Any]
    """`cute.arch` in a kernel, and the checker's model of it on a CPU."""
    full: cute.Pointer
    """Stage s has the barriers `full + s` and `empty + s`."""
    empty: cute.Pointer
    stages: Constexpr[int]
    stage_bytes: Constexpr[int]
    consumer_warps: Constexpr[int]
    """In one block."""
    blocks: Constexpr[int]
    """In the cluster. Each writes a slice of every stage of every block."""

    def initialize(self) -> None:
        # Set up this block's barriers. The caller then syncs the cluster. About 4 lines.
        ### BEGIN SOLUTION
        with self.arch.elect_one():
            for stage in range(self.stages):
                self.arch.mbarrier_init(self.full + stage, 1)
                self.arch.mbarrier_init(self.empty + stage, self.consumer_warps * self.blocks)
        ### END SOLUTION

    def producer_acquire(self, step: Int32) -> cute.Pointer:
        # Wait until the stage may be filled, and announce its bytes. Return the barrier for TMA
        # to signal. About 5 lines.
        ### BEGIN SOLUTION
        lap, stage = step // self.stages, step % self.stages
        self.arch.mbarrier_wait(self.empty + stage, (lap + 1) % 2)
        with self.arch.elect_one():
            self.arch.mbarrier_arrive_and_expect_tx(self.full + stage, self.stage_bytes)
        return self.full + stage
        ### END SOLUTION

    def consumer_wait(self, step: Int32) -> None:
        # Wait until the stage's bytes have landed. About 2 lines.
        ### BEGIN SOLUTION
        lap, stage = step // self.stages, step % self.stages
        self.arch.mbarrier_wait(self.full + stage, lap % 2)
        ### END SOLUTION

    def consumer_release(self, step: Int32) -> None:
        # Tell every producer that this warp has finished reading the stage. About 3 lines.
        ### BEGIN SOLUTION
        with self.arch.elect_one():
            for block in range(self.blocks):
                self.arch.mbarrier_arrive(self.empty + step % self.stages, block)
        ### END SOLUTION

    def producer_tail(self, steps: Int32) -> None:
        # All `steps` K blocks have been issued. Wait until no arrival can still be on its way to
        # this block. About 3 lines.
        ### BEGIN SOLUTION
        for ahead in range(self.stages):
            lap, stage = (steps + ahead) // self.stages, (steps + ahead) % self.stages
            self.arch.mbarrier_wait(self.empty + stage, (lap + 1) % 2)
        ### END SOLUTION
