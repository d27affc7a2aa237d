"""The simplest epilogue: each thread stores its own accumulators, two neighbours at a time."""

import cutlass.cute as cute
from cutlass import Int32

from cutecamp_kernels.ampere.config import GemmConfig
from cutecamp_kernels.ampere.tiles import partition_tile


def store_tile(
    config: GemmConfig,
    tiled_mma: cute.TiledMma,
    acc: cute.Tensor,  # (MMA, MMA_M, MMA_N)
    mD: cute.Tensor,  # (M, N), row-major, with N even
    coord: tuple[Int32, Int32],
) -> None:
    """Round `acc` to the type of `mD`, and write what lies inside `mD` of tile `coord`."""
    dtype = mD.element_type
    pair = cute.make_copy_atom(
        cute.nvgpu.CopyUniversalOp(), dtype, num_bits_per_copy=2 * dtype.width
    )
    tiled_copy = cute.make_tiled_copy_C(pair, tiled_mma)
    thr_copy = tiled_copy.get_slice(cute.arch.thread_idx()[0])
    tDgD, tDpD = partition_tile(thr_copy, mD, (config.tile_m, config.tile_n), coord)
    tCrD = cute.make_rmem_tensor(acc.shape, dtype)
    tCrD.store(acc.load().to(dtype))
    cute.copy(tiled_copy, thr_copy.retile(tCrD), tDgD, pred=tDpD)
