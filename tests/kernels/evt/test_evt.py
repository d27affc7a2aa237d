"""Trees against PyTorch: in host mode and, on a GPU, in the Hopper and the `cp.async` GEMM."""

import math
import operator
from dataclasses import dataclass

import cutlass.cute as cute
import pytest
import torch
from cutlass import Float32
from evt_trees import RandomTree

from cutecamp_kernels import evt
from cutecamp_kernels.evt import AccFetch, Compute, Reduce, Tree, frontend
from cutecamp_kernels.launch import CompiledEntry, TensorType
from cutecamp_tools.compiled import CompiledKernel

pytestmark = pytest.mark.slow

gpu = pytest.mark.gpu
everywhere = pytest.mark.parametrize(
    "target", ["host", pytest.param("hopper", marks=gpu), pytest.param("ampere", marks=gpu)]
)
BIASED = Tree(Compute(operator.add), AccFetch(), evt.RowBroadcast("bias"))


def device(target):
    return "cpu" if target == "host" else "cuda"


def whole_numbers(*shape, target):
    return torch.randint(-3, 4, shape, device=device(target)).half()


@everywhere
@pytest.mark.parametrize("seed", range(6))
def test_a_random_tree_agrees_with_pytorch(target, seed):
    shapes = [(1, 8, 8), (70, 136, 24), (131, 296, 72)]
    if target != "host":
        shapes += [(2309, 2600, 136)]  # More tiles than SMs.
    before = frontend._compiled.cache_info().misses
    for shape in shapes:
        case = RandomTree(seed, shape, device(target))
        frontend.run(target, case.tree, case.a, case.b, case.out, case.arguments)
        case.verify()
    assert frontend._compiled.cache_info().misses - before == 1


@everywhere
def test_padding_reaches_no_reduction_and_a_nan_reaches_all(target):
    """Every real element is -8 + 5. In the padding the product is 0, which would win."""
    tree, outputs = BIASED, {}
    for kind, size in ((evt.RowReduction, 40), (evt.ColReduction, 3), (evt.ScalarReduction, 1)):
        for op in Reduce:
            name = f"{op.name}_{size}"
            tree = Tree(kind(name, op), tree)
            outputs[name] = torch.full((size,), op.identity, device=device(target))
    a, b, out, bias = (
        torch.full(shape, value, dtype=torch.float16, device=device(target))
        for shape, value in (((3, 8), 1), ((40, 8), -1), ((3, 40), 0), ((40,), 5))
    )
    frontend.run(target, tree, a, b, out, {"bias": bias, **outputs})
    for name, got in outputs.items():
        assert (got == -3 * (120 // len(got) if "SUM" in name else 1)).all(), name
    bias[9] = math.nan
    frontend.run(target, tree, a, b, out, {"bias": bias, **outputs})
    for name, got in outputs.items():
        assert got.isnan().tolist() == [len(got) < 40 or i == 9 for i in range(len(got))], name


@dataclass(frozen=True)
class KeepPositive(evt.Node):
    """ReLU's backward pass: its input wherever a saved matrix is positive."""

    name: str

    def deduce(self, signature, x):
        signature.reads(self.name, "MN")
        return x

    def visit(self, ctx, state, x):
        saved = ctx.fetch(ctx.arguments[self.name]).load()
        return cute.where(saved.to(Float32) > 0, x, cute.zeros_like(x))


@everywhere
def test_a_node_of_ones_own_in_place_with_an_unaligned_vector(target):
    torch.manual_seed(0)
    a, b, c = (whole_numbers(*s, target=target) for s in ((150, 16), (264, 16), (150, 264)))
    bias = whole_numbers(265, target=target)[1:]
    expected = (a.float() @ b.float().T + bias) * (c > 0)
    frontend.run(target, Tree(KeepPositive("C"), BIASED), a, b, c, {"C": c, "bias": bias})
    assert torch.equal(c.float(), expected)


def test_equal_subtrees_are_evaluated_once():
    def counted():
        return Tree(evt.ScalarReduction("total"), AccFetch())

    ones, out, total = torch.ones(8, 8).half(), torch.empty(8, 8), torch.zeros(())
    evt.gemm(Tree(Compute(operator.add), counted(), counted()), ones, ones, out, total=total)
    assert total == 8 * 64 and (out == 16).all()


def test_empty_problems():
    bias, out = torch.arange(8).half(), torch.empty(2, 8)
    evt.gemm(BIASED, torch.ones(2, 0).half(), torch.ones(8, 0).half(), out, bias=bias)
    assert torch.equal(out, bias.expand(2, 8).float())
    evt.gemm(BIASED, torch.ones(0, 8).half(), torch.ones(8, 8).half(), out[:0], bias=bias)


@gpu
@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2])
def test_fp8_is_read_and_written_and_saturates(dtype):
    torch.manual_seed(0)
    a, b = whole_numbers(133, 64, target="hopper"), whole_numbers(328, 64, target="hopper")
    scales = (50 * torch.randn(133, 328, device="cuda")).to(dtype)
    out = torch.empty_like(scales)
    tree = Tree(Compute(operator.mul, Float32), AccFetch(), evt.AuxLoad("scales"))
    evt.gemm(tree, a, b, out, scales=scales)
    limit = torch.finfo(dtype).max
    exact = (a.float() @ b.float().T * scales.float()).clamp(-limit, limit)
    assert torch.equal(out.float(), exact.to(dtype).float())


@gpu
def test_a_tree_is_one_launch():
    case = RandomTree(0, (300, 520, 64), "cuda")
    evt.gemm(case.tree, case.a, case.b, case.out, **case.arguments)
    with torch.profiler.profile(acc_events=True) as profile:
        evt.gemm(case.tree, case.a, case.b, case.out, **case.arguments)
        torch.cuda.synchronize()
    on_gpu = [e.name for e in profile.events() if e.device_type == torch.profiler.DeviceType.CUDA]
    assert len(on_gpu) == 1 and "gemm_kernel" in on_gpu[0], on_gpu


@pytest.mark.parametrize(("target", "arch"), [("hopper", "sm_90a"), ("ampere", "sm_80")])
def test_a_tree_compiles_into_the_gemm_without_spills(target, arch, tmp_path):
    tree = Tree(Compute(evt.gelu_tanh), Tree(KeepPositive("C"), BIASED))
    matrix = TensorType(torch.float16, 2, 1, 16)
    compiled = CompiledEntry(
        frontend.entry(target, tree, ("C", "bias")),
        [*[matrix] * 4, TensorType(torch.float16, 1, 0, 16)],
        f"--gpu-arch {arch} --keep-ptx --keep-cubin --dump-dir {tmp_path}",
    ).compiled
    kernel = CompiledKernel(compiled.__ptx__, compiled.__cubin__)
    assert len(compiled.kernel_info) == 1 and kernel.stack_bytes == 0
    assert "LDG.E.128" in kernel.sass


def test_host_mode_rounds_to_bf16_as_pytorch_does():
    bits = torch.randint(-(2**31), 2**31, (64, 128), generator=torch.Generator().manual_seed(0))
    bits[:8] = bits[:8] & ~0xFFFF | 0x8000  # Ties.
    x = bits.int().view(torch.float32)
    x[8, :6] = torch.tensor([math.inf, -math.inf, math.nan, 0.0, -0.0, 3.4028e38])
    x[x.abs() < 2.0**-126] *= 0  # Processors that round in hardware flush subnormals.
    expected, out = x.bfloat16(), torch.empty(64, 128, dtype=torch.bfloat16)
    evt.gemm(evt.AuxLoad("X"), torch.zeros(64, 8).half(), torch.zeros(128, 8).half(), out, X=x)
    torch.testing.assert_close(out, expected, rtol=0, atol=0, equal_nan=True)
