"""A hash of what a check does: its data, and all the code that it reaches, worker tasks included.

Each definition counts by its own text, wherever it stands. So moving it, reformatting it, or
changing its comments, annotations or hints leaves the hash alone, as does any code that the check
never reaches.
"""

import ast
import dataclasses
import hashlib
import inspect
import re
from functools import cache, partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType
from typing import Any, NamedTuple

import numpy as np

from cutecamp.core import content, symbols
from cutecamp.core.exercise import Check, Exercise
from cutecamp.core.symbols import Module
from cutecamp.worker import references

_JUDGES = re.compile(
    r"cutecamp\.(checks|exercises|rehearsal|worker\.(tasks|interpreter))\b.*"
    r"|cutecamp_tools\.(?!figures|record).*"
)
"""The modules that decide verdicts. The rest only run checks, draw, or are the kernel library."""
_KERNEL_TASKS = "cutecamp.worker.tasks.kernels"
"""These import their language's module by a computed name."""
_MEANINGS = "cutecamp.rehearsal.meanings"
"""These enter themselves in a table as they are imported."""
_SYLLABUS = "<run_path>"
"""The module of whatever an instructor's file defines."""
_WORDING = {"about", "advice", "hint", "suspect", "shown_as", "rung", "baseline_name"}
_SETTINGS = {"points", "fixed_mark"}
_NOT_CODE = {"annotation", "returns", "type_comment", "ctx", "kind"}

Definition = tuple[Module, ast.AST]


class _Spelling(NamedTuple):
    text: str
    reaches: list[Definition]


def of_check(exercise: Exercise, check: Check) -> str:
    reached: list[Definition] = []
    data = _describe((exercise.language, exercise.defines, check), reached, ())
    unnamed = {
        symbols.ours(_KERNEL_TASKS): f"cutecamp.worker.tasks.{exercise.language}_entry",
        symbols.ours(f"{_MEANINGS}.table"): _MEANINGS,
    }
    code: dict[Definition, str] = {}
    while reached:
        if (definition := reached.pop()) not in code:
            code[definition], more = _spelling(*definition)
            reached += more
            if name := unnamed.pop(definition[0], None):
                reached += _everything_in(name)
    return hashlib.sha256("\n".join([data, *sorted(set(code.values()))]).encode()).hexdigest()[:16]


def _everything_in(name: str) -> list[Definition]:
    """All the statements of a module or a package, for code that runs without being named."""
    if (path := content.module_path(name)) is None:
        return []
    paths = path.parent.glob("*.py") if path.name == "__init__.py" else [path]
    modules = map(symbols.read, paths)
    return [(module, node) for module in modules for node in module.tree.body if _counts(node)]


def _describe(value: Any, reached: list[Definition], within: tuple[int, ...]) -> str:
    """Spells a value, and adds to `reached` the code that it holds."""
    if id(value) in within:
        return "itself"
    describe = partial(_describe, reached=reached, within=(*within, id(value)))
    if references.is_name(value):
        name, found = _follow(references.address(value).replace(":", "."))
        reached += found
        return name
    match value:
        case None | bool() | int() | float() | str() | bytes():
            return ascii(value.item() if isinstance(value, np.generic) else value)
        case tuple() | list():
            return f"[{','.join(map(describe, value))}]"
        case set() | frozenset():
            return describe(sorted(map(describe, value)))
        case dict():
            return describe(list(value.items()))
        case np.ndarray():
            data = value.tolist() if value.dtype.hasobject else value.tobytes()
            return describe((value.shape, str(value.dtype), data))
        case partial():
            return describe((value.func, value.args, sorted(value.keywords.items())))
        case MethodType():
            return describe((value.__func__, value.__self__))
        case type():
            for base in filter(_judges, value.__mro__):
                reached += _class(base)
            return value.__name__
        case _ if isinstance(function := inspect.unwrap(value), FunctionType):
            if not _judges(function):
                return function.__name__
            reached.append(definition := _function(function.__code__))
            held = [cell.cell_contents for cell in function.__closure__ or ()]
            return describe((_spelling(*definition).text, held, function.__defaults__))
        case _ if dataclasses.is_dataclass(value) or _judges(type(value)):
            return describe((type(value), _state(value)))
    return re.sub(r" at 0x\w+| from '.*'", "", ascii(value))


def _state(value: Any) -> list[tuple[str, Any]]:
    ignored = _WORDING | (_SETTINGS if isinstance(value, Check) else set())
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value) if field.compare]
    else:
        names = list(getattr(value, "__dict__", ()))
    return [(name, getattr(value, name)) for name in sorted(set(names) - ignored)]


def _judges(item: type | FunctionType) -> bool:
    return item.__module__ == _SYLLABUS or bool(_JUDGES.fullmatch(item.__module__ or ""))


def _class(kind: type) -> list[Definition]:
    if kind.__module__ != _SYLLABUS:
        return _follow(f"{kind.__module__}.{kind.__qualname__}")[1]
    methods = (x.__code__ for x in vars(kind).values() if isinstance(x, FunctionType))
    paths = {
        Path(code.co_filename) for code in methods if code.co_qualname.startswith(kind.__name__)
    }
    modules = map(symbols.read, filter(Path.is_file, paths))
    return [(m, node) for m in modules for node in m.definitions.get(kind.__name__, ())]


def _function(code: CodeType) -> Definition:
    """The innermost function that begins on the code's first line and holds its last word."""
    module = symbols.read(Path(code.co_filename))
    last = max(
        ((row, end) for _, row, _, end in code.co_positions() if row and end), default=(0, 0)
    )
    found = [
        node
        for node in _functions_by_line(module).get(code.co_firstlineno, ())
        if getattr(node, "name", "<lambda>") == code.co_name
        and (node.end_lineno, node.end_col_offset) >= last
    ]
    ends = {node: (node.end_lineno, node.end_col_offset) for node in found}
    return module, min(found, key=ends.__getitem__, default=module.tree)


@cache
def _functions_by_line(module: Module) -> dict[int, list[symbols.Function]]:
    found: dict[int, list[symbols.Function]] = {}
    for node in ast.walk(module.tree):
        if isinstance(node, symbols.Function):
            first = min(x.lineno for x in (node, *getattr(node, "decorator_list", ())))
            found.setdefault(first, []).append(node)
    return found


@cache
def _follow(dotted: str) -> tuple[str, list[Definition]]:
    """The name less the course's module that holds it, and the code behind it."""
    origin = symbols.origin(dotted)
    if (module := symbols.ours(origin.module)) is None:
        return str(origin), []
    name = ".".join(origin.rest) or origin.module.rpartition(".")[2]
    if not _JUDGES.fullmatch(origin.module):
        return name, []
    wanted = origin.rest[:1] or module.definitions
    return name, [(module, node) for x in wanted for node in module.definitions.get(x, ())]


@cache
def _spelling(module: Module, definition: ast.AST) -> _Spelling:
    reaches: list[Definition] = []

    def spell(node: Any, local: set[str]) -> str:
        if isinstance(node, list):
            return f"[{','.join(spell(item, local) for item in node if _counts(item))}]"
        if not isinstance(node, ast.AST):
            return ascii(node)
        if isinstance(node, ast.AnnAssign) and node.value:
            node = ast.Assign([node.target], node.value)
        if isinstance(node, ast.JoinedStr):  # Some versions of Python add empty pieces.
            node = ast.JoinedStr([x for x in node.values if getattr(x, "value", None) != ""])
        if parts := symbols.chain(node):
            return ".".join(parts) if parts[0] in local else refer(parts)
        inner = local | symbols.local_names(node) if isinstance(node, symbols.Function) else local
        fields = (
            f"{name}={spell(value, inner if name == 'body' else local)}"
            for name, value in ast.iter_fields(node)
            if name not in _NOT_CODE and value is not None and value != []
        )
        return f"{type(node).__name__}({','.join(fields)})"

    def refer(parts: list[str]) -> str:
        reaches.extend((module, node) for node in module.definitions.get(parts[0], ()))
        if parts[0] not in module.imports:
            return ".".join(parts)
        name, found = _follow(".".join([module.imports[parts[0]], *parts[1:]]))
        reaches.extend(found)
        return name

    return _Spelling(spell(definition, set()), reaches)


def _counts(node: Any) -> bool:
    match node:
        case ast.Import() | ast.ImportFrom() | ast.Expr(value=ast.Constant()):
            return False
        case ast.keyword():
            return node.arg not in _WORDING
    return True
