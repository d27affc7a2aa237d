"""The files to copy for each kernel that docs/kernels.md links to, from their imports."""

import ast
import re
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path, PurePosixPath

from cutecamp.core import content, imports
from cutecamp.core.imports import LIBRARY

PAGE = "docs/kernels.md"
COMMON = (f"{LIBRARY}.launch",)
"""What calling any entry takes. It is listed once, with what it imports."""
OPERATORS = ("linear", "attention", "swiglu", "rms_norm", "cross_entropy")
_START, _END = "<!-- files to copy -->", "<!-- end of files to copy -->"
_LINKED = re.compile(r"\(\.\./solutions/([\w/]+\.py)\)")


def refreshed(page: str) -> str:
    before, after = page.partition(_START)[0], page.partition(_END)[2]
    common = needed(COMMON)
    starts = {f"`{name}`": [f"{LIBRARY}.{name}"] for name in OPERATORS}
    for row in (line for line in before.splitlines() if line.startswith("|")):
        starts |= {f"`{name}`": names_in(name) for name in _LINKED.findall(row)}
    rows = [
        f"| {kernel.replace(f'{LIBRARY}/', '')} | {_listed(needed(names) - common) or 'None'} |"
        for kernel, names in starts.items()
    ]
    lines = [f"Every kernel takes {_listed(common)}.", "", "| For | Also |", "|---|---|", *rows]
    return "\n".join([before + _START, *lines, _END + after])


def names_in(file: str) -> list[str]:
    """The library's module at this path below `solutions/`, or what the answer there imports."""
    if file.startswith(LIBRARY):
        return [file.removesuffix(".py").replace("/", ".")]
    return imports.named_in(ast.parse((content.ROOT / "solutions" / file).read_bytes()))


def needed(names: Iterable[str]) -> set[Path]:
    """The library's files that importing `names` loads, as paths within the package."""
    modules = imports.reached(name for name in names if name.startswith(LIBRARY))
    return {Path(imports.files()[module][0]).relative_to(LIBRARY) for module in modules}


def _listed(paths: Iterable[Path]) -> str:
    """As a shell would expand them."""
    groups = []
    ordered = sorted(map(PurePosixPath, paths), key=lambda path: (path.parent, path.stem))
    for folder, files in groupby(ordered, key=lambda path: path.parent):
        first, *others = (file.stem for file in files)
        stems = f"{{{','.join([first, *others])}}}" if others else first
        groups.append(f"`{folder / stems}.py`")
    return " ".join(groups)
