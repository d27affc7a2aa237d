"""The orders that keep operands in L2: attention's backward pass, and K in long products."""

import heapq
from dataclasses import dataclass
from itertools import product

import cutlass
import cutlass.cute as cute
import pytest
import torch
from cutlass import Int32

from cutecamp_kernels.attention_gradients.in_step import InStep
from cutecamp_kernels.attention_gradients.schedule import KEYS, BackwardConfig, Schedule
from cutecamp_kernels.fused_attention.visibility import Visibility
from cutecamp_kernels.hopper.config import GemmConfig
from cutecamp_kernels.hopper.scheduler import PersistentScheduler
from cutecamp_kernels.launch import CompiledEntry, TensorType
from cutecamp_kernels.tuned.serpentine import Serpentine

TABLE, SMS = TensorType(torch.int32, 2, 1, 4), 132


def tabulate(record, columns, integers):
    compiled = CompiledEntry(record, [TABLE, *[int] * integers])

    def table(rows, *arguments):
        compiled(out := torch.zeros(rows, columns, dtype=torch.int32), *arguments)
        return [tuple(row) for row in out.tolist()]

    return table


def causal(kind, heads, group, together, blocks):
    visibility = Visibility(True, blocks * KEYS, blocks * KEYS)
    sizes = map(Int32, (heads, group, heads, together, 0, blocks))
    return kind(BackwardConfig(128, 1.0), visibility, *sizes)


def launch_order(kind):
    """The head, the first key and the steps of each thread block."""

    @cute.jit
    def record(table, heads, together, blocks, stream):
        for index in cutlass.range(table.shape[0]):
            work = causal(kind, heads, 1, together, blocks).work(index)
            for i, value in enumerate((work.key_head, work.first_key, work.blocks)):
                table[index, i] = value

    table = tabulate(record, 3, 3)
    return lambda heads, together, blocks: table(heads * blocks, heads, together, blocks)


@pytest.mark.parametrize("kind", [Schedule, InStep])
def test_every_block_of_keys_has_one_owner(kind):
    order = launch_order(kind)
    for heads, together, blocks in product(range(1, 12), (1, 2, 3, 5, 20), (1, 2, 7, 33, 70)):
        owned = sorted(row[:2] for row in order(heads, together, blocks))
        assert owned == list(product(range(heads), range(0, blocks * KEYS, KEYS)))


@pytest.mark.parametrize(("kind", "waves"), [(Schedule, 2), (InStep, 4)])
def test_no_number_of_heads_leaves_long_blocks_to_run_on_alone(kind, waves):
    order = launch_order(kind)
    for heads, blocks in product(range(10, 41), (32, 64)):
        ends = [0] * SMS
        for *_, steps in order(heads, -(-waves * SMS // blocks), blocks):
            heapq.heapreplace(ends, ends[0] + steps)
        assert max(ends) < 1.15 * sum(ends) / SMS, (heads, blocks)


@pytest.mark.parametrize("kind", [Schedule, InStep])
def test_a_block_meets_its_queries_once_and_in_step_with_longer_blocks(kind):
    @cute.jit
    def record(table, index, stream):
        schedule = causal(kind, 1, 3, 1, 4)
        work = schedule.work(index)
        head, block = schedule.first_step(work)
        for step in cutlass.range(table.shape[0]):
            table[step, 0], table[step, 1] = head, block
            head, block = schedule.next_step(work, head, block)

    table = tabulate(record, 2, 1)
    longest, shorter = table(3 * 8, 0), table(3 * 6, 1)
    assert sorted(longest) == list(product(range(3), range(8)))
    assert sorted(shorter) == list(product(range(3), range(2, 8)))
    assert (longest[:18] == shorter) == (kind is InStep)


@dataclass(frozen=True)
class NotingLoads:
    def load(self, table, work, step):
        table[step, 0], table[step, 1] = work.k_begin, work.k_end
        return step + 1


def test_a_blocks_tiles_go_along_k_and_back_in_turn():
    @cute.jit
    def record(table, cluster, stream):
        order = PersistentScheduler.create(GemmConfig(), (1024, 1024, 3 * 64), 10)
        step, work = Int32(0), order.first_work((0, 0, cluster))
        for _ in cutlass.range(3):
            step = Serpentine(NotingLoads(), order.resident).load(table, work, step)
            work = order.next_work(work, (0, 0, cluster))

    table = tabulate(record, 2, 1)
    for cluster in range(5):
        assert table(9, cluster) == [(k, k + 1) for k in (0, 1, 2, 2, 1, 0, 0, 1, 2)]
