"""D[l] = A[l]·B[l]ᵀ for every l in one launch.

The scheduler sees one tall matrix: the batch's outputs, stacked in M. Only the mainloop and the
epilogue know of the batch, and each picks out one problem before it does what it always does.
"""

from dataclasses import dataclass
from typing import overload

import cutlass.cute as cute
from cuda.bindings.driver import CUstream
from cutlass import Constexpr, Int32

from cutecamp_kernels.hopper import protocols
from cutecamp_kernels.hopper.config import GemmConfig
from cutecamp_kernels.hopper.epilogue import TmaStoreEpilogue
from cutecamp_kernels.hopper.kernel import launch
from cutecamp_kernels.hopper.mainloop import Mainloop, MainloopStorage
from cutecamp_kernels.hopper.protocols import EpilogueWrapper, MainloopWrapper, Storage, problem
from cutecamp_kernels.hopper.scheduler import PersistentScheduler, Work
from cutecamp_kernels.occupancy import resident_blocks

CONFIG = GemmConfig()


@dataclass(frozen=True)
class _BatchedMainloop(MainloopWrapper):
    tiles_m: Int32

    def load(self, storage: MainloopStorage, work: Work, step: Int32) -> Int32:
        batch, tile = _locate(work, self.tiles_m)
        return problem(self.inner, batch).load(storage, tile, step)


@dataclass(frozen=True)
class _BatchedEpilogue(EpilogueWrapper[Storage]):
    tiles_m: Int32

    def store(self, storage: Storage, acc: cute.Tensor, work: Work, consumer: Int32) -> None:
        batch, tile = _locate(work, self.tiles_m)
        problem(self.inner, batch).store(storage, acc, tile, consumer)


def _locate(work: Work, tiles_m: Int32) -> tuple[Int32, Work]:
    return work.m // tiles_m, work._replace(m=work.m % tiles_m)


@overload
def Batched(part: protocols.Mainloop, tiles_m: Int32) -> protocols.Mainloop: ...
@overload
def Batched(part: protocols.Epilogue[Storage], tiles_m: Int32) -> protocols.Epilogue[Storage]: ...
def Batched(
    part: protocols.Mainloop | protocols.Epilogue[Storage], tiles_m: Int32
) -> protocols.Mainloop | protocols.Epilogue[Storage]:
    """Wraps a mainloop or an epilogue whose tensors have the batch as their last mode.

    `tiles_m` is what `rows_of_tiles` gives.
    """
    if isinstance(part, protocols.Mainloop):
        return _BatchedMainloop(part, tiles_m)
    return _BatchedEpilogue(part, tiles_m)


def rows_of_tiles(config: GemmConfig, m: Int32) -> Int32:
    """For each problem of the stack. A cluster shares its tile of B, so it can't straddle two."""
    return Int32(cute.ceil_div(m, config.tile_m * config.cluster_m) * config.cluster_m)


def batch_last(mX: cute.Tensor) -> cute.Tensor:
    """The same memory, with its first mode moved to the end."""
    modes = [*range(1, cute.rank(mX)), 0]
    return cute.make_tensor(mX.iterator, cute.select(mX.layout, mode=modes))


@cute.jit
def bmm(
    mA: cute.Tensor,  # (L, M, K)
    mB: cute.Tensor,  # (L, N, K)
    mD: cute.Tensor,  # (L, M, N)
    stream: CUstream,
    config: Constexpr[GemmConfig] = CONFIG,
) -> None:
    (batches, m, n), k = mD.shape, mA.shape[2]
    tiles_m = rows_of_tiles(config, m)
    stack = (batches * tiles_m * config.tile_m, n, k)
    scheduler = PersistentScheduler.create(config, stack, resident_blocks(config.cluster_size))
    mainloop = Mainloop.create(config, batch_last(mA), batch_last(mB))
    epilogue = TmaStoreEpilogue.create(config, batch_last(mD), mainloop.tiled_mma)
    launch(scheduler, Batched(mainloop, tiles_m), Batched(epilogue, tiles_m), stream)
