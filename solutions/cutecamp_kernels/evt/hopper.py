"""A tree as the epilogue of the Hopper GEMM, or as a wrapper round any other epilogue."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Generic, Self

import cutlass.cute as cute
from cuda.bindings.driver import CUstream
from cutlass import AddressSpace, Constexpr, Float32, Int32
from cutlass.cute import TensorSSA
from cutlass.cute.nvgpu import cpasync
from cutlass.memory import SmemAllocator

from cutecamp_kernels.evt.context import Context
from cutecamp_kernels.evt.device import DeviceContext
from cutecamp_kernels.evt.in_place import apply_tree
from cutecamp_kernels.evt.node import Node, Walk, check, store_to, walk
from cutecamp_kernels.evt.signature import traced
from cutecamp_kernels.hopper import kernel
from cutecamp_kernels.hopper.config import WARPGROUP, WGMMA_M, GemmConfig
from cutecamp_kernels.hopper.epilogue import TmaStoreEpilogue
from cutecamp_kernels.hopper.mainloop import Mainloop, MainloopStorage
from cutecamp_kernels.hopper.protocols import (
    Epilogue,
    MainloopWrapper,
    Storage,
    moved,
    problem,
    require_no_loaders,
)
from cutecamp_kernels.hopper.scheduler import PersistentScheduler, Work
from cutecamp_kernels.occupancy import resident_blocks

CONFIG = GemmConfig(lean_producer=True)
FRAGMENT_COLUMNS = CONFIG.store_n // 4
SUBTILES = CONFIG.tile_n // CONFIG.store_n


@dataclass(frozen=True)
class Fused(Generic[Storage]):
    """Applies `tree` to a consumer's 64 rows of sums, in place, and lets `inner` store them.

    Its loads start only after the mainloop, which suits vectors better than matrices.
    """

    tree: Constexpr[Node]
    inner: Epilogue[Storage]
    arguments: dict[str, Any]
    """The tree's tensors and numbers, by name."""
    config: Constexpr[GemmConfig]
    """The one that `inner` was made from."""
    tiled_mma: cute.TiledMma
    shape: tuple[Int32, Int32]
    """(M, N)."""
    origin: tuple[Int32 | int, Int32 | int] = (0, 0)
    """Where tile (0, 0) begins."""

    def __post_init__(self) -> None:
        require_no_loaders(self.inner, "Fused")

    def problem(self, batch: Int32) -> Self:
        arguments = {name: _one_of(value, batch) for name, value in self.arguments.items()}
        return replace(self, inner=problem(self.inner, batch), arguments=arguments)

    def moved(self, down: Int32, right: Int32) -> Self:
        origin = self.origin[0] + down, self.origin[1] + right
        return replace(self, inner=moved(self.inner, down, right), origin=origin)

    def allocate(self, smem: SmemAllocator) -> Storage:
        return self.inner.allocate(smem)

    def store(self, storage: Storage, acc: cute.Tensor, work: Work, consumer: Int32) -> None:
        config, tiled_mma = self.config, self.tiled_mma
        top = work.m * config.tile_m + consumer * WGMMA_M + self.origin[0]
        left = work.n * config.tile_n + self.origin[1]
        sums = cute.make_tensor(acc.iterator, tiled_mma.partition_shape_C(tiled_mma.shape_mnk[:2]))
        if cute.size(sums) != cute.size(acc):
            raise ValueError("Fused takes 64 rows at a time: put it inside the WholeTileEpilogue")
        apply_tree(self.tree, self.arguments, sums, tiled_mma, (top, left), self.shape)
        self.inner.store(storage, acc, work, consumer)

    def store_tail(self) -> None:
        self.inner.store_tail()


def _one_of(argument: Any, batch: Int32) -> Any:
    if not isinstance(argument, cute.Tensor):
        return argument
    if cute.rank(argument) == 1:  # A scalar for each problem.
        return cute.local_tile(argument, (1,), (batch,))
    return argument[(*[None] * (cute.rank(argument) - 1), batch)]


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
        nowhere = cute.make_ptr(self.atom.value_type, 0, AddressSpace.smem, assumed_align=128)
        sX = cute.make_tensor(nowhere, cute.make_ordered_layout(gX.shape, order=(1, 0)))
        _, tXgX = cpasync.tma_partition(
            self.atom, 0, cute.make_layout(1), *(cute.group_modes(x, 0, 2) for x in (sX, gX))
        )
        cute.prefetch(self.atom, tXgX)


@dataclass(frozen=True)
class Prefetching(MainloopWrapper):
    """Starts the prefetches for a tile as the producer begins to load it."""

    prefetches: tuple[TilePrefetch, ...]

    def load(self, storage: MainloopStorage, work: Work, step: Int32) -> Int32:
        for matrix in self.prefetches:
            matrix.start(work)
        return self.inner.load(storage, work, step)


@dataclass(frozen=True)
class TreeEpilogue:
    """A 16-bit D leaves through shared memory and TMA, and any other straight from registers."""

    tree: Constexpr[Node]
    walk: Constexpr[Walk]
    ahead: Constexpr[int]
    arguments: dict[str, Any]
    shape: tuple[Int32, Int32]
    mD: cute.Tensor | None
    staging: TmaStoreEpilogue | None
    """It sees narrower tiles than the mainloop: as many subtiles as it has buffers."""
    tiled_mma: cute.TiledMma

    def allocate(self, smem: SmemAllocator) -> cute.Tensor | None:
        return self.staging.allocate(smem) if self.staging else None

    def store(self, sD: cute.Tensor | None, acc: cute.Tensor, work: Work, consumer: Int32) -> None:
        self.surround(sD, lambda: acc, work, consumer)

    def surround(
        self,
        sD: cute.Tensor | None,
        product: Callable[[], cute.Tensor],
        work: Work,
        consumer: Int32,
    ) -> None:
        """The mainloop with the tree's callbacks round it, so that their loads start first."""
        corner = work.m * CONFIG.tile_m + consumer * WGMMA_M, work.n * CONFIG.tile_n
        cD = cute.domain_offset(corner, cute.make_identity_tensor((WGMMA_M, CONFIG.tile_n)))
        tCcD = self.tiled_mma.get_slice(cute.arch.thread_idx()[0] % WARPGROUP).partition_C(cD)
        acc = cute.make_rmem_tensor(tCcD.shape, Float32)
        subtiles = DeviceContext._of_tile(self.shape, self.arguments, acc, tCcD, FRAGMENT_COLUMNS)

        def multiply() -> None:
            acc.store(product().load())

        def store(ctx: Context, values: TensorSSA) -> None:
            if self.staging is None:
                return store_to(self.mD)(ctx, values)
            ctx._acc.store(values.to(Float32))
            part, position = divmod(ctx.subtile, CONFIG.store_stages)
            if position == CONFIG.store_stages - 1:
                parts = SUBTILES // CONFIG.store_stages
                ready = cute.logical_divide(acc, cute.make_layout(cute.size(acc) // parts))
                place = work._replace(n=work.n * parts + part)
                self.staging.store(sD, ready[None, part], place, consumer)

        self.walk(self.tree, subtiles, self.ahead, multiply, store)

    def store_tail(self) -> None:
        if self.staging:
            self.staging.store_tail()


def launch(
    tree: Node,
    mA: cute.Tensor,  # (M, K)
    mB: cute.Tensor,  # (N, K)
    mD: cute.Tensor | None,  # (M, N)
    arguments: Mapping[str, Any],
    stream: CUstream,
    walk: Walk = walk,
) -> None:
    """mD = tree(mA·mBᵀ) in one launch. Call it from a `@cute.jit` function."""
    shape = (mA.shape[0], mB.shape[0]) if mD is None else mD.shape
    uses = check(tree, shape, traced(arguments))
    sizes = (*shape, mA.shape[1])
    scheduler = PersistentScheduler.create(CONFIG, sizes, resident_blocks(CONFIG.cluster_size))
    mainloop = Mainloop.create(CONFIG, mA, mB)
    staging = None
    if mD is not None and mD.element_type.width == 16:
        narrower = replace(CONFIG, tile_n=CONFIG.store_n * CONFIG.store_stages)
        staging = TmaStoreEpilogue.create(narrower, mD, mainloop.tiled_mma)
    inputs = [arguments[name] for name, use in uses.items() if use == ("MN", False)]
    widths = [mX.element_type.width for mX in inputs]
    # A load is cheapest before the mainloop, and there are registers for one 16-bit tile.
    ahead = SUBTILES if sum(widths) <= 16 else 1
    # Later loads gain nothing from a prefetch, and FP8 rows may lack the alignment for one.
    prefetches = (TilePrefetch.create(inputs[0]),) if widths == [16] else ()
    epilogue = TreeEpilogue(
        tree, walk, ahead, dict(arguments), shape, mD, staging, mainloop.tiled_mma
    )
    kernel.launch(scheduler, Prefetching(mainloop, prefetches), epilogue, stream)
