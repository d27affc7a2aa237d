"""The leaves of a tree: nodes that bring values in."""

from dataclasses import dataclass
from typing import Any

import cutlass.cute as cute
from cutlass import Float32
from cutlass.cute import TensorSSA

from cutecamp_kernels.evt.context import Context, Pending
from cutecamp_kernels.evt.node import Node
from cutecamp_kernels.evt.signature import DType, Signature


@dataclass(frozen=True)
class AccFetch(Node):
    """The product A·Bᵀ."""

    # `deduce` and `visit`. 4 lines.
    ### BEGIN SOLUTION
    def deduce(self, signature: Signature) -> Any:
        return Float32

    def visit(self, ctx: Context, state: None) -> TensorSSA:
        return ctx.acc()

    ### END SOLUTION


@dataclass(frozen=True)
class AuxLoad(Node):
    """An (M, N) matrix."""

    name: str

    def deduce(self, signature: Signature) -> DType:
        return signature.reads(self.name, "MN")

    def begin(self, ctx: Context) -> dict[int, Pending]:
        return {}

    def previsit(self, ctx: Context, pending: dict[int, Pending]) -> None:
        # 1 line.
        ### BEGIN SOLUTION
        pending[ctx.subtile] = ctx.fetch(ctx.arguments[self.name])
        ### END SOLUTION

    def visit(self, ctx: Context, pending: dict[int, Pending]) -> TensorSSA:
        # 1 line.
        ### BEGIN SOLUTION
        return pending[ctx.subtile].load()
        ### END SOLUTION


@dataclass(frozen=True)
class SrcFetch(AuxLoad):
    """The matrix C of α·A·Bᵀ + β·C. It may be the output itself."""

    name: str = "C"


@dataclass(frozen=True)
class RowBroadcast(Node):
    """A row of N values, repeated down the matrix: a linear layer's bias."""

    name: str

    # `deduce`, `begin`, `previsit` and `visit`. About 11 lines.
    ### BEGIN SOLUTION
    def deduce(self, signature: Signature) -> DType:
        return signature.reads(self.name, "N")

    def begin(self, ctx: Context) -> dict[int, Pending]:
        return {}

    def previsit(self, ctx: Context, pending: dict[int, Pending]) -> None:
        layout = cute.make_layout(ctx.problem, stride=(0, 1))
        mX = cute.make_tensor(ctx.arguments[self.name].iterator, layout)
        pending[ctx.subtile] = ctx.fetch(mX)

    def visit(self, ctx: Context, pending: dict[int, Pending]) -> TensorSSA:
        return pending[ctx.subtile].load()

    ### END SOLUTION


@dataclass(frozen=True)
class ColBroadcast(Node):
    """A column of M values, repeated across the matrix: a scale for each row."""

    name: str

    # `deduce`, `begin` and `visit`. About 7 lines.
    ### BEGIN SOLUTION
    def deduce(self, signature: Signature) -> DType:
        return signature.reads(self.name, "M")

    def begin(self, ctx: Context) -> Pending:
        layout = cute.make_layout(ctx.problem, stride=(1, 0))
        return ctx.fetch(cute.make_tensor(ctx.arguments[self.name].iterator, layout))

    def visit(self, ctx: Context, column: Pending) -> TensorSSA:
        return column.load()

    ### END SOLUTION


@dataclass(frozen=True)
class ScalarBroadcast(Node):
    """A number, or a tensor of one element that an earlier kernel may have written."""

    name: str

    def deduce(self, signature: Signature) -> DType:
        return signature.reads(self.name, "")

    def begin(self, ctx: Context) -> Any:
        scalar = ctx.arguments[self.name]
        return scalar[0] if isinstance(scalar, cute.Tensor) else Float32(scalar)

    def visit(self, ctx: Context, scalar: Any) -> TensorSSA:
        # A whole fragment of `scalar`, in its own type. 1 line.
        ### BEGIN SOLUTION
        return cute.full(ctx.shape, scalar, scalar.dtype)
        ### END SOLUTION
