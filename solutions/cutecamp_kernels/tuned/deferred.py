"""Storing a tile during the next one's mainloop, without ping-pong's smaller tile.

Rounded to 16 bits, a thread's 128 sums fit in 64 registers beside a new accumulator. So the
epilogue only rounds them, and one subtile leaves with each of the next tile's first K blocks.
"""

from dataclasses import dataclass, replace
from typing import Any, Self, cast

import cutlass
import cutlass.cute as cute
from cutlass import Int32
from cutlass.cute.nvgpu import cpasync
from cutlass.memory import SmemAllocator

from cutecamp_kernels.hopper.config import WARPGROUP, WGMMA_M
from cutecamp_kernels.hopper.epilogue import TmaStoreEpilogue, _sync_consumer
from cutecamp_kernels.hopper.kernel import PRODUCER_WARPS, Cooperative
from cutecamp_kernels.hopper.mainloop import MainloopStorage
from cutecamp_kernels.hopper.pipeline import TmaPipeline
from cutecamp_kernels.hopper.protocols import Epilogue, Mainloop, MainloopWrapper, Scheduler
from cutecamp_kernels.hopper.scheduler import Work


@dataclass(frozen=True)
class Outbox:
    """One consumer's finished rows. Every thread of it calls each method."""

    stores: TmaStoreEpilogue
    sD: cute.Tensor
    rPairs: cute.Tensor  # (pair of values, subtile), Int32
    rCorner: cute.Tensor
    """The row and the column of the output at which they belong."""
    rSent: cute.Tensor
    """How many subtiles have left."""

    def fill(self, acc: cute.Tensor, top: Int32, left: Int32) -> None:
        rD = cute.recast_tensor(self.rPairs, self.stores.dtype)
        rD.store(acc.load().to(self.stores.dtype).reshape(rD.shape))
        self.rCorner[0], self.rCorner[1], self.rSent[0] = top, left, Int32(0)

    @cute.jit
    def send_rest(self) -> None:
        for _ in cutlass.range(self.rSent[0], cute.size(self.rPairs, mode=[1]), unroll=1):
            self.send_one()
        self.rPairs.fill(0)  # So the compiler knows that these registers are free.

    @cute.jit
    def send_one(self) -> None:
        """As one round of `TmaStoreEpilogue.store`, if any subtile is left."""
        stores, config, subtile = self.stores, self.stores.config, self.rSent[0]
        subtiles, rD = (
            cute.size(self.rPairs, mode=[1]),
            cute.recast_tensor(self.rPairs, stores.dtype),
        )
        if subtile < subtiles:
            warp = cute.arch.make_warp_uniform(cute.arch.warp_idx())
            consumer, issuer = warp // PRODUCER_WARPS - 1, warp % PRODUCER_WARPS == 0
            buffer = consumer * config.store_stages + subtile % config.store_stages
            mine = stores.to_smem.get_slice(cute.arch.thread_idx()[0] % WARPGROUP)
            tRsD = mine.partition_D(self.sD)[None, None, None, buffer]
            if issuer:
                cute.arch.cp_async_bulk_wait_group(config.store_stages - 1, read=True)
            _sync_consumer(consumer)
            for known in cutlass.range_constexpr(subtiles):  # Registers have no run-time index.
                if subtile == known:
                    tRrD = cute.make_tensor(rD[None, known].iterator, tRsD.shape)
                    cute.copy(stores.to_smem, tRrD, tRsD)
            cute.arch.fence_proxy("async.shared", space="cta")
            _sync_consumer(consumer)
            if issuer:
                self._store(buffer, subtile)
            self.rSent[0] = subtile + 1

    def _store(self, buffer: Int32, subtile: Int32) -> None:
        mD = self.stores.moved(self.rCorner[0], self.rCorner[1]).mD
        gD = cute.local_tile(mD, (WGMMA_M, self.stores.config.store_n), (0, subtile))
        tDsD, tDgD = cpasync.tma_partition(
            self.stores.atom,
            0,
            cute.make_layout(1),
            *(cute.group_modes(x, 0, 2) for x in (self.sD, gD)),
        )
        cute.copy(self.stores.atom, tDsD[None, buffer], tDgD)
        cute.arch.cp_async_bulk_commit_group()


@dataclass(frozen=True)
class DeferredStore:
    """An epilogue that only fills the outbox. It needs `Deferring` consumers to empty it."""

    stores: TmaStoreEpilogue
    origin: tuple[Int32 | int, Int32 | int] = (0, 0)

    def problem(self, batch: Int32) -> Self:
        return replace(self, stores=self.stores.problem(batch))

    def moved(self, down: Int32, right: Int32) -> Self:
        return replace(self, origin=(self.origin[0] + down, self.origin[1] + right))

    def allocate(self, smem: SmemAllocator) -> Outbox:
        config = self.stores.config
        subtiles = config.tile_n // config.store_n
        shapes = (WGMMA_M * config.store_n // WARPGROUP // 2, subtiles), 2, 1
        registers = [cute.make_rmem_tensor(shape, Int32) for shape in shapes]
        registers[-1].fill(subtiles)
        return Outbox(self.stores, self.stores.allocate(smem), *registers)

    def store(self, outbox: Outbox, acc: cute.Tensor, work: Work, consumer: Int32) -> None:
        config, (down, right) = self.stores.config, self.origin
        top = work.m * config.tile_m + consumer * WGMMA_M
        outbox.fill(acc, top + down, work.n * config.tile_n + right)

    def store_tail(self) -> None:
        return None


@dataclass(frozen=True)
class SendingRing:
    """What a consumer sees of the ring. After a release, its WGMMAs leave it time to spare."""

    ring: TmaPipeline
    outbox: Outbox

    def stage(self, step: Int32) -> Int32:
        return self.ring.stage(step)

    def consumer_wait(self, step: Int32) -> None:
        self.ring.consumer_wait(step)

    def consumer_release(self, step: Int32) -> None:
        self.ring.consumer_release(step)
        self.outbox.send_one()


@dataclass(frozen=True)
class SendingMainloop(MainloopWrapper):
    outbox: Outbox

    def mma(
        self, storage: MainloopStorage, work: Work, step: Int32, consumer: Int32
    ) -> tuple[cute.Tensor, Int32]:
        ring = cast(TmaPipeline, SendingRing(storage.pipeline, self.outbox))
        acc, step = self.inner.mma(replace(storage, pipeline=ring), work, step, consumer)
        self.outbox.send_rest()  # A tile may have fewer K blocks than subtiles.
        return acc, step


@dataclass(frozen=True)
class Deferring(Cooperative):
    def run(
        self,
        scheduler: Scheduler,
        mainloop: Mainloop,
        epilogue: Epilogue[Any],
        operands: MainloopStorage,
        storage: Any,
        *rest: Any,
    ) -> None:
        outbox = storage if isinstance(storage, Outbox) else storage[0]  # Stream-K adds its own.
        super().run(
            scheduler, SendingMainloop(mainloop, outbox), epilogue, operands, storage, *rest
        )
        outbox.send_rest()
        outbox.stores.store_tail()
