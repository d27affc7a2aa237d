"""docs/stable-names.md lists every name of ours that a lab's graded cells import, and all exist."""

import ast
import json
import pkgutil
import re

import pytest
import released

from cutecamp.core.content import ROOT


def listed():
    page = (ROOT / "docs/stable-names.md").read_text(encoding="utf-8")
    rows = (re.findall(r"`([\w.]+)`", line) for line in page.splitlines() if line.startswith("| `"))
    return {f"{module}.{name}" for module, *names in rows for name in names}


def imported_by_graded_cells(root):
    for lab in root.glob("solutions/day*/*.ipynb"):
        for cell in json.loads(lab.read_bytes())["cells"]:
            magic, _, body = "".join(cell["source"]).partition("\n")
            if magic.startswith(("%%answer", "%%helpers")):
                for node in ast.walk(ast.parse(body)):
                    if isinstance(node, ast.ImportFrom) and node.module.startswith("cutecamp"):
                        yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_what_graded_cells_import_is_listed():
    needed = {*imported_by_graded_cells(ROOT), *imported_by_graded_cells(released.tree())}
    assert "cutecamp_tools.cards.CARDS" in needed
    assert not needed - listed()


@pytest.mark.slow
def test_every_listed_name_exists():
    for name in listed():
        assert pkgutil.resolve_name(name) is not None
