"""Coordinates, gated stores, trees with no main output, and `torch.compile`."""

from operator import add, mul

import cutlass.cute as cute
import pytest
import torch
from torch.nn.functional import silu

from cutecamp_kernels import evt
from cutecamp_kernels.evt import AccFetch, Compute, Coordinate, Tree, frontend

pytestmark = pytest.mark.slow

gpu = pytest.mark.gpu
TARGETS = ["host", pytest.param("hopper", marks=gpu), pytest.param("ampere", marks=gpu)]


def operands(m, n, device):
    torch.manual_seed(0)
    return [torch.randint(-2, 3, (rows, 16), device=device).half() for rows in (m, n)]


def causal(x, row, column):
    return cute.where(column <= row, x, cute.zeros_like(x))


def gate(g, u):
    return evt.silu(g) * u


@pytest.mark.parametrize("target", TARGETS)
def test_a_mask_by_coordinates_and_a_gated_store_with_no_main_output(target):
    device = "cpu" if target == "host" else "cuda"
    masked = Tree(Compute(causal), AccFetch(), Coordinate(0), Coordinate(1))
    tree = Tree(evt.GatedStore("h", gate), masked)
    for m, n in [(1, 8), (301, 264)]:
        a, b = operands(m, n, device)
        room = torch.full((m + 2, n // 2 + 3), 7.0, dtype=torch.float16, device=device)
        wanted, z = room.clone(), (a.float() @ b.float().T).tril()
        wanted[1:-1, 1:-2] = silu(z[:, ::2]) * z[:, 1::2]
        frontend.run(target, tree, a, b, None, {"h": room[1:-1, 1:-2]})
        torch.testing.assert_close(room, wanted, rtol=2**-9, atol=2**-8)


def test_misfits_are_refused():
    a, b = operands(8, 8, "cpu")
    with pytest.raises(ValueError, match=r"shape \(M, N / 2\) = \(8, 4\)"):
        evt.gemm(Tree(evt.GatedStore("h", gate), AccFetch()), a, b, None, h=torch.empty(8, 8))
    tall = a[:1].expand(2**24 + 1, 16)
    with pytest.raises(ValueError, match="FP32 counts only"):
        evt.gemm(Coordinate(0), tall, b, None)


@pytest.mark.parametrize(
    ("device", "backend"), [("cpu", "aot_eager"), pytest.param("cuda", "inductor", marks=gpu)]
)
def test_it_compiles_whole_for_any_shape_and_tells_trees_apart(device, backend):
    @torch.compile(fullgraph=True, dynamic=True, backend=backend)
    def layer(tree, a, b, bias):
        out, total = a.new_empty(len(a), len(b)), torch.zeros(1, device=device)
        evt.gemm(tree, a * 2, b, out, bias=bias, total=total, alpha=0.5)
        return out + 1, total

    for op in (add, mul):
        scaled = Tree(Compute(mul), AccFetch(), evt.ScalarBroadcast("alpha"))
        tree = Tree(
            evt.ScalarReduction("total"), Tree(Compute(op), scaled, evt.RowBroadcast("bias"))
        )
        for m, n in [(5, 24), (9, 40)]:
            a, b = operands(m, n, device)
            bias = b[:, 0].clone().requires_grad_()
            out, total = layer(tree, a, b, bias)
            wanted = op(a.float() @ b.float().T, bias)
            assert torch.equal(out.float(), wanted + 1) and total == wanted.sum()


def test_a_tree_made_inside_a_compiled_function_breaks_the_graph_and_is_right():
    @torch.compile(backend="aot_eager")
    def layer(a, b):
        out = a.new_empty(len(a), len(b))
        evt.gemm(Tree(Compute(evt.relu), AccFetch()), a * 2, b, out)
        return out + 1

    a, b = operands(5, 24, "cpu")
    for _ in range(3):
        assert torch.equal(layer(a, b).float(), (2 * a.float() @ b.float().T).relu() + 1)
