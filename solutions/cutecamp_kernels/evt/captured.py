"""The Python values that a tree's code can read. Tracing bakes them into the kernel.

So before each launch `gemm` looks again at all that the tree's own functions and nodes can reach:
closures, defaults, the globals and attributes that their code names, and what is inside those. If
anything differs, it needs another kernel.
"""

import sys
from collections import deque
from collections.abc import Hashable, Iterator, Mapping
from enum import Enum
from functools import cached_property, lru_cache, partial
from numbers import Number
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch

from cutecamp_kernels.evt.node import Node
from cutecamp_kernels.evt.tree import Tree

_FIXED = {"cutecamp_kernels", "cutlass", "numpy", "torch", *sys.stdlib_module_names} - {"os"}
"""Packages whose code reads no value of the user's, other than what it is given."""
_RESTLESS = {"datetime", "random", "secrets", "time"}
"""Modules whose answers differ from call to call, with nothing to show it."""
_RESTLESS_NAMES = {"open", "read_text", "next", "rand", "randn", "randint", "random"}
_SMALL = 4096
"""Elements of a CPU tensor that are worth comparing one by one."""


def snapshot(tree: Node) -> tuple[Hashable, ...]:
    """Equal for two calls if nothing that the tree can read has changed between them."""
    if not (roots := _roots(tree, id(tree))):
        return ()
    reader = _Reader()
    for root in roots:
        reader.read(root)
    return reader.finish()


@lru_cache(maxsize=1024)
def _roots(tree: Node, identity: int) -> tuple[Any, ...]:
    """Equal trees may hold different objects, so each tree has its own entry."""
    return tuple(_own_parts(tree))


def _own_parts(node: Node) -> Iterator[Any]:
    """The user's nodes, and the user's functions in the library's nodes."""
    if type(node) is Tree:
        for part in (node.op, *node.children):
            yield from _own_parts(part)
    elif _is_fixed(type(node).__module__):
        for value in vars(node).values():
            if not (value is None or isinstance(value, str | type | Enum) or _is_constant(value)):
                yield value
    else:
        yield node


def _is_restless(value: Any) -> bool:
    if isinstance(value, ModuleType):
        return value.__name__ in _RESTLESS
    generators = np.random.Generator, np.random.RandomState, torch.Generator
    homes = {type(value).__module__, getattr(value, "__module__", None)}
    return isinstance(value, generators) or not homes.isdisjoint(_RESTLESS)


def _is_constant(value: Any) -> bool:
    if isinstance(value, BuiltinFunctionType):
        return isinstance(value.__self__, ModuleType | None)
    ours = isinstance(value, FunctionType) and _is_fixed(value.__globals__.get("__name__"))
    return ours and not hasattr(value, "__wrapped__")


@lru_cache(maxsize=1024)
def _is_fixed(module: str | None) -> bool:
    return (module or "").partition(".")[0] in _FIXED


@lru_cache(maxsize=1024)
def _names(code: CodeType) -> tuple[str, ...]:
    """The globals and attributes that the code names, as words or in strings."""
    names = list(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            names += _names(constant)
        elif isinstance(constant, str) and constant.isidentifier():
            names.append(constant)
    return tuple(names)


class _Reader:
    """Walks from the roots, and writes down what it meets in order.

    Of a module, class or object it reads only the attributes that some code on the way names.
    Reading them all would lead from a layer's method to the whole model.
    """

    def __init__(self) -> None:
        self._record: list[Any] = []
        self._seen: dict[int, tuple[int, Any]] = {}  # Holds each object, so that its id is its own.
        self._names = dict.fromkeys(["__call__"])
        self._owners: list[tuple[Any, set[str]]] = []

    def finish(self) -> tuple[Hashable, ...]:
        """Read the attributes. One may be a method, which names more of them."""
        before = -1
        while before != len(self._record):
            before = len(self._record)
            for owner, done in self._owners:
                for name in [name for name in self._names if name not in done]:
                    done.add(name)
                    for value in _attribute(owner, name):
                        self._record.append(name)
                        self.read(value)
        return tuple(self._record)

    def read(self, value: Any) -> None:
        if value is None or isinstance(value, str | bytes | Number | np.generic | range | slice):
            self._record.append(repr(value))  # Tells 1 from 1.0 and 0.0 from -0.0; NaN is NaN.
        elif _is_restless(value):
            self._record.append(object())  # Equal to no earlier one.
        elif _is_constant(value) or isinstance(value, Enum):
            self._record.append(value)
        elif id(value) in self._seen:
            self._record.append(self._seen[id(value)][0])
        else:
            self._seen[id(value)] = len(self._seen), value
            self._record.append(type(value))
            for part in self._parts(value):
                self.read(part)
            self._record.append(None)

    def _parts(self, value: Any) -> Iterator[Any]:
        if isinstance(value, FunctionType):
            yield from self._function(value)
        elif isinstance(value, MethodType):
            yield from (value.__func__, value.__self__)
        elif isinstance(value, BuiltinFunctionType):
            yield from (value.__name__, value.__self__)
        elif isinstance(value, partial):
            yield from (value.func, value.args, value.keywords)
        elif isinstance(value, property):
            yield value.fget
        elif isinstance(value, cached_property):
            yield value.func
        elif isinstance(value, staticmethod | classmethod):
            yield value.__func__
        elif isinstance(value, np.ndarray):
            yield from (str(value.dtype), value.shape, value.tobytes())
        elif isinstance(value, torch.Tensor):
            yield from _tensor(value)
        elif isinstance(value, torch.dtype):
            yield str(value)
        elif isinstance(value, type | ModuleType):
            self._record.append(value)
            if not _is_fixed(value.__module__ if isinstance(value, type) else value.__name__):
                self._owners.append((value, set()))
        else:
            yield from self._object(value)

    def _function(self, function: FunctionType) -> Iterator[Any]:
        if hasattr(function, "__wrapped__"):  # As by `@cute.jit`.
            yield function.__wrapped__
        if _is_fixed(function.__globals__.get("__name__")):
            return
        names, scope = _names(function.__code__), function.__globals__
        self._record.append(
            object() if not _RESTLESS_NAMES.isdisjoint(names) else function.__code__
        )
        self._names.update(dict.fromkeys(names))
        yield from function.__defaults__ or ()
        yield from (function.__kwdefaults__ or {}).values()
        yield from (scope[name] for name in names if name in scope)
        for cell in function.__closure__ or ():
            try:
                yield cell.cell_contents
            except ValueError:  # The variable has no value yet.
                yield None
        self._owners.append((function, set()))

    def _object(self, value: Any) -> Iterator[Any]:
        if isinstance(value, Mapping):
            yield from (part for item in value.items() for part in item)
        elif isinstance(value, list | tuple | set | frozenset | deque | bytearray):
            yield from value
        elif isinstance(value, Tree):
            yield from (value.op, *value.children)
        elif isinstance(value, Node):
            self._names.update(dict.fromkeys(name for name in vars(Node) if name[0] != "_"))
            self._names.update(dict.fromkeys(getattr(value, "__dict__", ())))
        if hasattr(value, "__wrapped__"):  # As by `functools.cache`.
            yield value.__wrapped__
        if type(value) not in (dict, list, tuple):
            self._owners.append((value, set()))


def _attribute(owner: Any, name: str) -> Iterator[Any]:
    """Every value that `owner.name` or `super().name` may mean. None of the owner's code runs."""
    own = {} if isinstance(owner, type) else getattr(owner, "__dict__", {})
    if name in own:
        yield own[name]
    if isinstance(owner, torch.nn.Module):
        held = owner._parameters, owner._buffers, owner._modules
        yield from (group[name] for group in held if name in group)
        if name == "__call__":
            yield from _attribute(owner, "forward")
    for kind in (owner if isinstance(owner, type) else type(owner)).__mro__:
        if name in vars(kind) and not _is_fixed(kind.__module__):
            in_slot = name in vars(kind).get("__slots__", ()) and not isinstance(owner, type)
            yield getattr(owner, name, None) if in_slot else vars(kind)[name]


def _tensor(x: torch.Tensor) -> Iterator[Any]:
    """A GPU's tensor is known by its version, since reading it would wait for the GPU."""
    if (x.is_cpu and x.numel() <= _SMALL) or x.is_inference():
        yield repr(x.tolist())
    else:
        yield from (id(x), x.data_ptr(), x._version)
