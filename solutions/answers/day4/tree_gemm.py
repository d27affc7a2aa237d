"""D = α·A·Bᵀ + β·C on Hopper, with the epilogue written as a tree."""

from collections.abc import Callable, Sequence

import cutlass.cute as cute
from cuda.bindings.driver import CUstream
from cutlass import Float32
from cutlass.cute import TensorSSA

from cutecamp_kernels import evt
from cutecamp_kernels.evt.hopper import launch


def linear_combination() -> evt.Node:
    # alpha·acc + beta·C, from the arguments "alpha", "beta" and "C". About 4 lines.
    ### BEGIN SOLUTION
    alpha, beta = evt.ScalarBroadcast("alpha"), evt.ScalarBroadcast("beta")
    scaled = evt.Tree(evt.Compute(lambda a, b: a * b), alpha, evt.AccFetch())
    return evt.Tree(evt.Compute(lambda a, b, c: a * b + c), beta, evt.SrcFetch(), scaled)
    ### END SOLUTION


def one_tile(
    tree: evt.Node,
    subtiles: Sequence[evt.Context],
    ahead: int,
    multiply: Callable[[], None],
    store: Callable[[evt.Context, TensorSSA], None],
) -> None:
    """What a consumer thread does for each tile. `multiply` is the whole mainloop."""
    # Call the tree's five callbacks, `multiply` and `store`, with `previsit` running `ahead`
    # subtiles ahead of `visit`. About 11 lines.
    ### BEGIN SOLUTION
    state = tree.begin(subtiles[0])
    for ctx in subtiles[:ahead]:
        tree.previsit(ctx, state)
    multiply()
    for i, ctx in enumerate(subtiles):
        if i + ahead < len(subtiles):
            tree.previsit(subtiles[i + ahead], state)
        values = tree.visit(ctx, state)
        tree.reduce(ctx, state)
        store(ctx, values)
    tree.end(subtiles[-1], state)
    ### END SOLUTION


@cute.jit
def gemm(
    mA: cute.Tensor, mB: cute.Tensor, mC: cute.Tensor, mD: cute.Tensor,
    alpha: Float32, beta: Float32, stream: CUstream,
) -> None:  # fmt: skip
    arguments = {"C": mC, "alpha": alpha, "beta": beta}
    launch(linear_combination(), mA, mB, mD, arguments, stream, walk=one_tile)
