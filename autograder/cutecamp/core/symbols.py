"""What a name in Python source stands for, found by reading and never by importing."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from cutecamp.core import content

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


@dataclass(frozen=True, eq=False)
class Module:
    tree: ast.Module
    imports: dict[str, str]
    """The dotted name behind each imported one."""
    definitions: dict[str, list[ast.stmt]]
    """For each of its own names, the top-level statements that bind or change it."""


@dataclass(frozen=True)
class Origin:
    """Where a dotted name ends up, once re-exports are followed."""

    module: str
    rest: tuple[str, ...]
    """Empty for the module itself."""

    def __str__(self) -> str:
        return ".".join((self.module, *self.rest))


_path = cache(content.module_path)


def read(path: Path) -> Module:
    """As the file is now: an instructor may edit a syllabus while a grader runs."""
    return _parse(path.read_bytes())


@cache
def _parse(source: bytes) -> Module:
    tree = ast.parse(source)
    definitions = defaultdict(list)
    for statement in tree.body:
        for name in _changed_by(statement):
            definitions[name].append(statement)
    return Module(tree, {name: dotted for _, name, dotted in imports(tree)}, dict(definitions))


@cache
def ours(name: str) -> Module | None:
    """One of the course's own modules."""
    path = _path(name)
    return read(path) if path else None


@cache
def origin(dotted: str) -> Origin:
    name, *rest = dotted.split(".")
    while rest and (module := ours(name)):
        inner = f"{name}.{rest[0]}"
        if _path(inner):
            name, rest = inner, rest[1:]
        elif rest[0] not in module.definitions and module.imports.get(rest[0], inner) != inner:
            name, *rest = *module.imports[rest[0]].split("."), *rest[1:]
        else:
            break
    return Origin(name, tuple(rest))


def imports(tree: ast.AST) -> Iterator[tuple[int, str, str]]:
    """The line, the name that it binds (or `*`) and the dotted name, for imports at any depth."""
    for node in statements(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                top = alias.name.partition(".")[0]
                yield node.lineno, alias.asname or top, alias.name if alias.asname else top
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                yield node.lineno, alias.asname or alias.name, f"{node.module}.{alias.name}"


def statements(tree: ast.AST) -> Iterator[ast.AST]:
    """Like `ast.walk`, in the order of the text, without entering expressions."""
    yield tree
    for child in ast.iter_child_nodes(tree):
        if not isinstance(child, ast.expr):
            yield from statements(child)


def chain(node: ast.AST) -> list[str]:
    """The parts of `a.b.c`, or none for any other expression."""
    if isinstance(node, ast.Attribute) and (start := chain(node.value)):
        return [*start, node.attr]
    return [node.id] if isinstance(node, ast.Name) else []


def local_names(function: Function) -> set[str]:
    """Its parameters and variables. Names that it imports are left to `imports`."""
    names = {node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg)}
    waiting: list[ast.AST] = (
        [function.body] if isinstance(function, ast.Lambda) else [*function.body]
    )
    shared: set[str] = set()
    while waiting:
        match node := waiting.pop():
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                names.add(node.name)
            case ast.Name(ctx=ast.Store()):
                names.add(node.id)
            case ast.Global():
                shared.update(node.names)
            case ast.Import() | ast.ImportFrom():
                shared.update(name for _, name, _ in imports(node))
            case _:
                waiting += ast.iter_child_nodes(node)
    return names - shared


def _changed_by(node: ast.AST) -> set[str]:
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return {node.name}
        case ast.Name(ctx=ast.Store()):
            return {node.id}
        case ast.Subscript(ctx=ast.Store()) | ast.Attribute(ctx=ast.Store()):
            return set(chain(node.value)[:1])
        case ast.Expr(value=ast.Call(func=ast.Attribute(value=owner))):
            return set(chain(owner)[:1])
        case ast.comprehension() | ast.Lambda():
            return set()
    return set().union(*map(_changed_by, ast.iter_child_nodes(node)))
