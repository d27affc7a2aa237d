"""Split-K in one launch: the blocks of a cluster each take a slice of K of the same tile.

Each leaves its sums in its own shared memory. Then each adds up a share of the tile from all of
them, in a fixed order, and stores it. Nothing passes through L2, and there is no workspace.
"""

from dataclasses import dataclass

import cutlass
import cutlass.cute as cute
from cutlass import Constexpr, Float32, Int32
from cutlass.memory import SmemAllocator

from cutecamp_kernels.hopper.config import SWIZZLE_ALIGNMENT, WARPGROUP, WGMMA_M, GemmConfig
from cutecamp_kernels.hopper.scheduler import Work
from cutecamp_kernels.tuned import edges
from cutecamp_kernels.tuned.fusion import Fusion, vector_at
from cutecamp_kernels.tuned.split_k import SplitKScheduler
from cutecamp_kernels.tuned.unsigned import divide

SPLITS = (2, 3, 4, 5, 8)
_VECTOR = 4


@dataclass(frozen=True)
class ClusterScheduler(SplitKScheduler):
    """The slices of a tile are neighbours in the grid, so that they make up a cluster."""

    def _place(self, index: Int32) -> tuple[Int32, Int32]:
        return divide(index, self.splits)[::-1]


@dataclass(frozen=True)
class ClusterSum:
    """An epilogue for a block's only tile. Its sums take the place of the ring's stages."""

    config: Constexpr[GemmConfig]
    mD: cute.Tensor  # (M, N), row-major, even if the kernel is swapped.
    fusion: Fusion
    splits: Int32

    def allocate(self, smem: SmemAllocator) -> cute.Tensor:
        """Claims only its first vector. The rest lies over the stages, which come next."""
        rows, columns = self._as_in_d(self.config.tile[:2])
        pitch = columns + (4 if self.fusion.swapped else 8)  # No bank conflicts.
        start = smem.allocate_array(Float32, _VECTOR, byte_alignment=SWIZZLE_ALIGNMENT)
        return cute.make_tensor(start, cute.make_layout((rows, columns), stride=(pitch, 1)))

    @cute.jit
    def store(self, sSums: cute.Tensor, acc: cute.Tensor, work: Work, consumer: Int32) -> None:
        # Other warps' WGMMAs may still be reading the stages.
        cute.arch.barrier(barrier_id=1, number_of_threads=self.config.consumers * WARPGROUP)
        self._lay_out(sSums, acc, consumer)
        # A plain arrival would first wait until the whole GPU could see this thread's writes.
        cute.arch.inline_ptx("fence.release.sync_restrict::shared::cta.cluster;")
        cute.arch.cluster_arrive_relaxed()
        cute.arch.cluster_wait()
        for splits in cutlass.range_constexpr(len(SPLITS)):
            if self.splits == SPLITS[splits]:
                self._add_up(sSums, work, SPLITS[splits])

    def store_tail(self) -> None:
        """A block's shared memory must outlive its partners' reads."""
        cute.arch.cluster_wait()

    def _lay_out(self, sSums: cute.Tensor, acc: cute.Tensor, consumer: Int32) -> None:
        thread = cute.arch.thread_idx()[0] % WARPGROUP
        row, column = consumer * WGMMA_M + thread // 32 * 16 + thread % 32 // 4, thread % 4 * 2
        pairs = cute.make_tensor(acc.iterator, (2, 2, self.config.tile_n // 8))  # (pair, row, n8)
        for j in range(self.config.tile_n // 8):
            for i in range(2):
                if self.fusion.swapped:
                    for k in range(2):
                        sSums[column + 8 * j + k, row + 8 * i] = pairs[k, i, j]
                else:
                    sPair = vector_at(sSums[row + 8 * i, None], column + 8 * j, 2)
                    sPair.store(pairs[None, i, j].load())

    @cute.jit
    def _add_up(self, sSums: cute.Tensor, work: Work, splits: Constexpr[int]) -> None:
        config, mD, threads = self.config, self.mD, self.config.consumers * WARPGROUP
        across, vectors = sSums.shape[1] // _VECTOR, cute.size(sSums) // _VECTOR
        first = work.position * threads + cute.arch.thread_idx()[0] - WARPGROUP
        indices = [first + start for start in range(0, vectors, threads * splits)]
        # Every load is under way before any is needed.
        totals = [_total(sSums, cute.math.min(i, Int32(vectors - 1)), splits) for i in indices]
        cute.arch.fence_acq_rel_cta()
        cute.arch.cluster_arrive_relaxed()
        down, right = edges.shift(config, work, *self._as_in_d(mD.shape))
        top, left = self._as_in_d((work.m * config.tile_m + down, work.n * config.tile_n + right))
        for i in cutlass.range_constexpr(len(indices)):
            row, column = top + indices[i] // across, left + indices[i] % across * _VECTOR
            if (indices[i] < vectors) & (row < mD.shape[0]) & (column < mD.shape[1]):
                finished = self.fusion.on_vector(totals[i], column).to(mD.element_type)
                vector_at(mD[row, None], column, _VECTOR).store(finished)

    def _as_in_d(self, pair: tuple[Int32, Int32]) -> tuple[Int32, Int32]:
        return pair[::-1] if self.fusion.swapped else pair


def _total(sSums: cute.Tensor, index: Int32, splits: int) -> cute.TensorSSA:
    across = sSums.shape[1] // _VECTOR
    own = vector_at(sSums[index // across, None], index % across * _VECTOR, _VECTOR)
    first, *others = (_load_from(block, own) for block in range(splits))
    return sum(others, first)


def _load_from(block: int, own: cute.Tensor) -> cute.TensorSSA:
    """The vector at the same address in another block of the cluster."""
    values = cute.arch.inline_ptx(
        "ld.shared::cluster.v4.f32 { {$w0}, {$w1}, {$w2}, {$w3} }, [{$r0}];",
        write_only_types=[Float32] * _VECTOR,
        read_only_args=[Int32(cute.arch.map_dsmem_ptr(own.iterator, block).toint())],
    )
    vector = cute.make_rmem_tensor(_VECTOR, Float32)
    for i, value in enumerate(values):
        vector[i] = value
    return vector.load()
