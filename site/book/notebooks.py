"""The course's notebooks, as a reader with no kernel needs them."""

import json
import re
from pathlib import Path
from typing import Any

import nbformat
from nbformat.v4 import new_markdown_cell

from book import captions, explorers
from book.contents import Page
from cutecamp.errors import InputError
from cutecamp.storage import outputs

Notebook = Any

_ONLY_IN_A_WORKSPACE = re.compile(r"cutecamp\.check\(.*\)|%progress|%ladder.*|YOUR ANSWER HERE")
_PAGE_LINKS = re.compile(r"^\[Start page\].*", re.MULTILINE)
_FOLD_LINES = 24
_LAB_NOTE = """\
:::{admonition} This is the lab's statement
:class: tip
To write the answers and have them checked, [install the course](../../docs/setup.md) and run
`make lab`. You can start without a GPU.
:::"""

_START_NOTE = """\
:::{admonition} This page opens first in JupyterLab
:class: tip
Here you can read it, and every lesson, with nothing installed. To run the cells,
[install the course](../docs/setup.md).
:::"""


def for_reading(path: Path) -> Notebook:
    notebook = _loaded(outputs.filled(path))
    for cell in outputs.code_cells(notebook):
        cell["outputs"] = captions.set_apart(cell["outputs"])
    return notebook


def start(page: Page) -> Notebook:
    notebook = for_reading(page.path)
    title, _, rest = notebook.cells[0].source.partition("\n")
    notebook.cells[0].source = f"{title}\n\n{_START_NOTE}\n{rest}"
    return notebook


def lesson(page: Page) -> Notebook:
    """With its explorers, and its lab beneath it in the table of contents."""
    notebook = for_reading(page.path)
    for explorer in (e for e in explorers.ALL if e.lesson == page.name):
        ids = [cell.id for cell in notebook.cells]
        if explorer.after not in ids:
            raise InputError(
                f"The explorer `{explorer.name}` follows cell {explorer.after} of {page.path}, "
                "which is gone. Name another in site/book/explorers/__init__.py."
            )
        place = ids.index(explorer.after)
        if explorer.replaces_slider:
            notebook.cells[place].outputs = []
        notebook.cells.insert(place + 1, new_markdown_cell(explorer.html(root="../../")))
    if page.lab:
        entry = f"Lab {page.path.name.partition('-')[0]} </{Page(page.lab).name}>"
        notebook.cells.append(new_markdown_cell(f"```{{toctree}}\n:hidden:\n\n{entry}\n```"))
    return notebook


def statement(lab: Path) -> Notebook:
    """A released lab, less the cells that only grade. Long starters are folded."""
    notebook = _loaded(json.loads(lab.read_bytes()))
    notebook.cells = [c for c in notebook.cells if not _ONLY_IN_A_WORKSPACE.fullmatch(c.source)]
    for cell in notebook.cells:
        if cell.cell_type == "code" and (lines := cell.source.count("\n")) > _FOLD_LINES:
            what = "the starter" if cell.source.startswith("%%answer") else "the code"
            cell.metadata = {
                "tags": ["hide-input"],
                "mystnb": {
                    "code_prompt_show": f"Show {what} ({lines} lines)",
                    "code_prompt_hide": f"Hide {what}",
                },
            }
    notebook.cells.insert(1, new_markdown_cell(_LAB_NOTE))
    return notebook


def _loaded(as_json: dict[str, Any]) -> Notebook:
    notebook = nbformat.reads(json.dumps(as_json), as_version=4)
    notebook.metadata = {"language_info": {"name": "python", "pygments_lexer": "cell"}}
    title = notebook.cells[0]
    title.source = _PAGE_LINKS.sub(r"{.page-links}\n\g<0>", title.source)
    for cell in notebook.cells:
        cell.metadata = {}
    return notebook
