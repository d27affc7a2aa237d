"""`linear`'s bias and activation, applied to FP32 sums."""

import operator
from dataclasses import dataclass

import cutlass.cute as cute
from cutlass import Constexpr, Int32
from cutlass.cute import TensorSSA

from cutecamp_kernels import evt
from cutecamp_kernels.evt.in_place import apply_tree

Pair = tuple[Int32, Int32]

ACTIVATIONS = {"relu": evt.relu, "gelu_tanh": evt.gelu_tanh, "silu": evt.silu}


def linear_tree(has_bias: bool, activation: str | None) -> evt.Node:
    tree: evt.Node = evt.AccFetch()
    if has_bias:
        tree = evt.Tree(evt.Compute(operator.add), tree, evt.RowBroadcast("bias"))
    return evt.Tree(evt.Compute(ACTIVATIONS[activation]), tree) if activation else tree


def vector_at(row: cute.Tensor, column: Int32, width: int) -> cute.Tensor:
    """`width` elements of a contiguous row, from a column that is a multiple of `width`."""
    return cute.make_tensor(row.iterator + cute.assume(column, divby=width), width)


@dataclass(frozen=True)
class Fusion:
    mBias: cute.Tensor | None
    activation: Constexpr[str | None]

    def on_accumulator(
        self, acc: cute.Tensor, tiled_mma: cute.TiledMma, corner: Pair, problem: Pair
    ) -> None:
        """In place. `acc` is one WGMMA's, and its first element lies at `corner`."""
        if self.mBias is None and self.activation is None:
            return
        tree = linear_tree(self.mBias is not None, self.activation)
        arguments = {} if self.mBias is None else {"bias": self.mBias}
        sums = cute.make_tensor(acc.iterator, tiled_mma.partition_shape_C(tiled_mma.shape_mnk[:2]))
        apply_tree(tree, arguments, sums, tiled_mma, corner, problem)

    def on_vector(self, sums: TensorSSA, column: Int32) -> TensorSSA:
        """For neighbours in a row: split-K's sums do not lie as an accumulator's do."""
        if self.mBias is not None:
            sums += vector_at(self.mBias, column, cute.size(sums.shape)).load().to(sums.dtype)
        return ACTIVATIONS[self.activation](sums) if self.activation else sums
