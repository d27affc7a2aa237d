"""D = gelu(A·Bᵀ + bias) + residual, in one launch on Hopper."""

import cutlass.cute as cute
from cuda.bindings.driver import CUstream

from cutecamp_kernels import evt
from cutecamp_kernels.evt.hopper import launch


def block_epilogue() -> evt.Node:
    # The tree, over the arguments "bias" and "residual". About 4 lines.
    ### BEGIN SOLUTION
    add = evt.Compute(lambda a, b: a + b)
    biased = evt.Tree(add, evt.AccFetch(), evt.RowBroadcast("bias"))
    activated = evt.Tree(evt.Compute(evt.gelu_tanh), biased)
    return evt.Tree(add, activated, evt.AuxLoad("residual"))
    ### END SOLUTION


@cute.jit
def gemm(
    mA: cute.Tensor, mB: cute.Tensor, mBias: cute.Tensor, mResidual: cute.Tensor, mD: cute.Tensor,
    stream: CUstream,
) -> None:  # fmt: skip
    launch(block_epilogue(), mA, mB, mD, {"bias": mBias, "residual": mResidual}, stream)
