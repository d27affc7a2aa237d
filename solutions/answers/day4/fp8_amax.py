"""A linear layer for FP8 training: three results from one launch."""

import cutlass.cute as cute
from cuda.bindings.driver import CUstream

from cutecamp_kernels import evt
from cutecamp_kernels.evt.hopper import launch


def training_epilogue() -> evt.Node:
    """With z = acc + bias and y = gelu(z): saves z, merges max|y| into amax, returns y·scale."""
    # The arguments are "bias", "scale", "z" and "amax". About 5 lines.
    ### BEGIN SOLUTION
    z = evt.Tree(evt.Compute(lambda a, b: a + b), evt.AccFetch(), evt.RowBroadcast("bias"))
    y = evt.Tree(evt.Compute(evt.gelu_tanh), evt.Tree(evt.AuxStore("z"), z))
    measured = evt.Tree(evt.ScalarReduction("amax", evt.Reduce.MAX, abs), y)
    return evt.Tree(evt.Compute(lambda a, b: a * b), measured, evt.ScalarBroadcast("scale"))
    ### END SOLUTION


@cute.jit
def gemm(
    mA: cute.Tensor, mB: cute.Tensor, mBias: cute.Tensor, mScale: cute.Tensor,
    mZ: cute.Tensor, mAmax: cute.Tensor, mD: cute.Tensor, stream: CUstream,
) -> None:  # fmt: skip
    arguments = {"bias": mBias, "scale": mScale, "z": mZ, "amax": mAmax}
    launch(training_epilogue(), mA, mB, mD, arguments, stream)
