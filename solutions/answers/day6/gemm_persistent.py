"""Day 5's GEMM made persistent: the barriers, the ring and the roles outlive the tile."""

from typing import Any

import cutlass
import cutlass.cute as cute
from cuda.bindings.driver import CUstream
from cutlass import Constexpr, Int32
from cutlass.cute.nvgpu import warpgroup
from cutlass.memory import SmemAllocator

from cutecamp_kernels.hopper.config import GemmConfig
from cutecamp_kernels.hopper.one_tile import Params, SharedStorage
from cutecamp_kernels.hopper.pipeline import TmaPipeline
from cutecamp_kernels.hopper.scheduler import PersistentScheduler
from cutecamp_kernels.launch import sm_count

CONFIG = GemmConfig()


@cute.jit
def produce(scheduler: Any, params: Params, storage: SharedStorage, ring: TmaPipeline) -> None:
    """One warp runs this, for the life of the block."""
    block = cute.arch.block_idx()
    x, _, _ = cute.arch.block_in_cluster_idx()
    everyone = cutlass.Int16(2**params.config.cluster_size - 1)

    # Load every K block of every tile that the scheduler gives this block. About 15 lines.
    ### BEGIN SOLUTION
    step = Int32(0)
    work = scheduler.first_work(block)
    while work.valid:
        tAsA, tAgA = params.a.partition(storage.sA, work.m, 0)  # (TMA, stage), (TMA, k)
        tBsB, tBgB = params.b.partition(storage.sB, work.n, x)  # (TMA, stage), (TMA, k)
        for k in cutlass.range(work.k_begin, work.k_end, unroll=1):
            full, stage = ring.producer_acquire(step), ring.stage(step)
            cute.copy(params.a.atom, tAgA[None, k], tAsA[None, stage], tma_bar_ptr=full)
            cute.copy(
                params.b.atom,
                tBgB[None, k],
                tBsB[None, stage],
                tma_bar_ptr=full,
                mcast_mask=everyone,
            )
            step += 1
        work = scheduler.next_work(work, block)
    ring.producer_tail(step)
    ### END SOLUTION


@cute.jit
def consume(
    scheduler: Any, params: Params, storage: SharedStorage, ring: TmaPipeline, consumer: Int32
) -> None:
    """Every thread of a consumer runs this, for the life of the block."""
    block = cute.arch.block_idx()

    # Multiply and store every tile, with one K block in flight. About 18 lines.
    ### BEGIN SOLUTION
    step = Int32(0)
    work = scheduler.first_work(block)
    while work.valid:
        fragments = params.fragments(storage, consumer, rows=64)
        for k in cutlass.range(work.k_begin, work.k_end, unroll=1):
            ring.consumer_wait(step)
            warpgroup.fence()
            fragments.multiply(ring.stage(step))
            warpgroup.commit_group()
            warpgroup.wait_group(1)
            if k > work.k_begin:
                ring.consumer_release(step - 1)
            step += 1
        warpgroup.wait_group(0)
        # Before the epilogue, so that the producer can fill the whole ring in the meantime.
        ring.consumer_release(step - 1)
        params.epilogue.store(storage.sD, fragments.acc, work, consumer)
        work = scheduler.next_work(work, block)
    params.epilogue.store_tail()
    ### END SOLUTION


@cute.kernel
def gemm_kernel(scheduler: Any, params: Params) -> None:
    warp = cute.arch.make_warp_uniform(cute.arch.warp_idx())
    storage = params.allocate()
    ring = TmaPipeline.create(params.config, params.stage_bytes(), SmemAllocator())
    if warp < 4:
        cute.arch.setmaxregister_decrease(40)
        if warp == 0:
            produce(scheduler, params, storage, ring)
    else:
        cute.arch.setmaxregister_increase(232)
        consume(scheduler, params, storage, ring, warp // 4 - 1)


def launch(
    scheduler: Any, mA: cute.Tensor, mB: cute.Tensor, mD: cute.Tensor, stream: CUstream
) -> None:
    gemm_kernel(scheduler, Params.create(CONFIG, mA, mB, mD)).launch(
        grid=scheduler.grid(),
        block=(CONFIG.threads, 1, 1),
        cluster=CONFIG.cluster,
        min_blocks_per_mp=1,
        stream=stream,
    )


@cute.jit
def gemm(
    mA: cute.Tensor,  # (M, K)
    mB: cute.Tensor,  # (N, K)
    mD: cute.Tensor,  # (M, N)
    stream: CUstream,
    scheduler_class: Constexpr[Any] = PersistentScheduler,
) -> None:
    scheduler = scheduler_class.create(CONFIG, (*mD.shape, mA.shape[1]), sm_count())
    launch(scheduler, mA, mB, mD, stream)
