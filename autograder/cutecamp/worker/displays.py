"""Pictures from a `%%worker` cell. Each is a file, and a line of output that marks its place."""

import ast
import itertools
import re
from pathlib import Path
from typing import Any

_MARK = re.compile(r"\x1e(figure_\d+\.png)\n")
_numbers = itertools.count()


def display(*values: Any) -> None:
    """The worker's stand-in for IPython's `display`."""
    for value in values:
        if hasattr(value, "savefig"):
            name = f"figure_{next(_numbers)}.png"
            value.savefig(name, format="png")
            print(f"\x1e{name}")
        elif value is not None:
            print(value)


def showing_last_value(tree: ast.Module) -> ast.Module:
    """A cell that ends in an expression displays it."""
    if tree.body and isinstance(last := tree.body[-1], ast.Expr):
        last.value = ast.Call(ast.Name("display", ast.Load()), [last.value], [])
    return ast.fix_missing_locations(tree)


def split(output: str, folder: Path) -> list[str | bytes]:
    """A worker's output as text and PNG images, in order."""
    parts: list[str | bytes] = []
    for number, part in enumerate(_MARK.split(output)):
        if number % 2 and (folder / part).is_file():
            parts.append((folder / part).read_bytes())
        elif part:
            parts.append(part)
    return parts
