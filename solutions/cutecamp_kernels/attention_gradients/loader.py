"""The producer's side: K and V arrive once, and the queries stream past them through a ring."""

from dataclasses import dataclass

import cutlass
import cutlass.cute as cute
import cutlass.utils.hopper_helpers as sm90
from cutlass import Constexpr, Float32, Int32, Uint32
from cutlass.memory import SmemAllocator
from cutlass.tensor_utils import LayoutEnum

from cutecamp_kernels.attention_gradients.schedule import KEYS, BackwardConfig, Schedule, Work
from cutecamp_kernels.fused_attention.loader import one_head, permute
from cutecamp_kernels.hopper.config import RingConfig
from cutecamp_kernels.hopper.mainloop import TmaOperand
from cutecamp_kernels.hopper.pipeline import TmaPipeline


@dataclass(frozen=True)
class Storage:
    sK: cute.Tensor  # (keys, head size, 1)
    sV: cute.Tensor
    sQ: cute.Tensor  # (queries, head size, stage)
    sdO: cute.Tensor
    sRows: cute.Tensor  # (queries, 2, stage)
    keys_ring: TmaPipeline
    ring: TmaPipeline


@dataclass(frozen=True)
class Loader:
    config: Constexpr[BackwardConfig]
    k: TmaOperand
    v: TmaOperand
    q: TmaOperand
    do: TmaOperand
    mRows: cute.Tensor  # (batch, heads, blocks of queries, 2 × queries)

    @classmethod
    def create(
        cls, config: BackwardConfig, tensors: tuple[cute.Tensor, ...], mRows: cute.Tensor
    ) -> "Loader":
        """`tensors` are K, V, Q and dO, each (batch, heads, length, head size)."""

        def operand(tensor: cute.Tensor, rows: int, stages: int) -> TmaOperand:
            tile, dtype = (rows, rows, config.head_size), tensor.element_type
            layout = sm90.make_smem_layout_a(LayoutEnum.ROW_MAJOR, tile, dtype, stages)
            return TmaOperand.create(permute(tensor, 2, 3, 1, 0), layout, sharers=1)

        k, v = (operand(tensor, KEYS, 1) for tensor in tensors[:2])
        q, do = (operand(tensor, config.queries, config.stages) for tensor in tensors[2:])
        return cls(config, k, v, q, do, mRows)

    def allocate(self, smem: SmemAllocator) -> Storage:
        """Every thread must call this, before the roles part: it ends in a block-wide barrier."""
        config = self.config
        sK, sV, sQ, sdO = (operand.allocate(smem) for operand in (self.k, self.v, self.q, self.do))
        sRows = smem.allocate_tensor(
            Float32, cute.make_layout((config.queries, 2, config.stages)), byte_alignment=16
        )
        once, ring = (RingConfig(KEYS, cluster_m=1, stages=n) for n in (1, config.stages))
        return Storage(
            sK,
            sV,
            sQ,
            sdO,
            sRows,
            TmaPipeline.create(once, 2 * self.k.stage_bytes(), smem),
            TmaPipeline.create(ring, 2 * self.q.stage_bytes() + self._row_bytes, smem),
        )

    @cute.jit
    def load(self, storage: Storage, schedule: Schedule, work: Work) -> None:
        full = storage.keys_ring.producer_acquire(Uint32(0))
        _load(self.k, storage.sK, 0, full, work.batch, work.key_head, work.first_key)
        _load(self.v, storage.sV, 0, full, work.batch, work.key_head, work.first_key)
        head, block = schedule.first_step(work)
        for step in cutlass.range(schedule.group * work.blocks, unroll=1):
            full, stage = storage.ring.producer_acquire(step), storage.ring.stage(step)
            _load(self.q, storage.sQ, stage, full, work.batch, head, block * self.config.queries)
            _load(self.do, storage.sdO, stage, full, work.batch, head, block * self.config.queries)
            source = self.mRows[work.batch, head, block, None].iterator
            target = storage.sRows[None, None, stage].iterator
            with cute.arch.elect_one():
                cute.arch.inline_ptx(
                    "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes "
                    "[{$r0}], [{$r1}], {$r2}, [{$r3}];",
                    read_only_args=[target.toint(), source.toint(), self._row_bytes, full.toint()],
                )
            head, block = schedule.next_step(work, head, block)

    @property
    def _row_bytes(self) -> int:
        return 2 * int(self.config.queries) * 4


def _load(
    operand: TmaOperand,
    staged: cute.Tensor,
    stage: Int32 | int,
    full: cute.Pointer,
    batch: Int32,
    head: Int32,
    first_row: Int32,
) -> None:
    rows = one_head(operand, batch, head, (first_row, 0))
    destination, source = rows.partition(staged, 0, sharer=0)
    cute.copy(operand.atom, source[None, 0], destination[None, stage], tma_bar_ptr=full)
