"""A TiledCopy for any tile: the widest vector, with threads side by side along memory."""

import math

import cutlass
import cutlass.cute as cute


def make_copy(tile: cute.Layout, dtype: type[cutlass.Numeric], threads: int) -> cute.TiledCopy:
    """`tile` is a layout of global memory with two modes, one of which has stride 1."""
    # Find the contiguous mode, and set `vector`: the elements in one copy. About 3 lines.
    ### BEGIN SOLUTION
    inner = tile.stride.index(1)
    # Every line of the tile must start on a whole vector.
    vector = math.gcd(128 // dtype.width, tile.stride[1 - inner])
    ### END SOLUTION

    # Set `thr_layout` and `val_layout`. About 8 lines.
    ### BEGIN SOLUTION
    along = min(threads, tile.shape[inner] // vector)
    if inner == 1:
        thr_layout = cute.make_layout((threads // along, along), stride=(along, 1))
        val_layout = cute.make_layout((1, vector))
    else:
        thr_layout = cute.make_layout((along, threads // along), stride=(1, along))
        val_layout = cute.make_layout((vector, 1))
    ### END SOLUTION

    op = cute.nvgpu.CopyUniversalOp()
    atom = cute.make_copy_atom(op, dtype, num_bits_per_copy=vector * dtype.width)
    return cute.make_tiled_copy_tv(atom, thr_layout, val_layout)
