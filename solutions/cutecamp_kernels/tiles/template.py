"""Load, compute, finish: a persistent, warp-specialized kernel with holes for a program."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, cast

import cutlass
import cutlass.cute as cute
from cuda.bindings.driver import CUstream
from cutlass import Constexpr, Int32
from cutlass.memory import SmemAllocator, get_smem_capacity_in_bytes

from cutecamp_kernels.hopper.config import SWIZZLE_ALIGNMENT, WARPGROUP, GemmConfig, RingConfig
from cutecamp_kernels.hopper.pipeline import TmaPipeline
from cutecamp_kernels.hopper.scheduler import PersistentScheduler
from cutecamp_kernels.launch import sm_count
from cutecamp_kernels.tiles.matrices import TiledMatrix
from cutecamp_kernels.tiles.ops import Place, store_wait
from cutecamp_kernels.tiles.shared import SharedTile

CONSUMERS = 2
Stage = tuple[SharedTile, ...]
_ORDER = GemmConfig(cluster_m=1, group_m=16)


@dataclass(frozen=True)
class Program(ABC):
    """A grid of *tasks*, each of some *steps*. Both consumers see every step's tiles."""

    inputs: tuple[TiledMatrix, ...]
    """A stage holds one shared tile of each, in this order."""
    output: TiledMatrix
    """Each consumer has one shared tile of it, to finish through."""

    @abstractmethod
    def load(self, stage: Stage, task: Place, step: Int32, arrived: cute.Pointer) -> None:
        """One warp calls this when `stage` is free: start its loads."""

    @abstractmethod
    def setup(self, thread: Int32) -> Any:
        """A consumer's `state` at the start of a task: a register tile, or a tuple of them."""

    @abstractmethod
    def compute(self, state: Any, stage: Stage, consumer: Int32) -> None:
        """Change `state` in place. The stage has arrived, and is released when this returns."""

    @abstractmethod
    def finish(self, state: Any, scratch: SharedTile, task: Place, consumer: Int32) -> None:
        """Write out the result. The last task's store may still be reading `scratch`."""

    def launch(self, tasks: Place, steps: Int32, stages: int, stream: CUstream) -> None:
        """Run `tasks[0]` × `tasks[1]` tasks, in lesson 6.1's order."""
        need = stages * sum(matrix.room for matrix in self.inputs) + CONSUMERS * self.output.room
        if need > (limit := get_smem_capacity_in_bytes("sm_90") - SWIZZLE_ALIGNMENT):
            raise ValueError(
                f"{stages} stages and {CONSUMERS} output tiles need {need // 1024} KB of shared "
                f"memory, and there are {limit // 1024} KB. Use fewer stages or smaller tiles."
            )
        if stages < 2:
            raise ValueError("stages must be at least 2: one is filled while another is read")
        config = RingConfig(tile_m=64 * CONSUMERS, cluster_m=1, stages=stages)
        rows, columns = map(Int32, tasks)
        blocks = Int32(cute.math.min(rows * columns, Int32(sm_count())))
        scheduler = PersistentScheduler(_ORDER, rows, columns, Int32(steps), blocks)
        template_kernel(self, scheduler, config).launch(
            grid=scheduler.grid(), block=(config.threads, 1, 1), min_blocks_per_mp=1, stream=stream
        )


@dataclass(frozen=True)
class Ring(TmaPipeline):
    """Each load announces its own bytes, so the producer arrives after the loads, not before."""

    def acquire(self, turn: Int32) -> cute.Pointer:
        self._wait_empty(turn)
        return self.full + self.stage(turn)

    @cute.jit
    def commit(self, turn: Int32) -> None:
        with cute.arch.elect_one():
            cute.arch.mbarrier_arrive(self.full + self.stage(turn))


def _stage(program: Program, buffers: list[cute.Pointer], index: Int32) -> Stage:
    return tuple(m.shared(b, index) for m, b in zip(program.inputs, buffers, strict=True))


@cute.kernel
def template_kernel(
    program: Program, scheduler: PersistentScheduler, config: Constexpr[RingConfig]
) -> None:
    block = cute.arch.block_idx()
    warp = cute.arch.make_warp_uniform(cute.arch.warp_idx())
    smem = SmemAllocator()
    buffers = [matrix.allocate(smem, config.stages) for matrix in program.inputs]
    scratches = program.output.allocate(smem, CONSUMERS)
    ring = cast(Ring, Ring.create(config, 0, smem))

    turn = Int32(0)  # Steps so far, over all of this block's tasks.
    work = scheduler.first_work(block)
    if warp < 4:
        cute.arch.setmaxregister_decrease(40)
        if warp == 0:
            while work.valid:
                for step in cutlass.range(work.k_end, unroll=1):
                    arrived = ring.acquire(turn)
                    stage = _stage(program, buffers, ring.stage(turn))
                    program.load(stage, (work.m, work.n), step, arrived)
                    ring.commit(turn)
                    turn += 1
                work = scheduler.next_work(work, block)
    else:
        cute.arch.setmaxregister_increase(232)
        consumer = warp // 4 - 1
        while work.valid:
            state = program.setup(cute.arch.thread_idx()[0] % WARPGROUP)
            for _step in cutlass.range(work.k_end, unroll=1):
                ring.consumer_wait(turn)
                program.compute(state, _stage(program, buffers, ring.stage(turn)), consumer)
                cute.arch.sync_warp()  # One lane releases the stage for all 32.
                ring.consumer_release(turn)
                turn += 1
            scratch = program.output.shared(scratches, consumer)
            program.finish(state, scratch, (work.m, work.n), consumer)
            work = scheduler.next_work(work, block)
        store_wait()
