"""A node that the library lacks: the gate of a SwiGLU layer."""

from dataclasses import dataclass
from typing import Any

import cutlass.cute as cute
from cuda.bindings.driver import CUstream
from cutlass import Float32, Numeric
from cutlass.cute import TensorSSA

from cutecamp_kernels.evt import AccFetch, Context, Node, Signature, Tree, silu
from cutecamp_kernels.evt.hopper import launch


@dataclass(frozen=True)
class Gate(Node):
    """silu(x) times the (M, N) matrix called `name`, worked out and returned in FP32."""

    name: str

    # The callbacks that it needs. About 12 lines.
    ### BEGIN SOLUTION
    def deduce(self, signature: Signature, x: type[Numeric]) -> Any:
        signature.reads(self.name, "MN")
        return Float32

    def begin(self, ctx: Context) -> dict[int, Any]:
        return {}

    def previsit(self, ctx: Context, pending: dict[int, Any]) -> None:
        pending[ctx.subtile] = ctx.fetch(ctx.arguments[self.name])

    def visit(self, ctx: Context, pending: dict[int, Any], x: TensorSSA) -> TensorSSA:
        return silu(x.to(Float32)) * pending[ctx.subtile].load().to(Float32)

    ### END SOLUTION


@cute.jit
def gemm(
    mA: cute.Tensor, mB: cute.Tensor, mUp: cute.Tensor, mD: cute.Tensor, stream: CUstream
) -> None:
    launch(Tree(Gate("up"), AccFetch()), mA, mB, mD, {"up": mUp}, stream)
