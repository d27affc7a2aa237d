"""Whether an answer is still to be written: empty, or with one of nbgrader's blanks in it."""

import ast
import re
from collections.abc import Iterator

from cutecamp.core import symbols
from cutecamp.core.answer import Answer

STUB = "raise NotImplementedError()"
_MARKER = "# YOUR CODE HERE"
"""In a starter it stands between the comment that says what to write, and the stub."""
_COMPILED = re.compile(r"\b(jit|kernel)\b")


def unfinished(answer: Answer) -> str | None:
    """A friendly message if there is nothing to grade yet.

    Inside a kernel a blank would only give a baffling compiler error.
    """
    text = answer.sources[-1].text
    try:
        tree = ast.parse(text)
        lines = sorted(_blanks(tree, text.split("\n"))) if "NotImplementedError" in text else []
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    if not tree.body:
        return "The answer is empty. Write it when you are ready."
    if not lines:
        return None
    where = f"line{'s' * (len(lines) > 1)} {', '.join(map(str, lines))}"
    return f"Still to fill in: replace `{STUB}` at {where} with your code."


def _blanks(scope: ast.AST, lines: list[str]) -> Iterator[int]:
    """The stubs that are sure to be met. One that only guards a case is left for a run to judge."""
    decorators = " ".join(map(ast.unparse, getattr(scope, "decorator_list", ())))
    traced = _COMPILED.search(decorators)  # A compiler enters every branch.
    found = list(_reachable(getattr(scope, "body", []), False))
    may_have_returned = False
    for index, (node, in_branch) in enumerate(found):
        may_have_returned |= isinstance(node, ast.Return)
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            later = (getattr(other, "name", None) for other, _ in found[index + 1 :])
            if in_branch or node.name not in later:
                yield from _blanks(node, lines)
        elif isinstance(node, ast.Raise) and ast.unparse(node) == STUB:
            brief, marker = (line.strip() for line in ["", "", *lines][node.lineno - 1 :][:2])
            untouched = marker == _MARKER and (brief.startswith("#") or not may_have_returned)
            if traced or untouched or not (may_have_returned or in_branch):
                yield node.lineno


def _reachable(block: list[ast.stmt], in_branch: bool) -> Iterator[tuple[ast.stmt, bool]]:
    """The statements of one scope that can run, and whether each does so only on a condition."""
    for node in block:
        yield node, in_branch
        if not isinstance(node, symbols.Function | ast.ClassDef):
            conditional = in_branch or isinstance(node, ast.If | ast.Try | ast.Match)
            for inner in _blocks(node):
                yield from _reachable(inner, conditional)
        if _leaves(node):
            return


def _blocks(node: ast.stmt) -> list[list[ast.stmt]]:
    if isinstance(node, ast.If) and isinstance(node.test, ast.Constant):
        return [node.body if node.test.value else node.orelse]
    clauses = [*getattr(node, "handlers", ()), *getattr(node, "cases", ())]
    own = [getattr(node, name, []) for name in ("body", "orelse", "finalbody")]
    return [*own, *(clause.body for clause in clauses)]


def _leaves(node: ast.stmt) -> bool:
    """Whether what follows it in its block can never run. What follows a stub will, one day."""
    if isinstance(node, ast.If):
        branches = _blocks(node)[:2]
        return all(any(map(_leaves, branch)) for branch in branches)
    if isinstance(node, ast.With):
        return any(map(_leaves, node.body))
    return isinstance(node, ast.Return | ast.Break | ast.Continue)
