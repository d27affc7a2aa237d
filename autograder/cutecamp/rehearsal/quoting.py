"""The learner's lines that a slip rests on, quoted, and the lines that those depend on."""

import ast
import heapq
from collections.abc import Iterator

from cutecamp.rehearsal.findings import ANSWER, Line, Slip
from cutecamp.rehearsal.reading.source import Sources, text_of, tree_of
from cutecamp.rehearsal.wording import listed

_QUOTED, _NAMED, _WIDTH = 6, 12, 110
_FAR = 4.5


def lines_behind(slip: Slip, sources: Sources) -> list[str]:
    """Nearest first. The starter's own lines are left out, unless there are no others."""
    direct = list(dict.fromkeys(x for place in slip.blamed for x in _own_or_last(place.lines)))
    distances = {line: min(rank, 6) / 3 for rank, line in enumerate(direct)}
    for place in slip.blamed:
        for line in place.lines:
            distances.setdefault(line, distances[_own_or_last(place.lines)[0]] + 1)
    for rank, line in enumerate(dict.fromkeys(slip.related)):
        distances[line] = min(distances.get(line, _FAR), 0.5 + min(rank, 6) / 4)
    own = [line for line in _nearest_first(distances, sources) if not line.given]
    quoted = own[:_QUOTED] or direct[:3]
    text = [row for rank, line in enumerate(quoted) for row in _quoted(line, in_full=rank < 2)]
    rest = sorted(line.number for line in own[_QUOTED:][:_NAMED] if line.label == ANSWER)
    if rest:
        text.append(f"  These also depend on line{'s' * (len(rest) > 1)} {listed(rest)}.")
    return text


def _nearest_first(distances: dict[Line, float], sources: Sources) -> list[Line]:
    waiting = sorted((distance, line) for line, distance in distances.items())
    found: list[Line] = []
    while waiting:
        distance, line = heapq.heappop(waiting)
        if line not in found and distance < _FAR:
            found.append(line)
            for step, number in _feeders(line):
                step *= 0.25 if line.given else 1
                heapq.heappush(waiting, (distance + step, sources.line(line.path, number)))
    return found


def _own_or_last(lines: tuple[Line, ...]) -> tuple[Line, ...]:
    return (tuple(line for line in lines if not line.given) or lines)[-1:]


def _quoted(line: Line, in_full: bool) -> list[str]:
    statement, source = _enclosing(line)[-1], text_of(line.path)
    last = line.number if hasattr(statement, "body") else statement.end_lineno or line.number
    texts = source[line.number - 1 : last]
    if len(texts) > (_QUOTED + 2 if in_full else 1):
        texts = [ast.unparse(statement)]
    return [
        f"  line {number} of {line.label}: {text[:_WIDTH]}{'…' * (len(text) > _WIDTH)}"
        for number, text in enumerate(texts, line.number)
    ]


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


def _feeders(line: Line) -> Iterator[tuple[float, int]]:
    """The lines that a statement depends on, each with how far a suspicion must go to reach it."""
    *around, statement = _enclosing(line)
    module, head = tree_of(line.path), _head(statement)
    used = _names(head, ast.Load) - {"self"}
    functions = [node for node in around if isinstance(node, ast.FunctionDef)]
    for node in around[len(around) - around[::-1].index(functions[-1]) :] if functions else ():
        if isinstance(node, ast.If | ast.For | ast.While):
            yield 0.5 if isinstance(node, ast.If) else 0.7, node.lineno
    for node in _setters(functions[-1], around, statement, used) if functions else ():
        yield _distance_to(node), node.lineno
    if functions and used & {parameter.arg for parameter in functions[-1].args.args}:
        yield from ((1.5, number) for number in _calls_of(functions[-1].name, line))
    for node in module.body:
        if isinstance(node, ast.Assign) and _changes(node) & used:
            yield 1.2, node.lineno
    attributes = {node.attr for node in head if isinstance(node, ast.Attribute)}
    for definition in ast.walk(module):
        if isinstance(definition, ast.FunctionDef) and definition.name in used | attributes:
            yield from ((1.0, x.lineno) for x in ast.walk(definition) if isinstance(x, ast.Return))
    # A field of its own class has the value that the class was made with.
    for owner in (node for node in around if isinstance(node, ast.ClassDef)):
        fields = [ast.unparse(x.target) for x in owner.body if isinstance(x, ast.AnnAssign)]
        if attributes & set(fields):
            yield from ((0.8, number) for number in _calls_of(owner.name, line))


def _distance_to(setter: ast.stmt) -> float:
    """Slips gather where there is arithmetic, and are rare where registers are made."""
    head = _head(setter)
    if any(isinstance(node, ast.Attribute) and "rmem" in node.attr for node in head):
        return 2.0
    return 0.4 if any(isinstance(node, ast.BinOp | ast.Compare) for node in head) else 0.8


def _calls_of(name: str, line: Line) -> Iterator[int]:
    for node in ast.walk(tree_of(line.path)):
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) == name:
            yield _enclosing(line._replace(number=node.lineno))[-1].lineno


def _setters(
    function: ast.stmt, around: list[ast.stmt], statement: ast.stmt, used: set[str]
) -> Iterator[ast.stmt]:
    loops = [node for node in around if isinstance(node, ast.For | ast.While)]
    end = (loops[0].end_lineno or 0) if loops else statement.lineno
    for node in ast.walk(function):
        if isinstance(node, ast.stmt) and node.lineno <= end and _changes(node) & used:
            is_another_loop = isinstance(node, ast.For) and node not in loops
            yield from () if is_another_loop else (node,)
