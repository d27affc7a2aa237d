import itertools
import re
from collections import Counter
from functools import partial

import cutlass
import cutlass.cute as cute
import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention
from torch.utils.flop_counter import FlopCounterMode

from cutecamp_kernels import attention
from cutecamp_kernels.fused_attention import calling, kernel
from cutecamp_kernels.fused_attention.config import AttentionConfig
from cutecamp_kernels.fused_attention.scheduler import TileScheduler
from cutecamp_kernels.launch import CompiledEntry, TensorType
from cutecamp_tools.compiled import CompiledKernel

pytestmark = pytest.mark.slow

gpu = pytest.mark.gpu


def half(*shape, **options):
    return torch.zeros(*shape, dtype=torch.float16, **options)


GOOD = half(1, 2, 8, 64)


@pytest.mark.parametrize(
    ("arguments", "rule"),
    [
        (([1.0], GOOD, GOOD), "q must be a dense torch.Tensor"),
        ((GOOD.float(),) * 3, "float16"),
        ((GOOD, GOOD, GOOD.bfloat16()), "q and v must both be"),
        ((GOOD, GOOD, GOOD, torch.ones(8, 8)), "causal must be True or False"),
        ((GOOD[0], GOOD, GOOD), r"q must be \(batch, heads, length, head size\)"),
        ((GOOD, GOOD, half(1, 2, 9, 64)), "k and v must have one shape"),
        ((half(2, 2, 8, 64), GOOD, GOOD), "agree in batch and head size"),
        ((half(1, 3, 8, 64), GOOD, GOOD), "3 heads must be a multiple of k's 2"),
        ((GOOD, GOOD, GOOD.to("meta")), "v on meta"),
        ((half(1, 2, 8, 136),) * 3, "head size must be a multiple of 8 up to 128, not 136"),
        ((GOOD, GOOD, GOOD, "upper"), "lower_right"),
        ((half(1, 2, 1, 64).expand(1, 2, 2**31, 64), GOOD, GOOD), "length must be at most"),
        ((GOOD, half(1, 2, 8, 72)[..., 1:65], GOOD), "k must start at an address aligned to 16"),
        ((GOOD, GOOD, half(1, 2, 64, 8).mT), "v must have a last stride of 1"),
        ((half(1, 2, 8, 68)[..., :64], GOOD, GOOD), "q must have .* aligned to 16 bytes"),
        ((GOOD,) * 3, "CUDA device"),
    ],
)
def test_a_refusal_names_the_rule(arguments, rule):
    with pytest.raises(ValueError, match=rule):
        attention(*arguments)


def test_the_operator_traces_whole_for_any_length():
    q, k = half(2, 3, 5, 64, device="meta"), half(2, 3, 9, 64, device="meta")
    traced = torch.compile(attention, fullgraph=True, dynamic=True, backend="aot_eager")
    out = traced(q, k, k, True)
    assert (out.shape, out.dtype) == (q.shape, q.dtype)


def test_a_forward_mode_derivative_is_refused():
    with pytest.raises(NotImplementedError, match="has no gradient"):
        torch.func.jvp(lambda v: attention(GOOD, GOOD, v), (GOOD,), (GOOD,))


@pytest.mark.parametrize(
    ("dtype", "config"),
    [
        (torch.float16, kernel.PLAIN),
        (torch.bfloat16, kernel.CAUSAL),
        (torch.bfloat16, AttentionConfig(lazy_rescale=False, q_in_registers=False)),
    ],
)
def test_the_machine_code_keeps_the_softmax_under_a_wgmma(dtype, config, tmp_path):
    compiled = CompiledEntry(
        partial(kernel.attention, config=config),
        [TensorType(dtype, 4, 3, 16)] * 4,
        f"--gpu-arch sm_90a --keep-ptx --keep-cubin --dump-dir {tmp_path}",
    ).compiled
    code = CompiledKernel(compiled.__ptx__, compiled.__cubin__)
    assert code.stack_bytes == 0
    # Serialized WGMMAs would have a wait each.
    pieces = re.split(r"WARPGROUP\.DEPBAR\.LE gsb0, 0x(\d)", code.sass)
    assert pieces[1::2] == ["0", "1", "0", "0"]
    assert pieces[4].count("MUFU.EX2") >= config.tile_n // 2


@pytest.mark.parametrize(
    "options",
    [
        {"head_size": 96},
        {"tile_m": 64},
        {"tile_m": 192},
        {"tile_n": 100},
        {"causal": True, "tile_n": 64},
        {"causal": True, "tile_m": 192, "head_size": 64},
    ],
)
def test_a_configuration_that_cannot_work_is_refused(options):
    with pytest.raises(ValueError, match="must"):
        AttentionConfig(**options)


def deal(config, problem, sms, waves=64):
    """Runs the scheduler on the CPU. Returns each thread block's (batch, head, m, blocks)."""

    @cute.jit
    def record(table, batch, heads, queries, keys, stream):
        scheduler = TileScheduler.create(config, (batch, heads, queries, keys), sms)
        for block in cutlass.range(scheduler.grid()[0]):
            tile = scheduler.first_tile(block)
            while tile.valid:
                for i, value in enumerate((tile.batch, tile.head, tile.m, tile.blocks)):
                    table[block, tile.wave, i] = value
                tile = scheduler.next_tile(tile, block)

    table = torch.zeros(sms, waves, 4, dtype=torch.int32)
    CompiledEntry(record, [TensorType(torch.int32, 3, 2, 4), *[int] * 4])(table, *problem)
    return [[tile for tile in hand if tile[3]] for hand in table.tolist()]


@pytest.mark.parametrize("config", [kernel.PLAIN, kernel.CAUSAL])
@pytest.mark.parametrize("problem", [(1, 1, 1, 1), (3, 3, 700, 300), (1, 5, 384, 1000)])
def test_every_tile_is_dealt_once_with_the_keys_that_it_sees(config, problem):
    batch, heads, queries, keys = problem
    tiles = [t for hand in deal(config, problem, 6) for t in hand if t[2] * 128 < queries]
    everything = itertools.product(range(batch), range(heads), range(-(-queries // 128)))
    assert Counter(tuple(tile[:3]) for tile in tiles) == Counter(everything)
    for *_, m, blocks in tiles:
        seen = min(keys, 128 * m + 128) if config.causal else keys
        assert blocks == -(-seen // config.tile_n)


def test_causal_work_is_shared_evenly():
    hands = deal(kernel.CAUSAL, (2, 16, 8192, 8192), 132)
    work = [sum(tile[3] for tile in hand) for hand in hands]
    assert max(work) < 1.03 * sum(work) / len(work)


def random(*shape, dtype=torch.float16):
    return torch.randn(*shape, dtype=dtype, device="cuda")


def assert_right(got, q, k, v, causal=False):
    """Weights and result are each rounded once, so the error is within ε of the mean of |v|."""
    exact, size = (
        scaled_dot_product_attention(q.double(), k.double(), values.double(), is_causal=causal)
        for values in (v, v.abs())
    )
    assert (got.shape, got.dtype) == (q.shape, q.dtype)
    assert ((got - exact).abs() <= torch.finfo(q.dtype).eps * size + 1e-6).all()


LENGTHS = [(n, n) for n in (1, 63, 128, 129, 1000)] + [(1, 700), (700, 1), (300, 530), (530, 300)]


@gpu
@pytest.mark.parametrize(
    ("dtype", "size", "causal"),
    [
        (torch.float16, 128, False),
        (torch.float16, 64, True),
        (torch.bfloat16, 128, True),
        (torch.bfloat16, 64, False),
    ],
)
def test_any_lengths_with_few_compilations(dtype, size, causal):
    torch.manual_seed(0)
    before = calling._compiled.cache_info().misses
    for heads, (queries, keys) in itertools.product((1, 27), LENGTHS):
        q, k, v = (random(2, heads, n, size, dtype=dtype) for n in (queries, keys, keys))
        assert_right(attention(q, k, v, causal), q, k, v, causal)
    assert calling._compiled.cache_info().misses <= before + 5  # Three tiles; two of them split.


@gpu
@pytest.mark.parametrize(("dtype", "causal"), [(torch.float16, False), (torch.bfloat16, True)])
@pytest.mark.parametrize("scale", [2, 32, 4096])
def test_large_scores_of_either_sign(dtype, causal, scale):
    torch.manual_seed(0)
    # Small integers times a power of two, so that FP32 holds every score exactly.
    q, k = (torch.randint(-3, 4, (1, 3, 900, 128), device="cuda").to(dtype) * scale for _ in "qk")
    v = random(1, 3, 900, 128, dtype=dtype)
    for queries, keys in ((q, k), (q.abs(), -k.abs())):
        assert_right(attention(queries, keys, v, causal), queries, keys, v, causal)


@gpu
def test_views_are_read_in_place():
    q, k, v = random(2, 333, 3, 5, 128).permute(2, 0, 3, 1, 4)
    assert_right(attention(q, k, v), q, k, v)
    shared = k[:, :1].expand_as(k)
    assert_right(attention(q, shared, v), q, shared, v)
    odd = random(200, 128).as_strided((1, 1, 200, 128), (3, 5, 128, 1))
    assert_right(attention(odd, odd, odd), odd, odd, odd)
    cache = torch.full((2, 5, 512, 128), torch.nan, dtype=torch.float16, device="cuda")
    filled = cache[:, :, :333].copy_(v)
    assert_right(attention(q, filled, filled), q, filled, filled)


@gpu
def test_no_queries_and_no_keys():
    some, none = random(1, 2, 5, 128), random(1, 2, 0, 128)
    assert attention(none, some, some).shape == none.shape
    assert torch.equal(attention(some, none, none), torch.zeros_like(some))


@gpu
def test_it_is_an_operator_that_compiles_whole():
    q, k, v = (random(2, 200, 3, 128).transpose(1, 2) for _ in range(3))
    torch.library.opcheck(torch.ops.cutecamp.attention, (q, k, v, False))
    compiled = torch.compile(lambda q, k, v: -attention(-q, k, v), fullgraph=True)
    assert torch.equal(compiled(q, k, v), -attention(-q, k, v))


@gpu
def test_a_cuda_graph_replays_on_new_values():
    q, k, v = (random(2, 3, 200, 128) for _ in range(3))
    attention(q, k, v)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = attention(q, k, v)
    v.normal_()
    graph.replay()
    assert_right(out, q, k, v)


def exact_attention(q, k, v, causal=False, scale=None):
    k, v = (x.double().repeat_interleave(q.shape[1] // k.shape[1], 1) for x in (k, v))
    scores = q.double() @ k.mT * (q.shape[3] ** -0.5 if scale is None else scale)
    if causal:
        scores = scores.masked_fill(torch.ones_like(scores).triu(1) > 0, -torch.inf)
    return scores.softmax(-1) @ v


@gpu
@pytest.mark.parametrize(
    ("size", "causal", "scale"),
    [(64, False, None), (128, True, None), (128, True, 0.3), (128, True, -0.3), (64, False, 0)],
)
def test_a_scale_and_grouped_heads_on_views_of_a_projection(size, causal, scale):
    torch.manual_seed(0)
    for length, heads, key_heads in [(1, 4, 1), (300, 6, 2), (1111, 32, 8), (130, 3, 3)]:
        fused = torch.randn(2, length, heads + 2 * key_heads, size, device="cuda").half()
        q, k, v = fused.transpose(1, 2).split([heads, key_heads, key_heads], dim=1)
        out, exact = (
            attention(q, k, v, causal, scale=scale),
            exact_attention(q, k, v, causal, scale),
        )
        assert out.transpose(1, 2).is_contiguous()
        torch.testing.assert_close(out.double(), exact, rtol=2**-10, atol=2**-9)
        assert attention(q.contiguous(), k, v, causal, scale=scale).is_contiguous()


@gpu
def test_autocast_and_a_negated_view():
    q, k, v = torch.randn(3, 1, 2, 70, 64, device="cuda").half()
    wanted = attention(q, k, v)
    with torch.autocast("cuda", torch.float16):
        assert torch.equal(attention(q.float(), k, v.float()), wanted)
    assert torch.equal(attention(q, k, torch._neg_view(v)), -wanted)


def test_flops_are_counted_as_pytorch_counts_them():
    q, k = half(2, 4, 5, 64, device="meta"), half(2, 2, 9, 64, device="meta")
    with FlopCounterMode(display=False) as counter:
        attention(q, k, k)
        scaled_dot_product_attention(q, k, k, enable_gqa=True)
    ours = counter.get_flop_counts()["Global"][torch.ops.cutecamp.attention]
    assert 2 * ours == counter.get_total_flops()
