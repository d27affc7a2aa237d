"""The `cp.async` GEMM under any persistent scheduler, so that one can be tried without Hopper."""

from typing import Any

import cutlass.cute as cute
from cuda.bindings.driver import CUstream

from cutecamp_kernels.ampere.epilogue import store_tile
from cutecamp_kernels.ampere.gemm_mma import make_block_mma
from cutecamp_kernels.ampere.mainloop import CONFIG, mainloop
from cutecamp_kernels.ampere.tiles import allocate_tiles
from cutecamp_kernels.hopper.config import GemmConfig
from cutecamp_kernels.launch import sm_count

TILING = GemmConfig(CONFIG.tile_m, CONFIG.tile_n, CONFIG.tile_k, cluster_m=1, cluster_n=1)
"""What the scheduler is told: the same tile, and clusters of one block."""


def launch(
    scheduler_class: Any, mA: cute.Tensor, mB: cute.Tensor, mD: cute.Tensor, stream: CUstream
) -> None:
    """Call this from a `@cute.jit` entry. The scheduler must hand out whole tiles."""
    scheduler = scheduler_class.create(TILING, (*mD.shape, mA.shape[1]), sm_count())
    persistent_kernel(scheduler, mA, mB, mD).launch(
        grid=scheduler.grid(), block=(CONFIG.threads, 1, 1), stream=stream
    )


@cute.kernel
def persistent_kernel(scheduler: Any, mA: cute.Tensor, mB: cute.Tensor, mD: cute.Tensor) -> None:
    block = cute.arch.block_idx()
    sA, sB = allocate_tiles(CONFIG, mA.element_type)
    work = scheduler.first_work(block)
    while work.valid:
        tiled_mma = make_block_mma(CONFIG, mA.element_type)
        acc = mainloop(CONFIG, tiled_mma, mA, mB, sA, sB, (work.m, work.n))
        store_tile(CONFIG, tiled_mma, acc, mD, (work.m, work.n))
        work = scheduler.next_work(work, block)
