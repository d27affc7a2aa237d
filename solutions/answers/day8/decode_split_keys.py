"""Decoding on Hopper: a group of heads as the rows of a tile, the keys in splits, and a merge."""

import cutlass
import cutlass.cute as cute
from cuda.bindings.driver import CUstream
from cutlass import Float32, Int32, Uint32
from cutlass.cute.nvgpu import warpgroup

from cutecamp_kernels.fused_attention.config import AttentionConfig
from cutecamp_kernels.fused_attention.consumer import Consumer, Turns
from cutecamp_kernels.fused_attention.roles import launch
from cutecamp_kernels.fused_attention.softmax import OnlineSoftmax
from cutecamp_kernels.hopper.pipeline import TmaPipeline

DECODING = AttentionConfig(tile_m=64, stages=2, ping_pong=False, ragged=True)


def heads_as_rows(mX: cute.Tensor, key_heads: Int32) -> cute.Tensor:
    """(batch, heads, head size) as (batch, key heads, group, head size), with nothing moved."""
    # About 4 lines.
    ### BEGIN SOLUTION
    (batch, heads, size), (to_batch, to_head, _) = mX.shape, mX.stride
    group = heads // key_heads
    shape, stride = (batch, key_heads, group, size), (to_batch, to_head * group, to_head, 1)
    return cute.make_tensor(mX.iterator, cute.make_layout(shape, stride=stride))
    ### END SOLUTION


@cute.jit
def attend(
    consumer: Consumer,
    k_ring: TmaPipeline,
    v_ring: TmaPipeline,
    turns: Turns,
    step: Uint32,
    blocks: Int32,
) -> cute.Tensor:
    """One split's output, in FP32. Its `blocks` blocks of keys, at least one, come last first."""
    softmax = OnlineSoftmax.create(consumer.config)
    scores, weights, out = consumer.registers()
    # There is one consumer, so `turns` is not needed. 18 to 30 lines.
    ### BEGIN SOLUTION
    k_ring.consumer_wait(step)
    consumer.issue_scores(scores, step)
    warpgroup.wait_group(0)
    k_ring.consumer_release(step)
    consumer.mask(scores)  # It hides nothing from one token, but several would need it.
    consumer.mask_front(scores, blocks - 1)
    softmax.update(scores)
    consumer.convert(scores, weights)

    for block in cutlass.range(blocks - 1, unroll=1):
        k_ring.consumer_wait(step + 1)
        consumer.issue_scores(scores, step + 1)
        v_ring.consumer_wait(step)
        consumer.issue_output(out, weights, step)

        warpgroup.wait_group(1)
        k_ring.consumer_release(step + 1)
        consumer.mask_front(scores, blocks - 2 - block)
        softmax.update(scores)

        warpgroup.wait_group(0)
        v_ring.consumer_release(step)
        softmax.rescale(out)
        consumer.convert(scores, weights)
        step += 1

    v_ring.consumer_wait(step)
    consumer.issue_output(out, weights, step)
    warpgroup.wait_group(0)
    v_ring.consumer_release(step)
    softmax.normalize(out)
    consumer.keep(softmax)
    ### END SOLUTION
    return out


@cute.kernel
def merge_kernel(mParts: cute.Tensor, mPartSums: cute.Tensor, mO: cute.Tensor) -> None:
    """A block for each row of each key head, and a thread for each column."""
    row, head, batch = cute.arch.block_idx()
    column, splits = cute.arch.thread_idx()[0], mParts.shape[1] // mO.shape[1]
    # Write this thread's element of `mO`. About 12 lines.
    ### BEGIN SOLUTION
    if column < mO.shape[3]:
        largest, total, out = Float32(-3e38), Float32(0.0), Float32(0.0)
        for split in cutlass.range(splits, unroll=8):
            part = head * splits + split
            log_sum = mPartSums[batch, part, row]
            new = cute.arch.fmax(largest, log_sum)
            shrink = cute.math.exp(largest - new, fastmath=True)
            weight = cute.math.exp(log_sum - new, fastmath=True)
            out = out * shrink + mParts[batch, part, row, column] * weight
            largest, total = new, total * shrink + weight
        # The total is at least 1, unless the sequence has no key.
        mO[batch, head, row, column] = (out / cute.arch.fmax(total, 1.0)).to(mO.element_type)
    ### END SOLUTION


@cute.jit
def merge(
    mParts: cute.Tensor,  # (batch, key heads × splits, group, head size)
    mPartSums: cute.Tensor,  # (batch, key heads × splits, group)
    mO: cute.Tensor,  # (batch, key heads, group, head size)
    stream: CUstream,
) -> None:
    batch, key_heads, group, _ = mO.shape
    merge_kernel(mParts, mPartSums, mO).launch(
        grid=(group, key_heads, batch), block=(DECODING.head_size, 1, 1), stream=stream
    )


@cute.jit
def decode(
    mQ: cute.Tensor,  # (batch, heads, head size)
    mK: cute.Tensor,  # (batch, key heads, room for keys, head size)
    mV: cute.Tensor,  # as mK
    mLengths: cute.Tensor,  # (batch,)
    mO: cute.Tensor,  # as mQ
    mParts: cute.Tensor,  # The workspace, as for `merge`. Its shape says how many splits to make.
    mPartSums: cute.Tensor,
    stream: CUstream,
) -> None:
    key_heads = mK.shape[1]
    rows = heads_as_rows(mQ, key_heads)
    launch(attend, DECODING, rows, mK, mV, mParts, stream, mLengths, mPartSums)
    merge(mParts, mPartSums, heads_as_rows(mO, key_heads), stream)
