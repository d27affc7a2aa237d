"""One warp loads, one warpgroup multiplies, and a ring of stages lies between them."""

import cutlass
import cutlass.cute as cute
from cuda.bindings.driver import CUstream
from cutlass import Constexpr, pipeline
from cutlass.cute.nvgpu import warpgroup

from cutecamp_kernels.hopper.config import GemmConfig
from cutecamp_kernels.hopper.one_tile import Fragments, Params, SharedStorage

CONFIG = GemmConfig(tile_m=128, tile_n=128, cluster_m=1, stages=3, store_n=32)


@cute.jit
def load(params: Params, storage: SharedStorage, ring: pipeline.PipelineTmaAsync) -> None:
    m, n, _ = cute.arch.block_idx()
    tAsA, tAgA = params.a.partition(storage.sA, m, 0)  # (TMA, stage), (TMA, k)
    tBsB, tBgB = params.b.partition(storage.sB, n, 0)  # (TMA, stage), (TMA, k)

    # The producer's K loop. About 8 lines.
    ### BEGIN SOLUTION
    write = pipeline.make_pipeline_state(pipeline.PipelineUserType.Producer, ring.num_stages)
    for k in cutlass.range(params.k_blocks, unroll=1):
        ring.producer_acquire(write)
        full = ring.producer_get_barrier(write)
        cute.copy(params.a.atom, tAgA[None, k], tAsA[None, write.index], tma_bar_ptr=full)
        cute.copy(params.b.atom, tBgB[None, k], tBsB[None, write.index], tma_bar_ptr=full)
        write.advance()
    ### END SOLUTION


@cute.jit
def mma(params: Params, fragments: Fragments, ring: pipeline.PipelineTmaAsync) -> None:
    # The consumer's K loop. About 9 lines.
    ### BEGIN SOLUTION
    read = pipeline.make_pipeline_state(pipeline.PipelineUserType.Consumer, ring.num_stages)
    for _k in cutlass.range(params.k_blocks, unroll=1):
        ring.consumer_wait(read)
        warpgroup.fence()
        fragments.multiply(read.index)
        warpgroup.commit_group()
        warpgroup.wait_group(0)
        ring.consumer_release(read)
        read.advance()
    ### END SOLUTION


@cute.kernel
def gemm_kernel(params: Params) -> None:
    warp = cute.arch.make_warp_uniform(cute.arch.warp_idx())
    storage = params.allocate()
    ring = pipeline.PipelineTmaAsync.create(
        num_stages=params.config.stages,
        producer_group=pipeline.CooperativeGroup(pipeline.Agent.Thread, 1),
        consumer_group=pipeline.CooperativeGroup(pipeline.Agent.Thread, 4),  # One for each warp.
        tx_count=params.stage_bytes(),
        barrier_storage=storage.barriers,
    )

    # Give each warp its role. About 9 lines.
    ### BEGIN SOLUTION
    if warp < 4:
        cute.arch.setmaxregister_decrease(40)
        if warp == 0:
            load(params, storage, ring)
    else:
        cute.arch.setmaxregister_increase(216)
        fragments = params.fragments(storage, 0, rows=params.config.tile_m)
        mma(params, fragments, ring)
        params.store(storage, fragments.acc, 0)
    ### END SOLUTION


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
        block=(256, 1, 1),
        min_blocks_per_mp=2,  # So every thread starts with 65,536 / 512 = 128 registers.
        preferred_smem_carveout=100,  # Per cent: as much shared memory as an SM can have.
        stream=stream,
    )
