"""Turns links that were written for JupyterLab and GitHub into links within the book."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from cutecamp.core.content import ROOT

_CODE_OR_LINK = re.compile(
    r"(?P<ticks>`+).*?(?P=ticks)"
    r"|(?<!!)\[(?P<text>(?:`[^`]*`|[^][`])+)\]\((?P<target>(?:[^\s()]|\([^\s()]*\))+)\)",
    re.DOTALL,
)
_LISTED = (".py", ".cu", ".cuh", ".sh", ".toml", "")


def slug(heading: str) -> str:
    """GitHub's anchor, from a heading or from JupyterLab's anchor for it."""
    return re.sub(r"[^\w -]", "", heading.strip().lower()).replace(" ", "-")


def is_solution(path: Path) -> bool:
    solutions = ROOT / "solutions"
    return path.is_relative_to(solutions) and not path.is_relative_to(
        solutions / "cutecamp_kernels"
    )


@dataclass
class Links:
    pages: set[Path]
    repository: str = ""
    listings: set[Path] = field(default_factory=set)
    """The source files that were linked to, each of which needs a page."""

    def rewritten(self, markdown: str, origin: Path) -> str:
        return _CODE_OR_LINK.sub(lambda match: self._link(match, origin), markdown)

    def _link(self, match: re.Match[str], origin: Path) -> str:
        if match["ticks"] or (url := urlsplit(match["target"])).scheme:
            return match[0]
        text = match["text"]
        target = (origin.parent / unquote(url.path)).resolve() if url.path else origin
        if target in self.pages:
            return f"[{text}]({url.path}{'#' * bool(url.fragment)}{slug(unquote(url.fragment))})"
        if not (target.exists() and target.is_relative_to(ROOT)):
            return match[0]  # Sphinx reports it.
        if inside := sorted(page for page in self.pages if page.parent == target):
            first = next((page for page in inside if page.stem == "index"), inside[0])
            return f"[{text}]({os.path.relpath(first, origin.parent)})"
        if target.is_file() and target.suffix in _LISTED and not is_solution(target):
            self.listings.add(target)
            return f"[{text}]({url.path}.md)"
        if self.repository:
            name = quote(target.relative_to(ROOT).as_posix())
            return f"[{text}]({self.repository}/blob/HEAD/{name})"
        return text
