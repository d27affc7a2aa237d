"""D = A·Bᵀ in Triton, with one program for each SM."""

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

from cutecamp_kernels.triton_mainloop import operands, tiling

GROUP_M = tl.constexpr(16)
STAGES = 3
"""The tile of D needs shared memory too, and the next tile's loads are using the stages."""


@triton.jit
def persistent_kernel(
    a_desc: tl.tensor_descriptor, b_desc: tl.tensor_descriptor, d_desc: tl.tensor_descriptor,
    M: tl.tensor, N: tl.tensor, K: tl.tensor,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
) -> None:  # fmt: skip
    # Compute and store each of this program's tiles, in bands of GROUP_M. About 10 lines.
    ### BEGIN SOLUTION
    tiles_m, tiles_n = tl.cdiv(M, BLOCK_M), tl.cdiv(N, BLOCK_N)
    for tile in tl.range(tl.program_id(0), tiles_m * tiles_n, tl.num_programs(0), flatten=True):
        row, column = tl.swizzle2d(tile // tiles_n, tile % tiles_n, tiles_m, tiles_n, GROUP_M)
        top, left = row * BLOCK_M, column * BLOCK_N
        acc = tl.zeros((BLOCK_M, BLOCK_N), dtype=tl.float32)
        for block in range(tl.cdiv(K, BLOCK_K)):
            a = a_desc.load([top, block * BLOCK_K])
            b = b_desc.load([left, block * BLOCK_K])
            acc = tl.dot(a, tl.trans(b), acc)
        d_desc.store([top, left], acc.to(tl.float16))
    ### END SOLUTION


def gemm(a: torch.Tensor, b: torch.Tensor, d: torch.Tensor) -> None:
    (m, n), k, chosen = d.shape, a.shape[1], tiling(d)
    d_desc = TensorDescriptor.from_tensor(d, [chosen.block_m, chosen.block_n])
    # Set `programs`: no more than `chosen.programs`, and none without a tile. About 2 lines.
    ### BEGIN SOLUTION
    tiles = triton.cdiv(m, chosen.block_m) * triton.cdiv(n, chosen.block_n)
    programs = min(chosen.programs, tiles)
    ### END SOLUTION
    persistent_kernel[(programs,)](
        *operands(a, b, chosen), d_desc, m, n, k,
        *chosen.blocks, num_warps=chosen.warps, num_stages=STAGES,
    )  # fmt: skip
