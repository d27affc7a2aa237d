"""The epilogue of a quantized linear layer: undo both operands' scales, then the usual rest."""

from collections.abc import Callable

from cutlass.cute import TensorSSA

from cutecamp_kernels import evt


def scaled_linear(activation: Callable[[TensorSSA], TensorSSA]) -> evt.Node:
    """activation(alpha · scale_a[m] · scale_b[n] · acc + beta · C + bias[n]), all in FP32."""
    # About 9 lines.
    ### BEGIN SOLUTION
    multiply, multiply_add = (
        evt.Compute(lambda a, b: a * b),
        evt.Compute(lambda a, b, c: a * b + c),
    )
    # `alpha` is FP32, so starting from it keeps every product in FP32.
    per_row = evt.Tree(multiply, evt.ScalarBroadcast("alpha"), evt.ColBroadcast("scale_a"))
    scale = evt.Tree(multiply, per_row, evt.RowBroadcast("scale_b"))
    biased = evt.Tree(multiply_add, scale, evt.AccFetch(), evt.RowBroadcast("bias"))
    z = evt.Tree(multiply_add, evt.ScalarBroadcast("beta"), evt.SrcFetch(), biased)
    return evt.Tree(evt.Compute(activation), z)
    ### END SOLUTION
