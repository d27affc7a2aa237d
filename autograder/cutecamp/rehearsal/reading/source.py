"""Which functions are followed, and their syntax trees."""

import ast
import inspect
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

import cutecamp_kernels
from cutecamp.rehearsal.findings import Line, NotFollowed, Place

_LIBRARY = str(Path(cutecamp_kernels.__file__).parent)
Definition = ast.FunctionDef | ast.Lambda


@dataclass(eq=False)
class Scope:
    """One call's variables."""

    function: "Function"
    variables: dict[str, Any]
    callers: Place
    nonlocals: tuple[str, ...] = ()


@dataclass(eq=False)
class Function:
    node: Definition
    name: str
    path: str
    is_learners: bool
    module: dict[str, Any]
    defaults: dict[str, Any]
    closure: dict[str, Any] = field(default_factory=dict)
    outer: Scope | None = None
    staged: str = ""
    """ "jit" or "kernel": in those a plain `range` is a run-time loop."""


class Sources:
    """The learner's files, by path, with their labels; and the kernel library."""

    def __init__(self, labels: dict[str, str], given: Collection[str]) -> None:
        self.labels, self._given = labels, given
        self._functions: dict[FunctionType, Function | None] = {}

    def line(self, path: str, number: int) -> Line:
        return Line(path, self.labels[path], number, text_of(path)[number - 1] in self._given)

    def function(self, real: FunctionType) -> Function | None:
        if real not in self._functions:
            self._functions[real] = self._read(real)
        return self._functions[real]

    def _read(self, real: FunctionType) -> Function | None:
        staged = getattr(real, "_decorator_kind", "")
        real = getattr(real, "__wrapped__", real) if staged else real
        code: CodeType = getattr(real, "_original_code", real.__code__)
        path = code.co_filename
        if path not in self.labels and not path.startswith(_LIBRARY):
            return None
        parameters = inspect.signature(real, follow_wrapped=False).parameters.values()
        defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        cells = zip(real.__code__.co_freevars, real.__closure__ or (), strict=True)
        closure = {name: cell.cell_contents for name, cell in cells}
        node, own = _definition(path, code), path in self.labels
        name = real.__qualname__.rpartition("<locals>.")[2]
        return Function(node, name, path, own, real.__globals__, defaults, closure, None, staged)


@cache
def text_of(path: str) -> list[str]:
    return [line.strip() for line in Path(path).read_text("utf-8").split("\n")]


@cache
def tree_of(path: str) -> ast.Module:
    return ast.parse(Path(path).read_bytes())


@cache
def _definitions(path: str) -> list[Definition]:
    return [node for node in ast.walk(tree_of(path)) if isinstance(node, Definition)]


def _definition(path: str, code: CodeType) -> Definition:
    found = [
        node
        for node in _definitions(path)
        if getattr(node, "name", "<lambda>") == code.co_name
        and min(x.lineno for x in (node, *getattr(node, "decorator_list", ())))
        == code.co_firstlineno
    ]
    if len(found) > 1:  # Several lambdas on one line.
        spans = set(code.co_positions())
        bodies = [(node, node.body) for node in found if isinstance(node, ast.Lambda)]
        found = [
            n
            for n, b in bodies
            if (b.lineno, b.end_lineno, b.col_offset, b.end_col_offset) in spans
        ]
    if len(found) != 1:
        raise NotFollowed(f"`{code.co_name}`, whose source was not found")
    return found[0]


@cache
def assigned(node: ast.AST) -> frozenset[str]:
    names = (x for x in ast.walk(node) if isinstance(x, ast.Name))
    return frozenset(name.id for name in names if isinstance(name.ctx, ast.Store))
