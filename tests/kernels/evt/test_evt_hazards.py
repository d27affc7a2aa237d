"""What could make `evt.gemm` wrong in silence: aliasing, autograd, views and baked-in values."""

import os
import random
import time
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace

import cutlass.cute as cute
import numpy as np
import pytest
import torch
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing._internal.two_tensor import TwoTensor

from cutecamp_kernels import evt, triton_strided
from cutecamp_kernels.evt import AccFetch, AuxLoad, AuxStore, Compute, Tree, captured, frontend
from cutecamp_kernels.hopper.batch_rules import can_implement

pytestmark = pytest.mark.slow

ACC = AccFetch()
STORE = Tree(AuxStore("x"), ACC)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def ones(request):
    return partial(torch.ones, dtype=torch.float16, device=request.param)


def test_what_is_written_may_overlap_nothing(ones):
    a, b, out, room = ones(8, 8), ones(8, 8), ones(8, 8), ones(16, 8)
    for tree, operands, arguments, message in [
        (ACC, (a, b, a), {}, "`out` is written, so it must not overlap `a`"),
        (ACC, (a, room[:8].T, room[7:15]), {}, "`out` .* overlap `b`"),
        (ACC, (a, b, ones(8).expand(8, 8)), {}, "rows must not overlap"),
        (AuxLoad("x"), (a, b, room[:8]), {"x": room[1:9]}, "`out` .* overlap `x`"),
        (AuxLoad("x"), (a, b, room[:8]), {"x": room[::2]}, "`out` .* overlap `x`"),
        (evt.RowBroadcast("x"), (a, b, out), {"x": out[3]}, "`out` .* overlap `x`"),
        (evt.ScalarBroadcast("x"), (a, b, out), {"x": out[7, 7]}, "`out` .* overlap `x`"),
        (STORE, (a, b, out), {"x": out}, "`out` .* overlap `x`"),
        (STORE, (a, b, out), {"x": b}, "`x` .* overlap `b`"),
    ]:
        with pytest.raises(ValueError, match=message):
            evt.gemm(tree, *operands, **arguments)
    assert all((x == 1).all() for x in (a, b, out, room))


def test_interleaved_slices_do_not_overlap_and_versions_move(ones):
    a, out, x = ones(8, 24).split(8, dim=1)
    evt.gemm(STORE, a, a, out, x=x)
    assert (a == 1).all() and (out == 8).all() and (x == 8).all()
    for written in ("out", "x"):
        tensors, leaf = {"out": ones(8, 8), "x": ones(8, 8)}, ones(8, 8).requires_grad_()
        untouched, saved = (leaf * a).sum(), (leaf * tensors[written]).sum()
        evt.gemm(STORE, a, a, tensors["out"], x=tensors["x"])
        untouched.backward()
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            saved.backward()
    with torch.inference_mode():
        evt.gemm(STORE, a, a, out := ones(8, 8), x=ones(8, 8))
    assert (out == 8).all()


def test_negated_inputs_are_read_negated(ones):
    negated, out = torch._neg_view(ones(8, 8)), ones(8, 8)
    tree = Tree(Compute(lambda acc, x: acc + x), ACC, AuxLoad("x"))
    evt.gemm(tree, negated, ones(8, 8), out, x=negated)
    assert (out == -9).all()


def test_what_a_bare_launch_would_get_wrong_is_refused(ones):
    a = ones(8, 8)
    for out, message in [
        (torch._neg_view(ones(8, 8)), "negated"),
        (ones(8, 8).requires_grad_() * 2, "requires a gradient"),
        (TwoTensor(ones(8, 8), ones(8, 8)), "memory of its own"),
    ]:
        with pytest.raises(ValueError, match=message):
            evt.gemm(ACC, a, a, out)
    with pytest.raises(ValueError, match="vmap"):
        torch.vmap(lambda x: evt.gemm(ACC, x, a, ones(8, 8)))(ones(2, 8, 8))
    with pytest.raises(ValueError, match="tracer"):
        make_fx(lambda x: evt.gemm(ACC, x, a, ones(8, 8)))(a)
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="tangent"):
        evt.gemm(ACC, forward_ad.make_dual(a, a), a, ones(8, 8))


def test_the_labs_rules_refuse_the_same_hazards():
    a, b, out = torch.ones(3, 1, 8, 8).half()
    with pytest.raises(ValueError, match="out is written, so it must not overlap b"):
        can_implement(a, b, out[0, :1], b)
    with pytest.raises(ValueError, match="a is a negated"):
        can_implement(torch._neg_view(a), b, a[0, :1], out)
    with pytest.raises(ValueError, match="negated"):
        triton_strided.check_operands(a[0], torch._neg_view(b[0]))


FACTOR = 1.0


@cute.jit
def jitted(x):
    return x * FACTOR


@pytest.mark.parametrize("function", [lambda x: x * FACTOR, jitted], ids=["plain", "jit"])
def test_a_changed_value_is_seen_and_an_old_one_compiles_nothing(ones, function, monkeypatch):
    tree, a, out = Tree(Compute(function), ACC), ones(8, 8), ones(8, 8)
    before = frontend._compiled.cache_info().misses
    for factor in (2.0, 3.0, 3.0, 2.0):
        monkeypatch.setitem(globals(), "FACTOR", factor)
        evt.gemm(tree, a, a, out)
        assert (out == 8 * factor).all()
    assert frontend._compiled.cache_info().misses - before <= 2 + (function is jitted)


def test_a_function_that_logs_is_compiled_once():
    calls, a = [], torch.ones(8, 8).half()
    tree = Tree(Compute(lambda x: calls.append(1) or x), ACC)
    before = frontend._compiled.cache_info().misses
    for _ in range(3):
        evt.gemm(tree, a, a, torch.empty(8, 8))
    assert frontend._compiled.cache_info().misses - before == 1


class Layer(torch.nn.Module):
    gain = 1.0

    def __init__(self):
        super().__init__()
        self.steps, self.slope = 0, torch.nn.Parameter(torch.ones(()))

    @property
    def factor(self):
        return self.gain * self.slope.item()

    def forward(self, x):
        return x * self.factor


@dataclass(frozen=True, slots=True)
class Scale(evt.Node):
    settings: object

    def deduce(self, signature, x):
        return x

    def visit(self, ctx, state, x):
        return x * self.settings.gain


def test_every_way_to_a_value_is_followed(monkeypatch):
    cell, table, array, layer, space = 0.0, {"a": [1]}, np.ones(2), Layer(), SimpleNamespace(g=1)

    def set_cell():
        nonlocal cell
        cell = -0.0

    def helper(x, *, given=table):
        return x * given["a"][0]

    for op, change in [
        (Compute(lambda x: x / cell), set_cell),
        (Compute(lambda x: helper(x)), lambda: table["a"].insert(0, 2)),
        (Compute(partial(lambda a, x: x * a[0], array)), lambda: array.fill(2)),
        (Compute(lambda x: x * space.g), lambda: setattr(space, "g", 2)),
        (Compute(layer.forward), lambda: monkeypatch.setattr(Layer, "gain", 2.0)),
        (Compute(layer), lambda: layer.slope.data.fill_(2)),
        (Scale(layer), lambda: setattr(layer, "gain", 3.0)),
        (evt.ScalarReduction("s", of=lambda x: x * space.g), lambda: setattr(space, "g", 3)),
        (Compute(lambda x: x * float(os.getenv("GAIN"))), lambda: monkeypatch.setenv("GAIN", "2")),
    ]:
        before = captured.snapshot(Tree(op, ACC))
        layer.steps += 1  # No code reads this.
        assert captured.snapshot(Tree(op, ACC)) == before
        change()
        assert captured.snapshot(Tree(op, ACC)) != before, op


def test_what_changes_by_itself_is_never_reused():
    rng = np.random.default_rng(0)
    for function in (
        lambda x: x * random.gauss(),
        lambda x: x * time.time(),
        lambda x: x * rng.normal(),
        lambda x: x * torch.rand(()).item(),
    ):
        tree = Tree(Compute(function), ACC)
        assert captured.snapshot(tree) != captured.snapshot(tree)
