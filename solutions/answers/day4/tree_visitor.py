"""A node made of nodes: it forwards every callback to its children, and then to its operation."""

from typing import Any

from cutlass import Numeric
from cutlass.cute import TensorSSA

from cutecamp_kernels.evt import Context, Node, Signature


class TreeVisitor(Node):
    """`op` applied to the results of `children`, each of which is a leaf or another tree."""

    def __init__(self, op: Node, *children: Node) -> None:
        self.op, self.children = op, children
        self.parts = (*children, op)

    def deduce(self, signature: Signature) -> type[Numeric]:
        # The operation's type, given the children's. About 2 lines.
        ### BEGIN SOLUTION
        types = [child.deduce(signature) for child in self.children]
        return self.op.deduce(signature, *types)
        ### END SOLUTION

    def begin(self, ctx: Context) -> list[Any]:
        # The state of a tree is the list of its parts' states. 1 line.
        ### BEGIN SOLUTION
        return [part.begin(ctx) for part in self.parts]
        ### END SOLUTION

    def visit(self, ctx: Context, states: list[Any]) -> TensorSSA:
        # The tree's fragment. About 3 lines.
        ### BEGIN SOLUTION
        pairs = zip(self.children, states[:-1], strict=True)
        inputs = [child.visit(ctx, state) for child, state in pairs]
        return self.op.visit(ctx, states[-1], *inputs)
        ### END SOLUTION

    # `previsit`, `reduce` and `end`: each part gets the call, with its own state. 9 lines.
    ### BEGIN SOLUTION
    def previsit(self, ctx: Context, states: list[Any]) -> None:
        for part, state in zip(self.parts, states, strict=True):
            part.previsit(ctx, state)

    def reduce(self, ctx: Context, states: list[Any]) -> None:
        for part, state in zip(self.parts, states, strict=True):
            part.reduce(ctx, state)

    def end(self, ctx: Context, states: list[Any]) -> None:
        for part, state in zip(self.parts, states, strict=True):
            part.end(ctx, state)

    ### END SOLUTION
