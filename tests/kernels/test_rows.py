"""`rms_norm`, `cross_entropy` and `rotary`, against PyTorch in FP64."""

import math
from functools import partial
from random import Random

import pytest
import torch
from torch.nn import functional

from cutecamp_kernels import cross_entropy, rms_norm
from cutecamp_kernels.layer.rotary import rotary

pytestmark = pytest.mark.slow

gpu = pytest.mark.gpu
LENGTHS = [1, 8, 100, 128, 1000, 4096, 5120, 16384, 40000, 50257]


def half(*shape, **options):
    return torch.zeros(*shape, dtype=torch.float16, **options)


def classes(*shape, **options):
    return torch.zeros(*shape, dtype=torch.int64, **options)


@pytest.mark.parametrize(
    ("function", "arguments", "rule"),
    [
        (rms_norm, ([1.0], half(8), 1e-6), "x must be a dense"),
        (rms_norm, (half(2, 8).double(), half(8), 1e-6), "x must be float16 or bfloat16"),
        (rms_norm, (half(()), half(1), 1e-6), r"x must be \(\.\.\., N\)"),
        (rms_norm, (half(2, 8), half(2, 8), 1e-6), r"shape \(N,\) = \(8,\)"),
        (rms_norm, (half(2, 8), half(8), half(1)), "eps must be a Python number"),
        (rms_norm, (half(2, 8), half(8, device="meta"), 1e-6), "weight on meta"),
        (rms_norm, (half(2, 8), half(8), 1e-6), "CUDA device"),
        (cross_entropy, (half(2, 3, 8), classes(2, 3)), r"\(rows, classes\)"),
        (cross_entropy, (half(2, 8), classes(3)), r"target \(rows,\)"),
        (cross_entropy, (half(2, 8), half(2)), "target must be int64"),
        (cross_entropy, (half(2, 0), classes(2)), "at least one class"),
        (cross_entropy, (half(2, 8), classes(2), 0.5), "ignore_index must be an integer"),
        (cross_entropy, (half(2, 8), classes(2)), "CUDA device"),
        (rotary, (half(2, 3, 4, 7), half(1, 3, 7), half(1, 3, 7)), "even size"),
        (rotary, (half(2, 3, 4, 8), half(1, 4, 8), half(1, 4, 8)), r"= \(2, 3, 8\)"),
        (rotary, (half(2, 3, 4, 8), half(1, 3, 8), half(1, 3, 8).double()), "must each be"),
        (rotary, (half(2, 3, 4, 8), half(1, 3, 8), half(1, 3, 8)), "CUDA device"),
    ],
)
def test_a_refusal_names_the_rule(function, arguments, rule):
    with pytest.raises(ValueError, match=rule):
        function(*arguments)


def loss_of(x, weight, target):
    return cross_entropy(rms_norm(x, weight, 1e-6).flatten(0, 1), target)


def test_both_passes_trace_for_any_shape_without_a_gpu():
    compiled = torch.compile(loss_of, fullgraph=True, dynamic=True, backend="aot_eager")
    x, weight = (half(*shape, device="meta", requires_grad=True) for shape in ((3, 7, 16), (16,)))
    loss = compiled(x, weight, classes(21, device="meta"))
    loss.backward()
    assert (loss.shape, loss.dtype) == ((), torch.float32)
    assert (x.grad.shape, weight.grad.shape) == (x.shape, weight.shape)


def test_rotary_traces_and_has_a_gradient_only_for_x():
    x, table = half(2, 3, 4, 16, device="meta", requires_grad=True), half(1, 3, 16, device="meta")
    compiled = torch.compile(rotary, fullgraph=True, dynamic=True, backend="aot_eager")
    compiled(x, table, table).sum().backward()
    assert x.grad.shape == x.shape
    with pytest.raises(NotImplementedError, match="cos or sin"):
        rotary(x, table, table.clone().requires_grad_())


def test_a_forward_mode_derivative_is_refused():
    for function in (rms_norm, partial(cross_entropy, target=classes(2))):
        with pytest.raises(NotImplementedError, match="forward mode"):
            torch.func.jvp(function, (half(2, 8),), (half(2, 8),))


def random(*shape, dtype=torch.bfloat16):
    return torch.randn(*shape, dtype=dtype, device="cuda")


def views(m, n, dtype):
    """Contiguous, with padded rows, misaligned and transposed. NaN lies round the values."""
    for offset in (0, 8, 1):
        padded = torch.full((m + 2, n + 2 * offset), math.nan, dtype=dtype, device="cuda")
        yield padded[1:-1, offset : n + offset].normal_()
    yield random(n, m, dtype=dtype).T


def assert_rounded(got, exact, slack=1e-5):
    atol = slack * exact.abs().max().item() + 2**-24
    torch.testing.assert_close(got.double(), exact, rtol=torch.finfo(got.dtype).eps, atol=atol)


def assert_norm_right(x, weight):
    leaves, upstream = (x.requires_grad_(), weight.requires_grad_()), torch.randn_like(x)
    doubles = [leaf.detach().double().requires_grad_() for leaf in leaves]
    got, exact = (
        rms_norm(*leaves, 0.1),
        functional.rms_norm(doubles[0], weight.shape, doubles[1], 0.1),
    )
    assert got.dtype == x.dtype
    assert_rounded(got, exact)
    ours = torch.autograd.grad(got, leaves, upstream)
    for pair in zip(ours, torch.autograd.grad(exact, doubles, upstream.double()), strict=True):
        assert_rounded(*pair)


@gpu
@pytest.mark.parametrize("n", LENGTHS)
def test_rms_norm(n):
    rng, dtype = Random(n), torch.float16 if n % 3 == 2 else torch.bfloat16
    torch.manual_seed(0)
    for m in (1, rng.randrange(2, 40), rng.randrange(600, 700), 2**22 // n + 1):
        for x in views(m, n, dtype):
            assert_norm_right(x, random(n, dtype=dtype))


@gpu
@pytest.mark.parametrize(("heads", "size"), [(1, 2), (3, 24), (5, 80), (40, 128)])
def test_rotary(heads, size):
    torch.manual_seed(0)
    for x, (cos, sin) in (
        (random(3, 7, heads, size), random(2, 1, 7, size)),
        (random(3, heads, 7, size).transpose(1, 2), random(2, 3, 7, size, dtype=torch.float32)),
    ):
        double, upstream = x.double().requires_grad_(), torch.randn_like(x)
        first, second = double.chunk(2, -1)
        exact = double * cos[:, :, None] + torch.cat((-second, first), -1) * sin[:, :, None]
        got = rotary(x.requires_grad_(), cos, sin)
        assert_rounded(got, exact)
        ours = torch.autograd.grad(got, x, upstream)
        assert_rounded(*ours, *torch.autograd.grad(exact, double, upstream.double()))
    torch.library.opcheck(torch.ops.cutecamp.rotary, (x, cos, sin, False))


def assert_loss_right(logits, target, ignore_index=-100):
    double = logits.detach().double().requires_grad_()
    got = cross_entropy(logits.requires_grad_(), target, ignore_index)
    exact = functional.cross_entropy(double, target, ignore_index=ignore_index)
    torch.testing.assert_close(got, exact.float(), rtol=1e-5, atol=1e-6)
    ours, theirs = torch.autograd.grad(3 * got, logits), torch.autograd.grad(3 * exact, double)
    assert_rounded(*ours, *theirs, slack=1e-6)


@gpu
@pytest.mark.parametrize("n", [*LENGTHS, 128256])
def test_cross_entropy(n):
    rng, dtype = Random(n), torch.float16 if n % 3 == 2 else torch.bfloat16
    torch.manual_seed(0)
    for m in (1, rng.randrange(2, 40), rng.randrange(300, 400)):
        for logits in views(m, n, dtype):
            target = torch.randint(n, (2 * m,), device="cuda")[::2]
            target[0], target[1::3] = n - 1, -100
            assert_loss_right(logits.mul_(3), target)


@gpu
def test_cross_entropy_at_the_extremes():
    logits, target = random(6, 4096), torch.arange(6, device="cuda") + 4000
    logits[0, :3000], logits[1], logits[2] = -math.inf, 2.0**100, -(2.0**100)
    logits[3] *= 1000
    logits[5] = math.nan
    got = cross_entropy(logits.requires_grad_(), target, 4005)
    exact = -logits[:5].double().log_softmax(1)[:, 4000:].diagonal().mean()
    torch.testing.assert_close(got, exact.float())
    (gradient,) = torch.autograd.grad(got, logits)
    assert gradient.isfinite().all() and not gradient[5].any()
    assert cross_entropy(logits, target).isnan()
    for value in (-100, -1, 4096, 2**32 + 1):  # All ignored, or no class.
        assert cross_entropy(logits[:5], torch.full((5,), value, device="cuda")).isnan()
    assert cross_entropy(logits[:0], target[:0]).isnan()


@gpu
def test_leading_dimensions_empty_tensors_and_defaults():
    for x in (random(4096), random(3, 5, 4096).transpose(0, 1), torch._neg_view(random(2, 4096))):
        exact = functional.rms_norm(x.double(), (4096,), eps=torch.finfo(torch.float32).eps)
        assert_rounded(rms_norm(x), exact)
    weight = random(4096).requires_grad_()
    rms_norm(random(0, 4096), weight, 1e-6).sum().backward()
    assert not weight.grad.any()


@gpu
def test_fp32_under_autocast():
    with torch.autocast("cuda", torch.bfloat16):
        assert_norm_right(random(9, 4096), random(4096, dtype=torch.float32))
        assert_norm_right(random(9, 4096, dtype=torch.float32), random(4096, dtype=torch.float32))
        assert_loss_right(random(9, 4096, dtype=torch.float32), torch.arange(9, device="cuda"))


@gpu
def test_more_than_2_to_the_31_elements():
    x, target = random(2**19 + 7, 4096), torch.full((2**19 + 7,), -100, device="cuda")
    target[-3:] = 5
    tail = x[-3:].clone().requires_grad_()
    weight = random(4096)
    loss = cross_entropy(rms_norm(x.requires_grad_(), weight), target)
    wanted = cross_entropy(rms_norm(tail, weight), target[-3:])
    torch.testing.assert_close(loss, wanted)
    assert torch.equal(torch.autograd.grad(loss, x)[0][-3:], torch.autograd.grad(wanted, tail)[0])


@gpu
def test_opcheck():
    x, weight = random(9, 4096).requires_grad_(), random(4096).requires_grad_()
    torch.library.opcheck(torch.ops.cutecamp.rms_norm, (x, weight, 1e-6))
    torch.library.opcheck(torch.ops.cutecamp.cross_entropy, (x, torch.arange(9).cuda(), -100))


@gpu
def test_a_compiled_step_in_a_cuda_graph_gives_the_same_bits_each_time():
    compiled = torch.compile(loss_of, fullgraph=True, mode="reduce-overhead")
    leaves = random(3, 700, 4096).requires_grad_(), random(4096).requires_grad_()
    target = torch.randint(4096, (2100,), device="cuda")
    eager = torch.autograd.grad(loss_of(*leaves, target), leaves)
    runs = [
        [x.clone() for x in torch.autograd.grad(compiled(*leaves, target), leaves)]
        for _ in range(4)
    ]
    torch.testing.assert_close(runs[0], list(eager))
    assert all(all(map(torch.equal, runs[0], run)) for run in runs)


@gpu
def test_a_second_derivative_is_refused():
    x = random(9, 4096).requires_grad_()
    for y in (rms_norm(x).sum(), cross_entropy(x, torch.arange(9).cuda())):
        with pytest.raises(NotImplementedError, match="create_graph"):
            torch.autograd.grad(y, x, create_graph=True)
