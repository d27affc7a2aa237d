import math

import cutlass
import cutlass.cute as cute
import cutlass.utils.hopper_helpers as sm90
from cuda.bindings.driver import CUstream
from cutlass import Constexpr, Float32, Int32
from cutlass.cute.nvgpu import warpgroup
from cutlass.memory import SmemAllocator
from cutlass.tensor_utils import LayoutEnum

from cutecamp_kernels.attention_gradients import rows
from cutecamp_kernels.attention_gradients.consumer import Consumer, accumulator, issue, transposed
from cutecamp_kernels.attention_gradients.loader import Loader, Storage
from cutecamp_kernels.attention_gradients.schedule import (
    KEYS,
    PIECE,
    BackwardConfig,
    Schedule,
    Work,
)
from cutecamp_kernels.fused_attention.softmax import mask_front
from cutecamp_kernels.fused_attention.visibility import Visibility
from cutecamp_kernels.hopper.config import SWIZZLE_ALIGNMENT, WARPGROUP
from cutecamp_kernels.launch import sm_count

CONFIG = BackwardConfig(head_size=128, scale=1 / math.sqrt(128))


@cute.jit
def sum_over_queries(
    consumer: Consumer,
    storage: Storage,
    sdS: cute.Tensor,  # (keys, queries, 2 buffers)
    sPieces: cute.Tensor,
    mSums: cute.Tensor,
    schedule: Schedule,
    work: Work,
) -> tuple[cute.Tensor, cute.Tensor]:
    """One consumer's 64 rows of dK, not yet scaled, and of dV. On the way it adds to dQ's sums."""
    config, ring = consumer.config, storage.ring
    sK, sV = storage.sK[None, None, 0], storage.sV[None, None, 0]
    dK, dV = accumulator(config.head_size), accumulator(config.head_size)
    dK.fill(0.0)
    dV.fill(0.0)
    keys = consumer.keys(work.first_key)
    upper, lower = first_query(schedule, work, keys[0]), first_query(schedule, work, keys[1])
    storage.keys_ring.consumer_wait(Int32(0))

    # Each head's blocks of queries come last first.
    head, block = work.key_head * schedule.group, schedule.query_blocks
    for step in cutlass.range(schedule.group * work.blocks, unroll=1):
        if block == schedule.query_blocks - work.blocks:
            head, block = head + 1, schedule.query_blocks
        block -= 1
        stage, first = ring.stage(step), block * config.queries
        sQ, sdO = storage.sQ[None, None, stage], storage.sdO[None, None, stage]
        scores, dP = accumulator(config.queries), accumulator(config.queries)
        dQ = accumulator(PIECE)

        # One step: five products, with the arithmetic between them behind WGMMAs in flight.
        # About 20 lines.
        ring.consumer_wait(step)
        issue(scores, consumer.own_rows(sK), sQ, mn_major="", add=False)
        issue(dP, consumer.own_rows(sV), sdO, mn_major="", add=False)
        warpgroup.wait_group(1)
        mask(scores, upper, lower, first)
        consumer.weights(scores, storage.sRows[None, 0, stage])
        warpgroup.wait_group(0)
        consumer.through_softmax(dP, scores, storage.sRows[None, 1, stage])
        p, dS = consumer.as_operand(scores), consumer.as_operand(dP)
        issue(dV, p, transposed(sdO), mn_major="B", add=True)
        buffer = sdS[None, None, step % 2]
        consumer.share(dS, buffer)
        issue(
            dQ,
            consumer.piece_of(transposed(buffer)),
            consumer.piece_of(transposed(sK)),
            mn_major="AB",
            add=False,
        )
        issue(dK, dS, transposed(sQ), mn_major="B", add=True)
        warpgroup.wait_group(1)
        consumer.add_piece(dQ, sPieces, mSums[work.batch, head, block, None])
        warpgroup.wait_group(0)
        ring.consumer_release(step)
    return dK, dV


@cute.jit
def first_query(schedule: Schedule, work: Work, key: Int32) -> Int32:
    """The first query that sees this key. None sees the padding before key 0."""
    visibility = schedule.visibility
    return visibility.queries if key < 0 else visibility.first_query(key, work.length)


@cute.jit
def mask(scores: cute.Tensor, upper: Int32, lower: Int32, first: Int32) -> None:
    """Hide a thread's two keys from the queries before `upper` and `lower`. Few steps have any."""
    if cute.arch.vote_any_sync((upper > first) | (lower > first)):
        mask_front(scores, (upper - first, lower - first))


@cute.kernel
def gradients_kernel(
    schedule: Schedule, loader: Loader, mSums: cute.Tensor, mdK: cute.Tensor, mdV: cute.Tensor
) -> None:
    config, dtype = loader.config, mdK.element_type
    warp = cute.arch.make_warp_uniform(cute.arch.warp_idx())
    smem = SmemAllocator()
    layout = sm90.make_smem_layout_a(LayoutEnum.ROW_MAJOR, (KEYS, KEYS, config.queries), dtype, 2)
    sdS = smem.allocate_tensor(dtype, layout.outer, SWIZZLE_ALIGNMENT, swizzle=layout.inner)
    sPieces = smem.allocate_tensor(Float32, cute.make_layout(2 * PIECE * PIECE), SWIZZLE_ALIGNMENT)
    storage = loader.allocate(smem)

    work = schedule.work(cute.arch.block_idx()[0])
    if warp < 4:
        cute.arch.setmaxregister_decrease(24)
        if warp == 0:
            loader.load(storage, schedule, work)
    else:
        cute.arch.setmaxregister_increase(240)
        consumer = Consumer(config, dtype, warp // 4 - 1)
        dK, dV = sum_over_queries(consumer, storage, sdS, sPieces, mSums, schedule, work)
        where = work.batch, work.key_head, None, None
        consumer.store(dK, config.scale, mdK[where], work.first_key, work.length)
        consumer.store(dV, 1.0, mdV[where], work.first_key, work.length)
        cute.arch.cp_async_bulk_wait_group(0, read=True)


@cute.jit
def backward(
    mQ: cute.Tensor, mK: cute.Tensor, mV: cute.Tensor,
    mO: cute.Tensor, mdO: cute.Tensor, mLogSums: cute.Tensor,
    mdQ: cute.Tensor, mdK: cute.Tensor, mdV: cute.Tensor,
    mRows: cute.Tensor, mSums: cute.Tensor,  # The workspace.
    stream: CUstream, causal: Constexpr[bool] = False,
) -> None:  # fmt: skip
    batch, key_heads, keys, _ = mK.shape
    key_blocks = Int32(cute.ceil_div(keys, KEYS))
    together = cute.ceil_div(2 * sm_count(), key_blocks) if cutlass.const_expr(causal) else 1
    heads = key_heads, mQ.shape[1] // key_heads, batch * key_heads, Int32(together)
    schedule = Schedule(CONFIG, Visibility(causal, mQ.shape[2], keys), *heads, Int32(0), key_blocks)
    loader = Loader.create(CONFIG, (mK, mV, mQ, mdO), mRows)

    rows.prepare(mO, mdO, mLogSums, mRows, mSums, stream, CONFIG)
    gradients_kernel(schedule, loader, mSums, mdK, mdV).launch(
        grid=(schedule.all_heads * key_blocks, 1, 1),
        block=(3 * WARPGROUP, 1, 1),
        min_blocks_per_mp=1,
        stream=stream,
    )
    rows.finish(mSums, mdQ, stream, CONFIG)
