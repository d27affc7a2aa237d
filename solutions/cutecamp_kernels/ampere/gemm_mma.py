"""A block's product of two tiles in shared memory, with `ldmatrix` and `mma.sync`."""

import cutlass
import cutlass.cute as cute
from cutlass import Float32
from cutlass.cute.nvgpu import warp

from cutecamp_kernels.ampere.config import GemmConfig


def make_block_mma(config: GemmConfig, dtype: type[cutlass.Numeric]) -> cute.TiledMma:
    """Its tile is so large that each warp has 16 × 16 of B, for one `ldmatrix.x4` to load."""
    op = warp.MmaF16BF16Op(dtype, Float32, (16, 8, 16))
    warps = (config.warps_m, config.warps_n, 1)
    tile = (16 * config.warps_m, 16 * config.warps_n, 16)
    return cute.make_tiled_mma(op, warps, permutation_mnk=tile)


@cute.jit
def multiply_tiles(
    tiled_mma: cute.TiledMma,
    sA: cute.Tensor,  # (tile_m, tile_k)
    sB: cute.Tensor,  # (tile_n, tile_k)
    acc: cute.Tensor,  # (MMA, MMA_M, MMA_N)
) -> None:
    """acc += sA·sBᵀ. Every thread of the block calls this."""
    thread, _, _ = cute.arch.thread_idx()
    thr_mma = tiled_mma.get_slice(thread)
    tCrA = tiled_mma.make_fragment_A(thr_mma.partition_A(sA))  # (MMA, MMA_M, MMA_K)
    tCrB = tiled_mma.make_fragment_B(thr_mma.partition_B(sB))  # (MMA, MMA_N, MMA_K)

    ldmatrix = cute.make_copy_atom(warp.LdMatrix8x8x16bOp(num_matrices=4), sA.element_type)
    copy_a = cute.make_tiled_copy_A(ldmatrix, tiled_mma)
    copy_b = cute.make_tiled_copy_B(ldmatrix, tiled_mma)
    tXsA = copy_a.get_slice(thread).partition_S(sA)  # (CPY, CPY_M, CPY_K)
    tXsB = copy_b.get_slice(thread).partition_S(sB)  # (CPY, CPY_N, CPY_K)
    tXrA, tXrB = copy_a.retile(tCrA), copy_b.retile(tCrB)  # The same registers, in those shapes.

    for k in cutlass.range_constexpr(cute.size(tCrA, mode=[2])):
        cute.copy(copy_a, tXsA[None, None, k], tXrA[None, None, k])
        cute.copy(copy_b, tXsB[None, None, k], tXrB[None, None, k])
        cute.gemm(tiled_mma, acc, tCrA[None, None, k], tCrB[None, None, k], acc)
