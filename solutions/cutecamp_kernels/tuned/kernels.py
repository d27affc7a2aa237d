"""Each design of the menu, as parts for the one kernel. Every launch starts early."""

from dataclasses import dataclass, replace
from typing import Any, TypeVar

import cutlass.cute as cute
from cuda.bindings.driver import CUstream
from cutlass import Int32

from cutecamp_kernels.hopper import protocols
from cutecamp_kernels.hopper.config import WGMMA_M, GemmConfig
from cutecamp_kernels.hopper.epilogue import TmaStoreEpilogue
from cutecamp_kernels.hopper.kernel import Consumers, Cooperative, gemm_kernel, launch
from cutecamp_kernels.hopper.mainloop import Mainloop
from cutecamp_kernels.hopper.ping_pong import PingPong
from cutecamp_kernels.hopper.protocols import Epilogue, Scheduler
from cutecamp_kernels.hopper.scheduler import PersistentScheduler
from cutecamp_kernels.hopper.stream_k import FixUp
from cutecamp_kernels.hopper.stream_k_scheduler import StreamKScheduler
from cutecamp_kernels.hopper.whole_tile import WholeTileEpilogue, WholeTileMainloop
from cutecamp_kernels.hopper.workspace import Workspace
from cutecamp_kernels.occupancy import resident_blocks
from cutecamp_kernels.tuned import split_k
from cutecamp_kernels.tuned.chain import Chain
from cutecamp_kernels.tuned.cluster_sum import ClusterScheduler, ClusterSum
from cutecamp_kernels.tuned.deferred import DeferredStore, Deferring
from cutecamp_kernels.tuned.edges import InwardEpilogue, InwardMainloop
from cutecamp_kernels.tuned.fusion import Fusion
from cutecamp_kernels.tuned.head_start import HeadStart
from cutecamp_kernels.tuned.tall import SHARE, TallEpilogue, TallMainloop
from cutecamp_kernels.tuned.unsigned import UnsignedMainloop, UnsignedScheduler

_Loop = TypeVar("_Loop", bound=Mainloop)


@dataclass(frozen=True)
class Product:
    """One call of `linear`, while it is traced. Each public method launches it by one design."""

    config: GemmConfig
    pairs: list[tuple[cute.Tensor, cute.Tensor]]
    """(M, K) and (N, K): x and the weight, or the other way round if `fusion.swapped`.

    The products of several pairs are added up.
    """
    mD: cute.Tensor  # (M, N)
    fusion: Fusion
    stream: CUstream

    def cooperative(self) -> None:
        mainloop = self._mainloop(Mainloop)
        self._whole_tiles(mainloop, self._epilogue(mainloop, self.config.tile_m), Cooperative())

    def deferred(self) -> None:
        mainloop = self._mainloop(Mainloop)
        self._whole_tiles(mainloop, self._deferred_epilogue(mainloop), Deferring())

    def tall(self) -> None:
        mainloop = self._mainloop(TallMainloop)
        self._whole_tiles(mainloop, TallEpilogue(self._epilogue(mainloop, SHARE)), Cooperative())

    def ping_pong(self) -> None:
        mainloop = self._mainloop(WholeTileMainloop)
        epilogue = WholeTileEpilogue(self.config, self._epilogue(mainloop, WGMMA_M))
        self._whole_tiles(mainloop, epilogue, PingPong())

    def stream_k(self, workspace: Workspace) -> None:
        threads = cute.size(workspace.mCounters), 1, 1
        clear_kernel(workspace.mCounters).launch(
            grid=(1, 1, 1), block=threads, stream=self.stream, use_pdl=True
        )
        mainloop = self._mainloop(Mainloop)
        scheduler = StreamKScheduler.create(self.config, self._sizes(), workspace.blocks())
        epilogue = FixUp(self._deferred_epilogue(mainloop), scheduler, workspace)
        launch(scheduler, self._chain(mainloop), epilogue, self.stream, Deferring(), early=True)

    def split_k(self, mPartials: cute.Tensor) -> None:
        """`mPartials` is FP32, (rows of x, rows of the weight, split)."""
        mainloop = self._chain(self._mainloop(split_k.PassingMainloop))
        loads = UnsignedMainloop(InwardMainloop(mainloop, self.mD.shape))
        scheduler = split_k.SplitKScheduler(self._order(), mPartials.shape[2])
        epilogue = split_k.PartialEpilogue(self.config, self._flipped(mPartials))
        launch(scheduler, loads, epilogue, self.stream, early=True)
        split_k.launch_sum(mPartials, self._flipped(self.mD), self.fusion, self.stream)

    def cluster_sum(self, splits: Int32) -> None:
        scheduler = ClusterScheduler(self._order(), splits)
        loads = self._loads(self._mainloop(Mainloop), scheduler)
        epilogue = ClusterSum(self.config, self._flipped(self.mD), self.fusion, splits)
        # `launch` would take the cluster from the configuration, which is fixed when compiling.
        gemm_kernel(scheduler, loads, epilogue, Cooperative(), True).launch(
            grid=scheduler.grid(),
            block=(self.config.threads, 1, 1),
            cluster=(1, 1, splits),
            min_blocks_per_mp=1,
            stream=self.stream,
            use_pdl=True,
        )

    def _whole_tiles(
        self, mainloop: Mainloop, epilogue: Epilogue[Any], consumers: Consumers
    ) -> None:
        scheduler, stores = self._order(), InwardEpilogue(epilogue, self.config, self.mD.shape)
        loads = self._loads(mainloop, scheduler)
        launch(scheduler, loads, stores, self.stream, consumers, early=True)

    def _mainloop(self, kind: type[_Loop]) -> _Loop:
        return kind.create(self.config, *self.pairs[0])

    def _chain(self, first: Mainloop) -> protocols.Mainloop:
        others = tuple(type(first).create(self.config, *pair) for pair in self.pairs[1:])
        return Chain(first, others, self._k_blocks()) if others else first

    def _loads(self, mainloop: Mainloop, scheduler: Scheduler) -> HeadStart:
        return HeadStart(self._chain(mainloop), self.mD.shape, scheduler, self.fusion.swapped)

    def _epilogue(self, mainloop: Mainloop, rows: int) -> Epilogue[Any]:
        """For tiles of so many rows, of which each consumer has 64."""
        store = TmaStoreEpilogue.create(
            replace(self.config, tile_m=rows), self.mD, mainloop.tiled_mma
        )
        return self.fusion.around(store, store.config, mainloop.tiled_mma, self.mD.shape)

    def _deferred_epilogue(self, mainloop: Mainloop) -> Epilogue[Any]:
        store = DeferredStore(TmaStoreEpilogue.create(self.config, self.mD, mainloop.tiled_mma))
        return self.fusion.around(store, self.config, mainloop.tiled_mma, self.mD.shape)

    def _order(self) -> PersistentScheduler:
        blocks = resident_blocks(self.config.cluster_size)
        return UnsignedScheduler.create(self.config, self._sizes(), blocks)

    def _sizes(self) -> tuple[Int32, Int32, Int32]:
        *whole, _ = self._k_blocks()
        return *self.mD.shape, sum(whole) * self.config.tile_k + self.pairs[-1][0].shape[1]

    def _k_blocks(self) -> tuple[Int32, ...]:
        return tuple(Int32(cute.ceil_div(mA.shape[1], self.config.tile_k)) for mA, _ in self.pairs)

    def _flipped(self, mX: cute.Tensor) -> cute.Tensor:
        """From the caller's view of the output to the kernel's, or back."""
        return transposed(mX) if self.fusion.swapped else mX


def transposed(mX: cute.Tensor) -> cute.Tensor:
    """The same memory, with its first two modes exchanged."""
    modes = [1, 0, *range(2, cute.rank(mX))]
    return cute.make_tensor(mX.iterator, cute.select(mX.layout, mode=modes))


@cute.kernel
def clear_kernel(mCounters: cute.Tensor) -> None:
    """Launching this from compiled code takes the host less time than `torch.zeros` does."""
    cute.arch.griddepcontrol_launch_dependents()
    cute.arch.griddepcontrol_wait()  # An earlier kernel may still be using this memory.
    mCounters[cute.arch.thread_idx()[0]] = Int32(0)
