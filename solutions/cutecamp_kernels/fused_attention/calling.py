"""The forward pass on checked PyTorch tensors: choosing its tile, and whether to split the keys."""

from functools import lru_cache
from typing import Any

import cutlass.cute as cute
import torch
from cutlass import Float64

from cutecamp_kernels._compiling import multiprocessors, once
from cutecamp_kernels._operands import TMA_ALIGNMENT
from cutecamp_kernels._quick import QuickEntry
from cutecamp_kernels.fused_attention.config import AttentionConfig
from cutecamp_kernels.fused_attention.kernel import loop_of
from cutecamp_kernels.fused_attention.merge import merge
from cutecamp_kernels.fused_attention.roles import launch
from cutecamp_kernels.fused_attention.visibility import Causal
from cutecamp_kernels.hopper.config import WGMMA_M
from cutecamp_kernels.launch import TensorType

LOG_SUMS = TensorType(torch.float32, 3, 2, 4)
PART_SUMS = TensorType(torch.int64, 3, 2, 8)
"""They are FP64, which an entry takes as integers of the same width."""
_TILE_N = AttentionConfig.tile_n
_MOST_TILES = 512
"""Of a split problem, so that the partial outputs take at most 32 MiB."""
_TILE_COST, _MERGE_COST = 1, 3
"""Of starting and ending a tile, and of the second launch, in the time of one block of keys."""
_GAIN_OF_THREE = 1.15
"""Three consumers get through about so many times the scores of two, on heads of 64."""


def heads_of(dtype: torch.dtype) -> TensorType:
    return TensorType(dtype, 4, 3, TMA_ALIGNMENT)


def lengths_of(dtype: torch.dtype | None) -> TensorType | None:
    return TensorType(dtype, 1, None, dtype.itemsize) if dtype else None


def tile_width(head_size: int) -> int:
    """TMA fills a narrower head up with zeros, and stores none of them."""
    return 64 if head_size <= 64 else 128


def forward(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    out: torch.Tensor,
    lengths: torch.Tensor | None,
    log_sums: torch.Tensor | None,
    causal: Causal,
    scale: float,
) -> None:
    """Fill `out`, and `log_sums` if it is given. No size is 0."""
    (batch, heads, queries, size), (_, key_heads, keys, _) = q.shape, k.shape
    if causal == "lower_right" and queries == keys and lengths is None:
        causal = True
    elif queries == 1 and causal is not True:
        # One new token sees every key. The heads that share those keys become rows of one tile.
        heads, queries, causal = key_heads, heads // key_heads, False
        q, out = _heads_as_rows(q, heads), _heads_as_rows(out, heads)
        log_sums = None if log_sums is None else log_sums.view(batch, heads, queries)
    device, tile_m = q.get_device(), WGMMA_M if queries <= WGMMA_M else 2 * WGMMA_M
    width, seen = tile_width(size), min(keys, queries) if causal is True else keys
    splits = _splits(batch * heads * -(-queries // tile_m), -(-seen // _TILE_N), device)
    parts = part_sums = None
    if splits > 1:
        parts = q.new_empty(batch, heads * splits, queries, size, dtype=torch.float32)
        part_sums = parts.new_empty(parts.shape[:3], dtype=torch.int64)
    elif width == 64 and tile_m > WGMMA_M:
        tile_m = _tile_for_narrow_heads(batch * heads, queries, seen, bool(causal), device)
    options = None if lengths is None else lengths.dtype, log_sums is not None, splits > 1
    kernel = _compiled(device, q.dtype, width, tile_m, causal, scale, *options)
    kernel(q, k, v, out, lengths, log_sums, parts, part_sums)


def _heads_as_rows(x: torch.Tensor, groups: int) -> torch.Tensor:
    (batch, heads, _, size), (outer, step, _, _) = x.shape, x.stride()
    rows = heads // groups
    return x.as_strided((batch, groups, rows, size), (outer, rows * step, step, 1))


@lru_cache(maxsize=4096)
def _splits(tiles: int, blocks: int, device: int) -> int:
    """The number that ends soonest, counting whole waves of tiles."""

    def cost(splits: int) -> int:
        waves, each = -(-tiles * splits // multiprocessors(device)), -(-blocks // splits)
        return waves * (each + _TILE_COST) + _MERGE_COST * (splits > 1)

    return min(range(1, max(min(blocks, _MOST_TILES // tiles), 1) + 1), key=cost)


@lru_cache(maxsize=4096)
def _tile_for_narrow_heads(heads: int, queries: int, keys: int, causal: bool, device: int) -> int:
    """Three consumers' rows, or two's if more would waste too much.

    A taller tile wastes more past the last query, in the last wave and above the diagonal.
    """

    def cost(tile_m: int) -> int:
        waves = -(-heads * -(-queries // tile_m) // multiprocessors(device))
        return waves * tile_m * (keys + tile_m * causal)

    two, three = 2 * WGMMA_M, 3 * WGMMA_M
    return three if cost(three) < _GAIN_OF_THREE * cost(two) else two


def program(
    dtype: torch.dtype,
    width: int,
    tile_m: int,
    causal: Causal,
    scale: float,
    lengths: torch.dtype | None,
    log_sums: bool,
    split: bool,
    early: bool = True,
) -> tuple[Any, list[TensorType | None]]:
    """The entry that `forward` calls, and its types."""
    consumers = tile_m // WGMMA_M
    alone = consumers == 1
    config = AttentionConfig(
        width,
        causal,
        tile_m,
        stages=256 // width,
        ping_pong=not alone,
        # Only two consumers of narrow heads have the registers to overlap an optimistic softmax.
        overlap=alone or (consumers, width) == (2, 64),
        q_in_registers=consumers < 3,
        scale=scale,
        ragged=causal == "lower_right" or lengths is not None or split,
        optimistic=not alone,
        early=early,
        cache_hints=early,
        one_store=not alone,
    )
    loop = loop_of(config)

    def entry(*arguments: Any) -> None:
        mQ, mK, mV, mO, mLengths, mLogSums, mParts, mPartSums, stream = arguments
        if split:
            if mPartSums.element_type.width == 64:
                start = cute.recast_ptr(mPartSums.iterator, dtype=Float64)
                mPartSums = cute.make_tensor(start, mPartSums.layout)
            launch(loop, config, mQ, mK, mV, mParts, stream, mLengths, mPartSums)
            merge(mParts, mPartSums, mO, mLogSums, stream, early)
        else:
            launch(loop, config, mQ, mK, mV, mO, stream, mLengths, mLogSums)

    optional = [lengths_of(lengths), LOG_SUMS if log_sums else None]
    workspace = [heads_of(torch.float32), PART_SUMS] if split else [None, None]
    return entry, [*[heads_of(dtype)] * 4, *optional, *workspace]


@once
def _compiled(device: int, *choices: Any) -> QuickEntry:
    return QuickEntry(*program(*choices), device, key=(__name__, *choices))
