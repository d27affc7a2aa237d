"""Gathers the book's source in one folder, laid out as the repository is, and runs Sphinx on it."""

import shutil
from pathlib import Path
from urllib.parse import urlsplit

import jinja2
import nbformat
from sphinx.cmd.build import build_main

from book import api, contents, explorers, notebooks
from book.links import Links
from cutecamp.core.content import ROOT
from cutecamp.errors import InputError

SITE = ROOT / "site"
FOLDER = SITE / "_build"
_MARK = ".cutecamp-book"
_PAGES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(SITE / "pages"),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
)


def build(folder: Path = FOLDER, repository: str = "") -> Path:
    """Gives the folder of HTML. Any warning, such as a link that leads nowhere, is an error."""
    if repository and urlsplit(repository).scheme != "https":
        raise InputError(f"The repository must be an https:// address, not `{repository}`.")
    folder, repository = folder.resolve(), repository.rstrip("/")
    _empty(folder)
    source, html = folder / "source", folder / "html"
    _gather(source, repository)
    options = ["--quiet", "--fail-on-warning", "-c", str(SITE), "-d", str(folder / "doctrees")]
    if build_main([*options, "-D", f"repository={repository}", str(source), str(html)]):
        raise InputError("The book has faults, which are listed above.")
    for explorer in explorers.ALL:
        script = html / "_static" / "explorers" / f"{explorer.name}.data.js"
        script.write_text(explorer.data_script(), encoding="utf-8")
    return html


def _empty(folder: Path) -> None:
    if (folder / _MARK).exists():
        shutil.rmtree(folder)
    elif folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} holds something other than a book. Name an empty folder.")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARK).touch()


def _gather(source: Path, repository: str) -> None:
    def write(name: str | Path, text: str) -> None:
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).write_text(text, encoding="utf-8")

    days, reference, manual = contents.days(), contents.reference(), contents.manual()
    lessons = [lesson for day in days for lesson in day.lessons]
    books = {page.path: notebooks.for_reading(page.path) for page in reference}
    books[contents.start().path] = notebooks.start(contents.start())
    books |= {lesson.path: notebooks.lesson(lesson) for lesson in lessons}
    books |= {lesson.lab: notebooks.statement(lesson.lab) for lesson in lessons if lesson.lab}
    links = Links({*books, *(page.path for page in manual)}, repository)

    for path, notebook in books.items():
        for cell in notebook.cells:
            if cell.cell_type == "markdown":
                cell.source = links.rewritten(cell.source, path)
        write(path.relative_to(ROOT), nbformat.writes(notebook))
    for page in manual:
        text = page.path.read_text(encoding="utf-8")
        write(page.path.relative_to(ROOT), links.rewritten(text, page.path))
    for path in links.listings:
        listing = _PAGES.get_template("listing.md").render(
            name=path.relative_to(ROOT), text=path.read_text(encoding="utf-8")
        )
        write(f"{path.relative_to(ROOT)}.md", listing)
    shutil.copytree(
        ROOT / "docs", source / "docs", ignore=shutil.ignore_patterns("*.md"), dirs_exist_ok=True
    )

    write("api.md", api.page())
    for name in ("index.md", "explorers.md"):
        template = _PAGES.get_template(name)
        write(
            name,
            template.render(days=days, reference=reference, manual=manual, explorers=explorers.ALL),
        )
