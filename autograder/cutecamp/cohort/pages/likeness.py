"""Telling when two answers are the same code, apart from names, comments and layout."""

import ast
import hashlib
from functools import cache

from cutecamp.core import catalog, content
from cutecamp.core.answer import Answer, reference_text, without_magics

MIN_NODES = 40
"""Of syntax beyond the starter's, or about three full lines. Shorter answers agree anyway."""
_NAME_FIELDS = {ast.Name: "id", ast.arg: "arg", ast.keyword: "arg"}
_NAME_FIELDS |= {ast.FunctionDef: "name", ast.ClassDef: "name"}


def shape(answer: Answer, starter: str) -> str:
    """A digest that such answers share. Empty if this one is too short for that to mean much."""
    digest, size = _shape(answer.sources[-1].text)
    return digest if size - _size_of(starter) >= MIN_NODES else ""


def public_shape(exercise_id: str) -> str | None:
    exercise = catalog.exercises().get(exercise_id)
    if exercise is None or not content.module_path(exercise.solution):
        return None
    return _shape(reference_text(exercise))[0]


@cache
def _size_of(starter: str) -> int:
    return _shape(without_magics(starter))[1]


def _shape(text: str) -> tuple[str, int]:
    try:
        tree = _Bare().generic_visit(ast.parse(text))
        named = [(n, field) for n in ast.walk(tree) if (field := _NAME_FIELDS.get(type(n)))]
        own = {getattr(node, field) for node, field in named if _binds(node)}
        numbers: dict[str, int] = {}
        for node, field in named:
            if (name := getattr(node, field)) in own:
                setattr(node, field, str(numbers.setdefault(name, len(numbers))))
        size = sum(isinstance(node, ast.expr | ast.stmt) for node in ast.walk(tree))
        return hashlib.sha256(ascii(ast.dump(tree)).encode()).hexdigest()[:16], size
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return "", 0


def _binds(node: ast.AST) -> bool:
    if isinstance(node, ast.Name):
        return isinstance(node.ctx, ast.Store)
    return not isinstance(node, ast.keyword)


class _Bare(ast.NodeTransformer):
    """Takes out docstrings, imports and the annotations of functions."""

    def visit(self, node: ast.AST) -> ast.AST | None:
        is_text = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        if is_text or isinstance(node, ast.Import | ast.ImportFrom | ast.Pass):
            return None
        if isinstance(node, ast.arg):
            node.annotation = None
        elif isinstance(node, ast.FunctionDef):
            node.returns = None
        return self.generic_visit(node)
