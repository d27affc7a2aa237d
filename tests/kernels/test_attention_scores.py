"""Scores that an old maximum suits badly, in each of the forward pass's optimistic loops."""

import pytest
import torch
from attention_formula import exact, visible

from cutecamp_kernels import attention
from cutecamp_kernels.fused_attention import calling

QUERIES, KEYS = 700, 900


def levels():
    """What each key head adds to its keys' scores. The kernel meets the last keys first."""
    key = torch.arange(KEYS)
    ramp = -(key // 32)
    # Either side of what a thread's weights may sum to, and of FP16's and FP32's ranges.
    steps = [(key < 200) * height for height in (5, 6, 7)]
    spikes = [(key == 100) * height for height in (9, 11, 12, 100, 60000)]
    pits = [torch.where(key < 200, 0.0, depth) for depth in (-1000.0, -60000.0, -torch.inf)]
    return torch.stack([x.float() for x in (ramp, *steps, *spikes, *pits)])


def operands(dtype, size, device):
    """Integers, so that FP32 holds every score exactly. They are meant for a scale of 1 / 8."""
    added = levels().to(device)
    q, k = (
        torch.randint(-1, 2, (3, heads, length, size), device=device).to(dtype)
        for heads, length in ((2 * len(added), QUERIES), (len(added), KEYS))
    )
    k[..., 0], q[..., 0] = added, 1
    q[:, ::2, :, 0] = q[:, 1::2, ::23, 0] = 8  # All of a warp's rows feel the level, or hardly any.
    return q, k, torch.randn_like(k)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("dtype", "size", "tile_m", "splits", "causal", "with_lengths", "stretch"),
    [
        (torch.float16, 64, 192, 1, "lower_right", True, 1.0),
        (torch.float16, 40, 192, 1, False, True, 1.0),
        (torch.float16, 64, 128, 2, "lower_right", True, 1.0),
        (torch.float16, 96, 128, 1, "lower_right", True, 1.0),
        (torch.bfloat16, 64, 192, 1, True, False, 2.0**90),
        (torch.bfloat16, 128, 128, 2, True, False, 2.0**-90),
    ],
)
def test_outputs_and_log_sums(
    dtype, size, tile_m, splits, causal, with_lengths, stretch, monkeypatch
):
    torch.manual_seed(0)
    monkeypatch.setattr(calling, "_splits", lambda *_: splits)
    monkeypatch.setattr(calling, "_tile_for_narrow_heads", lambda *_: tile_m)
    q, k, v = operands(dtype, size, "cuda")
    q, scale = q * stretch, 1 / 8 / stretch
    lengths = torch.tensor([KEYS, 450, 0] if with_lengths else [KEYS] * 3, device=q.device)
    options = bool(causal), scale, lengths if with_lengths else None, causal == "lower_right"
    first, again = (torch.ops.cutecamp.attention_with_log_sums(q, k, v, *options) for _ in range(2))
    assert all(map(torch.equal, first, again))

    (out, log_sums), (q, k, v) = first, (x.double() for x in (q, k, v))
    right, mean = (exact(q, k, values, causal, scale, lengths) for values in (v, v.abs()))
    # The weights, the result and the offsets are rounded. FP16 holds tiny weights to within 2⁻²⁵.
    assert ((out - right).abs() <= 1.5 * torch.finfo(dtype).eps * mean + KEYS * 2.0**-25).all()
    hidden = ~visible(QUERIES, KEYS, causal, lengths)[:, None]
    scores = (q @ k.repeat_interleave(2, 1).mT * scale).masked_fill(hidden, -torch.inf)
    torch.testing.assert_close(log_sums.double(), scores.logsumexp(-1), rtol=1e-6, atol=1e-4)


@pytest.mark.gpu
@pytest.mark.parametrize(("heads", "queries"), [(1, 1), (20, 700)])
def test_a_launch_that_starts_early_waits_for_its_queries(heads, queries):
    q, k, v = (torch.randn(2, heads, n, 128, device="cuda").half() for n in (queries, 4000, 4000))

    def chain(between):
        out = q
        for _ in range(4):
            out = attention(out, k, v)
            between()
        return out

    wanted, graph = chain(torch.cuda.synchronize), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):  # So that no launch waits for Python.
        got = chain(lambda: None)
    graph.replay()
    assert torch.equal(got, wanted)


@pytest.mark.parametrize(
    ("heads", "length", "causal", "tile_m"),
    [
        (1024, 512, False, 192),
        (256, 2048, True, 192),
        (1024, 512, True, 128),
        (1024, 256, False, 128),
        (8, 2048, False, 128),
    ],
)
def test_three_consumers_are_chosen_unless_they_waste_much(
    heads, length, causal, tile_m, monkeypatch
):
    monkeypatch.setattr(calling, "multiprocessors", lambda _: 132)
    assert calling._tile_for_narrow_heads.__wrapped__(heads, length, length, causal, 0) == tile_m
