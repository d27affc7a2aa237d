"""A tree applied to a finished accumulator, for a kernel whose epilogue is its own."""

import math
from collections.abc import Mapping
from typing import Any

import cutlass.cute as cute
from cutlass import Float32, Int32

from cutecamp_kernels.evt.device import DeviceContext
from cutecamp_kernels.evt.node import Node, check
from cutecamp_kernels.evt.signature import traced
from cutecamp_kernels.hopper.config import WARPGROUP

_FRAGMENT_COLUMNS = 16


def apply_tree(
    tree: Node,
    arguments: Mapping[str, Any],
    acc: cute.Tensor,
    tiled_mma: cute.TiledMma,
    corner: tuple[Int32, Int32],
    problem: tuple[Int32, Int32],
) -> None:
    """acc = tree(acc). Every thread of a consumer calls this.

    `acc` is one WGMMA's accumulator. Its first element lies at `corner` in an output of shape
    `problem`. All the tree's loads start at once, which suits vectors better than matrices.
    """
    check(tree, problem, traced(arguments))
    cD = cute.domain_offset(corner, cute.make_identity_tensor(tiled_mma.shape_mnk[:2]))
    tCcD = tiled_mma.get_slice(cute.arch.thread_idx()[0] % WARPGROUP).partition_C(cD)
    columns = math.gcd(_FRAGMENT_COLUMNS, cute.size(acc) // 2)  # Subtiles must cover the tile.
    subtiles = DeviceContext._of_tile(problem, arguments, acc, tCcD, columns)
    state = tree.begin(subtiles[0])
    for ctx in subtiles:
        tree.previsit(ctx, state)
    for ctx in subtiles:
        values = tree.visit(ctx, state)
        tree.reduce(ctx, state)
        ctx._acc.store(values.to(Float32))
    tree.end(subtiles[-1], state)
