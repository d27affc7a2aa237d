"""D = A·Bᵀ on Hopper: the three plain parts, and cooperative consumers."""

import cutlass.cute as cute
from cuda.bindings.driver import CUstream
from cutlass import Constexpr

from cutecamp_kernels.hopper.config import GemmConfig
from cutecamp_kernels.hopper.epilogue import TmaStoreEpilogue
from cutecamp_kernels.hopper.kernel import launch
from cutecamp_kernels.hopper.mainloop import Mainloop
from cutecamp_kernels.hopper.scheduler import PersistentScheduler
from cutecamp_kernels.occupancy import resident_blocks

CONFIG = GemmConfig()


@cute.jit
def gemm(
    mA: cute.Tensor,  # (M, K)
    mB: cute.Tensor,  # (N, K)
    mD: cute.Tensor,  # (M, N)
    stream: CUstream,
    config: Constexpr[GemmConfig] = CONFIG,
) -> None:
    problem = (*mD.shape, mA.shape[1])
    scheduler = PersistentScheduler.create(config, problem, resident_blocks(config.cluster_size))
    mainloop = Mainloop.create(config, mA, mB)
    epilogue = TmaStoreEpilogue.create(config, mD, mainloop.tiled_mma)
    launch(scheduler, mainloop, epilogue, stream)
