"""The one Hopper GEMM kernel, persistent and warp-specialized. It says who calls which part."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import cast

import cutlass
import cutlass.cute as cute
from cuda.bindings.driver import CUstream
from cutlass import Constexpr, Int32
from cutlass.memory import SmemAllocator

from cutecamp_kernels.hopper.config import WARP, WARPGROUP
from cutecamp_kernels.hopper.mainloop import MainloopStorage
from cutecamp_kernels.hopper.protocols import (
    Epilogue,
    HasLoaders,
    Mainloop,
    Scheduler,
    Storage,
    SurroundsMainloop,
)
from cutecamp_kernels.hopper.scheduler import Work

PRODUCER_WARPS = WARPGROUP // WARP


class Consumers(ABC):
    """How the consumer warpgroups share a block's tiles: `Cooperative`, or `ping_pong.PingPong`."""

    @abstractmethod
    def check(self, scheduler: Scheduler, mainloop: Mainloop, epilogue: Epilogue[Storage]) -> None:
        """Raise `ValueError` if these consumers can't work with the parts."""

    def allocate(self, smem: SmemAllocator) -> cute.Pointer | None:
        """Every thread calls this. Returns the barriers by which the consumers take turns."""
        return None

    @abstractmethod
    def run(
        self,
        scheduler: Scheduler,
        mainloop: Mainloop,
        epilogue: Epilogue[Storage],
        operands: MainloopStorage,
        storage: Storage,
        barriers: cute.Pointer | None,
        work: Work,
        consumer: Int32,
    ) -> None:
        """All that one consumer does, from the block's first tile on."""


@dataclass(frozen=True)
class Cooperative(Consumers):
    """Every consumer works on every tile, and takes 64 of its rows."""

    def check(self, scheduler: Scheduler, mainloop: Mainloop, epilogue: Epilogue[Storage]) -> None:
        config = mainloop.config
        if config.threads != (1 + config.consumers) * WARPGROUP:
            raise ValueError(f"cooperative consumers can't run a {type(config).__name__}")
        if isinstance(epilogue, HasLoaders) and config.consumers >= PRODUCER_WARPS:
            raise ValueError("the producer has loaders for three consumers: tile_m is at most 192")

    @cute.jit
    def run(
        self,
        scheduler: Scheduler,
        mainloop: Mainloop,
        epilogue: Epilogue[Storage],
        operands: MainloopStorage,
        storage: Storage,
        barriers: cute.Pointer | None,
        work: Work,
        consumer: Int32,
    ) -> None:
        step = Int32(0)
        while work.valid:
            step = _compute_tile(mainloop, epilogue, operands, storage, work, step, consumer)
            work = scheduler.next_work(work, cute.arch.block_idx())
        epilogue.store_tail()


def _compute_tile(
    mainloop: Mainloop,
    epilogue: Epilogue[Storage],
    operands: MainloopStorage,
    storage: Storage,
    work: Work,
    step: Int32,
    consumer: Int32,
) -> Int32:
    def multiply() -> cute.Tensor:
        nonlocal step
        acc, step = mainloop.mma(operands, work, step, consumer)
        return acc

    if isinstance(epilogue, SurroundsMainloop):
        epilogue.surround(storage, multiply, work, consumer)
    else:
        epilogue.store(storage, multiply(), work, consumer)
    return step


@cute.kernel
def gemm_kernel(
    scheduler: Scheduler,
    mainloop: Mainloop,
    epilogue: Epilogue[Storage],
    consumers: Constexpr[Consumers],
    early: Constexpr[bool],
) -> None:
    config, block = mainloop.config, cute.arch.block_idx()
    warp = cute.arch.make_warp_uniform(cute.arch.warp_idx())
    smem = SmemAllocator()
    storage = epilogue.allocate(smem)
    operands = mainloop.allocate(smem)
    if cutlass.const_expr(early):  # No thread has touched global memory yet.
        cute.arch.griddepcontrol_wait()
        cute.arch.griddepcontrol_launch_dependents()
    barriers = consumers.allocate(smem)
    # With one consumer there are registers enough for everyone.
    share_registers = config.threads > 2 * WARPGROUP

    step = Int32(0)
    work = scheduler.first_work(block)
    if warp < PRODUCER_WARPS:
        if cutlass.const_expr(share_registers):
            cute.arch.setmaxregister_decrease(config.producer_registers)
        if warp == 0:
            while work.valid:
                step = mainloop.load(operands, work, step)
                work = scheduler.next_work(work, block)
            mainloop.load_tail(operands, step)
        elif warp <= config.consumers:
            _load_for_epilogue(scheduler, epilogue, storage, work, warp - 1)
    else:
        if cutlass.const_expr(share_registers):
            cute.arch.setmaxregister_increase(config.consumer_registers)
        consumer = warp // PRODUCER_WARPS - 1
        consumers.run(scheduler, mainloop, epilogue, operands, storage, barriers, work, consumer)


@cute.jit
def _load_for_epilogue(
    scheduler: Scheduler, epilogue: Epilogue[Storage], storage: Storage, work: Work, consumer: Int32
) -> None:
    if cutlass.const_expr(isinstance(epilogue, HasLoaders)):
        loaders = cast(HasLoaders[Storage], epilogue)
        while work.valid:
            loaders.load_ahead(storage, work, consumer)
            work = scheduler.next_work(work, cute.arch.block_idx())


def launch(
    scheduler: Scheduler,
    mainloop: Mainloop,
    epilogue: Epilogue[Storage],
    stream: CUstream,
    consumers: Consumers = Cooperative(),
    early: bool = False,
) -> None:
    """Call this from a `@cute.jit` entry.

    With `early`, it is a *programmatic dependent launch*: the kernel may start while the one before
    it on the stream is finishing, set up its barriers, and only then wait for that one's results.

    Raises:
        TypeError: a part lacks a method of its protocol.
        ValueError: the parts don't go together.
    """
    for part, protocol in ((scheduler, Scheduler), (mainloop, Mainloop), (epilogue, Epilogue)):
        wanted = [name for name in vars(protocol) if not name.startswith("_")]
        if missing := [name for name in wanted if not hasattr(part, name)]:
            raise TypeError(
                f"the {protocol.__name__.lower()}, a {type(part).__name__}, has no `{missing[0]}`"
            )
    consumers.check(scheduler, mainloop, epilogue)
    if hasattr(scheduler, "peers") and not hasattr(epilogue, "workspace"):
        raise ValueError("this scheduler splits tiles, so wrap the epilogue in `stream_k.FixUp`")
    config = mainloop.config
    gemm_kernel(scheduler, mainloop, epilogue, consumers, early).launch(
        grid=scheduler.grid(),
        block=(config.threads, 1, 1),
        cluster=config.cluster,
        min_blocks_per_mp=1,
        stream=stream,
        use_pdl=early,
    )
