"""Attention's forward pass in Triton: a program takes one block of queries past all its keys."""

import math

import torch
import triton
import triton.language as tl


def config(m: int, n: int, warps: int, stages: int) -> triton.Config:
    return triton.Config({"BLOCK_M": m, "BLOCK_N": n}, num_warps=warps, num_stages=stages)


def candidates() -> list[triton.Config]:
    # Two to four configurations, at least one of which fits in 99 KB.
    ### BEGIN SOLUTION
    return [
        config(64, 64, warps=4, stages=2),  # 80 KB at most: fits every card
        config(64, 64, warps=4, stages=3),  # 112 KB: two programs share an H100's SM
        config(128, 128, warps=8, stages=3),  # 224 KB: needs Hopper
    ]
    ### END SOLUTION


@triton.jit
def load_rows(
    matrix: tl.tensor, first: tl.tensor, length: tl.tensor,
    ROWS: tl.constexpr, HEAD: tl.constexpr, MASKED: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    """`ROWS` rows of one head's matrix, from `first` on. If `MASKED`, those past its end are 0."""
    rows = tl.arange(0, ROWS)[:, None]
    pointers = matrix + first * HEAD + (rows * HEAD + tl.arange(0, HEAD)[None, :])
    return tl.load(pointers, mask=rows < length - first, other=0.0) if MASKED else tl.load(pointers)


@triton.autotune(configs=candidates(), key=["length", "HEAD", "CAUSAL"])
@triton.jit
def attention_kernel(
    q_ptr: tl.tensor, k_ptr: tl.tensor, v_ptr: tl.tensor, out_ptr: tl.tensor,
    length: tl.tensor, scale: tl.tensor,
    HEAD: tl.constexpr, CAUSAL: tl.constexpr, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr,
) -> None:  # fmt: skip
    # The last queries go first: if causal, they have the most keys to visit.
    blocks = tl.cdiv(length, BLOCK_M)
    first = (blocks - 1 - tl.program_id(0) % blocks) * BLOCK_M
    rows = first + tl.arange(0, BLOCK_M)
    start = (tl.program_id(0) // blocks).to(tl.int64) * length * HEAD
    queries, keys, values = q_ptr + start, k_ptr + start, v_ptr + start

    # Set `result`, these queries' (BLOCK_M, HEAD) of the output, in FP32. About 25 lines.
    ### BEGIN SOLUTION
    q = load_rows(queries, first, length, BLOCK_M, HEAD, True)
    maximum = tl.full((BLOCK_M,), -float("inf"), tl.float32)
    total = tl.zeros((BLOCK_M,), tl.float32)
    acc = tl.zeros((BLOCK_M, HEAD), tl.float32)
    scale *= 1.4426950408889634  # log₂ e: from here on, scores are exponents of 2.

    clear = (first if CAUSAL else length) // BLOCK_N * BLOCK_N
    end = tl.minimum(first + BLOCK_M, length) if CAUSAL else length
    # Two loops from one body: the keys that every query sees, and then those that need a mask.
    for masked in tl.static_range(2):
        for left in range(clear if masked else 0, end if masked else clear, BLOCK_N):
            k = load_rows(keys, left, length, BLOCK_N, HEAD, masked)
            scores = tl.dot(q, tl.trans(k))
            if masked:
                columns = left + tl.arange(0, BLOCK_N)[None, :]
                visible = columns <= rows[:, None] if CAUSAL else columns < length
                scores = tl.where(visible, scores, -float("inf"))
            new = tl.maximum(maximum, tl.max(scores, axis=1) * scale)
            weights = tl.exp2(scores * scale - new[:, None])
            factor = tl.exp2(maximum - new)
            total = total * factor + tl.sum(weights, axis=1)
            v = load_rows(values, left, length, BLOCK_N, HEAD, masked)
            acc = tl.dot(weights.to(tl.float16), v, acc * factor[:, None])
            maximum = new
    result = acc / total[:, None]
    ### END SOLUTION

    pointers = out_ptr + start + rows[:, None] * HEAD + tl.arange(0, HEAD)[None, :]
    tl.store(pointers, result.to(tl.float16), mask=rows[:, None] < length)


def attention(
    q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, out: torch.Tensor, causal: bool
) -> None:
    batch, heads, length, head = q.shape

    def grid(chosen: dict[str, int]) -> tuple[int]:
        return (batch * heads * triton.cdiv(length, chosen["BLOCK_M"]),)

    attention_kernel[grid](q, k, v, out, length, 1 / math.sqrt(head), head, bool(causal))
