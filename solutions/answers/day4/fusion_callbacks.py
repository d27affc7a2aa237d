"""From the name of a fused operation to the tree that computes it."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import mul

from cutlass import Numeric
from cutlass.cute import TensorSSA

from cutecamp_kernels.evt import AccFetch, Compute, Node, ScalarBroadcast, SrcFetch, Tree


@dataclass(frozen=True)
class ScaledAcc:
    """D = alpha·acc"""

    output: type[Numeric]


@dataclass(frozen=True)
class LinearCombination:
    """D = alpha·acc + beta·C"""

    output: type[Numeric]


@dataclass(frozen=True)
class LinCombEltAct:
    """D = activation(alpha·acc + beta·C)"""

    activation: Callable[[TensorSSA], TensorSSA]
    output: type[Numeric]


def multiply_add(a: TensorSSA, b: TensorSSA, c: TensorSSA) -> TensorSSA:
    return a * b + c


def scaled_acc(output: type[Numeric] | None) -> Node:
    return Tree(Compute(mul, output), ScalarBroadcast("alpha"), AccFetch())


def fusion_callbacks(operation: ScaledAcc | LinearCombination | LinCombEltAct) -> Node:
    """A tree that works in FP32, and rounds once, at its root, to `operation.output`."""
    if isinstance(operation, ScaledAcc):
        return scaled_acc(operation.output)
    # The other two. Build each from the one before it. About 8 lines.
    ### BEGIN SOLUTION

    def combination(output: type[Numeric] | None) -> Node:
        op = Compute(multiply_add, output)
        return Tree(op, ScalarBroadcast("beta"), SrcFetch(), scaled_acc(None))

    if isinstance(operation, LinearCombination):
        return combination(operation.output)
    return Tree(Compute(operation.activation, operation.output), combination(None))
    ### END SOLUTION
