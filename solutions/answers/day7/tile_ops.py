"""The asynchronous operations on tiles. Each hides the fences and counts that it needs."""

import cutlass
import cutlass.cute as cute
from cutlass import Float32, Int32
from cutlass.cute.nvgpu import OperandMajorMode, cpasync, warpgroup

from cutecamp_kernels.tiles.matrices import TiledMatrix
from cutecamp_kernels.tiles.registers import RegisterTile
from cutecamp_kernels.tiles.shared import SharedTile

Place = tuple[Int32, Int32]
"""(row, column) in a matrix's grid of tiles."""


def tma_views(matrix: TiledMatrix, place: Place, tile: SharedTile) -> tuple[cute.Tensor, ...]:
    """The shared tile and the matrix's tile at `place`, in that order, ready for `cute.copy`."""
    matrix.require(tile)
    there = cute.local_tile(matrix.tensor, matrix.tile, place)
    grouped = cute.group_modes(tile.tensor, 0, 2), cute.group_modes(there, 0, 2)
    return tuple(cpasync.tma_partition(matrix.atom, 0, cute.make_layout(1), *grouped))


def sync_warpgroup() -> None:
    """Wait for the other threads of this warpgroup. Barrier 0 is the whole block's."""
    cute.arch.barrier(barrier_id=1 + cute.arch.thread_idx()[0] // 128, number_of_threads=128)


@cute.jit
def load_async(tile: SharedTile, matrix: TiledMatrix, place: Place, arrived: cute.Pointer) -> None:
    """Start a load, and add its bytes to what the mbarrier expects. One whole warp calls this.

    It does not arrive: whoever owns the barrier does, once, after all the loads of a phase.
    """
    # About 4 lines.
    ### BEGIN SOLUTION
    here, there = tma_views(matrix, place, tile)
    with cute.arch.elect_one():
        cute.arch.mbarrier_expect_tx(arrived, matrix.tile_bytes)
    cute.copy(matrix.atom, there, here, tma_bar_ptr=arrived)
    ### END SOLUTION


def mma_ABt(acc: RegisterTile, a: SharedTile, b: SharedTile) -> None:
    """Start acc += a·bᵀ, as one committed group. A whole warpgroup calls this."""
    (m, k), (n, k_of_b) = a.shape, b.shape
    dtype = a.tensor.element_type
    if (m, n) != acc.shape or k != k_of_b:
        raise ValueError(f"{a.shape} times the transpose of {b.shape} does not give {acc.shape}")
    if dtype not in (cutlass.Float16, cutlass.BFloat16) or b.tensor.element_type is not dtype:
        raise ValueError("`mma_ABt` needs two tiles of FP16, or two of BF16")
    # About 13 lines.
    ### BEGIN SOLUTION
    major = OperandMajorMode.K
    op = warpgroup.MmaF16BF16Op(
        dtype, Float32, (m, n, 16), warpgroup.OperandSource.SMEM, major, major
    )
    mma = cute.make_tiled_mma(op)
    mma.set(warpgroup.Field.ACCUMULATE, True)
    tCrA = mma.make_fragment_A(mma.get_slice(0).partition_A(a.tensor))  # (MMA, 1, k16)
    tCrB = mma.make_fragment_B(mma.get_slice(0).partition_B(b.tensor))  # (MMA, 1, k16)
    tCrC = cute.make_tensor(acc.values.iterator, cute.make_layout(mma.partition_shape_C((m, n))))
    warpgroup.fence()
    for k16 in range(k // 16):
        cute.gemm(mma, tCrC, tCrA[None, None, k16], tCrB[None, None, k16], tCrC)
    warpgroup.commit_group()
    ### END SOLUTION


def mma_wait() -> None:
    """After this the sums may be read, and the operands overwritten as far as this warp cares."""
    warpgroup.wait_group(0)


@cute.jit
def store_async(matrix: TiledMatrix, place: Place, tile: SharedTile) -> None:
    """Start to store a tile that this warpgroup has just written. All its threads call this."""
    # About 6 lines.
    ### BEGIN SOLUTION
    here, there = tma_views(matrix, place, tile)
    cute.arch.fence_proxy("async.shared", space="cta")
    sync_warpgroup()
    if cute.arch.make_warp_uniform(cute.arch.warp_idx()) % 4 == 0:
        cute.copy(matrix.atom, here, there)
        cute.arch.cp_async_bulk_commit_group()
    ### END SOLUTION


def store_wait() -> None:
    """After this any thread of the warpgroup may overwrite the tiles that it has stored."""
    # 2 lines.
    ### BEGIN SOLUTION
    cute.arch.cp_async_bulk_wait_group(0, read=True)
    sync_warpgroup()
    ### END SOLUTION
