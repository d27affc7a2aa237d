"""With warps side by side, a warp reads columns of H that another wrote: the block must meet."""

import cutlass.cute as cute
from cuda.bindings.driver import CUstream
from cutlass import Float16, Float32

from cutecamp_kernels.ampere.config import GemmConfig
from cutecamp_kernels.ampere.epilogue import store_tile
from cutecamp_kernels.ampere.gemm_mma import make_block_mma, multiply_tiles
from cutecamp_kernels.ampere.tiles import allocate_tiles, copy_tile, make_plain_copy

CONFIG = GemmConfig(tile_m=128, tile_n=64, tile_k=64, warps_m=2, warps_n=2, stages=2)


@cute.kernel
def two_products_kernel(mA: cute.Tensor, mB: cute.Tensor, mC: cute.Tensor, mD: cute.Tensor) -> None:
    thread, _, _ = cute.arch.thread_idx()
    m, _, _ = cute.arch.block_idx()
    tiled_mma = make_block_mma(CONFIG, Float16)
    stages_a, stages_b = allocate_tiles(CONFIG, Float16)
    sA, sB = stages_a[None, None, 0], stages_b[None, None, 0]  # (128, 64), (64, 64)
    sH, sC = stages_a[None, None, 1], stages_b[None, None, 1]  # Likewise.

    plain_copy = make_plain_copy(CONFIG, Float16)
    copy_tile(plain_copy, mA, (m, 0), sA)
    copy_tile(plain_copy, mB, (0, 0), sB)
    copy_tile(plain_copy, mC, (0, 0), sC)
    cute.arch.sync_threads()

    acc = cute.make_rmem_tensor(tiled_mma.partition_shape_C((128, 64)), Float32)
    acc.fill(0.0)
    multiply_tiles(tiled_mma, sA, sB, acc)

    hidden = acc.load()
    tCrH = cute.make_rmem_tensor(acc.shape, Float16)
    tCrH.store(cute.where(hidden > 0, hidden, 0.0).to(Float16))
    pair = cute.make_copy_atom(cute.nvgpu.CopyUniversalOp(), Float16, num_bits_per_copy=32)
    to_smem = cute.make_tiled_copy_C(pair, tiled_mma)
    mine = to_smem.get_slice(thread)
    cute.copy(to_smem, mine.retile(tCrH), mine.partition_D(sH))
    ### BEGIN SOLUTION
    cute.arch.sync_threads()
    ### IN THE STARTER
    # cute.arch.sync_warp()
    ### END SOLUTION

    acc.fill(0.0)
    multiply_tiles(tiled_mma, sH, sC, acc)
    store_tile(CONFIG, tiled_mma, acc, mD, (m, 0))


@cute.jit
def two_products(
    mA: cute.Tensor,  # (M, 64)
    mB: cute.Tensor,  # (64, 64)
    mC: cute.Tensor,  # (64, 64)
    mD: cute.Tensor,  # (M, 64)
    stream: CUstream,
) -> None:
    blocks = cute.ceil_div(mA.shape[0], CONFIG.tile_m)
    two_products_kernel(mA, mB, mC, mD).launch(
        grid=(blocks, 1, 1), block=(CONFIG.threads, 1, 1), stream=stream
    )
