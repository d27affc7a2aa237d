"""dQ, dK and dV in five products, with the weights P worked out again from the log-sum-exp.

A thread block keeps 128 keys, and sums their dK and dV in registers while the queries stream past.
Every block has a share in each query's dQ, so that is summed in global memory, in FP32.
"""

import cutlass
import cutlass.cute as cute
from cuda.bindings.driver import CUstream
from cutlass import Constexpr, Float32, Int32
from cutlass.cute.nvgpu import warpgroup
from cutlass.memory import SmemAllocator

from cutecamp_kernels.attention_gradients.consumer import Consumer, accumulator, issue, transposed
from cutecamp_kernels.attention_gradients.exchange import Exchange, hold_back, let_go
from cutecamp_kernels.attention_gradients.in_step import InStep
from cutecamp_kernels.attention_gradients.loader import Loader, Storage
from cutecamp_kernels.attention_gradients.schedule import (
    PIECE,
    BackwardConfig,
    Schedule,
    Work,
)
from cutecamp_kernels.fused_attention.softmax import mask_front
from cutecamp_kernels.fused_attention.visibility import Causal, Visibility
from cutecamp_kernels.hopper.config import SWIZZLE_ALIGNMENT, WARPGROUP
from cutecamp_kernels.launch import sm_count

_WAVES = 4
"""Under a causal mask, the last so many waves of blocks are sorted by length."""


@cute.jit
def gradients(
    mQ: cute.Tensor,  # (batch, heads, queries, head size)
    mK: cute.Tensor,  # (batch, heads of keys, keys, head size)
    mV: cute.Tensor,
    mdO: cute.Tensor,
    mRows: cute.Tensor,  # from `rows.prepare`
    mSums: cute.Tensor,  # for `rows.finish`
    mdK: cute.Tensor,
    mdV: cute.Tensor,
    mLengths: cute.Tensor | None,
    first_block: Int32,
    key_blocks: Int32,
    stream: CUstream,
    config: Constexpr[BackwardConfig],
    causal: Constexpr[Causal],
) -> None:
    """Takes `key_blocks` blocks of each head's keys. With one a launch, the sums have one order."""
    batch, key_heads, keys, _ = mK.shape
    visibility = Visibility(causal, mQ.shape[2], keys, mLengths)
    together = cute.ceil_div(_WAVES * sm_count(), key_blocks) if cutlass.const_expr(causal) else 0
    heads = key_heads, mQ.shape[1] // key_heads, batch * key_heads, Int32(together)
    schedule = InStep(config, visibility, *heads, first_block, key_blocks)
    loader = Loader.create(config, (mK, mV, mQ, mdO), mRows)
    gradients_kernel(schedule, loader, mSums, mdK, mdV).launch(
        grid=(schedule.all_heads * key_blocks, 1, 1),
        block=(3 * WARPGROUP, 1, 1),
        min_blocks_per_mp=1,
        stream=stream,
    )


@cute.kernel
def gradients_kernel(
    schedule: Schedule, loader: Loader, mSums: cute.Tensor, mdK: cute.Tensor, mdV: cute.Tensor
) -> None:
    config, dtype = loader.config, mdK.element_type
    warp = cute.arch.make_warp_uniform(cute.arch.warp_idx())
    smem = SmemAllocator()
    exchange = Exchange.allocate(config, dtype, smem)
    sPieces = smem.allocate_tensor(Float32, cute.make_layout(2 * PIECE * PIECE), SWIZZLE_ALIGNMENT)
    storage = loader.allocate(smem)

    work = Work(*map(cute.arch.make_warp_uniform, schedule.work(cute.arch.block_idx()[0])))
    if warp < 4:
        cute.arch.setmaxregister_decrease(24)
        if warp == 0:
            loader.load(storage, schedule, work)
    else:
        cute.arch.setmaxregister_increase(240)
        consumer = Consumer(config, dtype, warp // 4 - 1)
        dK, dV = _sum_over_queries(consumer, storage, exchange, sPieces, mSums, schedule, work)
        where = work.batch, work.key_head, None, None
        consumer.store(dK, config.scale, mdK[where], work.first_key, work.length)
        consumer.store(dV, 1.0, mdV[where], work.first_key, work.length)
        cute.arch.cp_async_bulk_wait_group(0, read=True)


@cute.jit
def _sum_over_queries(
    consumer: Consumer,
    storage: Storage,
    exchange: Exchange,
    sPieces: cute.Tensor,
    mSums: cute.Tensor,
    schedule: Schedule,
    work: Work,
) -> tuple[cute.Tensor, cute.Tensor]:
    config, ring = consumer.config, storage.ring
    sK, sV = storage.sK[None, None, 0], storage.sV[None, None, 0]
    dK, dV = accumulator(config.head_size), accumulator(config.head_size)
    dK.fill(0.0)
    dV.fill(0.0)
    keys = consumer.keys(work.first_key)
    upper, lower = _first_query(schedule, work, keys[0]), _first_query(schedule, work, keys[1])
    storage.keys_ring.consumer_wait(Int32(0))

    steps = cute.arch.make_warp_uniform(schedule.group * work.blocks)
    head, block = map(cute.arch.make_warp_uniform, schedule.first_step(work))
    late_head, late_block = head, block
    for step in cutlass.range(steps, unroll=1):
        stage, first = ring.stage(step), block * config.queries
        sQ, sdO = storage.sQ[None, None, stage], storage.sdO[None, None, stage]
        scores, dP = accumulator(config.queries), accumulator(config.queries)

        ring.consumer_wait(step)
        hold_back(consumer.index, step)
        issue(scores, consumer.own_rows(sK), sQ, mn_major="", add=False)  # Sᵀ = K·Qᵀ
        issue(dP, consumer.own_rows(sV), sdO, mn_major="", add=False)  # dPᵀ = V·dOᵀ
        warpgroup.wait_group(1)
        if cute.arch.vote_any_sync((upper > first) | (lower > first)):
            mask_front(scores, (upper - first, lower - first))
        consumer.weights(scores, storage.sRows[None, 0, stage])
        warpgroup.wait_group(0)
        consumer.through_softmax(dP, scores, storage.sRows[None, 1, stage])
        weights, dS = consumer.as_operand(scores), consumer.as_operand(dP)
        let_go(consumer.index, step)

        dQ = _issue_dq(consumer, exchange.wait(step - 1), sK)
        issue(dV, weights, transposed(sdO), mn_major="B", add=True)  # dV += Pᵀ·dO
        issue(dK, dS, transposed(sQ), mn_major="B", add=True)  # dK += dSᵀ·Q
        consumer.write(dS, exchange.buffer(step))
        warpgroup.wait_group(2)
        exchange.arrive()
        if step > 0:
            consumer.add_piece(dQ, sPieces, mSums[work.batch, late_head, late_block, None])
        warpgroup.wait_group(0)
        ring.consumer_release(step)
        late_head, late_block = head, block
        head, block = schedule.next_step(work, head, block)
    if steps > 0:
        last = _issue_dq(consumer, exchange.wait(steps - 1), sK)
        warpgroup.wait_group(0)
        consumer.add_piece(last, sPieces, mSums[work.batch, late_head, late_block, None])
    return dK, dV


def _issue_dq(consumer: Consumer, sdS: cute.Tensor, sK: cute.Tensor) -> cute.Tensor:
    """Start this consumer's piece of dQ = dS·K."""
    a, b = consumer.piece_of(transposed(sdS)), consumer.piece_of(transposed(sK))
    issue(dQ := accumulator(PIECE), a, b, mn_major="AB", add=False)
    return dQ


@cute.jit
def _first_query(schedule: Schedule, work: Work, key: Int32) -> Int32:
    """No query sees the padding before key 0."""
    visibility = schedule.visibility
    return visibility.queries if key < 0 else visibility.first_query(key, work.length)
