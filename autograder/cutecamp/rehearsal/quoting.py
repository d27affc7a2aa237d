"""The learner's lines that a slip rests on, quoted, and the lines that those depend on."""

import ast
from collections.abc import Iterator

from cutecamp.rehearsal.findings import ANSWER, Line, Slip
from cutecamp.rehearsal.reading.source import Sources, text_of, tree_of
from cutecamp.rehearsal.wording import listed

_QUOTED, _NAMED, _WIDTH = 5, 8, 110


def lines_behind(slip: Slip, sources: Sources) -> list[str]:
    """Nearest first. The starter's own lines are left out, unless there are no others."""
    direct = [line for place in slip.blamed for line in _own_or_last(place.lines)]
    callers = [line for place in slip.blamed for line in reversed(place.lines)]
    near = list(dict.fromkeys([*direct, *slip.related, *callers]))
    far = list(near)
    for _ in range(3):
        feeders = (sources.line(x.path, number) for x in far for number in _feeders(x))
        far = list(dict.fromkeys([*far, *feeders]))
    own = [line for line in far if not line.given]
    text = [
        f"  line {x.number} of {x.label}: {_statement_text(x)}" for x in own[:_QUOTED] or near[:3]
    ]
    rest = sorted(line.number for line in own[_QUOTED:][:_NAMED] if line.label == ANSWER)
    if rest:
        text.append(f"  These also depend on line{'s' * (len(rest) > 1)} {listed(rest)}.")
    return text


def _own_or_last(lines: tuple[Line, ...]) -> tuple[Line, ...]:
    return (tuple(line for line in lines if not line.given) or lines)[-1:]


def _statement_text(line: Line) -> str:
    statement, text = _enclosing(line)[-1], text_of(line.path)[line.number - 1]
    if not hasattr(statement, "body") and statement.end_lineno != line.number:
        text = ast.unparse(statement)
    return text if len(text) <= _WIDTH else text[: _WIDTH - 1] + "…"


def _enclosing(line: Line) -> list[ast.stmt]:
    """The statements round a line, outermost first."""
    statements = (node for node in ast.walk(tree_of(line.path)) if isinstance(node, ast.stmt))
    return [node for node in statements if node.lineno <= line.number <= (node.end_lineno or 0)]


def _head(statement: ast.stmt) -> list[ast.AST]:
    """Its own expressions, without those of the statements inside it."""
    children = (x for x in ast.iter_child_nodes(statement) if not isinstance(x, ast.stmt))
    return [node for child in children for node in ast.walk(child)]


def _names(nodes: list[ast.AST], context: type) -> set[str]:
    return {x.id for x in nodes if isinstance(x, ast.Name) and isinstance(x.ctx, context)}


def _changes(statement: ast.stmt) -> set[str]:
    names = _names(_head(statement), ast.Store)
    call = statement.value if isinstance(statement, ast.Expr) else None
    method = call.func if isinstance(call, ast.Call) else None
    if isinstance(method, ast.Attribute) and method.attr in ("advance", "set", "fill", "store"):
        names |= _names(list(ast.walk(method.value)), ast.Load)
    return names


def _feeders(line: Line) -> Iterator[int]:
    """The statements of its function that set what it uses, and the tests and loops round it."""
    *around, statement = _enclosing(line)
    functions = [node for node in around if isinstance(node, ast.FunctionDef)]
    used = _names(_head(statement), ast.Load) - {"self"}
    scope = list(ast.walk(functions[-1]))[1:] if functions else []
    setters = [x for x in scope if isinstance(x, ast.stmt) and _changes(x) & used]
    loops = [node for node in around if isinstance(node, ast.For | ast.While)]
    end = (loops[0].end_lineno or 0) if loops else line.number
    setters = sorted(
        (x for x in setters if x.lineno <= end), key=lambda x: abs(x.lineno - line.number)
    )
    guards = [node for node in reversed(around) if isinstance(node, ast.If | ast.For | ast.While)]
    constants = [
        x for x in tree_of(line.path).body if isinstance(x, ast.Assign) and _changes(x) & used
    ]
    for node in (*setters, *guards, *constants):
        yield node.lineno
