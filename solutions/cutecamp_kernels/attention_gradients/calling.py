"""The backward pass on checked PyTorch tensors: its workspace, and its three kernels."""

from collections.abc import Sequence
from typing import Any

import cutlass
import cutlass.cute as cute
import torch
from cuda.bindings.driver import CUstream
from cutlass import Int32

from cutecamp_kernels._compiling import once
from cutecamp_kernels._quick import QuickEntry
from cutecamp_kernels.attention_gradients import rows
from cutecamp_kernels.attention_gradients.kernel import gradients
from cutecamp_kernels.attention_gradients.schedule import KEYS, BackwardConfig
from cutecamp_kernels.fused_attention.calling import LOG_SUMS, heads_of, lengths_of, tile_width
from cutecamp_kernels.fused_attention.visibility import Causal


def backward(
    saved: Sequence[torch.Tensor],
    results: Sequence[torch.Tensor],
    lengths: torch.Tensor | None,
    causal: Causal,
    scale: float,
) -> None:
    """From `saved`, (q, k, v, out, its gradient, log-sum-exp), fill `results`, (dq, dk, dv).

    No size is 0. Keys past a length are left as they are.
    """
    q, k, *_ = saved
    batch, heads, queries, size = q.shape
    config = BackwardConfig(tile_width(size), scale)
    blocks = batch, heads, -(-queries // config.queries)
    each_row = q.new_empty(*blocks, 2 * config.queries, dtype=torch.float32)
    sums = q.new_empty(*blocks, config.queries * config.head_size, dtype=torch.float32)
    # Blocks of keys add to `sums` in the order of their arrival, unless each has its own launch.
    at_once = 1 if torch.are_deterministic_algorithms_enabled() else -(-k.shape[2] // KEYS)
    choices = q.dtype, config, causal, None if lengths is None else lengths.dtype
    _compiled(q.get_device(), *choices)(*saved, *results, each_row, sums, lengths, at_once)


def program(
    dtype: torch.dtype, config: BackwardConfig, causal: Causal, lengths: torch.dtype | None
) -> tuple[Any, list[Any]]:
    """The entry that `backward` calls, and its types."""

    @cute.jit
    def run(tensors: Any, at_once: Int32, stream: CUstream) -> None:
        mQ, mK, mV, mO, mdO, mLogSums, mdQ, mdK, mdV, mRows, mSums, mLengths = tensors
        rows.prepare(mO, mdO, mLogSums, mRows, mSums, stream, config)
        for first in cutlass.range(0, cute.ceil_div(mK.shape[2], KEYS), at_once):
            operands = mQ, mK, mV, mdO, mRows, mSums, mdK, mdV, mLengths
            gradients(*operands, first, at_once, stream, config, causal)
        rows.finish(mSums, mdQ, stream, config)

    def entry(*arguments: Any) -> None:
        *tensors, at_once, stream = arguments
        run(tuple(tensors), Int32(at_once), stream)

    heads, workspace = heads_of(dtype), heads_of(torch.float32)
    types = [*[heads] * 5, LOG_SUMS, *[heads] * 3, workspace, workspace, lengths_of(lengths), int]
    return entry, types


@once
def _compiled(device: int, *choices: Any) -> QuickEntry:
    return QuickEntry(*program(*choices), device, key=(__name__, *choices))
