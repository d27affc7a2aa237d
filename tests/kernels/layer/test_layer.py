"""The operators by which `llama.py` saves passes over memory between a layer's parts."""

import pytest
import torch
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode

from cutecamp_kernels._sum_of_products import sum_of_products
from cutecamp_kernels.layer import residual
from cutecamp_kernels.layer.feed_forward import feed_forward
from cutecamp_kernels.layer.projections import projections
from cutecamp_kernels.tuned import entry
from cutecamp_kernels.tuned.menu import MENU

pytestmark = pytest.mark.slow

gpu = pytest.mark.gpu


def three(x, q, k, v, bias, project=projections):
    return torch.cat(project(x, (q, None), (k, bias), (v, None)), -1)


def exact_three(*operands):
    return three(*operands, lambda x, *layers: [functional.linear(x, *layer) for layer in layers])


def exact_feed_forward(x, gate, up, down):
    return (functional.silu(x @ gate.T) * (x @ up.T)) @ down.T


def projected(x, gain, weight):
    x, normalized = residual.branch(x, gain, 1e-5)
    return residual.join(normalized, weight, x)


def fed(x, gain, *weights):
    x, normalized = residual.branch(x, gain, 1e-5)
    return feed_forward(normalized, *weights, x)


def exact_residual(function):
    return lambda x, gain, *rest: (
        x + function(functional.rms_norm(x, gain.shape, gain, 1e-5), *rest)
    )


OPERATORS = {
    "join": (projected, exact_residual(functional.linear), lambda n, k: [(k,), (k, k)]),
    "block": (fed, exact_residual(exact_feed_forward), lambda n, k: [(k,), (n, k), (n, k), (k, n)]),
    "feed_forward": (feed_forward, exact_feed_forward, lambda n, k: [(n, k), (n, k), (k, n)]),
    "projections": (three, exact_three, lambda n, k: [(n, k), (72, k), (n + 8, k), (72,)]),
}


def random(*shape, dtype=torch.bfloat16, device="cuda"):
    return torch.randn(shape, dtype=dtype, device=device)


def leaves(name, m, n, k, **options):
    torch.manual_seed(0)
    weights = [random(*shape, **options) for shape in OPERATORS[name][2](n, k)]
    weights = [w / w.shape[1] ** 0.5 if w.ndim == 2 else w for w in weights]
    return [t.requires_grad_() for t in (random(1, m, k, **options), *weights)]


def launches(function):
    function()
    with torch.profiler.profile(acc_events=True) as profile:
        function()
        torch.cuda.synchronize()
    return [e.name for e in profile.events() if e.device_type == torch.profiler.DeviceType.CUDA]


@pytest.mark.parametrize("name", OPERATORS)
def test_a_training_step_traces_and_counts_as_pytorchs(name):
    (ours, exact, _), inputs = OPERATORS[name], leaves(name, 21, 24, 16, device="meta")
    compiled = torch.compile(ours, fullgraph=True, dynamic=True, backend="aot_eager")
    compiled(*inputs).sum().backward()
    assert all(leaf.grad.shape == leaf.shape for leaf in inputs)
    counts = []
    for function in (ours, exact):
        with FlopCounterMode(display=False) as counter:
            function(*inputs).sum().backward()
        counts.append(counter.get_total_flops())
    assert counts[0] == counts[1] > 0


@pytest.mark.parametrize(
    ("operator", "shapes", "rule"),
    [
        ("feed_forward", [(4, 8), (16, 8), (16, 8), (8, 24), None], r"weight \(N, K\)"),
        ("feed_forward_backward", [(5, 8), (8, 16), (4, 16), (4, 16)], "same number of rows"),
        ("feed_forward_backward", [(4, 8), (8, 16), (4, 16), (4, 24)], "of one shape"),
        ("join", [(4, 8), (16, 8), (1, 16)], "the result's shape"),
        ("sum_of_products", [(4, 8), (8, 8), (5, 8), (8, 8), None, None], "same M and N"),
        ("sum_of_products", [(4, 8), (8, 8), (4, 8), (8, 8), (4, 8), None], "must be a dense"),
    ],
)
def test_a_refusal_names_the_rule(operator, shapes, rule):
    operands = [shape and random(*shape, device="meta") for shape in shapes]
    with pytest.raises(ValueError, match=rule):
        getattr(torch.ops.cutecamp, operator)(*operands)


@gpu
@pytest.mark.parametrize("name", OPERATORS)
@pytest.mark.parametrize(
    ("dtype", "shapes"),
    [
        (torch.float16, [(1, 8, 8), (65, 136, 72), (129, 264, 200)]),
        (torch.bfloat16, [(3001, 5000, 520), (300, 61, 50), (0, 8, 8)]),
    ],
)
def test_results_and_gradients(name, dtype, shapes):
    ours, exact, _ = OPERATORS[name]
    for shape in shapes:
        inputs = leaves(name, *shape, dtype=dtype)
        doubles = [leaf.detach().double().requires_grad_() for leaf in inputs]
        got, wanted = ours(*inputs), exact(*doubles)
        with torch.no_grad():
            assert torch.equal(ours(*inputs), got)
        upstream = torch.randn_like(got)
        gradients = torch.autograd.grad(got, inputs, upstream)
        theirs = torch.autograd.grad(wanted, doubles, upstream.double())
        for found, right in zip((got, *gradients), (wanted, *theirs), strict=True):
            assert (found - right).norm() <= 2 * torch.finfo(dtype).eps * right.norm()


@gpu
@pytest.mark.parametrize("name", OPERATORS)
def test_frozen_weights_leave_the_inputs_gradient_as_it_was(name):
    ours, (x, *weights) = OPERATORS[name][0], leaves(name, 129, 264, 200)
    frozen = [weight.detach() for weight in weights]
    whole, alone = (torch.autograd.grad(ours(x, *w).square().sum(), x) for w in (weights, frozen))
    assert torch.equal(*whole, *alone)


@gpu
@pytest.mark.parametrize("k", [8, 1032])
def test_the_gated_gradient_is_one_launch_and_right_in_every_element(k):
    torch.manual_seed(0)
    dy, down, (gates, ups) = random(3001, k), random(k, 5000) / k**0.5, random(2, 3001, 5000)
    gates[0], gates[1] = 2.0**10, -(2.0**100)
    backward, operands = torch.ops.cutecamp.feed_forward_backward, (dy, down, gates, ups)
    doubles = [x.double().requires_grad_() for x in (gates, ups)]
    hidden = functional.silu(doubles[0]) * doubles[1]
    wanted = torch.autograd.grad(hidden, doubles, dy.double() @ down.double())
    got = backward(*operands)
    torch.testing.assert_close([x.double() for x in got], list(wanted), rtol=2**-7, atol=2**-9)
    assert all(all(map(torch.equal, backward(*operands), got)) for _ in range(20))
    assert len(launches(lambda: backward(*operands))) == 1


@gpu
@pytest.mark.parametrize("kernel", {k.design: k for k in MENU}.values(), ids=str)
def test_each_design_sums_a_chain_of_ragged_products(kernel):
    torch.manual_seed(0)
    terms = [(random(1301, k), random(3592, k)) for k in (200, 8, 1096)]
    first, *more = ((x, w, (entry.layout("x", x), entry.layout("w", w))) for x, w in terms)
    entry.run(kernel, 3, *first, None, None, out := random(1301, 3592), more)
    exact = sum(x.double() @ w.double().T for x, w in terms)
    torch.testing.assert_close(out.double(), exact, rtol=2**-7, atol=2**-7)


@gpu
def test_a_sum_is_one_product_only_if_its_terms_lie_alike():
    first, x, weight = (random(300, 64), random(264, 64)), random(300, 136), random(264, 136)
    exact = first[0].double() @ first[1].double().T + x.double() @ weight.double().T
    for second, products in (((x, weight), 1), ((x, weight.T.contiguous().T), 2)):
        assert (sum_of_products(first, second) - exact).norm() < 2**-7 * exact.norm()
        names = launches(lambda second=second: sum_of_products(first, second))
        assert sum("gemm_kernel" in name for name in names) == products


def test_a_residual_is_fused_only_where_the_trees_tile_suits():
    assert all(residual._fusing_pays(8192, 4096, k, 132) for k in (4096, 14336))
    assert not residual._fusing_pays(16, 4096, 4096, 132)


@gpu
def test_a_large_join_is_one_launch():
    x, weight, added = random(4001, 136), random(4104, 136), random(4001, 4104)
    exact = x.double() @ weight.double().T + added
    got = residual.join(x, weight, added).double()
    torch.testing.assert_close(got, exact, rtol=2**-7, atol=2**-9)
    assert len(launches(lambda: residual.join(x, weight, added))) == 1


@gpu
@pytest.mark.parametrize("n", [100, 4096, 40000])
def test_the_norms_backward_pass_adds_another_gradient(n):
    (dy, x, added), weight = random(3, 601, n), random(n)
    backward = torch.ops.cutecamp.rms_norm_backward
    (dx, dweight), both = backward(dy, x, weight, 1e-5), backward(dy, x, weight, 1e-5, added)
    assert ((both[0].float() - dx - added).abs() <= 2**-7 * (dx.abs() + added.abs())).all()
    torch.testing.assert_close(both[1], dweight)


@gpu
def test_they_pass_opcheck():
    x, gate, up, down = leaves("feed_forward", 300, 264, 64)
    x = x[0].detach().requires_grad_()
    torch.library.opcheck(torch.ops.cutecamp.feed_forward, (x, gate, up, down, x))
    torch.library.opcheck(torch.ops.cutecamp.join, (x, gate, random(300, 264)))
    torch.library.opcheck(torch.ops.cutecamp.projections, (x, gate, None, up, None, up, None))
