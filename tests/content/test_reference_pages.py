"""The reference pages name things that exist, and reach every lesson."""

import ast
import json
import pkgutil
import re
import warnings

import pytest

from cutecamp.core.content import ROOT

COURSE = ROOT / "course"
PREFIXES = {
    "cutlass": "cutlass",
    "cute": "cutlass.cute",
    "sm90": "cutlass.utils.hopper_helpers",
    **{name: f"cutlass.{name}" for name in ("memory", "pipeline", "tensor_utils")},
    **{name: f"cutlass.cute.nvgpu.{name}" for name in ("cpasync", "warp", "warpgroup")},
    **{name: f"cutecamp_kernels.{name}" for name in ("evt", "hopper")},
}


def prose(name):
    cells = json.loads((COURSE / name).read_bytes())["cells"]
    return "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "markdown")


def linked(name):
    targets = re.findall(r"\]\(([^\s#)]+\.ipynb)", prose(name))
    return {((COURSE / name).parent / target).resolve() for target in targets}


def test_the_start_page_links_to_every_reference_page():
    pages = {path.resolve() for path in COURSE.glob("reference/*.ipynb")}
    assert pages and pages <= linked("start.ipynb")


def test_the_index_reaches_every_lesson():
    lessons = {path.resolve() for path in COURSE.glob("day*/*.ipynb")}
    assert lessons and lessons <= linked("reference/index.ipynb")


@pytest.mark.parametrize("page", ["cpp-to-python", "cheat-sheet", "debugging"])
def test_python_names_exist(page):
    pattern = rf"`@?({'|'.join(PREFIXES)})((?:\.\w+)+)"
    names = set(re.findall(pattern, prose(f"reference/{page}.ipynb")))
    assert names
    for prefix, rest in names:
        with warnings.catch_warnings(action="error", category=DeprecationWarning):
            assert pkgutil.resolve_name(PREFIXES[prefix] + rest) is not None


def test_the_grader_still_says_what_the_debugging_page_quotes():
    said = "\n".join(
        node.value
        for path in (ROOT / "autograder/cutecamp").rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    )
    quotes = re.findall(r"(?:^\| |says )\*([^*]+)\*", prose("reference/debugging.ipynb"), re.M)
    assert quotes
    assert [quote for quote in quotes if quote not in said] == []
