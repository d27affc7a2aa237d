"""Every lesson runs, every link leads somewhere, and what is generated is current."""

import re
from urllib.parse import unquote, urlsplit

import mistune
import nbformat
import pytest
from bs4 import BeautifulSoup

from cutecamp.commands import build
from cutecamp.core.content import ROOT
from cutecamp.lessons.kernel import complaints, execute
from cutecamp.storage.workspace import Workspace, notebooks_in

pytestmark = pytest.mark.slow

LESSONS = notebooks_in(ROOT / "course")
IN_A_WORKSPACE = [*LESSONS, *notebooks_in(ROOT / "exercises")]
SOLVED = notebooks_in(ROOT / "solutions")
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def named(path):
    return path.relative_to(ROOT).as_posix()


def rendered(path):
    if path.suffix == ".md":
        texts = [path.read_text(encoding="utf-8")]
    else:
        cells = nbformat.read(path, as_version=4).cells
        texts = [cell.source for cell in cells if cell.cell_type == "markdown"]
    return BeautifulSoup("".join(map(mistune.html, texts)), "html.parser")


def anchors(path):
    """As GitHub makes them for a page, and JupyterLab for a notebook."""
    titles = [heading.get_text() for heading in rendered(path).select("h1,h2,h3,h4,h5,h6")]
    if path.suffix == ".md":
        titles = [re.sub(r"[^\w -]", "", title.lower()) for title in titles]
    return {title.replace(" ", "-") for title in titles}


def broken_links(path, reachable=None):
    broken = []
    for tag in rendered(path).select("a[href], img[src]"):
        link = tag.get("href") or tag["src"]
        url = urlsplit(link)
        if url.scheme:
            continue
        target = (path.parent / unquote(url.path)).resolve() if url.path else path
        found = target in reachable if reachable else target.exists()
        if found and url.fragment and target.suffix in (".md", ".ipynb"):
            found = unquote(url.fragment) in anchors(target)
        if not found:
            broken.append(link)
    return broken


@pytest.mark.parametrize("lesson", LESSONS, ids=named)
def test_a_lesson_runs_without_errors_or_stderr(lesson, tmp_path):
    workspace = Workspace(tmp_path / "workspace")
    workspace.fill()
    copy = workspace.root / named(lesson)
    executed = execute(nbformat.read(copy, as_version=4), copy.parent)
    found = complaints(executed)
    assert not found, "\n\n".join(found)
    printed = [out.get("text", "") for cell in executed.cells for out in cell.get("outputs", ())]
    assert not [text for text in printed if "could not be measured" in text]


def test_errors_and_stderr_are_noticed(tmp_path):
    sources = [
        "print('fine')",
        "import warnings; warnings.warn('careful')",
        "raise ValueError('in a cell')",
        "import ipywidgets; ipywidgets.interact(lambda n: 1 / n, n=0)",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    warning, error, in_widget = complaints(execute(notebook, tmp_path))
    assert "UserWarning: careful" in warning
    assert error.endswith("--> in a cell")
    assert in_widget.endswith("division by zero")


@pytest.mark.parametrize("path", [*IN_A_WORKSPACE, *SOLVED, *PAGES], ids=named)
def test_relative_links_resolve(path):
    """A notebook may link only to what a workspace is sure to hold beside it."""
    copied = IN_A_WORKSPACE + (SOLVED if path in SOLVED else [])
    assert broken_links(path, None if path in PAGES else copied) == []


def test_broken_links_are_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# The `top`, here\n[a](page.md#the-top-here) [b](https://example.com) `kernel[grid](x)`\n"
        "[c](gone.md) [d](#gone) <img src='gone.png'>"
    )
    assert broken_links(page) == ["gone.md", "#gone", "gone.png"]


def test_generated_files_have_not_drifted(capsys):
    assert build.run(check_only=True) == 0, f"Run `cutecamp build`.\n{capsys.readouterr().out}"
