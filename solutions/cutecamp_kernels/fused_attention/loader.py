"""The producer's side: TMA brings Q, K and V into shared memory, each through a ring of its own."""

from dataclasses import dataclass, replace
from functools import partial

import cutlass
import cutlass.cute as cute
import cutlass.utils.hopper_helpers as sm90
from cutlass import Constexpr, Int32, Int64, Uint32
from cutlass.cute.nvgpu import cpasync
from cutlass.memory import SmemAllocator
from cutlass.tensor_utils import LayoutEnum

from cutecamp_kernels.fused_attention.config import AttentionConfig
from cutecamp_kernels.fused_attention.scheduler import Tile
from cutecamp_kernels.hopper.config import RingConfig
from cutecamp_kernels.hopper.mainloop import TmaOperand
from cutecamp_kernels.hopper.pipeline import TmaPipeline

_EVICT_FIRST = 0x12F0000000000000
"""The cache policy that CUTLASS calls `TMA::CacheHintSm90::EVICT_FIRST`."""


@dataclass(frozen=True)
class Storage:
    sQ: cute.Tensor  # (tile_m, head size, stage)
    sK: cute.Tensor  # (tile_n, head size, stage)
    sV: cute.Tensor  # (head size, tile_n, stage)
    q_ring: TmaPipeline
    k_ring: TmaPipeline
    v_ring: TmaPipeline


@dataclass(frozen=True)
class Loader:
    """A tile's key blocks come last first, so the one block that needs a mask leads.

    `step` counts the key blocks since the kernel began. K and V of one block have the same step.
    """

    config: Constexpr[AttentionConfig]
    q: TmaOperand
    k: TmaOperand
    v: TmaOperand

    @classmethod
    def create(
        cls, config: AttentionConfig, mQ: cute.Tensor, mK: cute.Tensor, mV: cute.Tensor
    ) -> "Loader":
        """Each tensor is (batch, heads, length, head size)."""

        def operand(matrices: cute.Tensor, rows: int, depth: int, stages: int) -> TmaOperand:
            order, dtype = LayoutEnum.from_tensor(matrices), matrices.element_type
            layout = sm90.make_smem_layout_a(order, (rows, rows, depth), dtype, stages)
            return TmaOperand.create(matrices, layout, sharers=1)

        size = config.head_size
        return cls(
            config,
            operand(permute(mQ, 2, 3, 1, 0), config.tile_m, size, config.q_stages),
            operand(permute(mK, 2, 3, 1, 0), config.tile_n, size, config.stages),
            # P·V sums over the keys, so V is an MN-major operand B: (head size, keys).
            operand(permute(mV, 3, 2, 1, 0), size, config.tile_n, config.stages),
        )

    @cute.jit
    def allocate(self, smem: SmemAllocator) -> Storage:
        """Every thread must call this, before the roles part: it ends in a block-wide barrier."""
        if cute.arch.warp_idx() == 0:
            cpasync.prefetch_descriptor(self.q.atom)
            cpasync.prefetch_descriptor(self.k.atom)
            cpasync.prefetch_descriptor(self.v.atom)
        return Storage(
            self.q.allocate(smem),
            self.k.allocate(smem),
            self.v.allocate(smem),
            self._ring(self.q, smem),
            self._ring(self.k, smem),
            self._ring(self.v, smem),
        )

    @cute.jit
    def load(self, storage: Storage, tile: Tile, step: Uint32) -> None:
        """Issue one tile's loads, in the order of their use: K runs a block ahead of V."""
        group = self.q.tensor.shape[2] // self.k.tensor.shape[2]  # Query heads for each key head.
        shared = Int32(Uint32(tile.head) // Uint32(group))
        q = one_head(self.q, tile.batch, tile.head, (0, 0))
        k = one_head(self.k, tile.batch, shared, (tile.first_key, 0))
        v = one_head(self.v, tile.batch, shared, (0, tile.first_key))
        last = tile.blocks - 1
        # Many tiles read the same keys, unless the queries are so few that there is one consumer.
        hints, alone = self.config.cache_hints, self.config.consumers == 1
        load, load_once = partial(_load, once=hints and alone), partial(_load, once=hints)
        load(k, storage.sK, storage.k_ring, step, (last, 0))
        load_once(q, storage.sQ, storage.q_ring, tile.wave, (tile.m, 0))
        for block in cutlass.range(last, 0, -1, unroll=1):
            load(k, storage.sK, storage.k_ring, step + 1, (block - 1, 0))
            load(v, storage.sV, storage.v_ring, step, (0, block))
            step += 1
        load(v, storage.sV, storage.v_ring, step, (0, 0))

    def _ring(self, operand: TmaOperand, smem: SmemAllocator) -> TmaPipeline:
        stages = cute.size(operand.smem_layout, mode=[2])
        ring = RingConfig(tile_m=self.config.tile_m, cluster_m=1, stages=stages)
        return TmaPipeline.create(ring, operand.stage_bytes(), smem)


def permute(tensor: cute.Tensor, *modes: int) -> cute.Tensor:
    return cute.make_tensor(tensor.iterator, cute.select(tensor.layout, list(modes)))


def one_head(
    operand: TmaOperand, batch: Int32, head: Int32, corner: tuple[Int32 | int, Int32 | int]
) -> TmaOperand:
    """A head's matrix, from `corner` on. What lies outside the whole of it arrives as zeros."""
    matrix = operand.tensor[None, None, head, batch]
    return replace(operand, tensor=cute.domain_offset(corner, matrix))


def _load(
    matrix: TmaOperand,
    staged: cute.Tensor,
    ring: TmaPipeline,
    step: Uint32,
    place: tuple[Int32 | int, Int32 | int],
    once: bool,
) -> None:
    """Fill the ring's next stage with the box at `place`."""
    destination, source = matrix.partition(staged, place[0], sharer=0)
    full = ring.producer_acquire(step)
    stage = destination[None, Int32(ring.stage(step))]
    policy = Int64(_EVICT_FIRST) if once else None
    cute.copy(matrix.atom, source[None, place[1]], stage, tma_bar_ptr=full, cache_policy=policy)
