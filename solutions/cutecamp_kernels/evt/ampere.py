"""A tree as the epilogue of the `cp.async` GEMM, for GPUs other than Hopper. It is not tuned."""

from collections.abc import Mapping
from typing import Any

import cutlass.cute as cute
from cuda.bindings.driver import CUstream
from cutlass import Constexpr, Float32

from cutecamp_kernels.ampere.config import GemmConfig
from cutecamp_kernels.ampere.gemm_mma import make_block_mma
from cutecamp_kernels.ampere.mainloop import mainloop
from cutecamp_kernels.ampere.tiles import allocate_tiles
from cutecamp_kernels.evt.device import DeviceContext
from cutecamp_kernels.evt.node import Node, check, store_to, walk
from cutecamp_kernels.evt.signature import traced

CONFIG = GemmConfig(tile_m=128, tile_n=128, tile_k=64, warps_m=4, warps_n=2, stages=3)
TILE = CONFIG.tile_m, CONFIG.tile_n
FRAGMENT_COLUMNS = 8


@cute.kernel
def tree_kernel(
    tree: Constexpr[Node],
    mA: cute.Tensor,
    mB: cute.Tensor,
    mD: cute.Tensor | None,
    names: Constexpr[tuple[str, ...]],
    values: tuple[Any, ...],
) -> None:
    _compute_tile(tree, mA, mB, mD, dict(zip(names, values, strict=True)))


def _compute_tile(
    tree: Node,
    mA: cute.Tensor,
    mB: cute.Tensor,
    mD: cute.Tensor | None,
    arguments: Mapping[str, Any],
) -> None:
    problem = mA.shape[0], mB.shape[0]
    block, across = cute.arch.block_idx()[0], cute.ceil_div(problem[1], TILE[1])
    m, n = block // across, block % across
    tiled_mma = make_block_mma(CONFIG, mA.element_type)
    sA, sB = allocate_tiles(CONFIG, mA.element_type)
    cD = cute.domain_offset((m * TILE[0], n * TILE[1]), cute.make_identity_tensor(TILE))
    tCcD = tiled_mma.get_slice(cute.arch.thread_idx()[0]).partition_C(cD)
    acc = cute.make_rmem_tensor(tCcD.shape, Float32)
    walk(
        tree,
        DeviceContext._of_tile(problem, arguments, acc, tCcD, FRAGMENT_COLUMNS),
        1,
        lambda: acc.store(mainloop(CONFIG, tiled_mma, mA, mB, sA, sB, (m, n)).load()),
        store_to(mD),
    )


def launch(
    tree: Node,
    mA: cute.Tensor,  # (M, K), K-major
    mB: cute.Tensor,  # (N, K), K-major
    mD: cute.Tensor | None,  # (M, N)
    arguments: Mapping[str, Any],
    stream: CUstream,
) -> None:
    """mD = tree(mA·mBᵀ) in one launch. Call it from a `@cute.jit` function."""
    problem = mA.shape[0], mB.shape[0]
    check(tree, problem, traced(arguments))
    tiles_m, tiles_n = cute.ceil_div(problem, TILE)
    tree_kernel(tree, mA, mB, mD, tuple(arguments), tuple(arguments.values())).launch(
        grid=(tiles_m * tiles_n, 1, 1), block=(CONFIG.threads, 1, 1), stream=stream
    )
