"""`attention` on caches and in training: masks, splits of the keys, and the backward pass."""

import random
from collections import Counter

import cutlass
import cutlass.cute as cute
import pytest
import torch
from attention_formula import exact, visible

from cutecamp_kernels import attention
from cutecamp_kernels.attention_gradients.in_step import InStep
from cutecamp_kernels.attention_gradients.schedule import KEYS, BackwardConfig, Schedule
from cutecamp_kernels.fused_attention.config import AttentionConfig
from cutecamp_kernels.fused_attention.scheduler import TileScheduler
from cutecamp_kernels.fused_attention.visibility import Visibility
from cutecamp_kernels.launch import CompiledEntry, TensorType

gpu = pytest.mark.gpu
TABLE, LENGTHS = TensorType(torch.int32, 2, 1, 4), TensorType(torch.int64, 1, 0, 8)


@pytest.mark.slow
@pytest.mark.parametrize("causal", [False, True, "lower_right"])
def test_the_splits_of_a_tile_cover_the_keys_that_it_sees_once(causal):
    config = AttentionConfig(causal=causal, ragged=True)

    @cute.jit
    def record(table, lengths, queries, keys, splits, stream):
        problem = lengths.shape[0], 1, queries, keys
        scheduler = TileScheduler.create(config, problem, 1, lengths, splits)
        tile = scheduler.first_tile(0)
        while tile.valid:
            for i, value in enumerate((tile.batch, tile.m, tile.first_key, tile.blocks)):
                table[tile.wave, i] = value
            tile = scheduler.next_tile(tile, 0)

    entry = CompiledEntry(record, [TABLE, LENGTHS, int, int, int])
    lengths = torch.tensor([-3, 0, 1, 128, 300, 900, 2**40])
    for queries, splits in [(1, 1), (1, 5), (300, 3), (1000, 2)]:
        tiles = -(-queries // 128)
        table = torch.zeros(len(lengths) * tiles * splits, 4, dtype=torch.int32)
        entry(table, lengths, queries, 900, splits)
        loaded = torch.zeros(len(lengths), tiles, 900, dtype=torch.int32)
        for batch, m, first, blocks in table.tolist():
            assert blocks >= 1 and first >= -128
            loaded[batch, m, max(first, 0) : first + 128 * blocks] += 1
        seen = torch.stack(
            [x.any(1) for x in visible(queries, 900, causal, lengths).split(128, 1)], 1
        )
        assert (loaded[seen] == 1).all()
        assert not (loaded * (torch.arange(900) >= lengths[:, None, None])).any()


@pytest.mark.slow
@pytest.mark.parametrize("causal", [False, True, "lower_right"])
@pytest.mark.parametrize("kind", [Schedule, InStep])
def test_each_key_of_the_backward_pass_meets_every_query_that_sees_it(kind, causal):
    config, queries, keys, heads = BackwardConfig(128, 1.0), 333, 500, 3
    lengths, blocks = torch.tensor([0, 1, 256, 300, 500]), -(-keys // KEYS)

    @cute.jit
    def record(table, lengths, stream):
        sizes = map(cutlass.Int32, (heads, 1, heads * 5, 4, 0, blocks))
        visibility = Visibility(causal, cutlass.Int32(queries), cutlass.Int32(keys), lengths)
        schedule = kind(config, visibility, *sizes)
        for index in cutlass.range(table.shape[0]):
            for i, value in enumerate(schedule.work(index)):
                table[index, i] = value

    table = torch.zeros(len(lengths) * heads * blocks, 5, dtype=torch.int32)
    CompiledEntry(record, [TABLE, LENGTHS])(table, lengths)
    sees, owners = visible(queries, keys, causal, lengths), Counter()
    for batch, head, first, length, steps in table.tolist():
        mine = range(max(first, 0), min(first + KEYS, length))
        owners.update((batch, head, key) for key in mine)
        skipped = (-(-queries // config.queries) - steps) * config.queries
        assert not sees[batch, :skipped, mine].any()
        assert not steps or first + KEYS <= length
    assert list(owners.values()) == [1] * heads * int(lengths.sum())


def test_lengths_of_the_wrong_kind_are_refused():
    x = torch.zeros(2, 1, 8, 64, dtype=torch.half)
    for lengths in ([8, 8], torch.tensor([8]), torch.tensor([8.0, 8.0])):
        with pytest.raises(ValueError, match="key_lengths must be"):
            attention(x, x, x, key_lengths=lengths)


@pytest.mark.slow
def test_training_traces_whole_for_any_length():
    q, k = (torch.zeros(2, n, h, 96, dtype=torch.half, device="meta") for n, h in ((5, 4), (9, 2)))
    q, k = q.transpose(1, 2).requires_grad_(), k.transpose(1, 2).requires_grad_()
    traced = torch.compile(attention, fullgraph=True, dynamic=True, backend="aot_eager")
    lengths = torch.zeros(2, dtype=torch.int64, device="meta")
    out = traced(q, k, k, "lower_right", scale=0.2, key_lengths=lengths)
    assert [x.stride() for x in torch.autograd.grad(out.sum(), (q, k))] == [q.stride(), k.stride()]


def assert_agrees(shape, dtype, causal, scale=None, with_lengths=False, training=True):
    """Each row of each result is within a few roundings of the same sum in FP64."""
    batch, heads, key_heads, queries, keys, size = shape
    q, k, v, d_out = (
        torch.randn(batch, n, h, size, dtype=dtype, device="cuda").transpose(1, 2)
        for n, h in ((queries, heads), (keys, key_heads), (keys, key_heads), (queries, heads))
    )
    lengths = torch.full((batch,), keys, device="cuda")
    if with_lengths:
        lengths[1:] = torch.randint(0, keys + 1, (batch - 1,))
        lengths[2:3] = 0
    wide = [x.double().requires_grad_() for x in (q, k, v)]
    wanted = [exact(*wide, causal, scale, lengths)]
    unused = (torch.arange(keys, device="cuda") >= lengths[:, None])[:, None, :, None]
    inputs = [q, k.masked_fill_(unused, torch.nan), v.masked_fill_(unused, torch.nan)]
    inputs = [x.requires_grad_(training) for x in inputs]
    got = [attention(*inputs, causal, scale=scale, key_lengths=lengths if with_lengths else None)]
    if training:
        wanted += torch.autograd.grad(wanted[0], wide, d_out.double())
        got += torch.autograd.grad(got[0], inputs, d_out)
    for name, ours, right in zip(("out", "dq", "dk", "dv"), got, wanted, strict=False):
        error, sizes = (ours - right).norm(dim=-1), right.norm(dim=-1)
        # A gradient may cancel to nothing, from terms about as large as the other rows.
        floor = sizes.max().clamp(min=1e-3) if name in ("dq", "dk") else sizes.mean() / 8
        assert (error <= 2 * torch.finfo(dtype).eps * (sizes + floor)).all(), (name, shape)


@gpu
@pytest.mark.parametrize(
    ("dtype", "size", "causal", "scale", "with_lengths"),
    [
        (torch.bfloat16, 128, False, None, False),
        (torch.bfloat16, 128, True, None, False),
        (torch.float16, 128, "lower_right", 0.05, True),
        (torch.float16, 64, True, None, True),
        (torch.bfloat16, 64, "lower_right", None, False),
        (torch.float16, 96, False, -0.1, True),
    ],
)
def test_results_and_gradients_on_random_shapes(dtype, size, causal, scale, with_lengths):
    torch.manual_seed(0)
    draw = random.Random(0)
    for _ in range(25):
        key_heads, group = draw.choice([1, 2, 5]), draw.choice([1, 3, 4])
        queries, keys = (draw.choice([2, 64, 128, 129, draw.randint(2, 700)]) for _ in "qk")
        shape = draw.randint(1, 4), key_heads * group, key_heads, queries, keys, size
        assert_agrees(shape, dtype, causal, scale, with_lengths)


@gpu
@pytest.mark.parametrize("shape", [(9, 24, 12, 700, 700, 128), (1, 6, 3, 4200, 4200, 128)])
def test_gradients_of_many_heads_and_of_long_ones(shape):
    torch.manual_seed(0)
    assert_agrees(shape, torch.bfloat16, True)


@gpu
@pytest.mark.parametrize(("size", "with_lengths"), [(128, False), (128, True), (64, True)])
def test_decoding_on_a_cache(size, with_lengths):
    torch.manual_seed(0)
    for batch, queries, keys in [
        (1, 1, 20000),
        (16, 1, 1000),
        (3, 1, 4097),
        (3, 5, 3000),
        (2, 1, 1),
    ]:
        shape = batch, 32, 8, queries, keys, size
        assert_agrees(shape, torch.bfloat16, "lower_right", None, with_lengths, training=False)


@gpu
def test_gradients_repeat_to_the_bit_when_asked_to(monkeypatch):
    inputs = [
        torch.randn(1, 3, 2000, 128, device="cuda").bfloat16().requires_grad_() for _ in "qkv"
    ]
    out = attention(*inputs)
    usual = torch.autograd.grad(out.sum(), inputs, retain_graph=True)
    monkeypatch.setattr(torch, "are_deterministic_algorithms_enabled", lambda: True)
    first, *others = (torch.autograd.grad(out.sum(), inputs, retain_graph=True) for _ in range(8))
    torch.testing.assert_close(first, usual)
    assert all(torch.equal(a, b) for other in others for a, b in zip(first, other, strict=True))


@gpu
def test_training_passes_opcheck():
    q, k, v = (
        torch.randn(2, 200, h, 128, device="cuda").bfloat16().transpose(1, 2).requires_grad_()
        for h in (4, 2, 2)
    )
    torch.library.opcheck(torch.ops.cutecamp.attention, (q, k, v, True))
