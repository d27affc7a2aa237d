"""`linear`'s bias and activation, applied to FP32 sums."""

import operator
from dataclasses import dataclass

import cutlass.cute as cute
from cutlass import Constexpr, Int32
from cutlass.cute import TensorSSA

from cutecamp_kernels import evt
from cutecamp_kernels.evt.hopper import Fused
from cutecamp_kernels.hopper.config import GemmConfig
from cutecamp_kernels.hopper.protocols import Epilogue, Storage

ACTIVATIONS = {"relu": evt.relu, "gelu_tanh": evt.gelu_tanh, "silu": evt.silu}


def linear_tree(has_bias: bool, activation: str | None, swapped: bool = False) -> evt.Node:
    tree: evt.Node = evt.AccFetch()
    if has_bias:
        bias = evt.ColBroadcast("bias") if swapped else evt.RowBroadcast("bias")
        tree = evt.Tree(evt.Compute(operator.add), tree, bias)
    return evt.Tree(evt.Compute(ACTIVATIONS[activation]), tree) if activation else tree


def vector_at(row: cute.Tensor, column: Int32, width: int) -> cute.Tensor:
    """`width` elements of a contiguous row, from a column that is a multiple of `width`."""
    return cute.make_tensor(row.iterator + cute.assume(column, divby=width), width)


@dataclass(frozen=True)
class Fusion:
    mBias: cute.Tensor | None
    activation: Constexpr[str | None]
    swapped: Constexpr[bool] = False
    """The kernel computes Dᵀ, in which the bias is a column."""

    def around(
        self,
        store: Epilogue[Storage],
        config: GemmConfig,
        tiled_mma: cute.TiledMma,
        shape: tuple[Int32, Int32],
    ) -> Epilogue[Storage]:
        if self.mBias is None and self.activation is None:
            return store
        tree = linear_tree(self.mBias is not None, self.activation, self.swapped)
        arguments = {} if self.mBias is None else {"bias": self.mBias}
        return Fused(tree, store, arguments, config, tiled_mma, shape)

    def on_vector(self, sums: TensorSSA, column: Int32) -> TensorSSA:
        """For neighbours in a row: split-K's sums do not lie as an accumulator's do."""
        if self.mBias is not None:
            sums += vector_at(self.mBias, column, cute.size(sums.shape)).load().to(sums.dtype)
        return ACTIVATIONS[self.activation](sums) if self.activation else sums
