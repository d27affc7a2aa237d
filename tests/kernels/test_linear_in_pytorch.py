"""`linear` under PyTorch's transforms and on awkward operands.

Each test runs on the GPU, and on the CPU with a stand-in that reads memory as a kernel does.
"""

from functools import partial
from random import Random

import pytest
import torch
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils.flop_counter import FlopCounterMode

from cutecamp_kernels import _compiling, _linear, _operands, linear
from cutecamp_kernels.tuned import entry

pytestmark = pytest.mark.slow

gpu = pytest.mark.gpu


def exact(x, weight, bias=None, activation=None):
    z = functional.linear(x.double(), weight.double(), None if bias is None else bias.double())
    return getattr(functional, activation)(z) if activation else z


def stand_in(kernel, splits, a, b, layouts, bias, activation, out):
    def stored(x):
        return x.new_empty(0).set_(x.untyped_storage(), x.storage_offset(), x.shape, x.stride())

    assert out.shape[1] % 8 == 0 and out.is_contiguous()
    assert layouts == (entry.layout("a", a), entry.layout("b", b))
    with torch.no_grad(), torch._C._DisableTorchDispatch():
        out.copy_(exact(stored(a), stored(b), None if bias is None else stored(bias), activation))


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=gpu)])
def random(request, monkeypatch):
    if request.param == "cpu":
        monkeypatch.setattr(entry, "run", stand_in)
        monkeypatch.setattr(_linear, "choose", lambda *_: (None, 1))
        monkeypatch.setattr(_operands, "require_gpu", lambda *_, **__: 0)
        monkeypatch.setattr(_compiling, "multiprocessors", lambda _: 132)
        monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    torch.manual_seed(0)
    return partial(torch.randn, dtype=torch.float16, device=request.param)


def assert_near(got, wanted):
    assert got.shape == wanted.shape
    assert (got.double() - wanted).norm() <= 1.5e-3 * wanted.norm()


@pytest.mark.parametrize("activation", [None, "silu"])
@pytest.mark.parametrize("moving", [(0,), (1,), (2,), (0, 1, 2)])
def test_forward_mode(random, moving, activation):
    operands = [random(2, 5, 16), torch.nn.Parameter(random(24, 16)), random(24)]
    primals = tuple(operands[i].detach() for i in moving)
    tangents = tuple(map(torch.randn_like, primals))

    def through(function, *values):
        changed = dict(enumerate(operands)) | dict(zip(moving, values, strict=True))
        return function(*changed.values(), activation)

    wanted = torch.func.jvp(partial(through, exact), primals, tangents)
    got = torch.func.jvp(partial(through, linear), primals, tangents)
    with forward_ad.dual_level():
        duals = map(forward_ad.make_dual, primals, tangents)
        got += forward_ad.unpack_dual(through(linear, *duals))
    for ours, theirs in zip(got, wanted * 2, strict=True):
        assert_near(ours, theirs)


def test_the_operator_itself_keeps_tangents(random):
    x, dx, weight = random(5, 16), random(5, 16), random(24, 16)
    _, dy = torch.func.jvp(lambda x: torch.ops.cutecamp.linear(x, weight, None, None), (x,), (dx,))
    assert_near(dy, exact(dx, weight))


@pytest.mark.parametrize("negated", range(3))
def test_a_negated_view(random, negated):
    operands = [random(5, 16), random(24, 16), random(24)]
    operands[negated] = torch._neg_view(operands[negated])
    assert_near(linear(*operands), exact(*operands))


@pytest.mark.filterwarnings("ignore")
def test_vmap_subclasses_and_tracers(random):
    x, other, weight = random(3, 5, 16), random(3, 5, 16), random(24, 16)
    assert_near(torch.vmap(linear, (0, None))(x, weight), exact(x, weight))
    assert_near(linear(TwoTensor(x, other), weight).b, exact(other, weight))

    def layer(x):
        return linear(x, weight)

    traces = [make_fx(layer)(x)]
    if hasattr(torch.jit, "trace"):  # PyTorch 2.16 has none.
        traces.append(torch.jit.trace(layer, x))
    for traced in traces:
        assert_near(traced(other), exact(other, weight))
    with pytest.raises(NotImplementedError, match=r"under `torch\.func`"):
        torch.func.grad(lambda x: layer(x).sum())(x)


@pytest.mark.parametrize("learning", range(3))
def test_any_one_operand_may_need_a_gradient(random, learning):
    operands = [random(8, 16), random(24, 16), random(24)]
    leaf = operands[learning].requires_grad_()
    got, wanted = (torch.autograd.grad(f(*operands, "silu").sum(), leaf) for f in (linear, exact))
    assert_near(got[0], wanted[0].double())
    with torch.no_grad():
        assert not linear(*operands).requires_grad


def test_a_second_derivative(random):
    leaves = [(random(*shape) / 4).requires_grad_() for shape in ((8, 16), (24, 16))]

    def second(function, x, weight):
        (dx,) = torch.autograd.grad(function(x, weight).square().sum(), x, create_graph=True)
        return torch.autograd.grad(dx.square().sum(), weight)[0]

    assert_near(second(linear, *leaves), second(exact, *(t.double() for t in leaves)))


@pytest.mark.parametrize("staged", [2000, _linear._STAGED])
def test_any_sizes_and_strides_with_their_gradients(random, staged, monkeypatch):
    monkeypatch.setattr(_linear, "_STAGED", staged)
    rng = Random(0)

    def matrix(rows, k):
        views = random(rows, k), random(k, rows).T, random(rows, 2 * k + 1)[:, 1::2]
        return rng.choice(views).requires_grad_()

    for _ in range(20):
        m, n, k = (rng.choice([1, 7, 8, 40, 61]) for _ in range(3))
        leaves, upstream = (matrix(m, k), matrix(n, k), random(n).requires_grad_()), random(m, n)
        doubles = [leaf.detach().double().requires_grad_() for leaf in leaves]
        got, wanted = linear(*leaves), exact(*doubles)
        assert got.is_contiguous()
        assert_near(got, wanted)
        ours = torch.autograd.grad(got, leaves, upstream)
        for pair in zip(ours, torch.autograd.grad(wanted, doubles, upstream.double()), strict=True):
            assert_near(*pair)


def test_a_training_step_is_three_products(random):
    x, weight = (random(*shape).requires_grad_() for shape in ((8, 16), (24, 16)))
    with FlopCounterMode(display=False) as counter:
        linear(x, weight, None, "silu").sum().backward()
    assert counter.get_total_flops() == 3 * 2 * 8 * 16 * 24


@gpu
@pytest.mark.parametrize("compiled", [False, True])
def test_autocast(compiled):
    function = torch.compile(linear, fullgraph=True, backend="aot_eager") if compiled else linear
    x = torch.randn(5, 16, device="cuda").half()
    layer = torch.nn.Linear(16, 24, device="cuda")
    with torch.autocast("cuda", torch.bfloat16):
        got, wanted = function(x, layer.weight, layer.bias), layer(x)
    torch.testing.assert_close(got, wanted)
    gradients = (torch.autograd.grad(y.sum(), layer.weight) for y in (got, wanted))
    torch.testing.assert_close(*gradients, rtol=2**-7, atol=1e-5)


@gpu
def test_a_vocabulary_of_50257_trains_in_little_extra_memory():
    x, weight, upstream = (
        torch.randn(shape, dtype=torch.float16, device="cuda")
        for shape in ((2048, 768), (50257, 768), (2048, 50257))
    )
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    out = linear(x.requires_grad_(), weight.requires_grad_())
    assert torch.cuda.max_memory_allocated() - before - out.nbytes < 64 * 2**20
    out.backward(upstream)
    results = out.nbytes + x.grad.nbytes + weight.grad.nbytes
    assert torch.cuda.max_memory_allocated() - before - results < 64 * 2**20
    assert_near(out, exact(x, weight))
    assert_near(x.grad, exact(upstream, weight.T))
    assert_near(weight.grad, exact(upstream.T, x.T))
