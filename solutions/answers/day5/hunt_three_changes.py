"""D = α·A·Bᵀ with one consumer. In the starter, an idle `printf` serializes its WGMMAs."""

import cutlass.cute as cute
from cuda.bindings.driver import CUstream
from cutlass import Boolean, Float32, Int32
from cutlass.memory import SmemAllocator

from cutecamp_kernels.hopper.scheduler import Work
from cutecamp_kernels.hopper.whole_tile import PingPongConfig, WholeTileEpilogue, WholeTileMainloop

# One consumer takes all of a tile's rows.
CONFIG = PingPongConfig(tile_m=128, tile_n=128, cluster_m=1, stages=6)


@cute.kernel
def gemm_kernel(
    mainloop: WholeTileMainloop, epilogue: WholeTileEpilogue, alpha: Float32, rows: Int32
) -> None:
    block, _, _ = cute.arch.block_idx()
    warp = cute.arch.make_warp_uniform(cute.arch.warp_idx())
    k = mainloop.a.tensor.shape[1]
    ### BEGIN SOLUTION
    ### IN THE STARTER
    # if k != mainloop.b.tensor.shape[1] and block == 0 and cute.arch.thread_idx()[0] == 0:
    #     cute.printf("gemm: A has K = {}, but B has K = {}", k, mainloop.b.tensor.shape[1])
    ### END SOLUTION
    m, n, k_blocks = block % rows, block // rows, Int32(cute.ceil_div(k, CONFIG.tile_k))
    work = Work(Boolean(True), m, n, Int32(0), k_blocks, block)

    smem = SmemAllocator()
    sD = epilogue.allocate(smem)
    storage = mainloop.allocate(smem)
    if warp == 0:
        mainloop.load(storage, work, Int32(0))
    elif warp >= 4:
        acc, step = mainloop.issue(storage, work, Int32(0))  # Keeps one K block in flight.
        mainloop.finish(storage, step)  # Waits for the last.
        acc.store(alpha * acc.load())
        epilogue.store(sD, acc, work)
        epilogue.store_tail()


@cute.jit
def gemm(
    mA: cute.Tensor,  # (M, K)
    mB: cute.Tensor,  # (N, K)
    mD: cute.Tensor,  # (M, N)
    alpha: Float32,
    stream: CUstream,
) -> None:
    ### BEGIN SOLUTION
    if mA.shape[1] != mB.shape[1]:  # On the host, where a call costs the kernel nothing.
        cute.printf("gemm: A has K = {}, but B has K = {}", mA.shape[1], mB.shape[1])
    ### IN THE STARTER
    ### END SOLUTION
    mainloop = WholeTileMainloop.create(CONFIG, mA, mB)
    epilogue = WholeTileEpilogue.create(CONFIG, mD, mainloop.tiled_mma)
    rows, columns = cute.ceil_div(mD.shape, CONFIG.tile[:2])
    gemm_kernel(mainloop, epilogue, alpha, Int32(rows)).launch(
        grid=(rows * columns, 1, 1), block=(256, 1, 1), stream=stream
    )
