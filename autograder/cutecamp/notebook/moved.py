"""Telling a learner that their own cell names something of the course's that has moved."""

import ast
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from cutecamp.notebook import cells, names

_PACKAGES = ("cutecamp_tools", "cutecamp_kernels")


def imports(text: str, notebook: str = "") -> list[str]:
    """A sentence for each import in `text` that would fail. `notebook` shows how they are used."""
    found = names.of(text) if "cutecamp_" in text else None
    sentences = []
    for path, alias in _imported(found.tree) if found else ():
        if not _exists(path):
            module, _, name = path.rpartition(".")
            members = sorted(set(re.findall(rf"\b{re.escape(alias)}\.(\w+)", f"{text} {notebook}")))
            is_member = module not in _PACKAGES and not _namesakes(path)
            places = {name: _homes(name, module)} if is_member else {}
            places |= {member: _homes(member, path) for member in members if not is_member}
            sentences.append(_sentence(path, places))
    return list(dict.fromkeys(sentences))


def in_notebook(notebook: Iterable[Mapping[str, Any]]) -> list[str]:
    texts = list(map(cells.code_of, notebook))
    return list(dict.fromkeys(s for text in texts for s in imports(text, "\n".join(texts))))


def _sentence(path: str, places: dict[str, list[str]]) -> str:
    known = [
        f"`{name}` is now in `{homes[0]}`" for name, homes in places.items() if len(homes) == 1
    ]
    namesakes = _namesakes(path)
    if not known and len(namesakes) == 1:
        known = [f"it is now `{namesakes[0]}`"]
    advice = "; ".join(known) or "see what the course's own cells import now"
    return f"`{path}` is no longer there: {advice}."


def _imported(tree: ast.Module) -> Iterator[tuple[str, str]]:
    """The full name of each thing of ours that is imported, and what the cell calls it."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            module = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                path = f"{module}{alias.name}".removesuffix(".*")
                if path.partition(".")[0] in _PACKAGES:
                    yield path, alias.asname or alias.name


def _exists(path: str) -> bool:
    module, _, name = path.rpartition(".")
    found = _names(module) if module in _files() else None
    may_have_it = found and (found.bound & {name, "__getattr__"} or "*" in found.imported)
    return path in _files() or bool(may_have_it)


def _homes(name: str, old: str) -> list[str]:
    """The modules that define `name`. One with the same last name as `old` is preferred."""
    found = ((module, _names(module)) for module in _files())
    homes = [module for module, n in found if n and name in n.bound and name not in n.imported]
    return [home for home in homes if home in _namesakes(old)] or homes


def _namesakes(path: str) -> list[str]:
    return [module for module in _files() if module.endswith(f".{path.rpartition('.')[2]}")]


@cache
def _names(module: str) -> names.Names | None:
    return names.of(_files()[module].read_text(encoding="utf-8"))


@cache
def _files() -> dict[str, Path]:
    """Of every module of ours, found without importing it."""
    specs = filter(None, map(find_spec, _PACKAGES))
    folders = [Path(spec.origin).parent for spec in specs if spec.origin]
    return {
        ".".join(file.relative_to(top.parent).with_suffix("").parts).removesuffix(".__init__"): file
        for top in folders
        for file in sorted(top.rglob("*.py"))
    }
