"""D = A·Bᵀ by Stream-K in Triton. Every tile is streamed, and no program waits for another."""

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

TILE = tl.constexpr(128)
BLOCK_K = tl.constexpr(32)


@triton.jit
def start(worker: tl.tensor, total: tl.tensor) -> tl.tensor:
    """The first iteration of a worker's range."""
    return (worker.to(tl.int64) * total // tl.num_programs(0)).to(tl.int32)


@triton.jit
def owner(iteration: tl.tensor, total: tl.tensor) -> tl.tensor:
    """The worker whose range holds this iteration."""
    return (((iteration.to(tl.int64) + 1) * tl.num_programs(0) - 1) // total).to(tl.int32)


@triton.jit
def slot(partials: tl.tensor, worker: tl.tensor, first: tl.tensor) -> tl.tensor:
    """Pointers to a worker's partial, (TILE, TILE), of the tile that worker `first` begins."""
    index = 2 * worker + (worker == first).to(tl.int32)
    lanes = tl.arange(0, TILE)
    return partials + (index * TILE + lanes[:, None]) * TILE + lanes[None, :]


@triton.jit
def stream_k_kernel(
    a_desc: tl.tensor_descriptor, b_desc: tl.tensor_descriptor, d_desc: tl.tensor_descriptor,
    partials: tl.tensor, counters: tl.tensor,
    tiles_n: tl.tensor, k_blocks: tl.tensor, total: tl.tensor,
) -> None:  # fmt: skip
    own = tl.program_id(0)
    begin, end = start(own, total), start(own + 1, total)
    for tile in range(begin // k_blocks, tl.cdiv(end, k_blocks)):
        top, left = tile // tiles_n * TILE, tile % tiles_n * TILE
        acc = tl.zeros((TILE, TILE), dtype=tl.float32)

        # Sum those K blocks of this tile that lie in this worker's range. About 6 lines.
        ### BEGIN SOLUTION
        k_begin = tl.maximum(begin - tile * k_blocks, 0)
        k_end = tl.minimum(end - tile * k_blocks, k_blocks)
        for block in range(k_begin, k_end):
            a = a_desc.load([top, block * BLOCK_K])
            b = b_desc.load([left, block * BLOCK_K])
            acc = tl.dot(a, tl.trans(b), acc)
        ### END SOLUTION

        # Get this piece's sums into D, whether or not the tile is split. About 14 lines.
        ### BEGIN SOLUTION
        first, last = owner(tile * k_blocks, total), owner((tile + 1) * k_blocks - 1, total)
        complete = first == last
        if first != last:
            tl.store(slot(partials, own, first), acc)
            # One thread does the atomic, so every thread's stores must come before it.
            tl.debug_barrier()
            complete = tl.atomic_add(counters + first, 1, sem="acq_rel") == last - first
            if complete:
                acc = tl.zeros((TILE, TILE), dtype=tl.float32)
                for worker in range(first, last + 1):
                    acc += tl.load(slot(partials, worker, first))
                tl.store(counters + first, 0)
        if complete:
            d_desc.store([top, left], acc.to(tl.float16))
        ### END SOLUTION


def gemm(
    a: torch.Tensor,
    b: torch.Tensor,
    d: torch.Tensor,
    partials: torch.Tensor,
    counters: torch.Tensor,
) -> None:
    """The workspace has two slots and one counter for each worker."""
    tile, block_k = TILE.value, BLOCK_K.value
    tiles_m, tiles_n = (triton.cdiv(side, tile) for side in d.shape)
    k_blocks = triton.cdiv(a.shape[1], block_k)
    total = tiles_m * tiles_n * k_blocks
    a_desc, b_desc = (TensorDescriptor.from_tensor(matrix, [tile, block_k]) for matrix in (a, b))
    d_desc = TensorDescriptor.from_tensor(d, [tile, tile])
    stream_k_kernel[(min(len(counters), total),)](
        a_desc, b_desc, d_desc, partials, counters, tiles_n, k_blocks, total, num_warps=8
    )
