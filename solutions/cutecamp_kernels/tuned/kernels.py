"""Each design of the menu, as parts for the one kernel. Every launch starts early."""

from dataclasses import replace

import cutlass.cute as cute
from cuda.bindings.driver import CUstream
from cutlass import Int32

from cutecamp_kernels.hopper import stream_k
from cutecamp_kernels.hopper.config import WGMMA_M, GemmConfig
from cutecamp_kernels.hopper.epilogue import TmaStoreEpilogue
from cutecamp_kernels.hopper.kernel import Consumers, Cooperative, launch
from cutecamp_kernels.hopper.mainloop import Mainloop
from cutecamp_kernels.hopper.ping_pong import PingPong
from cutecamp_kernels.hopper.protocols import Epilogue
from cutecamp_kernels.hopper.scheduler import PersistentScheduler
from cutecamp_kernels.hopper.whole_tile import WholeTileEpilogue, WholeTileMainloop
from cutecamp_kernels.hopper.workspace import Workspace
from cutecamp_kernels.occupancy import resident_blocks
from cutecamp_kernels.tuned import split_k
from cutecamp_kernels.tuned.edges import InwardEpilogue, InwardMainloop
from cutecamp_kernels.tuned.fusion import Fusion


def cooperative(
    config: GemmConfig,
    mA: cute.Tensor,  # (M, K)
    mB: cute.Tensor,  # (N, K)
    mD: cute.Tensor,  # (M, N)
    fusion: Fusion,
    stream: CUstream,
) -> None:
    mainloop = Mainloop.create(config, mA, mB)
    epilogue = _epilogue(config, mD, fusion, mainloop)
    _whole_tiles(mainloop, epilogue, mD, stream, Cooperative())


def ping_pong(
    config: GemmConfig,
    mA: cute.Tensor,
    mB: cute.Tensor,
    mD: cute.Tensor,
    fusion: Fusion,
    stream: CUstream,
) -> None:
    mainloop = WholeTileMainloop.create(config, mA, mB)
    one_slab = _epilogue(replace(config, tile_m=WGMMA_M), mD, fusion, mainloop)
    _whole_tiles(mainloop, WholeTileEpilogue(config, one_slab), mD, stream, PingPong())


def streamed(
    workspace: Workspace,
    mA: cute.Tensor,
    mB: cute.Tensor,
    mD: cute.Tensor,
    fusion: Fusion,
    stream: CUstream,
) -> None:
    threads = (cute.size(workspace.mCounters), 1, 1)
    clear_kernel(workspace.mCounters).launch(grid=(1, 1, 1), block=threads, stream=stream)
    mainloop = Mainloop.create(workspace.config, mA, mB)
    epilogue = _epilogue(workspace.config, mD, fusion, mainloop)
    stream_k.launch(mainloop, epilogue, workspace, stream, early=True)


def split(
    config: GemmConfig,
    mA: cute.Tensor,
    mB: cute.Tensor,
    mD: cute.Tensor,
    mPartials: cute.Tensor,  # (M, N, split), FP32
    fusion: Fusion,
    stream: CUstream,
) -> None:
    mainloop = Mainloop.create(config, mA, mB)
    scheduler = split_k.SplitKScheduler(_scheduler(mainloop, mD), mPartials.shape[2])
    epilogue = split_k.PartialEpilogue(config, mPartials)
    launch(scheduler, InwardMainloop(mainloop, mD.shape), epilogue, stream, early=True)
    if fusion.swapped:  # The sum runs along the contiguous mode.
        mPartials, mD = transposed(mPartials), transposed(mD)
    split_k.launch_sum(mPartials, mD, fusion, stream)


def transposed(mX: cute.Tensor) -> cute.Tensor:
    """The same memory, with its first two modes exchanged."""
    modes = [1, 0, *range(2, cute.rank(mX))]
    return cute.make_tensor(mX.iterator, cute.select(mX.layout, mode=modes))


@cute.kernel
def clear_kernel(mCounters: cute.Tensor) -> None:
    """Launching this from compiled code takes the host less time than `torch.zeros` does."""
    mCounters[cute.arch.thread_idx()[0]] = Int32(0)


def _whole_tiles(
    mainloop: Mainloop,
    epilogue: Epilogue[cute.Tensor],
    mD: cute.Tensor,
    stream: CUstream,
    consumers: Consumers,
) -> None:
    loads = InwardMainloop(mainloop, mD.shape)
    stores = InwardEpilogue(epilogue, mainloop.config, mD.shape)
    launch(_scheduler(mainloop, mD), loads, stores, stream, consumers, early=True)


def _scheduler(mainloop: Mainloop, mD: cute.Tensor) -> PersistentScheduler:
    config, k = mainloop.config, mainloop.a.tensor.shape[1]
    return PersistentScheduler.create(config, (*mD.shape, k), resident_blocks(config.cluster_size))


def _epilogue(
    config: GemmConfig, mD: cute.Tensor, fusion: Fusion, mainloop: Mainloop
) -> Epilogue[cute.Tensor]:
    store = TmaStoreEpilogue.create(config, mD, mainloop.tiled_mma)
    return fusion.around(store, mainloop.tiled_mma)
