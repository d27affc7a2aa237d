"""A consumer warpgroup's tools: its two products, its mask and its turns at the tensor cores."""

from dataclasses import dataclass
from typing import cast

import cutlass
import cutlass.cute as cute
import cutlass.utils.hopper_helpers as sm90
from cutlass import Constexpr, Float32, Float64, Int32, Uint32
from cutlass.cute.nvgpu import OperandMajorMode, warp, warpgroup

from cutecamp_kernels.fused_attention import softmax
from cutecamp_kernels.fused_attention.config import AttentionConfig
from cutecamp_kernels.fused_attention.loader import Storage
from cutecamp_kernels.fused_attention.scheduler import Tile
from cutecamp_kernels.fused_attention.visibility import Visibility
from cutecamp_kernels.hopper.config import WARP, WARPGROUP, WGMMA_M


def score_mma(config: AttentionConfig, dtype: type[cutlass.Numeric]) -> cute.TiledMma:
    """One warpgroup's S = Q·Kᵀ."""
    return _mma(dtype, OperandMajorMode.K, config.tile_n, config.q_in_registers)


def output_mma(config: AttentionConfig, dtype: type[cutlass.Numeric]) -> cute.TiledMma:
    """One warpgroup's O += P·V."""
    return _mma(dtype, OperandMajorMode.MN, config.head_size, True)


@dataclass(frozen=True)
class Consumer:
    """One warpgroup's 64 queries of one tile. Nothing here waits for a WGMMA, or for K or V."""

    config: Constexpr[AttentionConfig]
    sK: cute.Tensor
    sV: cute.Tensor
    queries: cute.Tensor
    """Operand A of the first product."""
    visible: tuple[Int32, Int32]
    """How many keys of the tile's leading block each of this thread's two rows may see."""
    row: Int32
    """The upper of those two queries."""
    padding: Int32
    """How far the tile's final block reaches back before key 0."""
    mLogSums: cute.Tensor | None
    """This head's, one for each query, if they are wanted."""

    @classmethod
    def begin(
        cls,
        config: AttentionConfig,
        storage: Storage,
        tile: Tile,
        index: Int32,
        visibility: Visibility,
        mLogSums: cute.Tensor | None,
    ) -> "Consumer":
        """Wait for the tile's queries. `index` counts the consumers from 0."""
        thread = cute.arch.thread_idx()[0] % WARPGROUP
        row = tile.m * config.tile_m + index * WGMMA_M + thread // WARP * 16 + thread % WARP // 4
        leading = tile.first_key + (tile.blocks - 1) * config.tile_n
        upper, lower = (visibility.seen_by(row + down, tile.length) - leading for down in (0, 8))
        queries = _take_queries(config, storage, tile, index)
        mine = None if mLogSums is None else mLogSums[tile.batch, tile.part, None]
        return cls(
            config, storage.sK, storage.sV, queries, (upper, lower), row, -tile.first_key, mine
        )

    def end(self, storage: Storage, tile: Tile) -> None:
        if not self.config.q_in_registers:
            storage.q_ring.consumer_release(tile.wave)

    def registers(self) -> tuple[cute.Tensor, cute.Tensor, cute.Tensor]:
        """`scores` (FP32), `weights` (16-bit, laid out as operand A) and `out` (FP32, zeroed)."""
        config, dtype = self.config, self.sV.element_type
        block, rows = (WGMMA_M, config.tile_n), (WGMMA_M, config.head_size)
        first, second = score_mma(config, dtype), output_mma(config, dtype)
        scores = cute.make_rmem_tensor(first.partition_shape_C(block), Float32)
        weights = cute.make_rmem_tensor(second.partition_shape_A(block), dtype)
        out = cute.make_rmem_tensor(second.partition_shape_C(rows), Float32)
        out.fill(0.0)
        return scores, weights, out

    def issue_scores(self, scores: cute.Tensor, step: Uint32) -> None:
        """Start `scores` = Q·Kᵀ on the keys of `step`, as one committed group of WGMMAs."""
        mma = score_mma(self.config, self.sK.element_type)
        _issue(mma, scores, self.queries, self.sK, step % self.config.stages, accumulate=False)

    def issue_output(self, out: cute.Tensor, weights: cute.Tensor, step: Uint32) -> None:
        """Start `out` += `weights`·V on the values of `step`, as one committed group."""
        mma = output_mma(self.config, self.sV.element_type)
        _issue(mma, out, weights, self.sV, step % self.config.stages, accumulate=True)

    @cute.jit
    def mask(self, scores: cute.Tensor) -> None:
        """For the tile's leading block: hide keys past the end and, if causal, past the query."""
        if (self.visible[0] < self.config.tile_n) | bool(self.config.causal):
            softmax.mask(scores, self.visible)

    @cute.jit
    def mask_second(self, scores: cute.Tensor, blocks_done: Int32) -> None:
        """For any later block: if it is the second and the diagonal crosses it, mask it too."""
        config, (upper, lower) = self.config, self.visible
        if cutlass.const_expr(config.masks_second):  # noqa: SIM102 (one test is static)
            if blocks_done == 1:
                softmax.mask(scores, (upper + config.tile_n, lower + config.tile_n))

    def convert(self, scores: cute.Tensor, weights: cute.Tensor) -> None:
        """Round to 16 bits. An accumulator's values already lie in the order of operand A's."""
        round_pairs(scores, weights)

    @cute.jit
    def mask_front(self, scores: cute.Tensor, blocks_left: Int32) -> None:
        """For any block: if it is the final one and `ragged`, hide what lies before key 0."""
        if cutlass.const_expr(self.config.ragged):  # noqa: SIM102 (one test is static)
            if (blocks_left == 0) & (self.padding > 0):
                softmax.mask_front(scores, (self.padding, self.padding))

    @cute.jit
    def keep(self, state: softmax.OnlineSoftmax) -> None:
        """Store each row's log-sum-exp, for the backward pass or for merging splits."""
        if cutlass.const_expr(self.mLogSums is not None):
            mLogSums = cast(cute.Tensor, self.mLogSums)
            wide = mLogSums.element_type is Float64
            values = state.wide_log_sums() if cutlass.const_expr(wide) else state.log_sums()
            for i in cutlass.range_constexpr(softmax.ROWS):
                row = self.row + 8 * i
                if (cute.arch.lane_idx() % 4 == 0) & (row < mLogSums.shape[0]):
                    mLogSums[row] = values[i]


def round_pairs(acc: cute.Tensor, operand: cute.Tensor) -> None:
    # With `.to()` the compiler may put the conversions off until between the WGMMAs that read
    # them, and `ptxas` then runs every WGMMA of the kernel alone.
    pair = "f16x2" if operand.element_type is cutlass.Float16 else "bf16x2"
    packed = cute.recast_tensor(operand, Int32)
    for i in range(cute.size(packed)):
        packed[i] = cute.arch.inline_ptx(
            f"cvt.rn.{pair}.f32 {{$w0}}, {{$r0}}, {{$r1}};",
            write_only_types=[Int32],
            read_only_args=[acc[2 * i + 1], acc[2 * i]],
        )


@dataclass(frozen=True)
class Turns:
    """The consumers issue WGMMAs in turn, each behind its own named barrier. Consumer 0 starts."""

    config: Constexpr[AttentionConfig]
    index: Int32

    @cute.jit
    def open(self) -> None:
        if self.index == self.config.consumers - 1:
            self.arrive()

    def wait(self) -> None:
        """Return once the consumer before has ended its turn."""
        if self.config.ping_pong:
            mine = self._barrier(self.index)
            cute.arch.barrier(barrier_id=mine, number_of_threads=2 * WARPGROUP)

    def arrive(self) -> None:
        """End this turn, without waiting."""
        if self.config.ping_pong:
            following = self._barrier((self.index + 1) % self.config.consumers)
            cute.arch.barrier_arrive(barrier_id=following, number_of_threads=2 * WARPGROUP)

    def _barrier(self, consumer: Int32) -> Int32:
        """Barrier 0 is the block's, and the epilogue has the next ones, one for each consumer."""
        return 1 + self.config.consumers + consumer


def _mma(
    dtype: type[cutlass.Numeric], major_b: OperandMajorMode, columns: int, a_in_registers: bool
) -> cute.TiledMma:
    source = warpgroup.OperandSource.RMEM if a_in_registers else warpgroup.OperandSource.SMEM
    return sm90.make_trivial_tiled_mma(
        dtype, dtype, OperandMajorMode.K, major_b, Float32, (1, 1, 1), (WGMMA_M, columns), source
    )


def _issue(
    mma: cute.TiledMma,
    acc: cute.Tensor,
    a: cute.Tensor,
    staged: cute.Tensor,
    stage: Uint32,
    accumulate: bool,
) -> None:
    b = mma.make_fragment_B(mma.get_slice(0).partition_B(staged))  # (MMA, 1, k16, stage)
    warpgroup.fence()
    for k16 in range(cute.size(b, mode=[2])):
        mma.set(warpgroup.Field.ACCUMULATE, accumulate or k16 > 0)
        cute.gemm(mma, acc, a[None, None, k16], b[None, None, k16, Int32(stage)], acc)
    warpgroup.commit_group()


def _take_queries(
    config: AttentionConfig, storage: Storage, tile: Tile, index: Int32
) -> cute.Tensor:
    dtype, shape = storage.sQ.element_type, (WGMMA_M, config.head_size)
    mma = score_mma(config, dtype)
    stage = storage.q_ring.stage(tile.wave) if config.q_stages > 1 else 0
    sQ = cute.local_tile(storage.sQ[None, None, stage], shape, (index, 0))
    storage.q_ring.consumer_wait(tile.wave)
    if not config.q_in_registers:
        return mma.make_fragment_A(mma.get_slice(0).partition_A(sQ))
    queries = cute.make_rmem_tensor(mma.partition_shape_A(shape), dtype)
    ldmatrix = cute.make_copy_atom(warp.LdMatrix8x8x16bOp(num_matrices=4), dtype)
    copy = cute.make_tiled_copy_A(ldmatrix, mma)
    mine = copy.get_slice(cute.arch.thread_idx()[0] % WARPGROUP)
    cute.copy(copy, mine.partition_S(sQ), mine.retile(queries))
    # The buffer is free at once, so the next tile's queries arrive long before they are needed.
    cute.arch.fence_proxy("async.shared", space="cta")
    cute.arch.sync_warp()
    storage.q_ring.consumer_release(tile.wave)
    return queries
