import itertools
from functools import partial

import pytest
import torch

from cutecamp_kernels import _linear, linear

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
        ((half(4, 12), half(8, 12)), "multiples of 8"),
        ((half(4, 8), half(9, 8)), "multiples of 8"),
        ((half(4, 16)[:, 1:9], half(8, 8)), "x must start at an address aligned to 16"),
        ((half(4, 8), half(8, 12)[:, :8]), "weight must have one stride of 1"),
        ((half(4, 16)[:, ::2], half(8, 8)), "x must have one stride of 1"),
        ((half(4, 8), half(8, 8)), "CUDA device"),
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


@gpu
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_every_layout_and_ragged_shapes_with_one_compilation_each(dtype):
    torch.manual_seed(0)
    before = _linear._compiled.cache_info().misses
    shapes = [(1, 8, 8), (7, 8, 4096), (129, 264, 72), (300, 520, 1000), (3000, 5000, 2056)]
    for (m, n, k), x_major, w_major in itertools.product(shapes, (True, False), (True, False)):
        x, weight = matrix(m, k, dtype, x_major), matrix(n, k, dtype, w_major)
        assert_right(linear(x, weight), x, weight)
    assert _linear._compiled.cache_info().misses - before <= 4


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


@gpu
def test_a_gradient_is_an_error_not_a_silence():
    x, weight = random(8, 8), torch.nn.Parameter(random(8, 8))
    out = linear(x, weight)
    assert_right(out, x, weight)
    with pytest.raises(RuntimeError, match="no backward pass"):
        out.sum().backward()
    with pytest.raises(RuntimeError, match="no backward pass"):
        linear(x, weight.detach(), torch.nn.Parameter(random(8))).sum().backward()
