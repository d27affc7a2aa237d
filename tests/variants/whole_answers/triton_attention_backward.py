import math

import torch
import triton
import triton.language as tl

LOG2_E = tl.constexpr(math.log2(math.e))


def config(own: int, step: int, warps: int, stages: int) -> triton.Config:
    """A program owns `own` rows, and the other side's stream past it `step` at a time."""
    return triton.Config({"OWN": own, "STEP": step}, num_warps=warps, num_stages=stages)


def candidates() -> list[triton.Config]:
    # Two to four configurations, at least one of which fits in 99 KB. Each kernel picks its own.
    return [config(128, 64, 8, 3), config(128, 32, 8, 2), config(64, 32, 4, 3)]


@triton.jit
def load_rows(
    matrix: tl.tensor, first: tl.tensor, length: tl.tensor, ROWS: tl.constexpr, HEAD: tl.constexpr
) -> tl.tensor:
    """`ROWS` rows of one head's matrix, from `first` on. Those past its end are 0."""
    rows = tl.arange(0, ROWS)[:, None]
    pointers = matrix + first * HEAD + (rows * HEAD + tl.arange(0, HEAD)[None, :])
    return tl.load(pointers, mask=rows < length - first, other=0.0)


@triton.jit
def store_rows(matrix: tl.tensor, first: tl.tensor, length: tl.tensor, values: tl.tensor) -> None:
    rows, columns = first + tl.arange(0, values.shape[0])[:, None], tl.arange(0, values.shape[1])
    pointers = matrix + rows * values.shape[1] + columns[None, :]
    tl.store(pointers, values.to(tl.float16), mask=rows < length)


@triton.autotune(configs=candidates(), key=["length", "HEAD", "CAUSAL"])
@triton.jit
def queries_kernel(
    q_ptr: tl.tensor, k_ptr: tl.tensor, v_ptr: tl.tensor, out_ptr: tl.tensor, d_out_ptr: tl.tensor,
    log_sums_ptr: tl.tensor, means_ptr: tl.tensor, dq_ptr: tl.tensor,
    length: tl.tensor, scale: tl.tensor, GROUP: tl.constexpr,
    HEAD: tl.constexpr, CAUSAL: tl.constexpr, OWN: tl.constexpr, STEP: tl.constexpr,
) -> None:  # fmt: skip
    """Writes the means and dQ of `OWN` queries of one head."""
    blocks = tl.cdiv(length, OWN)
    first = (blocks - 1 - tl.program_id(0) % blocks) * OWN  # If causal, the longest go first.
    head = (tl.program_id(0) // blocks).to(tl.int64)  # Counted over the whole batch.
    mine, shared = head * length * HEAD, head // GROUP * length * HEAD
    # About 25 lines.
    rows = first + tl.arange(0, OWN)
    q = load_rows(q_ptr + mine, first, length, OWN, HEAD)
    d_out = load_rows(d_out_ptr + mine, first, length, OWN, HEAD)
    out = load_rows(out_ptr + mine, first, length, OWN, HEAD)
    means = tl.sum(out.to(tl.float32) * d_out.to(tl.float32), axis=1)
    tl.store(means_ptr + head * length + rows, means, mask=rows < length)
    log_sums = tl.load(log_sums_ptr + head * length + rows, mask=rows < length, other=0.0) * LOG2_E
    dq = tl.zeros((OWN, HEAD), tl.float32)
    end = tl.minimum(first + OWN, length) if CAUSAL else length
    for left in range(0, end, STEP):
        keys = left + tl.arange(0, STEP)
        k = load_rows(k_ptr + shared, left, length, STEP, HEAD)
        v = load_rows(v_ptr + shared, left, length, STEP, HEAD)
        seen = keys[None, :] < length
        if CAUSAL:
            seen = seen & (keys[None, :] <= rows[:, None])
        p = tl.exp2(tl.dot(q, tl.trans(k)) * (scale * LOG2_E) - log_sums[:, None])
        ds = tl.where(seen, p, 0.0) * (tl.dot(d_out, tl.trans(v)) - means[:, None])
        dq = tl.dot(ds.to(tl.float16), k, dq)
    store_rows(dq_ptr + mine, first, length, dq * scale)


@triton.autotune(configs=candidates(), key=["length", "HEAD", "CAUSAL"])
@triton.jit
def keys_kernel(
    q_ptr: tl.tensor, k_ptr: tl.tensor, v_ptr: tl.tensor, d_out_ptr: tl.tensor,
    log_sums_ptr: tl.tensor, means_ptr: tl.tensor, dk_ptr: tl.tensor, dv_ptr: tl.tensor,
    length: tl.tensor, scale: tl.tensor, GROUP: tl.constexpr,
    HEAD: tl.constexpr, CAUSAL: tl.constexpr, OWN: tl.constexpr, STEP: tl.constexpr,
) -> None:  # fmt: skip
    """Writes dK and dV of `OWN` keys of one key head, which `GROUP` query heads share."""
    blocks = tl.cdiv(length, OWN)
    first = tl.program_id(0) % blocks * OWN
    key_head = (tl.program_id(0) // blocks).to(tl.int64)  # Counted over the whole batch.
    mine = key_head * length * HEAD
    # About 28 lines.
    keys = first + tl.arange(0, OWN)
    k = load_rows(k_ptr + mine, first, length, OWN, HEAD)
    v = load_rows(v_ptr + mine, first, length, OWN, HEAD)
    dk, dv = tl.zeros((OWN, HEAD), tl.float32), tl.zeros((OWN, HEAD), tl.float32)
    start = first // STEP * STEP if CAUSAL else 0
    for member in range(GROUP):
        head = key_head * GROUP + member
        for top in range(start, length, STEP):
            rows = top + tl.arange(0, STEP)
            q = load_rows(q_ptr + head * length * HEAD, top, length, STEP, HEAD)
            d_out = load_rows(d_out_ptr + head * length * HEAD, top, length, STEP, HEAD)
            log_sums = tl.load(log_sums_ptr + head * length + rows, mask=rows < length, other=0.0)
            means = tl.load(means_ptr + head * length + rows, mask=rows < length, other=0.0)
            p = tl.exp2(tl.dot(k, tl.trans(q)) * (scale * LOG2_E) - log_sums[None, :] * LOG2_E)
            if CAUSAL:
                p = tl.where(keys[:, None] <= rows[None, :], p, 0.0)
            dv = tl.dot(p.to(tl.float16), d_out, dv)
            ds = p * (tl.dot(v, tl.trans(d_out)) - means[None, :])
            dk = tl.dot(ds.to(tl.float16), q, dk)
    store_rows(dk_ptr + mine, first, length, dk * scale)
    store_rows(dv_ptr + mine, first, length, dv)


def attention_backward(
    q: torch.Tensor, k: torch.Tensor, v: torch.Tensor,
    out: torch.Tensor, d_out: torch.Tensor, log_sums: torch.Tensor,
    dq: torch.Tensor, dk: torch.Tensor, dv: torch.Tensor, causal: bool,
) -> None:  # fmt: skip
    (batch, heads, length, head), key_heads = q.shape, k.shape[1]
    means = torch.empty_like(log_sums)
    sizes = length, 1 / math.sqrt(head), heads // key_heads, head, bool(causal)
    queries_kernel[lambda chosen: (batch * heads * triton.cdiv(length, chosen["OWN"]),)](
        q, k, v, out, d_out, log_sums, means, dq, *sizes
    )
    keys_kernel[lambda chosen: (batch * key_heads * triton.cdiv(length, chosen["OWN"]),)](
        q, k, v, d_out, log_sums, means, dk, dv, *sizes
    )
