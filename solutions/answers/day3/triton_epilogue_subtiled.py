"""D = α·A·Bᵀ + β·C in Triton, with C and D moved by TMA a quarter of a tile at a time."""

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

from cutecamp_kernels.triton_mainloop import multiply, operands, tile_corner, tiling


@triton.jit
def halves(block: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    rows: tl.constexpr = block.shape[0]
    half: tl.constexpr = block.shape[1] // 2
    # Return the left and the right half of the block, each (rows, half). About 2 lines.
    ### BEGIN SOLUTION
    left, right = block.reshape(rows, 2, half).permute(0, 2, 1).split()
    return left, right
    ### END SOLUTION


@triton.jit
def subtiled_kernel(
    a_desc: tl.tensor_descriptor, b_desc: tl.tensor_descriptor,
    c_desc: tl.tensor_descriptor, d_desc: tl.tensor_descriptor, alpha: tl.tensor, beta: tl.tensor,
    M: tl.tensor, N: tl.tensor, K: tl.tensor,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
) -> None:  # fmt: skip
    tiles = tl.cdiv(M, BLOCK_M) * tl.cdiv(N, BLOCK_N)
    for tile in tl.range(tl.program_id(0), tiles, tl.num_programs(0), flatten=True):
        top, left = tile_corner(tile, M, N, BLOCK_M, BLOCK_N)
        acc = multiply(a_desc, b_desc, top, left, K, BLOCK_M, BLOCK_N, BLOCK_K)

        # Cut acc into four subtiles. For each, load C and store α·acc + β·C. About 7 lines.
        ### BEGIN SOLUTION
        first, second = halves(acc)
        subtiles = halves(first) + halves(second)
        for i in tl.static_range(4):
            corner = [top, left + i * (BLOCK_N // 4)]
            result = alpha * subtiles[i] + beta * c_desc.load(corner).to(tl.float32)
            d_desc.store(corner, result.to(tl.float16))
        ### END SOLUTION


def gemm(
    a: torch.Tensor, b: torch.Tensor, c: torch.Tensor, d: torch.Tensor, alpha: float, beta: float
) -> None:
    (m, n), k, chosen = d.shape, a.shape[1], tiling(d)
    subtile = [chosen.block_m, chosen.block_n // 4]
    c_desc, d_desc = (TensorDescriptor.from_tensor(matrix, subtile) for matrix in (c, d))
    subtiled_kernel[chosen.grid](
        *operands(a, b, chosen), c_desc, d_desc, alpha, beta, m, n, k,
        *chosen.blocks, num_warps=chosen.warps, num_stages=chosen.stages,
    )  # fmt: skip
