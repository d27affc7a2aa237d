"""The reference behind lab 7.1's checks: what its tolerance lets through, and what it refuses."""

import numpy as np
import pytest
import torch

from cutecamp.checks.compare import Mismatch, judge
from cutecamp.checks.operands import Call
from cutecamp.exercises.day7.attention import cases

INTERFACE = cases.Interface(("q", "k", "v", "out"))


def fused(q, k, v, dtype, acc_dtype=torch.float32, block=64):
    """A kernel's arithmetic, with its roundings."""
    q, k, v = map(torch.from_numpy, (q, k, v))
    maximum, total = torch.full_like(q[..., :1], -torch.inf), 0
    acc = torch.zeros_like(q)
    for keys, values in zip(k.split(block, 2), v.split(block, 2), strict=True):
        scores = q @ keys.mT / q.shape[3] ** 0.5
        new = torch.maximum(maximum, scores.amax(-1, keepdim=True))
        weights, factor = (scores - new).exp(), (maximum - new).exp()
        maximum, total = new, total * factor + weights.sum(-1, keepdim=True)
        acc = (acc * factor + weights.to(dtype).float() @ values).to(acc_dtype).float()
    return (acc / total).to(dtype)


def drawn(shape, dtype="float16", given=()):
    return Call(INTERFACE.case("", shape, dtype=dtype, given=given), np.random.default_rng(0))


def verdict(call, out):
    storage = call.tensors[3].storage.copy()
    call.tensors[3].inside(storage)[...] = out.view(torch.int16).numpy()
    judge(call, INTERFACE.reference, [{"out": storage}])


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("large", [False, True])
def test_rounded_weights_pass_and_a_few_per_cent_do_not(dtype, large):
    shape = (1, 2, 700, 128)
    given = cases.large_scores(np.random.default_rng(1), shape) if large else ()
    call = drawn(shape, dtype, given)
    out = fused(*call.inputs(), getattr(torch, dtype))
    verdict(call, out)
    with pytest.raises(Mismatch):
        verdict(call, out * (1.02 if dtype == "float16" else 1.05))


def test_an_fp16_accumulator_is_refused():
    call = drawn((1, 2, 1150, 128))
    with pytest.raises(Mismatch, match="Only the weights may be rounded"):
        verdict(call, fused(*call.inputs(), torch.half, acc_dtype=torch.half))


def test_a_sample_of_rows_misses_no_warpgroup_and_no_nan(monkeypatch):
    monkeypatch.setattr(cases, "_SCORES_IN_FULL", 0)
    call = drawn((2, 2, 300, 64))
    out = fused(*call.inputs(), torch.half)
    verdict(call, out)
    for top in range(0, 300, 64):
        spoilt = out.clone()
        spoilt[1, 0, top : top + 64] = 0
        with pytest.raises(Mismatch, match="batches 1 to 1 and heads 0 to 0"):
            verdict(call, spoilt)
    out[0, 1, 7, 3] = torch.nan
    with pytest.raises(Mismatch, match="NaN or infinite"):
        verdict(call, out)
