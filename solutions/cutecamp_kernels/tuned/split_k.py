"""Split-K in two launches, for problems with far fewer tiles than the GPU has SMs.

The GEMM leaves one FP32 matrix for each slice of K, and a second kernel adds them in a fixed
order. Stream-K's fix-up would leave a tile's whole sum to one block. Here every SM helps.
"""

from dataclasses import dataclass

import cutlass
import cutlass.cute as cute
from cuda.bindings.driver import CUstream
from cutlass import Boolean, Constexpr, Float32, Int32, Int64
from cutlass.memory import SmemAllocator

from cutecamp_kernels.hopper.config import WARPGROUP, WGMMA_M, GemmConfig
from cutecamp_kernels.hopper.mainloop import Mainloop, MainloopStorage, TmaOperand
from cutecamp_kernels.hopper.scheduler import Block, PersistentScheduler, Work
from cutecamp_kernels.tuned import edges
from cutecamp_kernels.tuned.fusion import Fusion, vector_at
from cutecamp_kernels.tuned.unsigned import divide

_EVICT_FIRST = 0x12F0000000000000
"""The cache policy that CUTLASS calls `TMA::CacheHintSm90::EVICT_FIRST`."""
_VECTOR = 4
_THREADS = 128
_IN_FLIGHT = 8
"""Loads that a thread starts before it waits for any."""


@dataclass(frozen=True)
class SplitKScheduler:
    """Each cluster takes one slice of one tile. `Work.position` is the number of the slice."""

    order: PersistentScheduler
    splits: Int32
    """At most the number of K blocks."""

    def grid(self) -> tuple[int, int, Int32]:
        return *self.order.grid()[:2], self._tiles() * self.splits

    def first_work(self, block: Block) -> Work:
        split, tile = self._place(block[2])
        whole = self.order.first_work((block[0], block[1], tile))
        begin, end = self._start(split), self._start(split + 1)
        return whole._replace(k_begin=begin, k_end=end, position=Int32(split))

    def next_work(self, work: Work, block: Block) -> Work:
        return work._replace(valid=Boolean(False))

    def _place(self, index: Int32) -> tuple[Int32, Int32]:
        """Neighbours take the same slice of different tiles, so they share their loads in L2."""
        return divide(index, self._tiles())

    def _tiles(self) -> Int32:
        return self.order.clusters_m * self.order.clusters_n

    def _start(self, split: Int32) -> Int32:
        short, longer = divide(self.order.k_blocks, self.splits)
        return Int32(split * short + cute.math.min(Int32(split), longer))


@dataclass(frozen=True)
class PassingMainloop(Mainloop):
    """Tells L2 to give up the operands first, so that it still has the partial sums at the end."""

    @cute.jit
    def load(self, storage: MainloopStorage, work: Work, step: Int32) -> Int32:
        x, y, _ = cute.arch.block_in_cluster_idx()
        a = self.a, 1, *self.a.partition(storage.sA, work.m, y)
        b = self.b, 0, *self.b.partition(storage.sB, work.n, x)
        for k in cutlass.range(work.k_begin, work.k_end, unroll=1):
            full, stage = storage.pipeline.producer_acquire(step), storage.pipeline.stage(step)
            self._issue(*a, k, stage, full)
            self._issue(*b, k, stage, full)
            step += 1
        return step

    def _issue(
        self,
        operand: TmaOperand,
        shared_along: int,
        staged: cute.Tensor,
        source: cute.Tensor,
        k: Int32,
        stage: Int32,
        full: cute.Pointer,
    ) -> None:
        options = {"tma_bar_ptr": full, "cache_policy": Int64(_EVICT_FIRST)}
        if operand.sharers > 1:
            cluster, block = cute.make_layout(self.config.cluster), cute.arch.block_in_cluster_idx()
            options["mcast_mask"] = cute.make_layout_image_mask(cluster, block, mode=shared_along)
        cute.copy(operand.atom, source[None, k], staged[None, stage], **options)


@dataclass(frozen=True)
class PartialEpilogue:
    """Stores the accumulator as it is. A warp's stores fill 32-byte sectors, in either layout."""

    config: Constexpr[GemmConfig]
    mPartials: cute.Tensor  # (M, N, split)

    def allocate(self, smem: SmemAllocator) -> None:
        return None

    @cute.jit
    def store(self, _: None, acc: cute.Tensor, work: Work, consumer: Int32) -> None:
        config, (m, n, _) = self.config, self.mPartials.shape
        down, right = edges.shift(config, work, m, n)
        thread = cute.arch.thread_idx()[0] % WARPGROUP
        row = consumer * WGMMA_M + thread // 32 * 16 + thread % 32 // 4
        top = work.m * config.tile_m + down + row
        left = work.n * config.tile_n + right + thread % 4 * 2
        pairs = cute.make_tensor(acc.iterator, (2, 2, config.tile_n // 8))  # (pair, row, n8)
        for i in cutlass.range_constexpr(2):
            if top + 8 * i < m:
                gRow = self.mPartials[top + 8 * i, None, work.position]
                for j in cutlass.range_constexpr(config.tile_n // 8):
                    if cutlass.const_expr(self.mPartials.leading_dim == 1):
                        if left + 8 * j < n:
                            vector_at(gRow, left + 8 * j, 2).store(pairs[None, i, j].load())
                    else:
                        for k in cutlass.range_constexpr(2):
                            if left + 8 * j + k < n:
                                gRow[left + 8 * j + k] = pairs[k, i, j]

    def store_tail(self) -> None:
        return None


@cute.kernel
def sum_kernel(mPartials: cute.Tensor, mD: cute.Tensor, fusion: Fusion) -> None:
    m, n, splits = mPartials.shape
    index = cute.arch.block_idx()[0] * _THREADS + cute.arch.thread_idx()[0]
    row, column = index * _VECTOR // n, index * _VECTOR % n
    cute.arch.griddepcontrol_launch_dependents()
    cute.arch.griddepcontrol_wait()
    if row < m:
        sums = cute.full((_VECTOR,), 0, Float32)
        for first in cutlass.range(0, splits, _IN_FLIGHT, unroll=1):
            batch = cute.make_rmem_tensor((_VECTOR, _IN_FLIGHT), Float32)
            batch.fill(0)
            for i in cutlass.range_constexpr(_IN_FLIGHT):
                if first + i < splits:
                    gSlice = vector_at(mPartials[row, None, first + i], column, _VECTOR)
                    batch[None, i].store(gSlice.load())
            for i in cutlass.range_constexpr(_IN_FLIGHT):
                sums += batch[None, i].load()
        gD = vector_at(mD[row, None], column, _VECTOR)
        gD.store(fusion.on_vector(sums, column).to(mD.element_type))


def launch_sum(mPartials: cute.Tensor, mD: cute.Tensor, fusion: Fusion, stream: CUstream) -> None:
    blocks = cute.ceil_div(mD.shape[0] * mD.shape[1], _VECTOR * _THREADS)
    sum_kernel(mPartials, mD, fusion).launch(
        grid=(blocks, 1, 1), block=(_THREADS, 1, 1), stream=stream, use_pdl=True
    )
