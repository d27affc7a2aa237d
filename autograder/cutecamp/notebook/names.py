"""The global names that a cell's text binds, reads and changes, found without running it."""

import ast
import builtins
import re
import symtable
from dataclasses import dataclass
from functools import lru_cache

from cutecamp.core.answer import without_magics

BUILT_IN = frozenset(vars(builtins)) | {"display"}
_REGISTERS = re.compile(r"register|\blibrary\b|\bimpl\b")


@dataclass(frozen=True)
class Names:
    bound: frozenset[str]
    read: frozenset[str]
    tree: ast.Module

    @property
    def wanted(self) -> set[str]:
        """Those that must come from elsewhere: never bound here, or read first, as in `n += 1`."""
        wanted, seen = set(self.read - self.bound), set[str]()
        for statement in self.tree.body:
            if isinstance(statement, ast.AugAssign):
                wanted |= {_root(statement.target)} - seen
            if isinstance(statement, ast.Assign | ast.AugAssign):
                wanted |= (_mentioned(statement.value) & self.read) - seen
            seen |= _bound_by(statement)
        return wanted

    @property
    def changed(self) -> set[str]:
        """Those whose objects it may alter: `sizes.append(8)`, `op.x = 1`, `@op.register_fake`."""
        targets: list[ast.expr] = []
        for statement in self.tree.body:
            if isinstance(statement, ast.FunctionDef | ast.ClassDef):
                targets += [d for d in statement.decorator_list if _REGISTERS.search(_callee(d))]
                continue
            for node in ast.walk(statement):
                match node:
                    case ast.Expr(ast.Call(ast.Attribute() as method)):
                        targets.append(method)
                    case ast.Expr(ast.Call(ast.Name(name), [first, *_])) if name == "setattr":
                        targets.append(first)
                    case ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()):
                        targets.append(node)
        return set(map(_root, targets))

    @property
    def imported(self) -> dict[str, str]:
        """What each imported name stands for. `*` is there if it imports all of a module."""
        found = {}
        for statement in self.tree.body:
            if isinstance(statement, ast.Import | ast.ImportFrom):
                module = f"{statement.module}." if isinstance(statement, ast.ImportFrom) else ""
                for alias in statement.names:
                    found[alias.asname or alias.name.partition(".")[0]] = module + alias.name
        return found


@lru_cache(maxsize=256)
def of(text: str) -> Names | None:
    """None if `text` is not Python."""
    try:
        code = without_magics(text)
        top, tree = symtable.symtable(code, "cell", "exec"), ast.parse(code)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    bound = {s.get_name() for s in top.get_symbols() if s.is_assigned() or s.is_imported()}
    read, scopes = set(), [top]
    while scopes:
        scope = scopes.pop()
        symbols = scope.get_symbols()
        read |= {s.get_name() for s in symbols if s.is_global() and s.is_referenced()}
        scopes += scope.get_children()
    return Names(frozenset(bound), frozenset(read), tree)


def _mentioned(node: ast.AST) -> set[str]:
    return {found.id for found in ast.walk(node) if isinstance(found, ast.Name)}


def _bound_by(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    nodes = list(ast.walk(statement))
    stored = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    return stored | {n.asname or n.name.split(".")[0] for n in nodes if isinstance(n, ast.alias)}


def _callee(decorator: ast.expr) -> str:
    return ast.unparse(decorator.func if isinstance(decorator, ast.Call) else decorator)


def _root(node: ast.expr) -> str:
    """`a` for `a.b[0].c()`."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else ""
