"""D = gelu(A·Bᵀ + bias) + residual, in one Triton kernel."""

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

from cutecamp_kernels.triton_mainloop import multiply, operands, tile_corner, tiling


@triton.jit
def halves(block: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    left, right = block.reshape(block.shape[0], 2, block.shape[1] // 2).permute(0, 2, 1).split()
    return left, right


@triton.jit
def gelu_tanh(x: tl.tensor) -> tl.tensor:
    # `tl` has no tanh, but it has `tl.sigmoid` and `tl.exp2`. About 2 lines.
    ### BEGIN SOLUTION
    exponent = x * (-2.302208198 - 0.1029432396 * x * x)  # -2u · log₂e, where u is tanh's argument
    return x / (1 + tl.exp2(exponent))
    ### END SOLUTION


@triton.jit
def fused_kernel(
    a_desc: tl.tensor_descriptor, b_desc: tl.tensor_descriptor, bias_ptr: tl.tensor,
    residual_desc: tl.tensor_descriptor, d_desc: tl.tensor_descriptor,
    M: tl.tensor, N: tl.tensor, K: tl.tensor,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
) -> None:  # fmt: skip
    WIDTH: tl.constexpr = BLOCK_N // 2
    tiles = tl.cdiv(M, BLOCK_M) * tl.cdiv(N, BLOCK_N)
    for tile in tl.range(tl.program_id(0), tiles, tl.num_programs(0), flatten=True):
        top, left = tile_corner(tile, M, N, BLOCK_M, BLOCK_N)
        subtiles = halves(multiply(a_desc, b_desc, top, left, K, BLOCK_M, BLOCK_N, BLOCK_K))
        for i in tl.static_range(2):
            acc, corner = subtiles[i], [top, left + i * WIDTH]
            # Load this subtile's bias and residual, and store the result. About 5 lines.
            ### BEGIN SOLUTION
            columns = left + i * WIDTH + tl.arange(0, WIDTH)
            bias = tl.load(bias_ptr + columns, mask=columns < N, other=0.0)
            activated = gelu_tanh(acc + bias[None, :].to(tl.float32))
            result = activated + residual_desc.load(corner).to(tl.float32)
            d_desc.store(corner, result.to(tl.float16))
            ### END SOLUTION


def gemm(
    a: torch.Tensor, b: torch.Tensor, bias: torch.Tensor, residual: torch.Tensor, d: torch.Tensor
) -> None:
    (m, n), k, chosen = d.shape, a.shape[1], tiling(d)
    subtile = [chosen.block_m, chosen.block_n // 2]
    stages = chosen.stages - 1  # Subtiles this wide need one stage's shared memory.
    descriptors = (TensorDescriptor.from_tensor(matrix, subtile) for matrix in (residual, d))
    fused_kernel[chosen.grid](
        *operands(a, b, chosen), bias, *descriptors, m, n, k,
        *chosen.blocks, num_warps=chosen.warps, num_stages=stages,
    )  # fmt: skip
