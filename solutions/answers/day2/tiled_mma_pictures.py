"""Five TiledMMAs of one m16n8k16 operation, each built to give a pictured ownership of C."""

import cutlass.cute as cute
from cutlass.cute.nvgpu.warp import MmaF16BF16Op


def picture_1(op: MmaF16BF16Op) -> cute.TiledMma:
    # 1 line.
    ### BEGIN SOLUTION
    return cute.make_tiled_mma(op, (1, 4, 1))
    ### END SOLUTION


def picture_2(op: MmaF16BF16Op) -> cute.TiledMma:
    # About 2 lines.
    ### BEGIN SOLUTION
    warps = cute.make_layout((2, 3, 1), stride=(3, 1, 0))
    return cute.make_tiled_mma(op, warps)
    ### END SOLUTION


def picture_3(op: MmaF16BF16Op) -> cute.TiledMma:
    # 1 line.
    ### BEGIN SOLUTION
    return cute.make_tiled_mma(op, (1, 2, 1), permutation_mnk=(32, 32, 16))
    ### END SOLUTION


def picture_4(op: MmaF16BF16Op) -> cute.TiledMma:
    # About 2 lines.
    ### BEGIN SOLUTION
    columns = cute.make_layout((8, 2, 2), stride=(1, 16, 8))  # (column of an atom, warp, repeat)
    return cute.make_tiled_mma(op, (1, 2, 1), permutation_mnk=(16, columns, 16))
    ### END SOLUTION


def picture_5(op: MmaF16BF16Op) -> cute.TiledMma:
    # About 2 lines.
    ### BEGIN SOLUTION
    columns = cute.make_layout((2, 4, 4), stride=(1, 8, 2))  # (one of a pair, lane % 4, repeat)
    return cute.make_tiled_mma(op, (1, 1, 1), permutation_mnk=(16, columns, 16))
    ### END SOLUTION
