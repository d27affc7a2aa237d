"""Finds the book's pages. Nothing lists them: a new lesson or page of docs/ appears by itself."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from cutecamp.core.content import ROOT, lab_path
from cutecamp.errors import InputError
from cutecamp.notebook.cells import text_of

COURSE = ROOT / "course"
README = ROOT / "README.md"


@dataclass(frozen=True)
class Page:
    path: Path

    @property
    def name(self) -> str:
        """Sphinx's, and the page's address but for `.html`."""
        return self.path.relative_to(ROOT).with_suffix("").as_posix()

    @property
    def prose(self) -> str:
        text = self.path.read_text(encoding="utf-8")
        if self.path.suffix != ".ipynb":
            return text
        cells = json.loads(text)["cells"]
        return "\n".join(text_of(cell) for cell in cells if cell["cell_type"] == "markdown")

    @property
    def title(self) -> str:
        if not (heading := re.search(r"^# (.+)", self.prose, re.MULTILINE)):
            raise InputError(f"{self.path} has no title: begin it with a line `# Title`.")
        return heading[1].replace("`", "")

    @property
    def lab(self) -> Path | None:
        path = lab_path("exercises", self.path.stem)
        return path if path.exists() else None


@dataclass(frozen=True)
class Day:
    number: int
    theme: str
    """From the start page's table. Empty if the day is not there."""
    lessons: list[Page]


def start() -> Page:
    return Page(COURSE / "start.ipynb")


def days() -> list[Day]:
    themes = dict(re.findall(r"^\| \*\*(\d+)\. (.+?)\*\*", start().prose, re.MULTILINE))
    numbers = {int(path.parent.name[3:]) for path in COURSE.glob("day*/*.ipynb")}
    return [
        Day(n, themes.get(str(n), ""), [Page(p) for p in sorted(COURSE.glob(f"day{n}/*.ipynb"))])
        for n in sorted(numbers)
    ]


def reference() -> list[Page]:
    return _as_linked_from(start(), list(COURSE.glob("reference/*.ipynb")))


def manual() -> list[Page]:
    pages = _as_linked_from(Page(README), list(ROOT.glob("docs/*.md")))
    return [Page(README), *pages, Page(ROOT / "CHANGELOG.md")]


def _as_linked_from(page: Page, paths: list[Path]) -> list[Page]:
    """In the order of the rows of its table of pages. Those that no row begins with come last."""
    rows = re.findall(r"^\| \[[^]]+\]\(([^)#]+)", page.prose, re.MULTILINE)
    order = {page.path.parent / target: number for number, target in enumerate(rows)}
    return [Page(p) for p in sorted(paths, key=lambda p: (order.get(p, len(rows)), p))]
