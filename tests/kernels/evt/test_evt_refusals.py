import operator
from dataclasses import dataclass

import pytest
import torch
from cutlass import BFloat16, Float8E4M3FN, Float16, Float32, Int32

from cutecamp_kernels import evt
from cutecamp_kernels.evt import AccFetch, AuxLoad, AuxStore, Compute, Tree, frontend
from cutecamp_kernels.evt.signature import Given

pytestmark = pytest.mark.slow

M, N = 4, 16
ACC = AccFetch()


def half(*shape):
    return torch.zeros(shape, dtype=torch.float16)


def plus(leaf):
    return Tree(Compute(operator.add), ACC, leaf)


def fp8(*shape):
    return torch.zeros(shape, dtype=torch.float8_e4m3fn)


@pytest.mark.parametrize(
    ("tree", "x", "message"),
    [
        (plus(evt.RowBroadcast("x")), half(M), r"RowBroadcast\('x'\).*\(N\) = \(16,\), not"),
        (plus(evt.ColBroadcast("x")), half(N), r"ColBroadcast\('x'\).*\(M\) = \(4,\), not"),
        (plus(evt.ColBroadcast("x")), half(), r"ColBroadcast\('x'\).*not shape \(\)"),
        (plus(evt.ScalarBroadcast("x")), half(2), r"ScalarBroadcast\('x'\).*one element"),
        (plus(AuxLoad("x")), half(N, M), r"AuxLoad\('x'\).*\(M, N\)"),
        (plus(AuxLoad("x")), 1.0, r"AuxLoad\('x'\).*not a number"),
        (plus(AuxLoad("x")), half(M, N).int(), r"AuxLoad\('x'\).*not Int32"),
        (plus(AuxLoad("x")), half(M, N).double(), r"AuxLoad\('x'\).*float64"),
        (plus(evt.SrcFetch()), half(M, N), r"SrcFetch\('C'\): there is no argument `C`"),
        (Tree(Compute(abs, Float8E4M3FN), ACC), 0, r"Compute\(abs, Float8E4M3FN\).*Hopper"),
        (Tree(Compute(abs, Int32), ACC), 0, r"Compute\(abs, Int32\): `dtype`"),
        (Tree(Compute(operator.add), ACC), 0, r"Compute\(add\): it can't take 1 input"),
        (Compute(abs), 0, r"Compute\(abs\): it needs at least one"),
        (Tree(ACC, ACC), 0, r"AccFetch\(\): it can't take 1 input"),
        (AuxStore("x"), half(M, N), r"AuxStore\('x'\): it can't take 0 inputs"),
        (Tree(AuxStore("x"), AuxLoad("x")), half(M, N), r"AuxStore\('x'\): `x` is written"),
        (Tree(evt.RowReduction("x"), ACC), half(N), r"RowReduction\('x', SUM\).*Float32"),
        (Tree(evt.RowReduction("x", "max"), ACC), half(N), r"RowReduction.*Reduce.MAX"),
        (Tree(evt.ScalarReduction("x"), ACC), 0.0, r"ScalarReduction.*not a number"),
        (ACC, 1.0, "no node of the tree uses the argument `x`"),
        (AccFetch, 1.0, "instances of `Node`"),
        (AuxLoad("x"), [1.0], "dense torch.Tensor or a number"),
        (Tree(AuxStore("x"), ACC), fp8(M, N), "needs a Hopper GPU"),
        (AuxLoad("x"), half(N, M).T, "row-major"),
        (AuxLoad("x"), half(M, N + 4)[:, :N], "aligned to 16 bytes"),
        (AuxLoad("x"), half(M, N).to("meta"), "must be on cpu"),
        (evt.RowBroadcast("x"), half(2 * N)[::2], "contiguous"),
        (Tree(AuxStore("x"), ACC), half(N).expand(M, N), "must not overlap"),
    ],
)
def test_a_misfit_is_refused_before_compiling(tree, x, message, monkeypatch):
    monkeypatch.setattr(frontend, "compile_tree", None)
    with pytest.raises(ValueError, match=message):
        evt.gemm(tree, half(M, 8), half(N, 8), half(M, N), x=x)


@pytest.mark.parametrize(
    ("a", "b", "out", "message"),
    [
        (half(M, 8), half(N, 8), half(N, M), r"\(M, K\), \(N, K\) and \(M, N\)"),
        (half(M, 8), half(12, 8), half(M, 12), "multiples of 8"),
        (half(M, 8).float(), half(N, 8), half(M, N), "float16"),
        (half(M, 8), half(N, 8), half(M, N).int(), "out must be FP32"),
        (half(M, 8), half(N, 8), None, "out must be a dense"),
    ],
)
def test_bad_operands_are_refused(a, b, out, message):
    with pytest.raises(ValueError, match=message):
        evt.gemm(ACC, a, b, out)


@dataclass(frozen=True)
class Liar(evt.Node):
    def deduce(self, signature, x):
        return Float16

    def visit(self, ctx, state, x):
        return x


@pytest.mark.parametrize(
    ("op", "message"),
    [
        (Liar(), r"Liar\(\): `deduce` says Float16, but `visit` returns Float32"),
        (Compute(lambda x: x[0, None]), r"Compute\(<lambda>\): .* of shape \(2, 16\)"),
    ],
)
def test_a_node_is_held_to_its_word(op, message):
    with pytest.raises(ValueError, match=message):
        evt.gemm(Tree(op, ACC), half(M, 8), half(N, 8), half(M, N))


@pytest.mark.parametrize(
    ("x", "y", "asked", "deduced"),
    [
        (Float16, Float16, None, Float16),
        (Float16, BFloat16, None, Float32),
        (BFloat16, Float32, None, Float32),
        (Float32, Float32, BFloat16, BFloat16),
    ],
)
def test_type_deduction(x, y, asked, deduced):
    tree = Tree(Compute(operator.mul, asked), AuxLoad("x"), AuxLoad("y"))
    signature = evt.Signature((M, N), {"x": Given(x, (M, N)), "y": Given(y, (M, N))})
    assert tree.deduce(signature) is deduced


def test_fp8_is_not_promoted_unasked():
    signature = evt.Signature((M, N), {"x": Given(Float8E4M3FN, (M, N))})
    with pytest.raises(ValueError, match=r"Compute\(add\): FP8"):
        plus(AuxLoad("x")).deduce(signature)
