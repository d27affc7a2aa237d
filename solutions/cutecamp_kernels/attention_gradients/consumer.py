"""A consumer warpgroup's tools. It owns 64 keys, so its scores are transposed: keys run down."""

import math
from dataclasses import dataclass

import cutlass
import cutlass.cute as cute
import cutlass.utils.hopper_helpers as sm90
from cutlass import Constexpr, Float32, Int32
from cutlass.cute.nvgpu import OperandMajorMode, warp, warpgroup

from cutecamp_kernels.attention_gradients.schedule import PIECE, BackwardConfig
from cutecamp_kernels.fused_attention.consumer import round_pairs
from cutecamp_kernels.fused_attention.softmax import ROWS, by_row, column_of
from cutecamp_kernels.hopper.config import WARP, WARPGROUP, WGMMA_M

PIECE_VALUES = PIECE * PIECE // WARPGROUP
"""Of one thread."""


def accumulator(columns: int) -> cute.Tensor:
    return cute.make_rmem_tensor(((2, 2, columns // 8), 1, 1), Float32)


def transposed(matrix: cute.Tensor) -> cute.Tensor:
    """The same shared memory with its modes exchanged: a K-major operand becomes MN-major."""
    rows, columns = cute.product_each(matrix.shape)
    return cute.composition(matrix, cute.make_layout((columns, rows), stride=(rows, 1)))


def issue(acc: cute.Tensor, a: cute.Tensor, sB: cute.Tensor, mn_major: str, add: bool) -> None:
    """Start `acc` = A·Bᵀ, or with `add` +=, as one committed group of WGMMAs.

    A is in shared memory or in registers. `mn_major` names the operands that are `transposed`.
    """
    in_registers = a.memspace == cutlass.AddressSpace.rmem
    majors = (OperandMajorMode.MN if name in mn_major else OperandMajorMode.K for name in "AB")
    source = warpgroup.OperandSource.RMEM if in_registers else warpgroup.OperandSource.SMEM
    dtype, tile = sB.element_type, (WGMMA_M, cute.size(sB, mode=[0]))
    mma = sm90.make_trivial_tiled_mma(dtype, dtype, *majors, Float32, (1, 1, 1), tile, source)
    whole = mma.get_slice(0)
    tCrA = a if in_registers else mma.make_fragment_A(whole.partition_A(a))
    tCrB = mma.make_fragment_B(whole.partition_B(sB))
    warpgroup.fence()
    for k16 in range(cute.size(tCrB, mode=[2])):
        mma.set(warpgroup.Field.ACCUMULATE, add or k16 > 0)
        cute.gemm(mma, acc, tCrA[None, None, k16], tCrB[None, None, k16], acc)
    warpgroup.commit_group()


@dataclass(frozen=True)
class Consumer:
    config: Constexpr[BackwardConfig]
    dtype: Constexpr[type[cutlass.Numeric]]
    index: Int32

    @property
    def thread(self) -> Int32:
        return cute.arch.thread_idx()[0] % WARPGROUP

    def keys(self, first_key: Int32) -> list[Int32]:
        """Those of this thread's two rows."""
        upper = (
            first_key + self.index * WGMMA_M + self.thread // WARP * 16 + self.thread % WARP // 4
        )
        return [upper, upper + 8]

    def own_rows(self, matrix: cute.Tensor) -> cute.Tensor:
        return cute.local_tile(matrix, (WGMMA_M, cute.size(matrix, mode=[1])), (self.index, 0))

    def weights(self, scores: cute.Tensor, sLogSums: cute.Tensor) -> None:
        """P = exp(score · scale − log-sum-exp), in place. The forward pass found the sums."""
        rows, log_sums = by_row(scores), self._for_each_column(sLogSums)
        scale = self.config.scale * math.log2(math.e)
        for row in range(ROWS):
            for i in range(cute.size(log_sums)):
                rows[row, i] = cute.math.exp2(rows[row, i] * scale - log_sums[i], fastmath=True)

    def through_softmax(self, dP: cute.Tensor, weights: cute.Tensor, sMeans: cute.Tensor) -> None:
        """dS = P · (dP − each query's mean of dP, weighted by P), in place."""
        rows, factors, means = by_row(dP), by_row(weights), self._for_each_column(sMeans)
        for row in range(ROWS):
            for i in range(cute.size(means)):
                rows[row, i] = factors[row, i] * (rows[row, i] - means[i])

    def as_operand(self, acc: cute.Tensor) -> cute.Tensor:
        operand = cute.make_rmem_tensor(((2, 2, 2), 1, cute.size(acc) // 8), self.dtype)
        round_pairs(acc, operand)
        return operand

    def share(self, operand: cute.Tensor, sdS: cute.Tensor) -> None:
        """Write this consumer's rows of dSᵀ, and wait until the other has written its own."""
        self.write(operand, sdS)
        cute.arch.barrier(barrier_id=1, number_of_threads=2 * WARPGROUP)

    def write(self, operand: cute.Tensor, sdS: cute.Tensor) -> None:
        """The first half of `share`."""
        k_major, tile = OperandMajorMode.K, (WGMMA_M, self.config.queries)
        mma = sm90.make_trivial_tiled_mma(
            self.dtype, self.dtype, k_major, k_major, Float32, (1, 1, 1), tile
        )
        stmatrix = cute.make_copy_atom(warp.StMatrix8x8x16bOp(num_matrices=4), self.dtype)
        copy = cute.make_tiled_copy_C_atom(stmatrix, mma)
        target = copy.get_slice(self.thread).partition_D(self.own_rows(sdS))
        cute.copy(copy, cute.make_tensor(operand.iterator, target.shape), target)
        cute.arch.fence_proxy("async.shared", space="cta")

    def piece_of(self, matrix: cute.Tensor) -> cute.Tensor:
        """The rows of dS, or of Kᵀ, that this consumer's piece of dQ needs: half, or all 64."""
        rows, keys = cute.product_each(matrix.shape)
        return cute.local_tile(matrix, (PIECE, keys), (self.index if rows > PIECE else 0, 0))

    @cute.jit
    def add_piece(self, dQ: cute.Tensor, sPieces: cute.Tensor, gPieces: cute.Tensor) -> None:
        """Add to the FP32 sums in global memory, which keep the order of the registers.

        Each warp sends its own values, so none waits for another. They go through shared memory,
        since a bulk reduction is faster than `red` instructions from registers.
        """
        order = cute.make_layout((4, WARP, PIECE_VALUES // 4, 8))  # (value, lane, vector, warp)
        lane = cute.arch.lane_idx()
        mine = cute.arch.make_warp_uniform(self.index * 4 + self.thread // WARP)
        target = cute.make_tensor(gPieces.iterator, order)[None, None, None, mine]
        staged = cute.make_tensor(sPieces.iterator, order)[None, None, None, mine]
        cute.arch.cp_async_bulk_wait_group(0, read=True)
        cute.arch.sync_warp()
        values = cute.make_tensor(dQ.iterator, (4, PIECE_VALUES // 4))
        cute.autovec_copy(values, staged[None, lane, None])
        cute.arch.fence_proxy("async.shared", space="cta")
        cute.arch.sync_warp()
        if lane == 0:
            cute.arch.inline_ptx(
                "cp.reduce.async.bulk.global.shared::cta.bulk_group.add.f32 "
                "[{$r0}], [{$r1}], {$r2};",
                read_only_args=[
                    target.iterator.toint(),
                    staged.iterator.toint(),
                    4 * cute.size(staged),
                ],
            )
            cute.arch.cp_async_bulk_commit_group()

    @cute.jit
    def store(
        self, acc: cute.Tensor, factor: float, mX: cute.Tensor, first: Int32, end: Int32
    ) -> None:
        """Write this consumer's rows of dK or dV, (keys, head size), if they lie before `end`."""
        rows, keys = by_row(acc), self.keys(first)
        pair = cute.make_rmem_tensor(2, self.dtype)
        for row in cutlass.range_constexpr(ROWS):
            if (keys[row] >= 0) & (keys[row] < end):
                line = mX[keys[row], None].iterator + cute.arch.lane_idx() % 4 * 2
                for i in cutlass.range_constexpr(0, cute.size(rows, mode=[1]), 2):
                    pair[0] = (rows[row, i] * factor).to(self.dtype)
                    pair[1] = (rows[row, i + 1] * factor).to(self.dtype)
                    if column_of(i) < mX.shape[1]:
                        cute.autovec_copy(pair, cute.make_tensor((line + column_of(i)).align(4), 2))

    def _for_each_column(self, sValues: cute.Tensor) -> cute.Tensor:
        pairs = cute.make_layout((2, 4, self.config.queries // 8))
        mine = cute.make_tensor(sValues.iterator, pairs)[None, cute.arch.lane_idx() % 4, None]
        values = cute.make_rmem_tensor(mine.shape, Float32)
        cute.autovec_copy(mine, values)
        return values
