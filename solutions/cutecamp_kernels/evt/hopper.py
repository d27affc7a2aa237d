"""A tree as the epilogue of the Hopper GEMM."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import cutlass.cute as cute
from cuda.bindings.driver import CUstream
from cutlass import Constexpr, Float32, Int32
from cutlass.cute import TensorSSA
from cutlass.cute.nvgpu import cpasync
from cutlass.memory import SmemAllocator

from cutecamp_kernels.evt.context import Context
from cutecamp_kernels.evt.device import DeviceContext
from cutecamp_kernels.evt.node import Node, Walk, check, walk
from cutecamp_kernels.evt.signature import traced
from cutecamp_kernels.hopper.config import WARPGROUP, WGMMA_M, GemmConfig
from cutecamp_kernels.hopper.epilogue import TmaStoreEpilogue
from cutecamp_kernels.hopper.mainloop import Mainloop, MainloopStorage
from cutecamp_kernels.hopper.scheduler import PersistentScheduler, Work
from cutecamp_kernels.launch import sm_count

CONFIG = GemmConfig()
FRAGMENT_COLUMNS = CONFIG.store_n // 4
SUBTILES = CONFIG.tile_n // CONFIG.store_n


@dataclass(frozen=True)
class TilePrefetch:
    """Has TMA bring a tile of an input matrix into L2, for the tree's loads to find it there."""

    atom: cute.CopyAtom
    mX: cute.Tensor

    @classmethod
    def create(cls, mX: cute.Tensor) -> "TilePrefetch":
        box = cute.make_ordered_layout(CONFIG.tile[:2], order=(1, 0))
        op = cpasync.CopyBulkTensorTileG2SOp()
        return cls(*cpasync.make_tiled_tma_atom(op, mX, box, CONFIG.tile[:2]))

    def start(self, work: Work) -> None:
        gX = cute.local_tile(self.mX, CONFIG.tile[:2], (work.m, work.n))
        # Partitioning wants a destination, although a prefetch has none.
        nowhere = cute.make_ptr(self.atom.value_type, 0, cute.AddressSpace.smem, assumed_align=128)
        sX = cute.make_tensor(nowhere, cute.make_ordered_layout(gX.shape, order=(1, 0)))
        _, tXgX = cpasync.tma_partition(
            self.atom, 0, cute.make_layout(1), *(cute.group_modes(x, 0, 2) for x in (sX, gX))
        )
        cute.prefetch(self.atom, tXgX)


@dataclass(frozen=True)
class TreeEpilogue:
    """A 16-bit D leaves through shared memory and TMA, and any other straight from registers."""

    tree: Constexpr[Node]
    walk: Constexpr[Walk]
    ahead: Constexpr[int]
    arguments: dict[str, Any]
    mD: cute.Tensor
    staging: TmaStoreEpilogue | None
    """It sees narrower tiles than the mainloop: as many subtiles as it has buffers."""
    prefetches: tuple[TilePrefetch, ...]

    def allocate(self, smem: SmemAllocator) -> cute.Tensor | None:
        return self.staging.allocate(smem) if self.staging else None

    def prefetch(self, work: Work) -> None:
        for matrix in self.prefetches:
            matrix.start(work)

    def compute_tile(
        self,
        mainloop: Mainloop,
        storage: MainloopStorage,
        sD: cute.Tensor | None,
        work: Work,
        step: Int32,
        consumer: Int32,
    ) -> Int32:
        """`mainloop.mma` with the tree's callbacks round it. Returns the new `step`."""
        corner = work.m * CONFIG.tile_m + consumer * WGMMA_M, work.n * CONFIG.tile_n
        cD = cute.domain_offset(corner, cute.make_identity_tensor((WGMMA_M, CONFIG.tile_n)))
        tCcD = mainloop.tiled_mma.get_slice(cute.arch.thread_idx()[0] % WARPGROUP).partition_C(cD)
        acc = cute.make_rmem_tensor(tCcD.shape, Float32)
        subtiles = DeviceContext._of_tile(
            self.mD.shape, self.arguments, acc, tCcD, FRAGMENT_COLUMNS
        )

        def multiply() -> None:
            nonlocal step
            product, step = mainloop.mma(storage, work, step, consumer)
            acc.store(product.load())

        def store(ctx: Context, values: TensorSSA) -> None:
            if self.staging is None:
                return ctx.store(self.mD, values)
            ctx._acc.store(values.to(Float32))
            part, position = divmod(ctx.subtile, CONFIG.store_stages)
            if position == CONFIG.store_stages - 1:
                parts = SUBTILES // CONFIG.store_stages
                ready = cute.logical_divide(acc, cute.make_layout(cute.size(acc) // parts))
                place = work._replace(n=work.n * parts + part)
                self.staging.store(sD, ready[None, part], place, consumer)

        self.walk(self.tree, subtiles, self.ahead, multiply, store)
        return step

    def store_tail(self) -> None:
        if self.staging:
            self.staging.store_tail()


@cute.kernel
def tree_kernel(scheduler: PersistentScheduler, mainloop: Mainloop, epilogue: TreeEpilogue) -> None:
    """Unlike the plain GEMM's, this epilogue starts its loads before the mainloop."""
    block = cute.arch.block_idx()
    warp = cute.arch.make_warp_uniform(cute.arch.warp_idx())
    smem = SmemAllocator()
    sD = epilogue.allocate(smem)
    storage = mainloop.allocate(smem)

    step = Int32(0)
    work = scheduler.first_work(block)
    if warp < 4:
        cute.arch.setmaxregister_decrease(24)  # The least, so that consumers can have 240.
        if warp == 0:
            while work.valid:
                epilogue.prefetch(work)
                step = mainloop.load(storage, work, step)
                work = scheduler.next_work(work, block)
            mainloop.load_tail(storage, step)
    else:
        cute.arch.setmaxregister_increase(240)
        while work.valid:
            step = epilogue.compute_tile(mainloop, storage, sD, work, step, warp // 4 - 1)
            work = scheduler.next_work(work, block)
        epilogue.store_tail()


def launch(
    tree: Node,
    mA: cute.Tensor,  # (M, K)
    mB: cute.Tensor,  # (N, K)
    mD: cute.Tensor,  # (M, N)
    arguments: Mapping[str, Any],
    stream: CUstream,
    walk: Walk = walk,
) -> None:
    """mD = tree(mA·mBᵀ) in one launch. Call it from a `@cute.jit` function."""
    uses = check(tree, mD.shape, traced(arguments))
    problem = (mD.shape[0], mD.shape[1], mA.shape[1])
    scheduler = PersistentScheduler.create(CONFIG, problem, sm_count())
    mainloop = Mainloop.create(CONFIG, mA, mB)
    staging = None
    if mD.element_type.width == 16:
        narrower = replace(CONFIG, tile_n=CONFIG.store_n * CONFIG.store_stages)
        staging = TmaStoreEpilogue.create(narrower, mD, mainloop.tiled_mma)
    inputs = [arguments[name] for name, use in uses.items() if use == ("MN", False)]
    widths = [mX.element_type.width for mX in inputs]
    # A load is cheapest before the mainloop, and there are registers for one 16-bit tile.
    ahead = SUBTILES if sum(widths) <= 16 else 1
    # Later loads gain nothing from a prefetch, and FP8 rows may lack the alignment for one.
    prefetches = (TilePrefetch.create(inputs[0]),) if widths == [16] else ()
    epilogue = TreeEpilogue(tree, walk, ahead, dict(arguments), mD, staging, prefetches)
    tree_kernel(scheduler, mainloop, epilogue).launch(
        grid=scheduler.grid(),
        block=(CONFIG.threads, 1, 1),
        cluster=CONFIG.cluster,
        min_blocks_per_mp=1,
        stream=stream,
    )
