"""A K loop with several K tiles in flight: `cp.async` fills a ring of shared-memory stages."""

import cutlass
import cutlass.cute as cute
from cutlass import Constexpr, Int32
from cutlass.cute.nvgpu import LoadCacheMode, cpasync

from cutecamp_kernels.ampere.config import VECTOR, GemmConfig
from cutecamp_kernels.ampere.gemm_mma import multiply_tiles
from cutecamp_kernels.ampere.tiles import partition_tile

CONFIG = GemmConfig(tile_m=128, tile_n=128, tile_k=64, warps_m=2, warps_n=2, stages=3)


def make_async_copy(config: GemmConfig, dtype: type[cutlass.Numeric]) -> cute.TiledCopy:
    """The block's threads together cover whole rows of a K tile, 128 bits each."""
    op = cpasync.CopyG2SOp(cache_mode=LoadCacheMode.GLOBAL)
    atom = cute.make_copy_atom(op, dtype, num_bits_per_copy=128)
    across = config.tile_k // VECTOR
    threads = cute.make_layout((config.threads // across, across), stride=(across, 1))
    return cute.make_tiled_copy_tv(atom, threads, cute.make_layout((1, VECTOR)))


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
    if cutlass.const_expr(config.stages < 2):
        raise ValueError("stages must be at least 2: one is filled while another is read")
    m, n = tile
    stages = config.stages
    tiled_copy = make_async_copy(config, mA.element_type)
    k_tiles = cute.ceil_div(mA.shape[1], config.tile_k)
    acc = tiled_mma.make_fragment_C(tiled_mma.partition_shape_C((config.tile_m, config.tile_n)))
    acc.fill(0.0)

    # K tile k lives in stage k % stages.
    for k in cutlass.range_constexpr(stages - 1):
        start_copy(tiled_copy, mA, (m, k), sA[None, None, k])
        start_copy(tiled_copy, mB, (n, k), sB[None, None, k])
        cute.arch.cp_async_commit_group()

    for k in range(k_tiles):
        cute.arch.cp_async_wait_group(stages - 2)
        # The wait covers only this thread's copies. Past the barrier everyone's have landed, and
        # everyone has finished with tile k - 1, whose stage is filled next.
        cute.arch.sync_threads()
        ahead = k + stages - 1
        start_copy(tiled_copy, mA, (m, ahead), sA[None, None, ahead % stages])
        start_copy(tiled_copy, mB, (n, ahead), sB[None, None, ahead % stages])
        cute.arch.cp_async_commit_group()
        multiply_tiles(tiled_mma, sA[None, None, k % stages], sB[None, None, k % stages], acc)

    # Leave the stages idle, so that an epilogue or another tile may use them.
    cute.arch.cp_async_wait_group(0)
    cute.arch.sync_threads()
    return acc
