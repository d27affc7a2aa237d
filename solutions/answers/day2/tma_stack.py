"""Many matrices into one zero-padded batch, with a descriptor that is rewritten on the device."""

import cutlass
import cutlass.cute as cute
from cuda.bindings.driver import CUstream
from cutlass import Int32, Int64
from cutlass.cute.nvgpu import cpasync
from cutlass.memory import SmemAllocator
from cutlass.tensor_utils import TensorMapManager, TensorMapUpdateMode

TILE = (64, 64)
MAP_BYTES = 128


def matrix_in(
    mPool: cute.Tensor, start: Int32, rows: Int32, columns: Int32, row_stride: Int32
) -> cute.Tensor:
    """The row-major matrix that begins at element `start` of the pool."""
    layout = cute.make_layout((rows, columns), stride=(cute.assume(Int64(row_stride), divby=8), 1))
    return cute.make_tensor(mPool.iterator + cute.assume(start, divby=8), layout)


@cute.kernel
def stack_kernel(
    load: cute.CopyAtom,
    mAny: cute.Tensor,  # (rows, columns) of TMA coordinates, which serve for any matrix
    store: cute.CopyAtom,
    mOut: cute.Tensor,  # (rows, columns, count) of TMA coordinates
    mPool: cute.Tensor,
    mTable: cute.Tensor,  # (count, 4)
    mMaps: cute.Tensor,  # (blocks, 32): 128 bytes for each block
    smem_layout: cute.Layout,
) -> None:
    block, _, _ = cute.arch.block_idx()
    smem = SmemAllocator()
    sTile = smem.allocate_tensor(load.value_type, smem_layout, byte_alignment=128)
    draft = smem.allocate_array(Int64, MAP_BYTES // 8, byte_alignment=MAP_BYTES)
    barrier = smem.allocate_array(Int64, 1)
    with cute.arch.elect_one():
        cute.arch.mbarrier_init(barrier, 1)
        cpasync.copy_tensormap(load, draft)
    cute.arch.mbarrier_init_fence()
    cute.arch.sync_threads()

    # This block's 128 bytes of global memory: the fences take `slot`, and a copy takes `in_slot`.
    pointer_to = TensorMapManager(TensorMapUpdateMode.SMEM, MAP_BYTES).get_tensormap_ptr
    slot = pointer_to(mMaps[block, None].iterator)
    in_slot = pointer_to(slot, cutlass.AddressSpace.generic)

    # Partition all the tiles for TMA. Set tLsTile and tLgAny for the load, tSsTile and tSgOut for
    # the store, and tile_bytes. About 6 lines.
    ### BEGIN SOLUTION
    alone, whole = cute.make_layout(1), cute.group_modes(sTile, 0, 2)
    gAny = cute.group_modes(cute.local_tile(mAny, TILE, (None, None)), 0, 2)
    gOut = cute.group_modes(cute.local_tile(mOut, TILE, (None, None, None)), 0, 2)
    tLsTile, tLgAny = cpasync.tma_partition(load, 0, alone, whole, gAny)  # (TMA, down, across)
    tSsTile, tSgOut = cpasync.tma_partition(store, 0, alone, whole, gOut)  # (..., count)
    tile_bytes = cute.size_in_bytes(load.value_type, smem_layout)
    ### END SOLUTION

    phase = Int32(0)
    for index in cutlass.range(block, mTable.shape[0], mMaps.shape[0]):
        row = mTable[index, None]
        matrix = matrix_in(mPool, row[0], row[1], row[2], row[3])
        # Make the descriptor in `slot` describe `matrix`. About 5 lines.
        ### BEGIN SOLUTION
        cpasync.update_tma_descriptor(load, matrix, draft)
        cute.arch.sync_warp()
        cpasync.cp_fence_tma_desc_release(slot, draft)
        cpasync.fence_tma_desc_acquire(slot)
        ### END SOLUTION

        for i in cutlass.range(cute.size(tSgOut, mode=[1])):
            for j in cutlass.range(cute.size(tSgOut, mode=[2])):
                source, target = tLgAny[None, i, j], tSgOut[None, i, j, index]
                # Copy tile `source` of `matrix` to `target`. About 8 lines.
                ### BEGIN SOLUTION
                with cute.arch.elect_one():
                    cute.arch.mbarrier_arrive_and_expect_tx(barrier, tile_bytes)
                cute.copy(load, source, tLsTile, tma_bar_ptr=barrier, tma_desc_ptr=in_slot)
                cute.arch.mbarrier_wait(barrier, phase)
                phase ^= 1
                cute.copy(store, tSsTile, target)
                cute.arch.cp_async_bulk_commit_group()
                cute.arch.cp_async_bulk_wait_group(0, read=True)
                ### END SOLUTION


@cute.jit
def stack(
    mPool: cute.Tensor,
    mTable: cute.Tensor,  # (count, 4): start, rows, columns, row stride
    mBatch: cute.Tensor,  # (count, rows, columns)
    mMaps: cute.Tensor,  # (blocks, 32)
    stream: CUstream,
) -> None:
    smem_layout = cute.make_ordered_layout(TILE, order=(1, 0))
    # A stand-in settles what all the matrices share: the type, the rank, the box and the swizzle.
    stand_in = matrix_in(mPool, Int32(0), Int32(1), Int32(8), Int32(8))
    batch = cute.make_tensor(mBatch.iterator, cute.select(mBatch.layout, mode=[1, 2, 0]))
    # Launch stack_kernel, to load from `stand_in` and store to `batch`. About 6 lines.
    ### BEGIN SOLUTION
    load_op, store_op = cpasync.CopyBulkTensorTileG2SOp(), cpasync.CopyBulkTensorTileS2GOp()
    load, mAny = cpasync.make_tiled_tma_atom(load_op, stand_in, smem_layout, TILE)
    store, mOut = cpasync.make_tiled_tma_atom(store_op, batch, smem_layout, TILE)
    stack_kernel(load, mAny, store, mOut, mPool, mTable, mMaps, smem_layout).launch(
        grid=(mMaps.shape[0], 1, 1), block=(32, 1, 1), stream=stream
    )
    ### END SOLUTION
