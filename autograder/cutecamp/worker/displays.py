"""Pictures from a `%%worker` cell. Each is sent as a message, and the output marks its place."""

import ast
import itertools

MARK = "\x1e\n"


def showing_last_value(tree: ast.Module) -> ast.Module:
    """A cell that ends in an expression displays it."""
    if tree.body and isinstance(last := tree.body[-1], ast.Expr):
        last.value = ast.Call(ast.Name("display", ast.Load()), [last.value], [])
    return ast.fix_missing_locations(tree)


def interleave(output: str, images: list[bytes]) -> list[str | bytes]:
    """A worker's text and PNG images, in order."""
    pairs = itertools.zip_longest(output.split(MARK), images)
    return [part for pair in pairs for part in pair if part]
