"""The tile operations without the template: a GEMM in which loading and multiplying take turns."""

from types import ModuleType

import cutlass
import cutlass.cute as cute
from cuda.bindings.driver import CUstream
from cutlass import Constexpr, Int64
from cutlass.memory import SmemAllocator

from cutecamp_kernels.tiles.matrices import TiledMatrix
from cutecamp_kernels.tiles.registers import RegisterTile


@cute.kernel
def gemm_kernel(ops: Constexpr[ModuleType], a: TiledMatrix, b: TiledMatrix, d: TiledMatrix) -> None:
    thread, (m, n, _) = cute.arch.thread_idx()[0], cute.arch.block_idx()
    warp = cute.arch.make_warp_uniform(cute.arch.warp_idx())
    group = warp // 4
    smem = SmemAllocator()
    sA, sB = a.shared(a.allocate(smem)), b.shared(b.allocate(smem))
    sD = d.shared(d.allocate(smem, 2), group)
    arrived = smem.allocate_array(Int64, 1)
    if thread == 0:
        cute.arch.mbarrier_init(arrived, 1)
    cute.arch.mbarrier_init_fence()
    cute.arch.sync_threads()

    # A run-time loop would try to carry `ops` itself, so name its functions first.
    load_async, mma_ABt, mma_wait = ops.load_async, ops.mma_ABt, ops.mma_wait
    acc = RegisterTile.zeros(b.tile[0], thread % 128)
    for k in cutlass.range(a.count(1), unroll=1):
        if warp == 0:
            load_async(sA, a, (m, k), arrived)
            load_async(sB, b, (n, k), arrived)
            with cute.arch.elect_one():
                cute.arch.mbarrier_arrive(arrived)
        cute.arch.mbarrier_wait(arrived, k % 2)
        mma_ABt(acc, sA.rows(64, group), sB)
        mma_wait()
        cute.arch.sync_threads()

    strips = b.tile[0] // d.tile[1]
    for strip in cutlass.range_constexpr(strips):
        acc.columns(d.tile[1], strip).store(sD.tensor)
        ops.store_async(d, (2 * m + group, strips * n + strip), sD)
        ops.store_wait()


def gemm(
    ops: ModuleType, mA: cute.Tensor, mB: cute.Tensor, mD: cute.Tensor, stream: CUstream
) -> None:
    """D = A·Bᵀ. `ops` is `cutecamp_kernels.tiles.ops`, or another module with its functions."""
    a, b = TiledMatrix.source(mA, (128, 128)), TiledMatrix.source(mB, (96, 128))
    gemm_kernel(ops, a, b, TiledMatrix.target(mD, (64, 32))).launch(
        grid=(a.count(0), b.count(0), 1), block=(256, 1, 1), stream=stream
    )
