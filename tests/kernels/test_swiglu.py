"""`swiglu`, against PyTorch in FP64."""

import math
import re

import pytest
import torch
from torch.nn.functional import silu
from torch.utils.flop_counter import FlopCounterMode

from cutecamp.core.content import ROOT
from cutecamp_kernels import swiglu

pytestmark = pytest.mark.slow

gpu = pytest.mark.gpu


def half(*shape, **options):
    return torch.zeros(*shape, dtype=torch.float16, **options)


@pytest.mark.parametrize(
    ("arguments", "rule"),
    [
        ((half(4, 8), None, half(8, 8)), "gate_weight must be a dense"),
        ((half(4, 8), half(8, 8), half(8, 8).bfloat16()), "x and up_weight must both be"),
        ((half(4, 8), half(8, 8), half(16, 8)), r"both weights \(N, K\)"),
        ((half(4, 16), half(8, 8), half(8, 8)), "x has K = 16"),
        ((half(4, 8), half(8, 8), half(8, 8, device="meta")), "up_weight on meta"),
        ((half(4, 8), half(8, 8), half(8, 8)), "CUDA device"),
    ],
)
def test_a_refusal_names_the_rule(arguments, rule):
    with pytest.raises(ValueError, match=rule):
        swiglu(*arguments)


def test_a_training_step_traces_and_is_six_products():
    shapes = (3, 7, 16), (24, 16), (24, 16)
    leaves = [half(*shape, device="meta", requires_grad=True) for shape in shapes]
    compiled = torch.compile(swiglu, fullgraph=True, dynamic=True, backend="aot_eager")
    compiled(*leaves).sum().backward()
    assert tuple(leaf.grad.shape for leaf in leaves) == shapes
    with FlopCounterMode(display=False) as counter:
        swiglu(*leaves).sum().backward()
    assert counter.get_total_flops() == 6 * 2 * 21 * 24 * 16


@pytest.mark.parametrize(
    ("ups", "rule"), [(half(4, 16), "of one shape"), (half(4, 8).float(), "dy and ups must both")]
)
def test_the_backward_operator_checks_its_operands(ups, rule):
    with pytest.raises(ValueError, match=rule):
        torch.ops.cutecamp.swiglu_backward(half(4, 8), half(4, 8), ups)


@gpu
@pytest.mark.parametrize("n", [8, 61, 2056])
def test_the_products_gradients_at_large_gates_and_for_a_broadcast_dy(n):
    torch.manual_seed(0)
    gates, ups = torch.randn(2, 37, n, dtype=torch.bfloat16, device="cuda")
    gates[0], gates[1], gates[2] = 2.0**100, -(2.0**100), -12
    doubles = [x.double().requires_grad_() for x in (gates, ups)]
    for dy in (torch.randn_like(ups), ups.new_ones(()).expand_as(ups)):
        wanted = torch.autograd.grad(silu(doubles[0]) * doubles[1], doubles, dy.double())
        got = [x.double() for x in torch.ops.cutecamp.swiglu_backward(dy, gates, ups)]
        torch.testing.assert_close(got, list(wanted), rtol=2**-7, atol=1e-5)
    torch.library.opcheck(torch.ops.cutecamp.swiglu_backward, (dy, gates, ups))


def exact(x, gate, up):
    return silu(x @ gate.T) * (x @ up.T)


def operands(m, n, k, dtype):
    torch.manual_seed(0)
    x, both = (torch.randn(rows, k, dtype=dtype, device="cuda") for rows in (m, 2 * n))
    return [t.requires_grad_() for t in (x, *(both / max(k, 1) ** 0.5).split(n))]


@gpu
@pytest.mark.parametrize(
    ("dtype", "shapes"),
    [
        (torch.float16, [(1, 8, 8), (64, 14336, 512), (65, 136, 72), (129, 264, 200)]),
        (torch.bfloat16, [(3001, 5000, 520), (300, 61, 50), (0, 8, 8), (5, 8, 0)]),
    ],
)
def test_results_and_gradients(dtype, shapes):
    eps = torch.finfo(dtype).eps
    for shape in shapes:
        leaves = operands(*shape, dtype)
        doubles = [leaf.detach().double().requires_grad_() for leaf in leaves]
        got, wanted = swiglu(*leaves), exact(*doubles)
        torch.testing.assert_close(got.double(), wanted, rtol=3 * eps, atol=2 * eps)
        with torch.no_grad():
            assert torch.equal(swiglu(*leaves), got)
        upstream = torch.randn_like(got)
        theirs = torch.autograd.grad(wanted, doubles, upstream.double())
        for ours, right in zip(torch.autograd.grad(got, leaves, upstream), theirs, strict=True):
            assert (ours - right).norm() <= 2 * eps * right.norm()


@gpu
def test_it_is_one_launch_and_an_operator_that_follows_autocast():
    leaves = operands(300, 264, 64, torch.bfloat16)
    torch.library.opcheck(torch.ops.cutecamp.swiglu, leaves)
    with torch.profiler.profile(acc_events=True) as profile:
        wanted = swiglu(*leaves)
        torch.cuda.synchronize()
    assert sum(e.device_type == torch.profiler.DeviceType.CUDA for e in profile.events()) == 1
    with torch.autocast("cuda", torch.bfloat16):
        assert torch.equal(swiglu(*(leaf.float() for leaf in leaves)), wanted)


@gpu
def test_the_example_on_the_operators_page():
    page, names = (ROOT / "docs/operators.md").read_text(encoding="utf-8"), {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    assert names["loss"].item() == pytest.approx(math.log(50257), abs=0.01)
    assert all(names[name].grad.norm() > 0 for name in ("x", "gain", "gate", "up", "head"))
