"""Two consumers keep WGMMAs in flight, and the blocks of a cluster share their loads."""

import cutlass
import cutlass.cute as cute
from cuda.bindings.driver import CUstream
from cutlass import Constexpr, Int16, Int32, pipeline
from cutlass.cute.nvgpu import warpgroup

from cutecamp_kernels.hopper.config import GemmConfig
from cutecamp_kernels.hopper.one_tile import Fragments, Params, SharedStorage

CONFIG = GemmConfig(tile_m=128, tile_n=256, cluster_m=2, cluster_n=1, stages=4)


def sharing(cluster: cute.Layout, x: Int32, y: Int32) -> tuple[Int16, Int16, int]:
    # A's mask, B's mask and the number of blocks in either, for block (x, y, 0). About 4 lines.
    ### BEGIN SOLUTION
    mask_a = cute.make_layout_image_mask(cluster, (x, y, 0), mode=1)
    mask_b = cute.make_layout_image_mask(cluster, (x, y, 0), mode=0)
    cluster_m, cluster_n, _ = cluster.shape
    return mask_a, mask_b, cluster_m + cluster_n - 1
    ### END SOLUTION


@cute.jit
def load(params: Params, storage: SharedStorage, ring: pipeline.PipelineTmaAsync) -> None:
    m, n, _ = cute.arch.block_idx()
    x, y, _ = cute.arch.block_in_cluster_idx()
    mask_a, mask_b, _ = sharing(cute.make_layout(params.config.cluster), x, y)

    # Set tAsA, tAgA, tBsB and tBgB to the slices that this block loads. 2 lines.
    ### BEGIN SOLUTION
    tAsA, tAgA = params.a.partition(storage.sA, m, y)  # (TMA, stage), (TMA, k)
    tBsB, tBgB = params.b.partition(storage.sB, n, x)  # (TMA, stage), (TMA, k)
    ### END SOLUTION

    # An operand that no other block needs has a plain atom, which takes no mask.
    to_a = {"mcast_mask": mask_a} if cutlass.const_expr(params.a.sharers > 1) else {}
    to_b = {"mcast_mask": mask_b} if cutlass.const_expr(params.b.sharers > 1) else {}

    # The producer's K loop, as a cluster needs it. About 8 lines.
    ### BEGIN SOLUTION
    write = pipeline.make_pipeline_state(pipeline.PipelineUserType.Producer, ring.num_stages)
    for k in cutlass.range(params.k_blocks, unroll=1):
        ring.producer_acquire(write)
        full = ring.producer_get_barrier(write)
        cute.copy(params.a.atom, tAgA[None, k], tAsA[None, write.index], tma_bar_ptr=full, **to_a)
        cute.copy(params.b.atom, tBgB[None, k], tBsB[None, write.index], tma_bar_ptr=full, **to_b)
        write.advance()
    ring.producer_tail(write)
    ### END SOLUTION


@cute.jit
def mma(params: Params, fragments: Fragments, ring: pipeline.PipelineTmaAsync) -> None:
    # The consumer's K loop, with one K block in flight. About 14 lines.
    ### BEGIN SOLUTION
    read = pipeline.make_pipeline_state(pipeline.PipelineUserType.Consumer, ring.num_stages)
    release = read.clone()
    for k in cutlass.range(params.k_blocks, unroll=1):
        ring.consumer_wait(read)
        warpgroup.fence()
        fragments.multiply(read.index)
        warpgroup.commit_group()
        read.advance()
        warpgroup.wait_group(1)
        if k > 0:
            ring.consumer_release(release)
            release.advance()
    warpgroup.wait_group(0)
    ring.consumer_release(release)
    ### END SOLUTION


@cute.kernel
def gemm_kernel(params: Params) -> None:
    config = params.config
    warp = cute.arch.make_warp_uniform(cute.arch.warp_idx())
    storage = params.allocate()
    _, _, readers = sharing(cute.make_layout(config.cluster), 0, 0)
    arrivals = readers * config.consumers * 4  # One for each warp.
    ring = pipeline.PipelineTmaAsync.create(
        num_stages=config.stages,
        producer_group=pipeline.CooperativeGroup(pipeline.Agent.Thread, 1),
        consumer_group=pipeline.CooperativeGroup(pipeline.Agent.Thread, arrivals),
        tx_count=params.stage_bytes(),
        barrier_storage=storage.barriers,
        cta_layout_vmnk=cute.make_layout((1, *config.cluster)),
    )

    # Give each warp its role. About 10 lines.
    ### BEGIN SOLUTION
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
        block=(config.threads, 1, 1),
        cluster=config.cluster,
        min_blocks_per_mp=1,
        stream=stream,
    )
