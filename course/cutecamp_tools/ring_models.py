"""Day 5's K loops as the pipeline checker sees them. Each takes the part that a lab asks for."""

from collections.abc import Callable
from functools import partial
from typing import Any

from cutecamp_tools.pipeline_checker import Kernel, arch, smem, tma, warpgroup
from cutecamp_tools.pipeline_checker.arithmetic import RunTime
from cutecamp_tools.pipeline_checker.smem import Buffers, Mbarrier

A_BYTES, B_BYTES = 16384, 32768


def on_pipeline(
    pipeline: Callable[..., Any],
    stages: int = 2,
    k_blocks: int = 5,
    consumer_warps: int = 1,
    blocks: int = 1,
) -> Kernel:
    """The K loop of lab 5.3's GEMM, on an instance of the class `pipeline`."""
    sA, sB = operands(stages, blocks)
    ring = pipeline(
        arch=arch,
        full=smem.mbarriers("full", stages),
        empty=smem.mbarriers("empty", stages),
        stages=stages,
        stage_bytes=A_BYTES + B_BYTES,
        consumer_warps=consumer_warps,
        blocks=blocks,
    )

    def producer() -> None:
        for step in range(k_blocks):
            load(sA, sB, step, step % stages, ring.producer_acquire(step))
        ring.producer_tail(RunTime(k_blocks))

    def consumer() -> None:
        for step in range(k_blocks):
            ring.consumer_wait(step)
            multiply(sA, sB, step, step % stages)
            warpgroup.commit_group()
            warpgroup.wait_group(1)
            if step:
                ring.consumer_release(step - 1)
        warpgroup.wait_group(0)
        ring.consumer_release(RunTime(k_blocks - 1))

    names = [f"consumer {i}" for i in range(consumer_warps)] if consumer_warps > 1 else ["consumer"]
    roles = {"producer": producer} | dict.fromkeys(names, consumer)
    return Kernel(roles, setup=ring.initialize, cluster=blocks)


class ConsumerSide:
    """What a consumer does to the ring. K block k is in stage `k % stages`."""

    def __init__(self, stages: int) -> None:
        self._stages = stages
        self._sA, self._sB = operands(stages, 1)
        self._full, self._empty = smem.mbarriers("full", stages), smem.mbarriers("empty", stages)

    def wait(self, k: int) -> None:
        arch.mbarrier_wait(self._full + k % self._stages, k // self._stages % 2)

    def multiply(self, k: int) -> None:
        """Start the WGMMAs. It does not commit them."""
        multiply(self._sA, self._sB, k, k % self._stages)

    def release(self, k: int) -> None:
        if k < 0:
            raise ValueError(f"There is no K block {k} to release.")
        with arch.elect_one():
            arch.mbarrier_arrive(self._empty + k % self._stages)

    def _setup(self) -> None:
        for stage in range(self._stages):
            arch.mbarrier_init(self._full + stage, 1)
            arch.mbarrier_init(self._empty + stage, 1)

    def _producer(self, k_blocks: int) -> None:
        for k in range(k_blocks + self._stages):  # The last lap is the tail.
            lap, stage = divmod(k, self._stages)
            if lap:
                arch.mbarrier_wait(self._empty + stage, (lap + 1) % 2)
            if k < k_blocks:
                with arch.elect_one():
                    arch.mbarrier_arrive_and_expect_tx(self._full + stage, A_BYTES + B_BYTES)
                load(self._sA, self._sB, k, stage, self._full + stage)


def on_consumer(
    consumer: Callable[[ConsumerSide, int, int], object],
    stages: int = 2,
    k_blocks: int = 4,
    in_flight: int = 0,
) -> Kernel:
    """A sound producer, with a tail, beside `consumer(ring, k_blocks, in_flight)`."""
    ring = ConsumerSide(stages)
    roles: dict[str, Callable[[], object]] = {
        "producer": partial(ring._producer, k_blocks),
        "consumer": partial(consumer, ring, k_blocks, in_flight),
    }
    return Kernel(roles, setup=ring._setup)


def operands(stages: int, blocks: int) -> tuple[Buffers, Buffers]:
    """Each of a cluster's blocks loads its own A, and one part of B for all of them."""
    return smem.buffers("sA", stages, A_BYTES), smem.buffers("sB", stages, B_BYTES, parts=blocks)


def load(sA: Buffers, sB: Buffers, k: int, stage: int, full: Mbarrier) -> None:
    everyone = 2**sB.parts - 1 if sB.parts > 1 else None
    tma.load(f"A{k}", sA[stage], tma_bar_ptr=full)
    tma.load(f"B{k}", sB[stage, arch.block_idx_in_cluster()], tma_bar_ptr=full, mcast_mask=everyone)


def multiply(sA: Buffers, sB: Buffers, k: int, stage: int) -> None:
    warpgroup.mma({sA[stage]: f"A{k}", sB[stage]: f"B{k}"})
