"""Hashes of code that comments, docstrings, formatting and the Python version don't change."""

import ast
import hashlib
import re
from collections.abc import Iterable
from pathlib import Path

from cutecamp.core import content, faults

_FOLLOWED = re.compile(r"(answers|cutecamp_kernels)\..*|cutecamp\.exercises\..*studies")


def of_sources(sources: Iterable[str]) -> str:
    digest = hashlib.sha256()
    for source in sources:
        try:
            text = _spell(ast.parse(source))
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            text = source
        digest.update(text.encode(errors="replace") + b"\0")
    return digest.hexdigest()[:16]


def of_module(name: str) -> str:
    """Covers the module and every kernel, answer or study that it imports, however indirectly.

    A package's C++ files count as a part of it.
    """
    sources: dict[str, str] = {}
    waiting = [name]
    while waiting:
        module = waiting.pop()
        if module not in sources and (path := content.module_path(module)):
            sources[module] = path.read_text(encoding="utf-8")
            waiting += filter(_FOLLOWED.fullmatch, _imports(sources[module]))
            if faults.has_fault(sources[module]):  # A study runs the starter, which is in comments.
                sources[f"{module}/starter"] = faults.planted(sources[module])
            if path.name == "__init__.py":
                sources |= {f"{module}/{f.name}": _cpp(f) for f in path.parent.glob("*.cu*")}
        elif operator := re.fullmatch(r"cutecamp_kernels\.([a-z]\w*)", module):
            waiting.append(f"cutecamp_kernels._{operator[1]}")  # The package re-exports it.
    return of_sources(sources[module] for module in sorted(sources))


def _cpp(path: Path) -> str:
    """Its words, less the `//` comments, as a Python statement: `#include` is no comment."""
    return f"words = {re.sub(r'//.*', '', path.read_text(encoding='utf-8')).split()}"


def _imports(source: str) -> list[str]:
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            names += [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
    return names


def _spell(node: object) -> str:
    """Like `ast.dump`, less the empty fields, which differ from one Python to the next."""
    if isinstance(node, list):
        return f"[{','.join(_spell(item) for item in node if not _is_docstring(item))}]"
    if isinstance(node, ast.AST):
        fields = (f"{k}={_spell(v)}" for k, v in ast.iter_fields(node) if v not in (None, []))
        return f"{type(node).__name__}({','.join(fields)})"
    return repr(node)


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
