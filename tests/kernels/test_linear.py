import itertools
import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from random import Random

import pytest
import torch

from cutecamp_kernels import linear
from cutecamp_kernels.tuned import entry
from cutecamp_kernels.tuned.choice import choose
from cutecamp_kernels.tuned.cluster_sum import SPLITS
from cutecamp_kernels.tuned.menu import MENU

pytestmark = pytest.mark.slow

gpu = pytest.mark.gpu


def half(*shape, **options):
    return torch.zeros(*shape, dtype=torch.float16, **options)


@pytest.mark.parametrize(
    ("arguments", "rule"),
    [
        ((half(4, 8), half(8, 8), half(4)), r"bias must have shape \(N,\)"),
        ((half(4, 8), half(8, 8), torch.zeros(8)), "bias must be torch.float16"),
        ((half(4, 8), half(8, 8), 1.0), "bias must be a dense torch.Tensor"),
        ((half(4, 8), half(8, 8), None, "gelu"), "activation must be 'relu', 'gelu_tanh'"),
        (([1.0], half(8, 8)), "x must be a dense torch.Tensor"),
        ((torch.zeros(4, 8), torch.zeros(8, 8)), "float16"),
        ((half(4, 8), half(8, 8).bfloat16()), "both"),
        ((half(4, 16), half(8, 8)), r"\(\.\.\., K\)"),
        ((half(4, 8), half(8, 8)), "CUDA device"),
        ((half(4, 8), half(8, 8, device="meta", requires_grad=True)), "weight on meta"),
    ],
)
def test_a_refusal_names_the_rule(arguments, rule):
    with pytest.raises(ValueError, match=rule):
        linear(*arguments)


def random(*shape, dtype=torch.float16):
    return torch.randn(*shape, dtype=dtype, device="cuda")


def assert_right(got, x, weight):
    exact = x.double() @ weight.double().T
    assert (got.shape, got.dtype) == (exact.shape, x.dtype)
    slack = 2**-12 * weight.shape[1] ** 0.5
    torch.testing.assert_close(got.double(), exact, rtol=torch.finfo(x.dtype).eps, atol=slack)


def matrix(rows, k, dtype, k_major):
    if k_major:
        return random(rows, k + 8, dtype=dtype)[:, 8:]
    return random(k, rows + -rows % 8, dtype=dtype).T[:rows]


def random_size(rng, largest):
    return round(largest ** rng.random())


@gpu
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("x_major", [True, False])
@pytest.mark.parametrize("w_major", [True, False])
def test_random_shapes_with_one_compilation_for_each_kernel(dtype, x_major, w_major):
    """25 shapes in each of eight cases."""
    rng = Random(f"{dtype} {x_major} {w_major}")
    torch.manual_seed(0)
    before = entry._compiled.cache_info().misses
    for number in range(25):
        m, n, k = (random_size(rng, largest) for largest in (8192, 1024, 2048))
        if number % 3 == 1:
            m, n = rng.randrange(1000, 5000), rng.randrange(100, 600)
        x = matrix(m if number else 1, 8 * k, dtype, x_major)
        weight = matrix(8 * n, 8 * k, dtype, w_major)
        assert_right(linear(x, weight), x, weight)
    assert entry._compiled.cache_info().misses - before <= len(MENU)


@gpu
def test_more_than_2_to_the_31_elements():
    x, weight = random(2**22 + 77, 520), random(520, 520)
    out = linear(x, weight)
    assert min(x.numel(), out.numel()) > 2**31
    for rows in (slice(0, 300), slice(2**31 // 520 - 300, 2**31 // 520 + 300), slice(-300, None)):
        assert_right(out[rows], x[rows], weight)


@gpu
@pytest.mark.parametrize("shape", [(3584, 3840, 8192), (256, 1024, 32768)])
def test_two_streams_do_not_share_a_workspace(shape):
    m, n, k = shape
    assert choose(*shape, 132)[0].design in ("stream-k", "split-k")
    problems = [(random(m, k), random(n, k)) for _ in range(2)]
    alone = [linear(*problem) for problem in problems]
    torch.cuda.synchronize()
    streams, outs = [torch.cuda.Stream() for _ in problems], [[], []]
    for _, side in itertools.product(range(50), range(2)):
        with torch.cuda.stream(streams[side]):
            outs[side].append(linear(*problems[side]))
    torch.cuda.synchronize()
    for problem, first, later in zip(problems, alone, outs, strict=True):
        assert_right(first, *problem)
        assert all(torch.equal(first, out) for out in later)


@gpu
def test_a_new_thread_can_call_it():
    x, weight = random(300, 64), random(264, 64)
    linear(x, weight)
    with ThreadPoolExecutor(1) as thread:
        assert_right(thread.submit(linear, x, weight).result(), x, weight)


@gpu
def test_a_launch_that_starts_early_waits_for_its_input():
    x, weight = random(64, 4096), torch.eye(4096, dtype=torch.half, device="cuda").roll(1, 0)
    linear(x, weight)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = x
        for _ in range(40):
            out = linear(out, weight)
    for _ in range(3):
        x.normal_()
        graph.replay()
        assert torch.equal(out, x.roll(40, 1))


ACTIVATIONS = {
    None: torch.clone,
    "relu": torch.relu,
    "gelu_tanh": partial(torch.nn.functional.gelu, approximate="tanh"),
    "silu": torch.nn.functional.silu,
}


@gpu
@pytest.mark.parametrize(
    ("dtype", "k_major", "has_bias", "activation"),
    [
        (torch.float16, True, True, None),
        (torch.float16, True, True, "gelu_tanh"),
        (torch.bfloat16, False, True, "silu"),
        (torch.bfloat16, True, False, "relu"),
    ],
)
def test_bias_and_activation(dtype, k_major, has_bias, activation):
    torch.manual_seed(0)
    for m, n, k in [(1, 8, 8), (129, 264, 72), (3000, 5000, 520), (5, 16, 0), (0, 8, 8)]:
        x, weight = matrix(m, k, dtype, k_major), matrix(n, k, dtype, k_major)
        bias = random(2 * n, dtype=dtype)[::2] if has_bias else None
        exact = ACTIVATIONS[activation](x.double() @ weight.double().T + (bias if has_bias else 0))
        got = linear(x, weight, bias, activation)
        assert got.dtype == dtype
        slack = 2**-12 * max(k, 1) ** 0.5
        torch.testing.assert_close(got.double(), exact, rtol=torch.finfo(dtype).eps, atol=slack)


@gpu
@pytest.mark.parametrize(
    ("kernel", "modes"),
    [(k, modes) for k in MENU for modes in ((1, 1), (1, 0), (0, 1), (0, 0)) if k.suits(modes)],
    ids=str,
)
def test_every_kernel_fuses_on_ragged_shapes(kernel, modes):
    torch.manual_seed(0)
    for m, n, k in [(1, 8, 328), (301, 520, 1000), (1700, 3000, 2056)]:
        x, weight = matrix(m, k, torch.float16, modes[0]), matrix(n, k, torch.float16, modes[1])
        bias, padded = random(n), random(m + 512, n)
        out, before = padded[256:-256], padded.clone()
        layouts = entry.layout("x", x), entry.layout("weight", weight)
        entry.run(kernel, 3, x, weight, layouts, bias, "relu", out)
        exact = torch.relu(x.double() @ weight.double().T + bias)
        torch.testing.assert_close(out.double(), exact, rtol=2**-10, atol=2**-12 * k**0.5)
        before[256:-256] = out
        assert torch.equal(padded, before)


@gpu
@pytest.mark.parametrize("kernel", [k for k in MENU if k.design == "cluster-sum"], ids=str)
def test_a_cluster_of_each_size_sums_to_the_same_bits_every_time(kernel):
    x, weight = random(77, 1096), random(200, 1096)
    layouts = entry.layout("x", x), entry.layout("weight", weight)
    for splits in SPLITS:
        outs = [random(77, 200) for _ in range(20)]
        for out in outs:
            entry.run(kernel, splits, x, weight, layouts, None, None, out)
        assert_right(outs[0], x, weight)
        assert all(torch.equal(out, outs[0]) for out in outs)


@gpu
@pytest.mark.parametrize(
    "kernel", [k for k in MENU if k.design in ("deferred", "stream-k")], ids=str
)
def test_a_deferred_store_is_whole_when_the_next_tile_has_one_k_block(kernel):
    x, weight, out = random(3001, 8), random(4104, 8), random(3001, 4104)
    layouts = entry.layout("x", x), entry.layout("weight", weight)
    entry.run(kernel, 1, x, weight, layouts, None, None, out)
    assert_right(out, x, weight)


@gpu
def test_weights_that_the_launch_before_is_writing_are_not_read_early():
    x, weight = random(16, 2048), random(2048, 2048)
    identity = torch.eye(2048, dtype=x.dtype, device="cuda")
    for _ in range(10):
        weight = weight.roll(1, 0)
        assert_right(linear(x, linear(weight, identity)), x, weight)


@gpu
def test_any_leading_dimensions():
    weight = random(24, 16)
    views = [random(3, 9, 16)[:, 2:7], random(4, 5, 16).transpose(0, 1), random(16).expand(5, 16)]
    for x in [random(16), random(2, 3, 5, 16), random(0, 16), *views]:
        assert_right(linear(x, weight), x, weight)
    assert_right(linear(random(3, 0), random(8, 0)), random(3, 0), random(8, 0))


@gpu
def test_it_runs_on_the_current_stream():
    x, weight = random(300, 64), random(264, 64)
    linear(x, weight)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = linear(x, weight)
    x.normal_()
    graph.replay()
    assert_right(out, x, weight)


def leaves(*shapes):
    return [(random(*shape) / 4).requires_grad_() for shape in shapes]


def gradients(function, tensors, upstream):
    return torch.autograd.grad(function(*tensors), tensors, upstream)


def assert_gradients_right(function, activation, tensors):
    upstream = random(*tensors[0].shape[:-1], len(tensors[1]))
    doubles = [tensor.detach().double().requires_grad_() for tensor in tensors]
    exact = gradients(
        lambda *t: ACTIVATIONS[activation](torch.nn.functional.linear(*t)),
        doubles,
        upstream.double(),
    )
    for got, wanted in zip(gradients(function, tensors, upstream), exact, strict=True):
        assert (got - wanted).norm() < 2e-3 * wanted.norm()


@gpu
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_gradients(activation):
    torch.manual_seed(0)
    for leading in [(1,), (3, 37)]:
        tensors = leaves((*leading, 72), (40, 72), (40,))
        assert_gradients_right(partial(linear, activation=activation), activation, tensors)


@gpu
def test_the_gradient_of_a_sum_which_arrives_with_strides_of_zero():
    x, weight = leaves((5, 16), (8, 16))
    linear(x, weight).sum().backward()
    torch.testing.assert_close(weight.grad, x.detach().sum(0).expand(8, 16))


@gpu
def test_opcheck():
    arguments = (*leaves((37, 72), (40, 72), (40,)), "gelu_tanh")
    assert set(torch.library.opcheck(torch.ops.cutecamp.linear, arguments).values()) == {"SUCCESS"}


@gpu
@pytest.mark.parametrize("mode", [None, "reduce-overhead"])
def test_it_compiles_whole(mode):
    torch.manual_seed(0)
    compiled = torch.compile(lambda *t: linear(*t, "silu"), fullgraph=True, mode=mode)
    for rows in (37, 37, 37, 50):
        assert_gradients_right(compiled, "silu", leaves((2, rows, 72), (40, 72), (40,)))


def test_forward_and_backward_trace_without_a_gpu():
    x, weight, bias = (
        half(*shape, device="meta", requires_grad=True) for shape in ((3, 7, 16), (24, 16), (24,))
    )
    compiled = torch.compile(linear, fullgraph=True, backend="aot_eager")
    out = compiled(x, weight, bias, "relu")
    out.sum().backward()
    assert out.shape == (3, 7, 24)
    assert [t.grad.shape for t in (x, weight, bias)] == [x.shape, weight.shape, bias.shape]


@gpu
def test_the_call_on_the_kernels_page():
    page = (Path(__file__).parents[2] / "docs/kernels.md").read_text(encoding="utf-8")
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    assert_right(names["d"], names["a"], names["b"])
