"""O = softmax(Q·Kᵀ / √head size)·V, with each softmax hidden behind WGMMAs."""

import cutlass
import cutlass.cute as cute
from cuda.bindings.driver import CUstream
from cutlass import Constexpr, Int32, Uint32
from cutlass.cute.nvgpu import warpgroup

from cutecamp_kernels.fused_attention.config import AttentionConfig
from cutecamp_kernels.fused_attention.consumer import Consumer, Turns
from cutecamp_kernels.fused_attention.roles import Attend, launch
from cutecamp_kernels.fused_attention.softmax import OnlineSoftmax
from cutecamp_kernels.hopper.pipeline import TmaPipeline

PLAIN = AttentionConfig()
CAUSAL = AttentionConfig(causal=True)


@cute.jit
def attend(
    consumer: Consumer,
    k_ring: TmaPipeline,
    v_ring: TmaPipeline,
    turns: Turns,
    step: Uint32,
    blocks: Int32,
) -> cute.Tensor:
    """One warpgroup's 64 rows of the output, in FP32.

    The tile's `blocks` blocks of keys, at least one, are steps `step`, `step + 1`, … of both rings.
    Only the first needs the mask.
    """
    softmax = OnlineSoftmax.create(consumer.config)
    scores, weights, out = consumer.registers()
    _first_block(consumer, k_ring, softmax, scores, weights, step, blocks)

    for block in cutlass.range(blocks - 1, unroll=1):
        # Our turn: queue both products, and hand the tensor cores on without waiting for either.
        k_ring.consumer_wait(step + 1)
        turns.wait()
        consumer.issue_scores(scores, step + 1)
        v_ring.consumer_wait(step)
        consumer.issue_output(out, weights, step)
        turns.arrive()

        # Groups finish in order, so the scores are ready while the output is still in flight.
        warpgroup.wait_group(1 if consumer.config.overlap else 0)
        k_ring.consumer_release(step + 1)
        consumer.mask_front(scores, blocks - 2 - block)
        softmax.update(scores)

        # Until the output is done, its WGMMAs write `out` and read `weights`.
        warpgroup.wait_group(0)
        v_ring.consumer_release(step)
        softmax.rescale(out)
        consumer.convert(scores, weights)
        step += 1

    _last_block(consumer, v_ring, softmax, out, weights, step)
    return out


@cute.jit
def attend_optimistically(
    consumer: Consumer,
    k_ring: TmaPipeline,
    v_ring: TmaPipeline,
    turns: Turns,
    step: Uint32,
    blocks: Int32,
) -> cute.Tensor:
    """As `attend`, but it looks for a block's maximum only if the weights come out too large.

    That is rare after the first block, and the sums that show it are needed anyway.
    """
    softmax = OnlineSoftmax.create(consumer.config)
    scores, weights, out = consumer.registers()
    attempt = cute.make_fragment_like(scores)
    _first_block(consumer, k_ring, softmax, scores, weights, step, blocks)

    for block in cutlass.range(blocks - 1, unroll=1):
        k_ring.consumer_wait(step + 1)
        turns.wait()
        consumer.issue_scores(scores, step + 1)
        v_ring.consumer_wait(step)
        consumer.issue_output(out, weights, step)
        turns.arrive()

        # The attempt leaves `scores` as they are. Made early, it takes registers of its own.
        # Made after the wait, it goes into `weights` piece by piece.
        warpgroup.wait_group(1)
        k_ring.consumer_release(step + 1)
        consumer.mask_second(scores, block + 1)
        consumer.mask_front(scores, blocks - 2 - block)
        if cutlass.const_expr(consumer.config.overlap):
            sums = softmax.attempt(scores, attempt)
        warpgroup.wait_group(0)
        v_ring.consumer_release(step)
        if cutlass.const_expr(not consumer.config.overlap):
            sums = softmax.attempt(scores, attempt)
        consumer.convert(attempt, weights)

        # No WGMMA is in flight, so a warp may take this branch without the others.
        if not softmax.accept(sums):
            softmax.update(scores)
            softmax.rescale(out)
            consumer.convert(scores, weights)
        step += 1

    _last_block(consumer, v_ring, softmax, out, weights, step)
    return out


def _first_block(
    consumer: Consumer,
    k_ring: TmaPipeline,
    softmax: OnlineSoftmax,
    scores: cute.Tensor,
    weights: cute.Tensor,
    step: Uint32,
    blocks: Int32,
) -> None:
    """It has no product to hide behind."""
    k_ring.consumer_wait(step)
    consumer.issue_scores(scores, step)
    warpgroup.wait_group(0)
    k_ring.consumer_release(step)
    consumer.mask(scores)
    consumer.mask_front(scores, blocks - 1)
    softmax.update(scores)
    consumer.convert(scores, weights)


def _last_block(
    consumer: Consumer,
    v_ring: TmaPipeline,
    softmax: OnlineSoftmax,
    out: cute.Tensor,
    weights: cute.Tensor,
    step: Uint32,
) -> None:
    """Its weights have yet to meet their values."""
    v_ring.consumer_wait(step)
    consumer.issue_output(out, weights, step)
    warpgroup.wait_group(0)
    v_ring.consumer_release(step)
    softmax.normalize(out)
    consumer.keep(softmax)


def loop_of(config: AttentionConfig) -> Attend:
    return attend_optimistically if config.optimistic else attend  # type: ignore[no-any-return]


@cute.jit
def attention(
    mQ: cute.Tensor,  # (batch, heads, queries, head size)
    mK: cute.Tensor,  # (batch, heads, keys, head size)
    mV: cute.Tensor,  # as mK
    mO: cute.Tensor,  # as mQ
    stream: CUstream,
    config: Constexpr[AttentionConfig] = PLAIN,
) -> None:
    launch(loop_of(config), config, mQ, mK, mV, mO, stream)


@cute.jit
def causal_attention(
    mQ: cute.Tensor, mK: cute.Tensor, mV: cute.Tensor, mO: cute.Tensor, stream: CUstream
) -> None:
    launch(attend, CAUSAL, mQ, mK, mV, mO, stream)
