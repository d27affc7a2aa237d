import math

import torch
import triton
import triton.language as tl


def config(keys: int, warps: int, stages: int) -> triton.Config:
    return triton.Config({"BLOCK": keys}, num_warps=warps, num_stages=stages)


def candidates() -> list[triton.Config]:
    # Two to four configurations, at least one of which fits in 99 KB.
    return [config(64, 4, 5), config(64, 4, 3), config(32, 4, 5)]


@triton.autotune(configs=candidates(), key=["table_width", "splits", "GROUP", "HEAD", "PAGE"])
@triton.jit
def split_kernel(
    q_ptr: tl.tensor, k_ptr: tl.tensor, v_ptr: tl.tensor,
    table_ptr: tl.tensor, lengths_ptr: tl.tensor, parts_ptr: tl.tensor, log_sums_ptr: tl.tensor,
    table_width: tl.tensor, splits: tl.tensor, scale: tl.tensor,
    KEY_HEADS: tl.constexpr, GROUP: tl.constexpr, ROWS: tl.constexpr, HEAD: tl.constexpr,
    PAGE: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    """One split of one sequence's keys, for the `GROUP` query heads that share one key head."""
    key_head, split, batch = tl.program_id(0), tl.program_id(1), tl.program_id(2)
    length, table = tl.load(lengths_ptr + batch), table_ptr + batch * table_width
    rows, columns = tl.arange(0, ROWS), tl.arange(0, HEAD)[None, :]
    real = rows < GROUP
    heads = (batch * KEY_HEADS + key_head) * GROUP + rows  # Counted over the whole batch.
    q = tl.load(q_ptr + heads[:, None] * HEAD + columns, mask=real[:, None], other=0.0)

    # Set this split's `result`, (ROWS, HEAD), and `log_sum`, (ROWS,), in FP32. About 25 lines.
    each = tl.cdiv(length, BLOCK * splits) * BLOCK
    end = tl.minimum((split + 1) * each, length)
    maximum = tl.full((ROWS,), -float("inf"), tl.float32)
    total = tl.zeros((ROWS,), tl.float32)
    acc = tl.zeros((ROWS, HEAD), tl.float32)
    for left in range(split * each, end, BLOCK):
        keys = left + tl.arange(0, BLOCK)
        inside = keys < end
        page = tl.load(table + keys // PAGE, mask=inside, other=0).to(tl.int64)
        at = (((page * PAGE + keys % PAGE) * KEY_HEADS + key_head) * HEAD)[:, None] + columns
        k = tl.load(k_ptr + at, mask=inside[:, None], other=0.0)
        v = tl.load(v_ptr + at, mask=inside[:, None], other=0.0)
        scores = tl.where(inside[None, :], tl.dot(q, tl.trans(k)) * scale, -float("inf"))
        new = tl.maximum(maximum, tl.max(scores, axis=1))
        weights, factor = tl.exp(scores - new[:, None]), tl.exp(maximum - new)
        total = total * factor + tl.sum(weights, axis=1)
        acc = tl.dot(weights.to(tl.float16), v, acc * factor[:, None])
        maximum = new
    result = acc / tl.where(total > 0, total, 1.0)[:, None]
    log_sum = maximum + tl.log(total)

    places = heads * splits + split
    tl.store(parts_ptr + places[:, None] * HEAD + columns, result, mask=real[:, None])
    tl.store(log_sums_ptr + places, log_sum, mask=real)


@triton.jit
def merge_kernel(
    parts_ptr: tl.tensor, log_sums_ptr: tl.tensor, out_ptr: tl.tensor, splits: tl.tensor,
    HEAD: tl.constexpr, SPLITS: tl.constexpr,
) -> None:  # fmt: skip
    """One query head of one sequence. `SPLITS` is `splits`, rounded up to a power of two."""
    head, columns = tl.program_id(0), tl.arange(0, HEAD)
    # Set `merged`, (HEAD,), in FP32. No loop is needed. About 8 lines.
    which = tl.arange(0, SPLITS)
    places = head * splits + which
    log_sums = tl.load(log_sums_ptr + places, mask=which < splits, other=-float("inf"))
    parts = tl.load(
        parts_ptr + places[:, None] * HEAD + columns[None, :],
        mask=which[:, None] < splits,
        other=0.0,
    )
    weights = tl.exp(log_sums - tl.maximum(tl.max(log_sums, axis=0), -3e38))
    merged = tl.sum(weights[:, None] * parts, axis=0) / tl.maximum(tl.sum(weights, axis=0), 1.0)
    tl.store(out_ptr + head * HEAD + columns, merged.to(tl.float16))


def decode(
    q: torch.Tensor, k_pages: torch.Tensor, v_pages: torch.Tensor,
    table: torch.Tensor, lengths: torch.Tensor, out: torch.Tensor, splits: int,
) -> None:  # fmt: skip
    (batch, heads, head), (_, page, key_heads, _) = q.shape, k_pages.shape
    group = heads // key_heads
    parts = q.new_empty((batch, heads, splits, head), dtype=torch.float32)
    log_sums = q.new_empty((batch, heads, splits), dtype=torch.float32)
    split_kernel[key_heads, splits, batch](
        q, k_pages, v_pages, table, lengths, parts, log_sums,
        table.shape[1], splits, 1 / math.sqrt(head),
        key_heads, group, max(triton.next_power_of_2(group), 16), head, page,
    )  # fmt: skip
    merge_kernel[(batch * heads,)](
        parts, log_sums, out, splits, head, triton.next_power_of_2(splits)
    )
