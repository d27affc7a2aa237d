"""The gradients of silu(gates) × ups, in the epilogue of the product that yields its own gradient.

That gradient is never stored. A subtile of each factor arrives by TMA, is overwritten with its
gradient, and leaves from the same buffer. The other consumer's mainloop hides all of it.
"""

from dataclasses import dataclass, replace

import cutlass
import cutlass.cute as cute
import cutlass.utils.hopper_helpers as sm90
from cuda.bindings.driver import CUstream
from cutlass import Constexpr, Float32, Int32, Int64
from cutlass.cute.nvgpu import cpasync, warp
from cutlass.memory import SmemAllocator
from cutlass.tensor_utils import LayoutEnum

from cutecamp_kernels.hopper import kernel
from cutecamp_kernels.hopper.config import SWIZZLE_ALIGNMENT, WGMMA_M, GemmConfig
from cutecamp_kernels.hopper.epilogue import _sync_consumer, copy_to_smem
from cutecamp_kernels.hopper.ping_pong import PingPong
from cutecamp_kernels.hopper.scheduler import PersistentScheduler, Work
from cutecamp_kernels.hopper.slabs import TmaSubtiles, is_issuer, thread_in_consumer
from cutecamp_kernels.hopper.whole_tile import PingPongConfig, WholeTileMainloop
from cutecamp_kernels.occupancy import resident_blocks
from cutecamp_kernels.rows.swiglu import gradients
from cutecamp_kernels.tuned.serpentine import Serpentine
from cutecamp_kernels.tuned.unsigned import UnsignedMainloop

CONFIG = PingPongConfig(store_n=32, store_stages=6, lean_producer=True)
_PAIRS = CONFIG.store_stages // 2
"""Of buffers. A tile goes round them an even number of times, so each phase is a constant."""
_ACROSS = CONFIG.tile_n // CONFIG.store_n
_SUBTILES = CONFIG.tile_m // WGMMA_M * _ACROSS

Buffers = tuple[cute.Tensor, cute.Pointer]
"""The buffers, and for each pair a barrier that its loads signal."""


@dataclass(frozen=True)
class GradientEpilogue:
    """For ping-pong, whose consumers take turns at the buffers and leave them empty."""

    slab: Constexpr[GemmConfig]
    factors: tuple[TmaSubtiles, ...]
    results: tuple[TmaSubtiles, ...]
    smem_layout: cute.ComposedLayout  # (64, store_n, buffer)
    to_smem: cute.TiledCopy

    @cute.jit
    def allocate(self, smem: SmemAllocator) -> Buffers:
        layout, arrived = self.smem_layout, smem.allocate_array(Int64, _PAIRS)
        if cute.arch.thread_idx()[0] == 0:
            for pair in cutlass.range_constexpr(_PAIRS):
                cute.arch.mbarrier_init(arrived + pair, 1)
        sX = smem.allocate_tensor(
            self.factors[0].dtype, layout.outer, SWIZZLE_ALIGNMENT, swizzle=layout.inner
        )
        return sX, arrived

    @cute.jit
    def store(self, buffers: Buffers, acc: cute.Tensor, work: Work, consumer: Int32) -> None:
        (sX, arrived), issuer = buffers, is_issuer()
        sums = cute.make_tensor(acc.iterator, (cute.size(acc) // _SUBTILES, _SUBTILES))
        if issuer:
            for subtile in cutlass.range_constexpr(_PAIRS):
                self._fetch(buffers, work, subtile)
        for subtile in cutlass.range_constexpr(_SUBTILES):
            cute.arch.mbarrier_wait(arrived + subtile % _PAIRS, subtile // _PAIRS % 2)
            self._differentiate(sX, sums[None, subtile], subtile % _PAIRS)
            cute.arch.fence_proxy("async.shared", space="cta")
            _sync_consumer(consumer)
            if issuer:
                self._send(sX, work, subtile)
                if cutlass.const_expr(0 < subtile <= _SUBTILES - _PAIRS):
                    # The pair before this one is free once TMA has read it.
                    cute.arch.cp_async_bulk_wait_group(1, read=True)
                    self._fetch(buffers, work, subtile - 1 + _PAIRS)

    def store_tail(self) -> None:
        cute.arch.cp_async_bulk_wait_group(0, read=True)

    def _fetch(self, buffers: Buffers, work: Work, subtile: int) -> None:
        sX, arrived = buffers[0], buffers[1] + subtile % _PAIRS
        with cute.arch.elect_one():
            cute.arch.mbarrier_arrive_and_expect_tx(arrived, self.slab.store_bytes // _PAIRS)
        for side, factor in enumerate(self.factors):
            in_smem, in_gmem = _places(factor, sX, work, subtile, side)
            cute.copy(factor.atom, in_gmem, in_smem, tma_bar_ptr=arrived)

    def _send(self, sX: cute.Tensor, work: Work, subtile: int) -> None:
        for side, result in enumerate(self.results):
            cute.copy(result.atom, *_places(result, sX, work, subtile, side))
        cute.arch.cp_async_bulk_commit_group()

    def _differentiate(self, sX: cute.Tensor, sums: cute.Tensor, pair: int) -> None:
        """A warp overwrites only what it has just read, so it need not wait for the others."""
        dtype, thread = sX.element_type, thread_in_consumer()
        ldmatrix = cute.make_copy_atom(warp.LdMatrix8x8x16bOp(num_matrices=4), dtype)
        from_smem = cute.make_tiled_copy_S(ldmatrix, self.to_smem)
        source = from_smem.get_slice(thread).partition_S(sX)  # (LDSM, 1, n16, buffer)
        target = self.to_smem.get_slice(thread).partition_D(sX)
        for n16 in range(cute.size(source, mode=[2])):
            places = [(None, 0, n16, 2 * pair + side) for side in range(2)]
            registers = [cute.make_rmem_tensor(source[place].shape, dtype) for place in places]
            for place, rX in zip(places, registers, strict=True):
                cute.copy(from_smem, source[place], rX)
            gates, ups = (rX.load().to(Float32) for rX in registers)
            dy = cute.make_tensor(sums.iterator + n16 * cute.size(ups.shape), ups.shape).load()
            for place, rX, values in zip(places, registers, gradients(dy, gates, ups), strict=True):
                rX.store(values.to(dtype))
                cute.copy(self.to_smem, rX, target[place])


def _places(
    matrix: TmaSubtiles, sX: cute.Tensor, work: Work, subtile: int, side: int
) -> tuple[cute.Tensor, cute.Tensor]:
    slab, column = divmod(subtile, _ACROSS)
    place = work._replace(m=work.m * (CONFIG.tile_m // WGMMA_M) + slab)
    in_smem, in_gmem = matrix.partition(sX, place, Int32(0))
    return in_smem[None, 2 * (subtile % _PAIRS) + side], in_gmem[None, column]


def launch(
    mDY: cute.Tensor,  # (M, K): the gradient of (silu(gates) × ups)·W.
    mW: cute.Tensor,  # (N, K)
    mGates: cute.Tensor,  # (M, N) and row-major, as are the others.
    mUps: cute.Tensor,
    mDGates: cute.Tensor,
    mDUps: cute.Tensor,
    stream: CUstream,
) -> None:
    mainloop, slab = WholeTileMainloop.create(CONFIG, mDY, mW), replace(CONFIG, tile_m=WGMMA_M)
    dtype, order, subtile = mGates.element_type, LayoutEnum.ROW_MAJOR, (WGMMA_M, CONFIG.store_n)
    layout = sm90.make_smem_layout_epi(dtype, order, subtile, CONFIG.store_stages)
    load, store = cpasync.CopyBulkTensorTileG2SOp(), cpasync.CopyBulkTensorTileS2GOp()
    epilogue = GradientEpilogue(
        slab,
        tuple(TmaSubtiles.create(slab, load, mX, layout) for mX in (mGates, mUps)),
        tuple(TmaSubtiles.create(slab, store, mX, layout) for mX in (mDGates, mDUps)),
        layout,
        copy_to_smem(dtype, order, CONFIG.store_n, mainloop.tiled_mma),
    )
    problem = (*mGates.shape, mDY.shape[1])
    scheduler = PersistentScheduler.create(CONFIG, problem, resident_blocks(CONFIG.cluster_size))
    loads = UnsignedMainloop(Serpentine(mainloop, scheduler.resident))
    kernel.launch(scheduler, loads, epilogue, stream, PingPong(), early=True)
