"""D = A·Bᵀ through shared memory, with `ldmatrix` and `mma.sync`: the first rung of the ladder."""

import cutlass
import cutlass.cute as cute
from cuda.bindings.driver import CUstream
from cutlass import Constexpr, Float32, Int32
from cutlass.cute.nvgpu import warp

from cutecamp_kernels.ampere.config import GemmConfig
from cutecamp_kernels.ampere.epilogue import store_tile
from cutecamp_kernels.ampere.tiles import allocate_tiles, copy_tile, make_plain_copy

CONFIG = GemmConfig(tile_m=128, tile_n=128, tile_k=64, warps_m=2, warps_n=2)


def make_block_mma(config: GemmConfig, dtype: type[cutlass.Numeric]) -> cute.TiledMma:
    # Atoms of m16n8k16 for warps_m × warps_n warps, in a tile that suits `ldmatrix.x4`.
    # About 4 lines.
    ### BEGIN SOLUTION
    op = warp.MmaF16BF16Op(dtype, Float32, (16, 8, 16))
    warps = (config.warps_m, config.warps_n, 1)
    tile = (16 * config.warps_m, 16 * config.warps_n, 16)
    return cute.make_tiled_mma(op, warps, permutation_mnk=tile)
    ### END SOLUTION


@cute.jit
def multiply_tiles(
    tiled_mma: cute.TiledMma,
    sA: cute.Tensor,  # (tile_m, tile_k)
    sB: cute.Tensor,  # (tile_n, tile_k)
    acc: cute.Tensor,  # (MMA, MMA_M, MMA_N)
) -> None:
    """acc += sA·sBᵀ. Every thread of the block calls this."""
    thread, _, _ = cute.arch.thread_idx()
    # Load the operands with `ldmatrix.x4`. About 15 lines.
    ### BEGIN SOLUTION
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
    ### END SOLUTION


@cute.jit
def mainloop(
    config: Constexpr[GemmConfig],
    tiled_mma: cute.TiledMma,
    mA: cute.Tensor,
    mB: cute.Tensor,
    sA: cute.Tensor,  # (tile_m, tile_k)
    sB: cute.Tensor,  # (tile_n, tile_k)
    tile: tuple[Int32, Int32],
) -> cute.Tensor:
    """This thread's accumulators for one tile of D, summed over all of K."""
    m, n = tile
    tiled_copy = make_plain_copy(config, mA.element_type)
    k_tiles = cute.ceil_div(mA.shape[1], config.tile_k)
    # Use `copy_tile` and `multiply_tiles`. About 9 lines.
    ### BEGIN SOLUTION
    acc = tiled_mma.make_fragment_C(tiled_mma.partition_shape_C((config.tile_m, config.tile_n)))
    acc.fill(0.0)
    for k in range(k_tiles):
        copy_tile(tiled_copy, mA, (m, k), sA)
        copy_tile(tiled_copy, mB, (n, k), sB)
        cute.arch.sync_threads()  # A warp reads rows that other warps wrote.
        multiply_tiles(tiled_mma, sA, sB, acc)
        cute.arch.sync_threads()  # No warp may overwrite a tile that another still reads.
    return acc
    ### END SOLUTION


@cute.kernel
def gemm_kernel(
    config: Constexpr[GemmConfig], mA: cute.Tensor, mB: cute.Tensor, mD: cute.Tensor
) -> None:
    m, n, _ = cute.arch.block_idx()
    tiled_mma = make_block_mma(config, mA.element_type)
    config.check(tiled_mma)
    sA, sB = allocate_tiles(config, mA.element_type)
    acc = mainloop(config, tiled_mma, mA, mB, sA[None, None, 0], sB[None, None, 0], (m, n))
    store_tile(config, tiled_mma, acc, mD, (m, n))


@cute.jit
def gemm(
    mA: cute.Tensor,  # (M, K)
    mB: cute.Tensor,  # (N, K)
    mD: cute.Tensor,  # (M, N)
    stream: CUstream,
    config: Constexpr[GemmConfig] = CONFIG,
) -> None:
    tiles_m, tiles_n = cute.ceil_div(mD.shape, (config.tile_m, config.tile_n))
    gemm_kernel(config, mA, mB, mD).launch(
        grid=(tiles_m, tiles_n, 1), block=(config.threads, 1, 1), stream=stream
    )
