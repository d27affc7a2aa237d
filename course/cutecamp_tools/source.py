"""Showing the course's real source in a lesson, so that no lesson holds a copy that can drift."""

import ast
import textwrap
from importlib import util
from pathlib import Path

from IPython.display import Code


def show(name: str) -> Code:
    """`package.module`, `package.module:function` or `package.module:Class.method`.

    The file is read, not imported, so this takes no time even for a kernel.
    """
    module, _, qualified = name.partition(":")
    package, *inner = module.split(".")
    spec = util.find_spec(package)
    if spec is None or spec.origin is None:
        raise LookupError(f"There is no package `{package}`.")
    text = Path(spec.origin).parent.joinpath(*inner).with_suffix(".py").read_text(encoding="utf-8")
    lines = text.splitlines()
    if qualified:
        node = _find(ast.parse(text), qualified)
        first = min(item.lineno for item in (node, *node.decorator_list))
        lines = lines[first - 1 : node.end_lineno]
    shown = (line for line in lines if not line.strip().startswith(("### BEGIN", "### END")))
    return Code(textwrap.dedent("\n".join(shown)), language="python")


def _find(
    scope: ast.Module | ast.ClassDef | ast.FunctionDef, name: str
) -> ast.ClassDef | ast.FunctionDef:
    first, _, rest = name.partition(".")
    for node in scope.body:
        if isinstance(node, ast.ClassDef | ast.FunctionDef) and node.name == first:
            return _find(node, rest) if rest else node
    raise LookupError(f"There is no function or class `{first}`.")
