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

    def deduce(self, signature: Signature) -> Any:
        return Float32

    def visit(self, ctx: Context, state: None) -> TensorSSA:
        return ctx.acc()


@dataclass(frozen=True)
class AuxLoad(Node):
    """An (M, N) matrix."""

    name: str

    def deduce(self, signature: Signature) -> DType:
        return signature.reads(self.name, "MN")

    def begin(self, ctx: Context) -> dict[int, Pending]:
        return {}

    def previsit(self, ctx: Context, pending: dict[int, Pending]) -> None:
        pending[ctx.subtile] = ctx.fetch(ctx.arguments[self.name])

    def visit(self, ctx: Context, pending: dict[int, Pending]) -> TensorSSA:
        return pending[ctx.subtile].load()


@dataclass(frozen=True)
class SrcFetch(AuxLoad):
    """The matrix C of α·A·Bᵀ + β·C. It may be the output itself."""

    name: str = "C"


@dataclass(frozen=True)
class RowBroadcast(Node):
    """A row of N values, repeated down the matrix: a linear layer's bias."""

    name: str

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


@dataclass(frozen=True)
class ColBroadcast(Node):
    """A column of M values, repeated across the matrix: a scale for each row."""

    name: str

    def deduce(self, signature: Signature) -> DType:
        return signature.reads(self.name, "M")

    def begin(self, ctx: Context) -> Pending:
        layout = cute.make_layout(ctx.problem, stride=(1, 0))
        return ctx.fetch(cute.make_tensor(ctx.arguments[self.name].iterator, layout))

    def visit(self, ctx: Context, column: Pending) -> TensorSSA:
        return column.load()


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
        return cute.full(ctx.shape, scalar, scalar.dtype)


@dataclass(frozen=True)
class Coordinate(Node):
    """Each element's row, for mode 0, or its column, for mode 1: for masks and positions."""

    mode: int

    def deduce(self, signature: Signature) -> Any:
        if self.mode not in (0, 1):
            raise ValueError("`mode` must be 0, for the row, or 1, for the column")
        if (signature._sizes["MN"[self.mode]] or 0) > 2**24:
            raise ValueError("FP32 counts only to 2²⁴: write a node on `ctx.coordinates()`")
        return Float32

    def visit(self, ctx: Context, state: None) -> TensorSSA:
        return ctx.coordinates()[self.mode].to(Float32)
