"""The learner's lines that a slip rests on, quoted, and the lines that those depend on."""

import ast
from collections.abc import Collection, Iterator
from pathlib import Path

from cutecamp.rehearsal.findings import ANSWER, Line, Slip
from cutecamp.rehearsal.reading.source import tree_of
from cutecamp.rehearsal.wording import listed

_QUOTED, _NAMED, _WIDTH = 5, 8, 110


def lines_behind(slip: Slip, given: Collection[str]) -> list[str]:
    """`given` is the starter's code, whose lines come last or not at all."""

    def is_own(line: Line) -> bool:
        return _first_line(line) not in given

    direct = [place.lines[-1] for place in slip.blamed if place.lines]
    callers = [line for place in slip.blamed for line in place.lines[-2::-1]]
    near = list(dict.fromkeys([*direct, *callers, *slip.related]))
    far = list(near)
    for _ in range(3):
        far = list(dict.fromkeys([*far, *(feeder for line in far for feeder in _feeders(line))]))
    own = list(filter(is_own, far))
    quoted = own[:_QUOTED] or near[:3]
    text = [f"  line {x.number} of {x.label}: {_statement_text(x)}" for x in quoted]
    if rest := sorted(own[_QUOTED : _QUOTED + _NAMED], key=lambda x: (x.label == ANSWER, x)):
        text.append(f"  These also depend on {listed(rest)}.")
    return text


def _first_line(line: Line) -> str:
    return Path(line.path).read_text("utf-8").split("\n")[line.number - 1].strip()


def _statement_text(line: Line) -> str:
    statement, text = _enclosing(line)[-1], _first_line(line)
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


def _feeders(line: Line) -> Iterator[Line]:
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
        yield line._replace(number=node.lineno)
