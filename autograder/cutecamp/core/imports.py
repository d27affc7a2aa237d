"""Which of our own modules an import may load, read from their text."""

import ast
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from cutecamp.worker import sandbox

LIBRARY = "cutecamp_kernels"


def reached(names: Iterable[str]) -> set[str]:
    """The modules that importing `names` may load."""
    found: set[str] = set()
    waiting = list(names)
    while waiting:
        name = waiting.pop()
        parent, _, last = name.rpartition(".")
        if name in found or name.endswith("studies"):
            continue
        if name in files():
            found.add(name)
            waiting += _imports(name)
        elif parent == LIBRARY and not last.startswith("_"):  # An operator, such as `linear`.
            waiting.append(f"{LIBRARY}._{last}")
        if parent:
            waiting.append(parent)
    return found


@cache
def _imports(module: str) -> list[str]:
    if module == LIBRARY:  # It imports only the operators that are there.
        return []
    return named_in(ast.parse(files()[module][1].read_bytes()))


def named_in(tree: ast.AST) -> list[str]:
    """What this code imports, as dotted names."""
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names += [f"{node.module}.{alias.name}" for alias in node.names]
    return names


@cache
def files() -> dict[str, tuple[str, Path]]:
    """Each module of the three packages: its path within a wheel, and on this machine."""
    found = {}
    for folder in sandbox.package_folders():
        for path in folder.rglob("*.py"):
            member = path.relative_to(folder.parent)
            module = ".".join(member.with_suffix("").parts).removesuffix(".__init__")
            found[module] = member.as_posix(), path
    return found
