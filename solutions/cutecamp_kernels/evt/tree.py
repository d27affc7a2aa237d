"""A tree of nodes. A subtree that occurs twice is evaluated once."""

from functools import cached_property
from typing import Any

from cutlass.cute import TensorSSA

from cutecamp_kernels.evt.context import Context
from cutecamp_kernels.evt.node import Node, deduce, require_node, visit
from cutecamp_kernels.evt.signature import DType, Signature

Step = tuple[Node, tuple[int, ...]]
"""An operation, and the positions of the earlier steps whose results are its inputs."""


def topological_order(root: Node) -> list[Step]:
    """Each distinct subtree of `root` as one step: children first, left to right."""
    steps: list[Step] = []
    positions: dict[Node, int] = {}

    def place(node: Node) -> int:
        if node not in positions:
            op, children = (node.op, node.children) if isinstance(node, Tree) else (node, ())
            inputs = tuple(place(child) for child in children)
            positions[node] = len(steps)
            steps.append((op, inputs))
        return positions[node]

    place(root)
    return steps


class Tree(Node):
    """`op` applied to the results of `children`. A tree is itself a node, with no inputs."""

    def __init__(self, op: Node, *children: Node) -> None:
        for node in (op, *children):
            require_node(node)
        if isinstance(op, Tree):
            raise ValueError("a tree takes no inputs, so it can be a child but not the operation")
        self.op, self.children = op, children
        self._hash = hash((op, children))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tree) and (self.op, self.children) == (other.op, other.children)

    def __hash__(self) -> int:
        return self._hash

    def __repr__(self) -> str:
        return f"Tree({', '.join(map(str, (self.op, *self.children)))})"

    __str__ = __repr__

    @cached_property
    def _steps(self) -> list[Step]:
        return topological_order(self)

    def deduce(self, signature: Signature) -> DType:
        types: list[DType] = []
        for op, inputs in self._steps:
            types.append(deduce(op, signature, [types[i] for i in inputs]))
        return types[-1]

    def begin(self, ctx: Context) -> list[Any]:
        return [op.begin(ctx) for op, _ in self._steps]

    def previsit(self, ctx: Context, states: list[Any]) -> None:
        for (op, _), state in zip(self._steps, states, strict=True):
            op.previsit(ctx, state)

    def visit(self, ctx: Context, states: list[Any]) -> TensorSSA:
        results: list[TensorSSA] = []
        for (op, inputs), state in zip(self._steps, states, strict=True):
            results.append(visit(op, ctx, state, [results[i] for i in inputs]))
        return results[-1]

    def reduce(self, ctx: Context, states: list[Any]) -> None:
        for (op, _), state in zip(self._steps, states, strict=True):
            op.reduce(ctx, state)

    def end(self, ctx: Context, states: list[Any]) -> None:
        for (op, _), state in zip(self._steps, states, strict=True):
            op.end(ctx, state)
