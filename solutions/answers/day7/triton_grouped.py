"""A grouped GEMM in Triton: the experts of a mixture, each with its own weights, in one launch.

The experts' rows lie one after another in A, C and D. How many each has is known only on the
device, so the grid is an upper bound, and each program finds its own expert.
"""

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

from cutecamp_kernels.grouped_rules import check_operands

BLOCK_M, BLOCK_N, BLOCK_K = 128, 128, 64
WARPS, STAGES = 8, 3


@triton.jit
def find_rows(
    sizes_ptr: tl.tensor, experts: tl.tensor, tile_row: tl.tensor,
    BLOCK_M: tl.constexpr, BLOCK_E: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:  # fmt: skip
    """For a row of tiles: its expert, its first row, and the row after the expert's last.

    Past the last row of tiles, the first row is at or beyond that end.
    """
    # About 9 lines.
    ### BEGIN SOLUTION
    each = tl.arange(0, BLOCK_E)
    sizes = tl.maximum(tl.load(sizes_ptr + each, mask=each < experts, other=0), 0)
    tiles = tl.cdiv(sizes, BLOCK_M)
    # An empty expert's tiles end where its predecessor's do, so the two are passed over together.
    before = tl.cumsum(tiles, 0) <= tile_row
    expert = tl.sum(before.to(tl.int32))
    start = tl.sum(tl.where(before, sizes, 0))
    top = start + (tile_row - tl.sum(tl.where(before, tiles, 0))) * BLOCK_M
    end = start + tl.sum(tl.where(each == expert, sizes, 0))
    return expert, top, end
    ### END SOLUTION


@triton.jit
def grouped_kernel(
    a_desc: tl.tensor_descriptor, b_desc: tl.tensor_descriptor,
    c_ptr: tl.tensor, d_ptr: tl.tensor, sizes_ptr: tl.tensor, alpha: tl.tensor, beta: tl.tensor,
    experts: tl.tensor, T: tl.tensor, N: tl.tensor, K: tl.tensor,
    c_pitch: tl.tensor, d_pitch: tl.tensor,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr, BLOCK_E: tl.constexpr,
) -> None:  # fmt: skip
    # This program's tile, if it has one. About 18 lines.
    ### BEGIN SOLUTION
    tiles_n = tl.cdiv(N, BLOCK_N)
    tile_row, left = tl.program_id(0) // tiles_n, tl.program_id(0) % tiles_n * BLOCK_N
    expert, top, end = find_rows(sizes_ptr, experts, tile_row, BLOCK_M, BLOCK_E)
    end = tl.minimum(end, T)  # The host could not check the sizes.
    if top >= end:
        return

    # The block of A may run on into the next expert's rows. Those sums are never stored.
    acc = tl.zeros((BLOCK_M, BLOCK_N), dtype=tl.float32)
    for k in range(0, K, BLOCK_K):
        a = a_desc.load([top, k])
        b = b_desc.load([expert, left, k]).reshape(BLOCK_N, BLOCK_K)
        acc = tl.dot(a, tl.trans(b), acc)

    rows = (top + tl.arange(0, BLOCK_M))[:, None]
    columns = (left + tl.arange(0, BLOCK_N))[None, :]
    inside = (rows < end) & (columns < N)
    rows = rows.to(tl.int64)
    c = tl.load(c_ptr + rows * c_pitch + columns, mask=inside & (beta != 0), other=0.0)
    d = alpha * acc + beta * c.to(tl.float32)
    tl.store(d_ptr + rows * d_pitch + columns, d.to(d_ptr.dtype.element_ty), mask=inside)
    ### END SOLUTION


def grouped_gemm(
    a: torch.Tensor,  # (T, K)
    b: torch.Tensor,  # (E, N, K)
    c: torch.Tensor,  # (T, N)
    d: torch.Tensor,  # (T, N)
    sizes: torch.Tensor,  # (E,), int32
    alpha: float,
    beta: float,
) -> None:
    """d[rows] = alpha·a[rows]·b[e]ᵀ + beta·c[rows], where expert e has the next `sizes[e]` rows.

    Raises:
        ValueError: the tensors break a rule of `check_operands`.
    """
    check_operands(a, b, c, d, sizes)
    (experts, n, k), total = b.shape, len(a)
    if not total:
        return
    # Set `programs`, enough for any sizes that add up to `total`. About 2 lines.
    ### BEGIN SOLUTION
    tile_rows = (total + experts * (BLOCK_M - 1)) // BLOCK_M
    programs = tile_rows * triton.cdiv(n, BLOCK_N)
    ### END SOLUTION
    grouped_kernel[(programs,)](
        TensorDescriptor.from_tensor(a, [BLOCK_M, BLOCK_K]),
        TensorDescriptor.from_tensor(b, [1, BLOCK_N, BLOCK_K]),
        c, d, sizes, float(alpha), float(beta), experts, total, n, k, c.stride(0), d.stride(0),
        BLOCK_M, BLOCK_N, BLOCK_K, triton.next_power_of_2(experts),
        num_warps=WARPS, num_stages=STAGES,
    )  # fmt: skip
