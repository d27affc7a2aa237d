"""D = A·Bᵀ with several K blocks in flight: `cp.async` fills a ring of shared-memory stages."""

import cutlass
import cutlass.cute as cute
from cuda.bindings.driver import CUstream
from cutlass import Constexpr, Int32
from cutlass.cute.nvgpu import LoadCacheMode, cpasync

from cutecamp_kernels.ampere.config import VECTOR, GemmConfig
from cutecamp_kernels.ampere.epilogue import store_tile
from cutecamp_kernels.ampere.gemm_mma import make_block_mma, multiply_tiles
from cutecamp_kernels.ampere.tiles import allocate_tiles, partition_tile

CONFIG = GemmConfig(tile_m=128, tile_n=128, tile_k=64, warps_m=2, warps_n=2, stages=3)


def make_async_copy(config: GemmConfig, dtype: type[cutlass.Numeric]) -> cute.TiledCopy:
    # A `cp.async` of VECTOR elements for each of `config.threads` threads, which together cover
    # whole rows of `config.tile_k`. About 5 lines.
    ### BEGIN SOLUTION
    op = cpasync.CopyG2SOp(cache_mode=LoadCacheMode.GLOBAL)
    atom = cute.make_copy_atom(op, dtype, num_bits_per_copy=128)
    across = config.tile_k // VECTOR
    threads = cute.make_layout((config.threads // across, across), stride=(across, 1))
    return cute.make_tiled_copy_tv(atom, threads, cute.make_layout((1, VECTOR)))
    ### END SOLUTION


def start_copy(
    tiled_copy: cute.TiledCopy, mX: cute.Tensor, coord: tuple[Int32, Int32], sX: cute.Tensor
) -> None:
    """Start copying tile `coord` of `mX` to `sX`. Every thread of the block calls this.

    Where its predicate is false a `cp.async` reads nothing and writes zeros, so a tile may lie
    partly or wholly outside `mX`.
    """
    thr_copy = tiled_copy.get_slice(cute.arch.thread_idx()[0])
    tXgX, tXpX = partition_tile(thr_copy, mX, sX.shape, coord)
    cute.copy(tiled_copy, tXgX, thr_copy.partition_D(sX), pred=tXpX)


@cute.jit
def mainloop(
    config: Constexpr[GemmConfig],
    tiled_mma: cute.TiledMma,
    mA: cute.Tensor,
    mB: cute.Tensor,
    sA: cute.Tensor,  # (tile_m, tile_k, stage)
    sB: cute.Tensor,  # (tile_n, tile_k, stage)
    tile: tuple[Int32, Int32],
) -> cute.Tensor:
    """This thread's accumulators for one tile of D, summed over all of K."""
    m, n = tile
    stages = config.stages
    tiled_copy = make_async_copy(config, mA.element_type)
    k_tiles = cute.ceil_div(mA.shape[1], config.tile_k)

    # K block k lives in stage k % stages. Set `acc`, and write the prologue. About 6 lines.
    ### BEGIN SOLUTION
    acc = tiled_mma.make_fragment_C(tiled_mma.partition_shape_C((config.tile_m, config.tile_n)))
    acc.fill(0.0)
    for k in cutlass.range_constexpr(stages - 1):
        start_copy(tiled_copy, mA, (m, k), sA[None, None, k])
        start_copy(tiled_copy, mB, (n, k), sB[None, None, k])
        cute.arch.cp_async_commit_group()
    ### END SOLUTION

    for k in range(k_tiles):
        # Add K block k's product to `acc`, and keep the ring full. About 9 lines.
        ### BEGIN SOLUTION
        cute.arch.cp_async_wait_group(stages - 2)
        # The wait covers only this thread's copies. Past the barrier everyone's have landed, and
        # everyone has finished with K block k - 1, whose stage is filled next.
        cute.arch.sync_threads()
        ahead = k + stages - 1
        start_copy(tiled_copy, mA, (m, ahead), sA[None, None, ahead % stages])
        start_copy(tiled_copy, mB, (n, ahead), sB[None, None, ahead % stages])
        cute.arch.cp_async_commit_group()
        multiply_tiles(tiled_mma, sA[None, None, k % stages], sB[None, None, k % stages], acc)
        ### END SOLUTION

    # Leave the stages idle, so that an epilogue or another tile may use them.
    cute.arch.cp_async_wait_group(0)
    cute.arch.sync_threads()
    return acc


@cute.kernel
def gemm_kernel(
    config: Constexpr[GemmConfig], mA: cute.Tensor, mB: cute.Tensor, mD: cute.Tensor
) -> None:
    m, n, _ = cute.arch.block_idx()
    tiled_mma = make_block_mma(config, mA.element_type)
    sA, sB = allocate_tiles(config, mA.element_type)
    acc = mainloop(config, tiled_mma, mA, mB, sA, sB, (m, n))
    store_tile(config, tiled_mma, acc, mD, (m, n))


@cute.jit
def gemm(
    mA: cute.Tensor,  # (M, K)
    mB: cute.Tensor,  # (N, K)
    mD: cute.Tensor,  # (M, N)
    stream: CUstream,
    config: Constexpr[GemmConfig] = CONFIG,
) -> None:
    if cutlass.const_expr(config.stages < 2):  # An `if` that is decided while tracing.
        raise ValueError("stages must be at least 2: one is filled while another is read")
    tiles_m, tiles_n = cute.ceil_div(mD.shape, (config.tile_m, config.tile_n))
    gemm_kernel(config, mA, mB, mD).launch(
        grid=(tiles_m, tiles_n, 1), block=(config.threads, 1, 1), stream=stream
    )
