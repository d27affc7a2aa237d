"""Tiles of A and B: where they lie in shared memory, and how they get there."""

import cutlass
import cutlass.cute as cute
from cutlass import Int32
from cutlass.memory import SmemAllocator

from cutecamp_kernels.ampere.config import VECTOR, GemmConfig


def allocate_tiles(
    config: GemmConfig, dtype: type[cutlass.Numeric]
) -> tuple[cute.Tensor, cute.Tensor]:
    """sA (tile_m, tile_k, stage) and sB (tile_n, tile_k, stage), both K-major."""
    smem = SmemAllocator()
    sA, sB = (
        smem.allocate_tensor(dtype, _smem_layout(config, rows), byte_alignment=128)
        for rows in (config.tile_m, config.tile_n)
    )
    return sA, sB


def _smem_layout(config: GemmConfig, rows: int) -> cute.ComposedLayout:
    # `ldmatrix` reads the same 16 bytes of eight rows. The swizzle spreads those over all banks.
    bits = (config.tile_k // VECTOR).bit_length() - 1 if config.swizzle else 0
    layout = cute.make_ordered_layout((rows, config.tile_k, config.stages), order=(1, 0, 2))
    return cute.make_composed_layout(cute.make_swizzle(bits, 3, 3), 0, layout)


def make_plain_copy(config: GemmConfig, dtype: type[cutlass.Numeric]) -> cute.TiledCopy:
    """Ordinary 16-byte loads and stores, with neighbouring threads side by side along K."""
    atom = cute.make_copy_atom(cute.nvgpu.CopyUniversalOp(), dtype, num_bits_per_copy=128)
    across = config.tile_k // VECTOR
    threads = cute.make_ordered_layout((config.threads // across, across), order=(1, 0))
    return cute.make_tiled_copy_tv(atom, threads, cute.make_layout((1, VECTOR)))


def partition_tile(
    thr_copy: cute.ThrCopy, mX: cute.Tensor, tile: tuple[int, int], coord: tuple[Int32, Int32]
) -> tuple[cute.Tensor, cute.Tensor]:
    """A thread's share of tile `coord` of `mX`, and which of its copies lie inside `mX`.

    One predicate covers a whole vector, so a row's length must be a multiple of the vector's.
    """
    tXgX = thr_copy.partition_S(cute.local_tile(mX, tile, coord))  # ((vector, copies), rows, cols)
    tXcX = thr_copy.partition_S(cute.make_identity_tensor(tile))
    firsts = tXcX[(0, None), None, None]
    rows, columns = (mX.shape[mode] - coord[mode] * tile[mode] for mode in (0, 1))
    tXpX = cute.make_rmem_tensor(firsts.shape, cutlass.Boolean)  # (copies, rows, cols)
    for i in range(cute.size(tXpX)):
        tXpX[i] = cute.elem_less(firsts[i], (rows, columns))
    return tXgX, tXpX


def copy_tile(
    tiled_copy: cute.TiledCopy, mX: cute.Tensor, coord: tuple[Int32, Int32], sX: cute.Tensor
) -> None:
    """Copy tile `coord` of `mX` to `sX` through registers. What lies outside `mX` becomes zero.

    Every thread of the block calls this. A thread sees the others' shares only after a barrier.
    """
    thr_copy = tiled_copy.get_slice(cute.arch.thread_idx()[0])
    tXgX, tXpX = partition_tile(thr_copy, mX, sX.shape, coord)
    tXrX = cute.make_rmem_tensor(tXgX.shape, mX.element_type)
    tXrX.fill(0)
    cute.copy(tiled_copy, tXgX, tXrX, pred=tXpX)
    cute.copy(tiled_copy, tXrX, thr_copy.partition_D(sX))
