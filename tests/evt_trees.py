"""Random epilogue trees, each with its result in PyTorch and a bound on its rounding error."""

import operator
import random
from functools import partial
from typing import NamedTuple

import torch

from cutecamp_kernels import evt
from cutecamp_kernels.launch import ELEMENT_TYPES

TYPES = [torch.float32, torch.float16, torch.bfloat16]
UNARY = {
    evt.relu: torch.relu,
    evt.gelu_tanh: partial(torch.nn.functional.gelu, approximate="tanh"),
    evt.silu: torch.nn.functional.silu,
    abs: torch.abs,
}
REDUCTIONS = {evt.RowReduction: (0,), evt.ColReduction: (1,), evt.ScalarReduction: (0, 1)}
GUARD = 77.0


class Value(NamedTuple):
    node: evt.Node
    dtype: torch.dtype
    exact: torch.Tensor
    error: torch.Tensor


def rounded(exact, error, dtype):
    return error + torch.finfo(dtype).eps * (exact.abs() + error) + 1e-7


class RandomTree:
    """Holds every kind of node once, in a random order, over subtrees that are often shared."""

    def __init__(self, seed, shape, device):
        self.rng, self.device = random.Random(seed), device
        torch.manual_seed(seed)
        self.m, self.n, k = shape
        dtype = self.rng.choice(TYPES[1:])
        self.a, self.b = (self.random((rows, k), dtype) * k**-0.25 for rows in (self.m, self.n))
        self.arguments, self.expected, self.guards = {}, {}, []
        product = self.a.double() @ self.b.double().T
        pool = [Value(evt.AccFetch(), torch.float32, product, torch.full_like(product, 2e-5))]
        leaves = ["C", "aux", "row", "column", "scalar", "number"]
        steps = [partial(self.binary, leaf=leaf) for leaf in self.rng.sample(leaves, 4)]
        steps += [self.binary, self.unary, self.unary, self.aux_store]
        steps += [partial(self.reduction, kind=kind) for kind in REDUCTIONS]
        self.rng.shuffle(steps)
        for step in steps:
            pool.append(step(pool))
        self.tree = pool[-1].node
        self.out = self.output("out", pool[-1])

    def random(self, shape, dtype):
        return torch.randn(shape, device=self.device).to(dtype)

    def guarded(self, shape, dtype):
        storage = torch.full([size + 16 for size in shape], GUARD, dtype=dtype, device=self.device)
        inside = tuple(slice(8, -8) for _ in shape)
        self.guards.append((storage, inside))
        return storage[inside]

    def output(self, name, x):
        dtype = self.rng.choice(TYPES)
        tensor = self.guarded((self.m, self.n), dtype)
        self.expected[name] = tensor, x.exact, rounded(x.exact, x.error, dtype)
        return tensor

    def leaf(self, name):
        m, n = self.m, self.n
        kind, shape, spread = {
            "C": (evt.SrcFetch, (m, n), (m, n)),
            "aux": (evt.AuxLoad, (m, n), (m, n)),
            "row": (evt.RowBroadcast, (n,), (1, n)),
            "column": (evt.ColBroadcast, (m,), (m, 1)),
            "scalar": (evt.ScalarBroadcast, (), ()),
            "number": (evt.ScalarBroadcast, (), ()),
        }[name]
        dtype = torch.float32 if name == "number" else self.rng.choice(TYPES)
        tensor = self.random(shape, dtype)
        self.arguments[name] = tensor.item() if name == "number" else tensor
        exact = tensor.double().view(spread).expand(m, n)
        return Value(kind(name), dtype, exact, torch.zeros_like(exact))

    def compute(self, function, inputs, exact, error):
        asked = self.rng.choice([None, None, None, *TYPES])
        dtype = asked or torch.promote_types(inputs[0].dtype, inputs[-1].dtype)
        op = evt.Compute(function, ELEMENT_TYPES.get(asked))
        tree = evt.Tree(op, *(x.node for x in inputs))
        return Value(tree, dtype, exact, rounded(exact, error, dtype))

    def binary(self, pool, leaf=None):
        x, y = self.rng.sample([pool[-1], self.leaf(leaf) if leaf else self.rng.choice(pool)], 2)
        function = self.rng.choice([operator.add, operator.sub, operator.mul])
        error = x.error + y.error
        if function is operator.mul:
            error = x.error * y.exact.abs() + y.error * (x.exact.abs() + x.error)
        return self.compute(function, (x, y), function(x.exact, y.exact), error)

    def unary(self, pool):
        x, function = pool[-1], self.rng.choice(list(UNARY))
        # No slope exceeds 1.13, and the GPU's tanh is an approximation.
        error = 1.13 * x.error + 2e-5 * x.exact.abs()
        return self.compute(function, (x,), UNARY[function](x.exact), error)

    def aux_store(self, pool):
        self.arguments["saved"] = self.output("saved", pool[-1])
        return pool[-1]._replace(node=evt.Tree(evt.AuxStore("saved"), pool[-1].node))

    def reduction(self, pool, kind):
        x, dims, name = pool[-1], REDUCTIONS[kind], kind.__name__
        op, of = self.rng.choice(list(evt.Reduce)), self.rng.choice([None, abs])
        terms = x.exact.abs() if of else x.exact
        if op is evt.Reduce.SUM:
            exact, error = terms.sum(dims), (x.error + 1e-6 * terms.abs()).sum(dims)
        else:
            exact = terms.amax(dims) if op is evt.Reduce.MAX else terms.amin(dims)
            error = x.error.amax(dims)
        tensor = self.guarded((exact.numel(),), torch.float32).fill_(op.identity)
        self.arguments[name], self.expected[name] = tensor, (tensor, exact, error)
        return x._replace(node=evt.Tree(kind(name, op, of), x.node))

    def verify(self):
        for name, (tensor, exact, error) in self.expected.items():
            wrong = ~((tensor.double() - exact).abs() <= error)
            assert not wrong.any(), f"{int(wrong.sum())} of `{name}` are wrong in {self.tree}"
        for storage, inside in self.guards:
            storage[inside] = GUARD
            assert (storage == GUARD).all(), f"a write went out of bounds in {self.tree}"
