"""The GEMM of lab 5.2 with no library pipeline: every barrier in its K loop is the learner's."""

from dataclasses import dataclass
from typing import Any

import cutlass
import cutlass.cute as cute
from cuda.bindings.driver import CUstream
from cutlass import Constexpr, Int32
from cutlass.cute.nvgpu import warpgroup

from cutecamp_kernels.hopper.config import GemmConfig
from cutecamp_kernels.hopper.one_tile import Fragments, Params, SharedStorage

# Set CONFIG to a `GemmConfig` with the `tile_k` and `stages` that won your sweep. One line.
### BEGIN SOLUTION
CONFIG = GemmConfig(tile_k=64, stages=4)
### END SOLUTION


# Paste your class `Pipeline` here, with its decorator, just as the checker proved it.
### BEGIN SOLUTION
@dataclass(frozen=True)
class Pipeline:
    arch: Constexpr[Any]
    full: cute.Pointer
    empty: cute.Pointer
    stages: Constexpr[int]
    stage_bytes: Constexpr[int]
    consumer_warps: Constexpr[int]
    blocks: Constexpr[int]

    def initialize(self) -> None:
        with self.arch.elect_one():
            for stage in range(self.stages):
                self.arch.mbarrier_init(self.full + stage, 1)
                self.arch.mbarrier_init(self.empty + stage, self.consumer_warps * self.blocks)

    def producer_acquire(self, step: Int32) -> cute.Pointer:
        lap, stage = step // self.stages, step % self.stages
        self.arch.mbarrier_wait(self.empty + stage, (lap + 1) % 2)
        with self.arch.elect_one():
            self.arch.mbarrier_arrive_and_expect_tx(self.full + stage, self.stage_bytes)
        return self.full + stage

    def consumer_wait(self, step: Int32) -> None:
        lap, stage = step // self.stages, step % self.stages
        self.arch.mbarrier_wait(self.full + stage, lap % 2)

    def consumer_release(self, step: Int32) -> None:
        with self.arch.elect_one():
            for block in range(self.blocks):
                self.arch.mbarrier_arrive(self.empty + step % self.stages, block)

    def producer_tail(self, steps: Int32) -> None:
        for ahead in range(self.stages):
            lap, stage = (steps + ahead) // self.stages, (steps + ahead) % self.stages
            self.arch.mbarrier_wait(self.empty + stage, (lap + 1) % 2)


### END SOLUTION


@cute.jit
def load(params: Params, storage: SharedStorage, ring: Pipeline) -> None:
    m, n, _ = cute.arch.block_idx()
    x, _, _ = cute.arch.block_in_cluster_idx()
    tAsA, tAgA = params.a.partition(storage.sA, m, 0)  # (TMA, stage), (TMA, k)
    tBsB, tBgB = params.b.partition(storage.sB, n, x)  # (TMA, stage), (TMA, k)
    everyone = cutlass.Int16(2**ring.blocks - 1)

    # The producer's K loop. About 8 lines.
    ### BEGIN SOLUTION
    for step in cutlass.range(params.k_blocks, unroll=1):
        full, stage = ring.producer_acquire(step), step % ring.stages
        cute.copy(params.a.atom, tAgA[None, step], tAsA[None, stage], tma_bar_ptr=full)
        cute.copy(
            params.b.atom,
            tBgB[None, step],
            tBsB[None, stage],
            tma_bar_ptr=full,
            mcast_mask=everyone,
        )
    ring.producer_tail(params.k_blocks)
    ### END SOLUTION


def start(fragments: Fragments, ring: Pipeline, step: Int32) -> None:
    """Wait for a K block, and put its WGMMAs in flight as one group."""
    ring.consumer_wait(step)
    warpgroup.fence()
    fragments.multiply(step % ring.stages)
    warpgroup.commit_group()


@cute.jit
def mma(params: Params, fragments: Fragments, ring: Pipeline) -> None:
    # The consumer's K loop, with no `if` in it. About 7 lines.
    ### BEGIN SOLUTION
    start(fragments, ring, Int32(0))
    for step in cutlass.range(1, params.k_blocks, unroll=1):
        start(fragments, ring, step)
        warpgroup.wait_group(1)
        ring.consumer_release(step - 1)
    warpgroup.wait_group(0)
    ring.consumer_release(params.k_blocks - 1)
    ### END SOLUTION


@cute.kernel
def gemm_kernel(params: Params) -> None:
    config = params.config
    warp = cute.arch.make_warp_uniform(cute.arch.warp_idx())
    storage = params.allocate()
    ring = Pipeline(
        arch=cute.arch,
        full=storage.barriers,
        empty=storage.barriers + config.stages,
        stages=config.stages,
        stage_bytes=params.stage_bytes(),
        consumer_warps=4 * config.consumers,
        blocks=config.cluster_size,
    )
    if warp == 0:
        ring.initialize()
    cute.arch.mbarrier_init_fence()
    cute.arch.cluster_arrive_relaxed()
    cute.arch.cluster_wait()

    if warp < 4:
        cute.arch.setmaxregister_decrease(40)
        if warp == 0:
            load(params, storage, ring)
    else:
        cute.arch.setmaxregister_increase(232)
        consumer = warp // 4 - 1
        fragments = params.fragments(storage, consumer, rows=64)
        mma(params, fragments, ring)
        params.store(storage, fragments.acc, consumer)


@cute.jit
def gemm(
    mA: cute.Tensor,  # (M, K)
    mB: cute.Tensor,  # (N, K)
    mD: cute.Tensor,  # (M, N)
    stream: CUstream,
    config: Constexpr[GemmConfig] = CONFIG,
) -> None:
    params = Params.create(config, mA, mB, mD)
    gemm_kernel(params).launch(
        grid=params.grid(),
        block=(config.threads, 1, 1),
        cluster=config.cluster,
        min_blocks_per_mp=1,
        stream=stream,
    )
