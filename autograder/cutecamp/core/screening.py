"""What can be told from an answer's text alone: syntax errors, and library names that do the work.

An answer may use only those parts of the kernel library that its exercise lists. A name is judged
by where it is defined, however the answer reaches it, and only if the answer uses it.
"""

import ast
import builtins
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from cutecamp.core import symbols
from cutecamp.core.answer import Answer, Source
from cutecamp.core.exercise import LIBRARY, Exercise

NEVER = ("answers", "cutecamp", "torch.ops.cutecamp")
ALWAYS = ("launch",)
"""On every exercise's list, as are the library's plain constants."""
FINISHED = ("tuned", "evt.gemm", "hopper.gemm", "hopper.batched")
"""An exercise with no list may use all the library but these, and its operators but `attention`."""

_LOADERS = {"importlib.import_module", "importlib.__import__", "__import__", "builtins.__import__"}
_LOADERS |= {"pkgutil.resolve_name", "runpy.run_module", "pydoc.locate", "sys.modules.get"}
_COMPUTED = "a module whose name is computed"
_OURS_IN_TEXT = re.compile(r"\b(?:import|from)\s+(?:answers|cutecamp\w*)\b")


def refusal(answer: Answer, exercise: Exercise) -> str | None:
    """The message for a syntax error, or for the use of a name that would do the work."""
    trees = []
    for source in answer.sources:
        if isinstance(tree := _parse(source), str):
            return tree
        trees.append(tree)
    try:
        names, rules = _Names(trees), _Rules(exercise)
        for source, tree in zip(answer.sources, trees, strict=True):
            for line, dotted in (*names.used(tree, set()), *names.exported(tree, exercise.defines)):
                if refused := rules.refused(dotted):
                    return f"Line {line} of {source.label} {refused}"
    except RecursionError:
        return "The answer has an expression that is nested too deeply to read. Split it up."
    return None


class _Rules:
    def __init__(self, exercise: Exercise) -> None:
        self._listed = exercise.uses
        self._lifted = _with_origins(exercise.allowed)
        self._forbidden = _with_origins(x for x in exercise.forbidden if x not in exercise.allowed)

    def refused(self, dotted: str) -> str | None:
        """The rest of a sentence, if an answer may not use this."""
        if dotted == _COMPUTED:
            return f"loads {_COMPUTED}. Write an `import` statement, which the grader can read."
        origin = symbols.origin(dotted)
        both = (dotted, str(origin))
        name = _covering(both, self._forbidden)
        if not name and not _covering(both, self._lifted):
            name = _covering(both, NEVER) or self._outside_the_list(dotted, origin)
        if not name:
            return None
        return (
            f"uses `{name}`, which this exercise does not allow: the work must be done by your "
            "own code."
        )

    def _outside_the_list(self, dotted: str, origin: symbols.Origin) -> str | None:
        module = symbols.ours(origin.module)
        if not (module and _covering([origin.module], [LIBRARY])):
            return None
        shown = dotted.removesuffix("".join(f".{part}" for part in origin.rest[1:]))
        if self._listed is None:
            operators = {*_exports(LIBRARY)} - {"attention"}
            finished = _with_origins(f"{LIBRARY}.{name}" for name in (*FINISHED, *operators))
            return shown if _covering([dotted, str(origin)], finished) else None
        listed = _with_origins(f"{LIBRARY}.{name}" for name in (*ALWAYS, *self._listed))
        name = "".join(origin.rest[:1])
        if _covering([str(origin)], listed) or _is_constant(name, module):
            return None
        # A module that holds an open part can be named, and Python reports a misspelling in it.
        defined = name.startswith("__") or {name, "__getattr__"} & module.definitions.keys()
        return None if _covering(listed, [origin.module]) and not (name and defined) else shown


def _is_constant(name: str, module: symbols.Module) -> bool:
    nodes = [node for statement in module.definitions.get(name, ()) for node in ast.walk(statement)]
    computed = any(isinstance(node, ast.Call | ast.Lambda) for node in nodes)
    return name.isupper() and bool(nodes) and not computed


def _exports(name: str) -> list[str]:
    """The `__all__` of one of the course's modules."""
    module = symbols.ours(name)
    statements = module.definitions.get("__all__", ()) if module else ()
    nodes = (node for statement in statements for node in ast.walk(statement))
    return [str(node.value) for node in nodes if isinstance(node, ast.Constant)]


@dataclass
class _Names:
    """What the names in an answer's cells stand for, in libraries."""

    trees: list[ast.Module]

    def __post_init__(self) -> None:
        self._meanings: dict[str, set[str]] = defaultdict(set)
        self._stars: list[str] = []
        self._own: set[str] = set(vars(builtins))
        nodes = [node for tree in self.trees for node in ast.walk(tree)]
        for tree in self.trees:
            for _, name, dotted in symbols.imports(tree):
                if name == "*":
                    self._stars.append(dotted.removesuffix(".*"))
                else:
                    self._meanings[name].add(dotted)
        self._own |= {x.name for x in nodes if isinstance(x, ast.FunctionDef | ast.ClassDef)}
        self._own |= {x.id for x in nodes if isinstance(x, ast.Name) and type(x.ctx) is ast.Store}
        self._assigned: dict[str, set[str]] = defaultdict(set)
        for tree in self.trees:
            for node in symbols.statements(tree):
                if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
                    for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                        self._assign(target, node.value)

    def used(self, node: ast.AST, local: set[str]) -> Iterator[tuple[int, str]]:
        """Each use of a library's name, with its line."""
        if isinstance(node, ast.expr) and not isinstance(getattr(node, "ctx", None), ast.Store):
            meanings = self._meaning(node, local)
            yield from ((node.lineno, dotted) for dotted in sorted(meanings))
            if meanings:
                return
        match node:
            case ast.Call(ast.Name("exec" | "eval")) if _OURS_IN_TEXT.search(ast.unparse(node)):
                yield node.lineno, _COMPUTED
        inner = local | symbols.local_names(node) if isinstance(node, symbols.Function) else local
        for field, value in ast.iter_fields(node):
            for child in value if isinstance(value, list) else [value]:
                if isinstance(child, ast.AST):
                    yield from self.used(child, inner if field == "body" else local)

    def exported(self, tree: ast.Module, defines: tuple[str, ...]) -> Iterator[tuple[int, str]]:
        """The imports that the grader would take for the answer's own functions."""
        redefined = {getattr(node, "name", ""): node.lineno for node in self.trees[-1].body}
        for line, name, dotted in symbols.imports(tree):
            for wanted in defines:
                replaced = redefined.get(wanted, 0) > (line if tree is self.trees[-1] else 0)
                if name in (wanted, "*") and not replaced:
                    yield line, dotted.replace("*", wanted)

    def _assign(self, target: ast.expr, value: ast.expr) -> None:
        if isinstance(target, ast.Name):
            self._assigned[target.id] |= self._meaning(value, set())
        elif isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
            for pair in zip(target.elts, value.elts, strict=False):
                self._assign(*pair)

    def _meaning(self, node: ast.expr, local: set[str]) -> set[str]:
        """The dotted names that an expression may stand for."""
        match node:
            case ast.Name(id="__import__"):
                return {"__import__"}
            case ast.Name(id=name):
                found = self._assigned.get(name, set())
                if name in local:
                    return found
                if name in self._meanings:
                    return found | self._meanings[name]
                return found | {f"{star}.{name}" for star in self._stars if name not in self._own}
            case (
                ast.Subscript(ast.Attribute(owner, "__dict__"), ast.Constant(str(name)))
                | ast.Subscript(ast.Call(ast.Name("vars"), [owner]), ast.Constant(str(name)))
                | ast.Call(ast.Name("getattr"), [owner, ast.Constant(str(name))])
                | ast.Attribute(owner, name)
            ):
                return {x if x == _COMPUTED else f"{x}.{name}" for x in self._meaning(owner, local)}
            case ast.Subscript(owner, key) if "sys.modules" in self._meaning(owner, local):
                return _loaded(key)
            case ast.Call(loader, [key, *rest]) if _LOADERS & self._meaning(loader, local):
                whole = rest or node.keywords or not ast.unparse(loader).endswith("__import__")
                return {name if whole else name.partition(".")[0] for name in _loaded(key)}
        return set()


def _loaded(key: ast.expr) -> set[str]:
    match key:
        case ast.Constant(str(name)) if not name.startswith("."):
            return {name.replace(":", ".")}
        case ast.Name("__name__"):
            return set()
    return {_COMPUTED}


def _with_origins(names: Iterable[str]) -> list[str]:
    return [spelling for name in names for spelling in (name, str(symbols.origin(name)))]


def _covering(names: Iterable[str], prefixes: Iterable[str]) -> str | None:
    """The first of `prefixes` that is one of `names`, or holds one."""
    return next((p for p in prefixes for name in names if f"{name}.".startswith(f"{p}.")), None)


def _parse(source: Source) -> ast.Module | str:
    try:
        return ast.parse(source.text)
    except SyntaxError as error:
        if error.lineno is None:
            return f"Python can't read {source.label}: {error.msg}"
        line = (error.text or "").strip()
        return f"Syntax error at line {error.lineno} of {source.label}: {error.msg}\n    {line}"
    except (ValueError, RecursionError, MemoryError) as error:
        return f"Python can't read {source.label}: {error}"
