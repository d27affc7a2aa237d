"""Nodes that write to memory on the side. Each hands its input on unchanged."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import cutlass.cute as cute
from cutlass import Float32
from cutlass.cute import TensorSSA

from cutecamp_kernels.evt.context import Context, Reduce
from cutecamp_kernels.evt.node import Node
from cutecamp_kernels.evt.signature import DType, Extent, Signature


@dataclass(frozen=True)
class AuxStore(Node):
    """Writes its input to an (M, N) matrix, rounded to that matrix's type."""

    name: str

    # `deduce` and `visit`. About 6 lines.
    ### BEGIN SOLUTION
    def deduce(self, signature: Signature, x: DType) -> DType:
        signature.writes(self.name, "MN")
        return x

    def visit(self, ctx: Context, state: None, x: TensorSSA) -> TensorSSA:
        ctx.store(ctx.arguments[self.name], x)
        return x

    ### END SOLUTION


@dataclass(frozen=True)
class _Reduction(Node):
    """Merges its input, or `of` its input, into what an FP32 tensor already holds."""

    extent: ClassVar[Extent]
    name: str
    op: Reduce = Reduce.SUM
    of: Callable[[TensorSSA], TensorSSA] | None = None

    def deduce(self, signature: Signature, x: DType) -> DType:
        if not isinstance(self.op, Reduce):
            raise ValueError("`op` must be Reduce.SUM, Reduce.MAX or Reduce.MIN")
        if (dtype := signature.writes(self.name, self.extent)) is not Float32:
            raise ValueError(f"`{self.name}` must be Float32, not {dtype}")
        return x

    def begin(self, ctx: Context) -> list[TensorSSA]:
        return []

    def _terms(self, ctx: Context, x: TensorSSA) -> TensorSSA:
        """What this fragment contributes, in FP32."""
        # What the reduction is to merge. About 3 lines.
        ### BEGIN SOLUTION
        terms = self.of(x.to(Float32)) if self.of else x.to(Float32)
        return cute.where(ctx.inside(), terms, self.op.identity)
        ### END SOLUTION

    def _target(self, ctx: Context, stride: tuple[int, int]) -> cute.Tensor:
        layout = cute.make_layout(ctx.problem, stride=stride)
        return cute.make_tensor(ctx.arguments[self.name].iterator, layout)


class RowReduction(_Reduction):
    """Reduces the matrix to one row, of N values: PyTorch's `dim=0`."""

    extent = "N"

    def visit(self, ctx: Context, partials: list[TensorSSA], x: TensorSSA) -> TensorSSA:
        partials.append(self._terms(ctx, x).reduce(self.op.kind, self.op.identity, (1, None)))
        return x

    def reduce(self, ctx: Context, partials: list[TensorSSA]) -> None:
        # 1 line.
        ### BEGIN SOLUTION
        ctx.combine(self._target(ctx, (0, 1)), self.op, partials.pop())
        ### END SOLUTION


class ColReduction(_Reduction):
    """Reduces the matrix to one column, of M values: PyTorch's `dim=1`."""

    extent = "M"

    # `visit` and `end`. About 6 lines.
    ### BEGIN SOLUTION
    def visit(self, ctx: Context, running: list[TensorSSA], x: TensorSSA) -> TensorSSA:
        partial = self._terms(ctx, x).reduce(self.op.kind, self.op.identity, (None, 1))
        running.append(self.op.merge(running.pop(), partial) if running else partial)
        return x

    def end(self, ctx: Context, running: list[TensorSSA]) -> None:
        ctx.combine(self._target(ctx, (1, 0)), self.op, running.pop())

    ### END SOLUTION


class ScalarReduction(_Reduction):
    """Reduces the matrix to one number."""

    extent = ""

    # `visit` and `end`. About 6 lines.
    ### BEGIN SOLUTION
    def visit(self, ctx: Context, running: list[Float32], x: TensorSSA) -> TensorSSA:
        so_far = running.pop() if running else self.op.identity
        running.append(Float32(self._terms(ctx, x).reduce(self.op.kind, so_far, 0)))
        return x

    def end(self, ctx: Context, running: list[Float32]) -> None:
        ctx.combine(self._target(ctx, (0, 0)), self.op, running.pop())

    ### END SOLUTION
