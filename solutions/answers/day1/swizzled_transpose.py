"""B = Aᵀ. A tile goes into shared memory by rows and comes out by columns, so that both the reads
and the writes of global memory are coalesced. A swizzle keeps the columns free of conflicts."""

from collections.abc import Callable

import cutlass
import cutlass.cute as cute
from cuda.bindings.driver import CUstream
from cutlass import Boolean, Constexpr, Float32
from cutlass.memory import SmemAllocator

TILE = 64
WARPS = 8


def smem_layout() -> cute.ComposedLayout:
    """(TILE, TILE) floats. 32 neighbours in a row, or in a column, lie in 32 different banks."""
    # A row-major layout with a swizzle on top. About 2 lines.
    ### BEGIN SOLUTION
    rows = cute.make_layout((TILE, TILE), stride=(TILE, 1))
    return cute.make_composed_layout(cute.make_swizzle(5, 0, 6), 0, rows)
    ### END SOLUTION


@cute.jit
def inside(coordinates: cute.Tensor, shape: cute.Shape) -> cute.Tensor:
    """For each of a thread's coordinates, whether it lies in a matrix of this shape."""
    predicate = cute.make_rmem_tensor(coordinates.shape, Boolean)
    for i in cutlass.range_constexpr(cute.size(predicate)):
        predicate[i] = cute.elem_less(coordinates[i], shape)
    return predicate


@cute.kernel
def transpose_kernel(
    mA: cute.Tensor,
    mB: cute.Tensor,
    tiled_copy: cute.TiledCopy,
    layout: cute.ComposedLayout,
) -> None:
    thread, _, _ = cute.arch.thread_idx()
    tile_m, tile_n, _ = cute.arch.block_idx()
    mine = tiled_copy.get_slice(thread)
    # `cute.copy` wants the swizzle on the pointer, where M counts bytes: 2² to a float.
    swizzle = layout.inner
    in_bytes = cute.make_swizzle(swizzle.num_bits, swizzle.num_base + 2, swizzle.num_shift)
    sA = SmemAllocator().allocate_tensor(Float32, layout.outer, 1024, swizzle=in_bytes)
    # The same memory, seen transposed: sB[j, i] is sA[i, j].
    sB = cute.composition(sA, cute.make_layout((TILE, TILE), stride=(TILE, 1)))

    # Bring this block's tile of A into sA, by way of registers. About 7 lines.
    ### BEGIN SOLUTION
    gA = cute.local_tile(mA, (TILE, TILE), (tile_m, tile_n))
    cA = cute.local_tile(cute.make_identity_tensor(mA.shape), (TILE, TILE), (tile_m, tile_n))
    tAgA, tAcA, tAsA = mine.partition_S(gA), mine.partition_S(cA), mine.partition_D(sA)
    tArA = cute.make_rmem_tensor(tAgA.shape, Float32)
    cute.copy(tiled_copy, tAgA, tArA, pred=inside(tAcA, mA.shape))
    cute.copy(tiled_copy, tArA, tAsA)
    ### END SOLUTION

    # Send sB to its place in B. About 8 lines.
    ### BEGIN SOLUTION
    cute.arch.sync_threads()
    gB = cute.local_tile(mB, (TILE, TILE), (tile_n, tile_m))
    cB = cute.local_tile(cute.make_identity_tensor(mB.shape), (TILE, TILE), (tile_n, tile_m))
    tBsB, tBgB, tBcB = mine.partition_S(sB), mine.partition_D(gB), mine.partition_D(cB)
    tBrB = cute.make_rmem_tensor(tBgB.shape, Float32)
    cute.copy(tiled_copy, tBsB, tBrB)
    cute.copy(tiled_copy, tBrB, tBgB, pred=inside(tBcB, mB.shape))
    ### END SOLUTION


@cute.jit
def transpose(
    mA: cute.Tensor,  # (M, N)
    mB: cute.Tensor,  # (N, M)
    stream: CUstream,
    make_smem_layout: Constexpr[Callable[[], cute.ComposedLayout]] = smem_layout,
) -> None:
    # A warp takes 32 neighbours in a row, one float to a lane.
    tiled_copy = cute.make_tiled_copy_tv(
        cute.make_copy_atom(cute.nvgpu.CopyUniversalOp(), Float32, num_bits_per_copy=32),
        cute.make_layout((WARPS, 32), stride=(32, 1)),
        cute.make_layout((1, 1)),
    )
    transpose_kernel(mA, mB, tiled_copy, make_smem_layout()).launch(
        grid=(*cute.ceil_div(mA.shape, (TILE, TILE)), 1), block=(32 * WARPS, 1, 1), stream=stream
    )
