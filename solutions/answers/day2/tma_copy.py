"""A copy in which no thread touches the data: TMA brings a tile in, and TMA takes it out."""

import cutlass.cute as cute
from cuda.bindings.driver import CUstream
from cutlass import Constexpr, Int64
from cutlass.cute.nvgpu import cpasync
from cutlass.memory import SmemAllocator

TILE = (32, 256)


@cute.kernel
def copy_kernel(
    load: cute.CopyAtom,
    mSrc: cute.Tensor,  # (rows, columns) of TMA coordinates
    store: cute.CopyAtom,
    mDst: cute.Tensor,  # (rows, columns) of TMA coordinates
    smem_layout: cute.Layout,
) -> None:
    column, row, _ = cute.arch.block_idx()
    smem = SmemAllocator()
    sTile = smem.allocate_tensor(load.value_type, smem_layout, byte_alignment=128)
    barrier = smem.allocate_array(Int64, 1)
    with cute.arch.elect_one():
        cute.arch.mbarrier_init(barrier, 1)
    cute.arch.mbarrier_init_fence()
    cute.arch.sync_threads()

    # Copy this block's tile of mSrc to mDst, by way of sTile. About 14 lines.
    ### BEGIN SOLUTION
    gSrc = cute.local_tile(mSrc, sTile.shape, (row, column))
    gDst = cute.local_tile(mDst, sTile.shape, (row, column))
    alone, whole = cute.make_layout(1), cute.group_modes(sTile, 0, 2)
    tLsTile, tLgSrc = cpasync.tma_partition(load, 0, alone, whole, cute.group_modes(gSrc, 0, 2))
    tSsTile, tSgDst = cpasync.tma_partition(store, 0, alone, whole, cute.group_modes(gDst, 0, 2))

    tile_bytes = cute.size_in_bytes(load.value_type, smem_layout)
    with cute.arch.elect_one():
        cute.arch.mbarrier_arrive_and_expect_tx(barrier, tile_bytes)
    cute.copy(load, tLgSrc, tLsTile, tma_bar_ptr=barrier)
    cute.arch.mbarrier_wait(barrier, 0)
    cute.copy(store, tSsTile, tSgDst)
    cute.arch.cp_async_bulk_commit_group()
    cute.arch.cp_async_bulk_wait_group(0, read=True)
    ### END SOLUTION


@cute.jit
def copy(
    mSrc: cute.Tensor, mDst: cute.Tensor, stream: CUstream, tile: Constexpr[tuple[int, int]] = TILE
) -> None:
    smem_layout = cute.make_ordered_layout(tile, order=(1, 0))
    # Launch copy_kernel, with one warp for each tile. About 9 lines.
    ### BEGIN SOLUTION
    load_op, store_op = cpasync.CopyBulkTensorTileG2SOp(), cpasync.CopyBulkTensorTileS2GOp()
    load, src = cpasync.make_tiled_tma_atom(load_op, mSrc, smem_layout, tile)
    store, dst = cpasync.make_tiled_tma_atom(store_op, mDst, smem_layout, tile)
    down, across = cute.ceil_div(mSrc.shape, tile)
    copy_kernel(load, src, store, dst, smem_layout).launch(
        grid=(across, down, 1), block=(32, 1, 1), stream=stream
    )
    ### END SOLUTION
