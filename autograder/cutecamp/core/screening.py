"""What can be told from an answer's text alone: blanks, syntax errors and forbidden names."""

import ast
from collections.abc import Iterator

from cutecamp.core.answer import Answer, Source
from cutecamp.errors import Failure

ALWAYS_FORBIDDEN = (
    "answers",
    "cutecamp",
    "cutecamp_kernels.linear",
    "cutecamp_kernels._linear",
    "cutecamp_kernels.tuned",
    "torch.ops.cutecamp",
    "cutecamp_kernels.evt.gemm",
    "cutecamp_kernels.hopper.gemm",
    "cutecamp_kernels.hopper.batched",
)


def unfinished(answer: Answer) -> str | None:
    """A friendly message if the answer cell is empty or still has one of nbgrader's blanks.

    Inside a kernel a blank would only give a baffling compiler error.
    """
    try:
        tree = ast.parse(answer.sources[-1].text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    if not tree.body:
        return "The answer is empty. Write it when you are ready."
    lines = sorted(
        node.lineno
        for node in ast.walk(tree)
        if isinstance(node, ast.Raise) and ast.unparse(node) == "raise NotImplementedError()"
    )
    if not lines:
        return None
    where = f"line{'s' * (len(lines) > 1)} {', '.join(map(str, lines))}"
    return f"Still to fill in: replace `raise NotImplementedError()` at {where} with your code."


def screen(answer: Answer, forbidden: tuple[str, ...], allowed: tuple[str, ...] = ()) -> None:
    """Raise `Failure` for a syntax error, or for the use of a name that would do the work."""
    aliases: dict[str, str] = {}
    refused = [name for name in (*ALWAYS_FORBIDDEN, *forbidden) if name not in allowed]
    for source in answer.sources:
        for line, name in _library_names(_parse(source), aliases):
            for banned in refused:
                is_star = name.endswith(".*") and banned.rpartition(".")[0] == name[:-2]
                if is_star or name == banned or name.startswith(f"{banned}."):
                    raise Failure(
                        f"Line {line} of {source.label} uses `{banned}`, which this exercise does "
                        "not allow: the work must be done by your own code."
                    )


def _parse(source: Source) -> ast.Module:
    try:
        return ast.parse(source.text)
    except SyntaxError as error:
        if error.lineno is None:
            raise Failure(f"Python can't read {source.label}: {error.msg}") from None
        line = (error.text or "").strip()
        message = f"Syntax error at line {error.lineno} of {source.label}: {error.msg}\n    {line}"
        raise Failure(message) from None
    except (ValueError, RecursionError, MemoryError) as error:
        raise Failure(f"Python can't read {source.label}: {error}") from None


def _library_names(tree: ast.Module, aliases: dict[str, str]) -> Iterator[tuple[int, str]]:
    """Each import, and each attribute of one, under its full name. Adds to `aliases`."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                top = alias.name.partition(".")[0]
                aliases[alias.asname or top] = alias.name if alias.asname else top
                yield node.lineno, alias.name
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                aliases[alias.asname or alias.name] = f"{node.module}.{alias.name}"
                yield node.lineno, f"{node.module}.{alias.name}"
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            first, _, rest = ast.unparse(node).partition(".")
            if first in aliases:
                yield node.lineno, f"{aliases[first]}.{rest}"
