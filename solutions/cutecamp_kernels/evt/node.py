"""The interface of a node, and the order in which an epilogue calls it."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self
from weakref import WeakValueDictionary

from cutlass.cute import Tensor, TensorSSA

from cutecamp_kernels.evt.context import Context
from cutecamp_kernels.evt.signature import FP8, TYPES, DType, Given, Signature, Use, traced

LIVING: "WeakValueDictionary[int, Node]" = WeakValueDictionary()
"""Every node by its `id`, which is all that a graph of `torch.compile`'s can hold of it."""


class Node(ABC):
    """One step of an epilogue. Subclass it as a frozen dataclass: equal trees share a kernel.

    The callbacks run while the kernel is traced, so a node costs only the code that they emit.
    A node never changes. What it must remember during a tile, it returns from `begin`.
    """

    def __new__(cls, *_: Any, **__: Any) -> Self:
        node = super().__new__(cls)
        LIVING[id(node)] = node
        return node

    @abstractmethod
    def deduce(self, signature: Signature, /, *inputs: Any, **_: Any) -> DType:
        """The type that `visit` returns, given its inputs' types. Raises `ValueError` to refuse."""

    def begin(self, ctx: Context) -> Any:
        """Once per tile, before the mainloop. Returns the `state` that the others are given."""
        return None

    def previsit(self, ctx: Context, state: Any, /) -> None:
        """Once per subtile, one or more subtiles ahead of `visit`: the place to start loads."""
        return None

    @abstractmethod
    def visit(self, ctx: Context, state: Any, /, *inputs: Any, **_: Any) -> TensorSSA:
        """Once per subtile. Returns a fragment, of shape `ctx.shape`, from its inputs' ones."""

    def reduce(self, ctx: Context, state: Any, /) -> None:
        """Once per subtile, after every node's `visit`."""
        return None

    def end(self, ctx: Context, state: Any, /) -> None:
        """Once per tile, after the last subtile."""
        return None

    def __str__(self) -> str:
        fields = (value for value in vars(self).values() if value is not None)
        shown = (getattr(value, "__name__", None) or repr(value) for value in fields)
        return f"{type(self).__name__}({', '.join(shown)})"


Store = Callable[[Context, TensorSSA], None]
Walk = Callable[[Node, Sequence[Context], int, Callable[[], None], Store], None]


def store_to(mD: Tensor | None) -> Store:
    """With no D, a tree's only results are its side outputs."""
    return lambda ctx, values: None if mD is None else ctx.store(mD, values)


def walk(
    tree: Node, subtiles: Sequence[Context], ahead: int, multiply: Callable[[], None], store: Store
) -> None:
    """One thread's work on one tile. `multiply` fills the accumulator and `store` writes D.

    `previsit` runs `ahead` subtiles ahead of `visit`.
    """
    state = tree.begin(subtiles[0])
    for ctx in subtiles[:ahead]:
        tree.previsit(ctx, state)
    multiply()
    for ctx in subtiles:
        if ctx.subtile + ahead < len(subtiles):
            tree.previsit(subtiles[ctx.subtile + ahead], state)
        values = tree.visit(ctx, state)
        tree.reduce(ctx, state)
        store(ctx, values)
    tree.end(subtiles[-1], state)


def check(
    tree: Node, problem: tuple[Any, Any], given: Mapping[str, Given], fp8: bool = True
) -> dict[str, Use]:
    """How `tree` uses each argument. Raises `ValueError` if the two do not fit."""
    signature = Signature(problem, given, fp8)
    deduce(tree, signature, [])
    if unused := sorted(given.keys() - signature._uses.keys()):
        raise ValueError(f"no node of the tree uses the argument `{unused[0]}`")
    return signature._uses


class NodeError(ValueError):
    """A refusal that already names its node."""


def deduce(node: Node, signature: Signature, inputs: Sequence[DType]) -> DType:
    """`node.deduce`, with the node named in any refusal."""
    try:
        require_inputs(node.deduce, len(inputs), leading=1)
        dtype = node.deduce(signature, *inputs)
        if dtype not in TYPES:
            raise ValueError(f"`deduce` must return an FP32, FP16, BF16 or FP8 type, not {dtype}")
        if dtype in FP8 and not signature._fp8:
            raise ValueError("its result is FP8, which needs a Hopper GPU")
        return dtype
    except NodeError:
        raise
    except ValueError as error:
        raise NodeError(f"{node}: {error}") from None


def visit(node: Node, ctx: Context, state: Any, inputs: Sequence[TensorSSA]) -> TensorSSA:
    """`node.visit`, held to the shape of a fragment and to the type that the node promised."""
    values = node.visit(ctx, state, *inputs)
    if not isinstance(values, TensorSSA) or values.shape != ctx.shape:
        got = f"shape {values.shape}" if isinstance(values, TensorSSA) else type(values).__name__
        raise NodeError(f"{node}: `visit` must return a TensorSSA of shape {ctx.shape}, not {got}")
    signature = Signature(ctx.problem, traced(ctx.arguments))
    promised = deduce(node, signature, [fragment.dtype for fragment in inputs])
    if values.dtype is not promised:
        raise NodeError(f"{node}: `deduce` says {promised}, but `visit` returns {values.dtype}")
    return values


def require_inputs(function: Callable[..., Any], count: int, leading: int = 0) -> None:
    """Raise `ValueError` unless `function` takes `count` inputs after `leading` parameters."""
    try:
        inspect.signature(function).bind(*[None] * (leading + count))
    except TypeError as error:
        raise ValueError(f"it can't take {count} input{'s' * (count != 1)} ({error})") from None


def require_node(node: object) -> None:
    if not isinstance(node, Node):
        raise ValueError(f"a tree is made of instances of `Node`, not of {node!r}")
    if type(node).__hash__ is None:
        raise ValueError(f"{node}: a node must be hashable, as a @dataclass(frozen=True) is")
