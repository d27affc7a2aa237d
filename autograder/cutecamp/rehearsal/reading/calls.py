"""Following a call: into the source, to the table of meanings, to the DSL, or to plain Python."""

import ast
import enum
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from types import FunctionType, MethodType, ModuleType
from typing import Any

import cutlass
import cutlass.cute as cute

from cutecamp.rehearsal.findings import NotFollowed, Place, Slip
from cutecamp.rehearsal.machine.launching import Launcher
from cutecamp.rehearsal.machine.threads import Grid, now
from cutecamp.rehearsal.meanings import copies, pipelines, products, scalars, views
from cutecamp.rehearsal.meanings.table import MEANINGS, METHODS
from cutecamp.rehearsal.reading.source import Definition, Function, Scope, Sources
from cutecamp.rehearsal.reading.statements import Statements, name_memory
from cutecamp.rehearsal.terms import LEDGER
from cutecamp.rehearsal.values.layouts import Layout, leaves
from cutecamp.rehearsal.values.numbers import Int, convert
from cutecamp.rehearsal.values.questions import Static, adopt, ask
from cutecamp.rehearsal.values.tensors import Pointer, Tensor, plain

_FILL_THE_TABLE = copies, pipelines, scalars
_OURS = __name__.rpartition(".reading")[0]
_PLAIN_PYTHON = frozenset(
    [
        "builtins",
        "abc",
        "collections",
        "copy",
        "dataclasses",
        "enum",
        "functools",
        "itertools",
        "math",
        "operator",
        "_operator",
        "types",
        "typing",
        "contextlib",
        "inspect",
    ]
)


@dataclass(eq=False)
class Closure:
    """A function that was defined while the source was being followed."""

    function: Function

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return now.team.call(self, *arguments, **named)


@dataclass(frozen=True)
class _Prepared:
    """What calling a `@cute.kernel` gives."""

    body: Callable[[], None]
    launcher: Launcher

    def launch(
        self,
        *,
        grid: Any = 1,
        block: Any = 1,
        cluster: Any = None,
        min_blocks_per_mp: int = 0,
        **options: Any,
    ) -> None:
        grid, block, cluster = ((*leaves(plain(x)), 1, 1)[:3] for x in (grid, block, cluster or 1))
        self.launcher.launch(Grid(grid, block, cluster, LEDGER.place), self.body, min_blocks_per_mp)
        if not options.keys() & {"stream", "async_deps"}:
            raise Slip(
                f"{LEDGER.place} launches on the default stream, so the kernel may start before "
                "its inputs are written. Pass `stream=stream` to `launch`.",
                LEDGER.place,
            )


class Reader(Statements):
    """`summaries` say what functions of the course's own library give, in place of their source."""

    def __init__(
        self,
        sources: Sources,
        launcher: Launcher,
        summaries: dict[Any, Callable[..., Any]],
        constants: dict[str, Any],
    ) -> None:
        super().__init__(sources, constants)
        self._launcher = launcher
        self._meanings = MEANINGS | {id(_bare(real)): new for real, new in summaries.items()}
        self._meanings[id(getattr)] = self._getattr

    def call(self, function: Any, /, *arguments: Any, **named: Any) -> Any:
        kind = type(function)
        if kind is MethodType:
            if function.__func__ in (cute.jit.__func__, cute.kernel.__func__):
                return Closure(replace(arguments[0].function, staged=function.__name__))
            if meaning := self._meanings.get(id(function.__func__)):
                return meaning(function.__self__, *arguments, **named)
            if type(function.__func__) is FunctionType and self._sources.function(
                function.__func__
            ):
                return self.call(function.__func__, function.__self__, *arguments, **named)
        elif meaning := self._meanings.get(id(function)):
            return meaning(*arguments, **named)
        elif kind is FunctionType and (found := self._sources.function(function)):
            return self._run_or_prepare(found, arguments, named)
        elif kind is Closure:
            return self._run_or_prepare(function.function, arguments, named)
        elif kind is Layout:
            return views.evaluate(arguments[0], function)
        elif kind is functools.partial:
            return self.call(function.func, *function.args, *arguments, **function.keywords | named)
        elif isinstance(function, type):
            return self._construct(function, arguments, named)
        elif self._is_followed(wrapped := getattr(function, "__wrapped__", None)):
            return self.call(wrapped, *arguments, **named)  # A cache.
        elif self._is_followed(call := kind.__call__):
            return self.call(call, function, *arguments, **named)
        return self._outside(function, arguments, named)

    def _is_followed(self, function: Any) -> bool:
        return type(function) is FunctionType and self._sources.function(function) is not None

    def _construct(self, kind: Any, arguments: tuple[Any, ...], named: dict[str, Any]) -> Any:
        if issubclass(kind, cutlass.Numeric):
            return convert(arguments[0], kind)
        if self._is_followed(kind.__init__) and not issubclass(kind, enum.Enum):
            made = object.__new__(kind)
            self.call(kind.__init__, made, *arguments, **named)
            return made
        if kind.__module__.partition(".")[0] == "cutlass":
            return self._outside(kind, arguments, named)
        made = kind(*arguments, **named)
        for name, value in getattr(made, "__dict__", {}).items():
            if type(value) is Tensor or type(value) is Pointer:
                name_memory(value, name)
        return made

    def _outside(self, function: Any, arguments: tuple[Any, ...], named: dict[str, Any]) -> Any:
        module = getattr(function, "__module__", None) or "builtins"
        package = module.partition(".")[0]
        if package in _PLAIN_PYTHON or package == "cutecamp" or module.startswith("namedtuple_"):
            return function(*arguments, **named)
        name = getattr(function, "__name__", type(function).__name__)
        takes_tensor = any(type(x) is Tensor for x in leaves([arguments, *named.values()]))
        if package != "cutlass" or ".arch" in module or ".pipeline" in module or takes_tensor:
            raise NotFollowed(f"`{name}`")
        return _answered(ask(function, *arguments, **named), name)

    def attribute(self, owner: Any, name: str) -> Any:
        kind = type(owner)
        if isinstance(owner, Static):
            return _of_static(owner, name)
        if kind is ModuleType:
            return adopt(getattr(owner, name))
        if kind is int and not hasattr(owner, name):
            return getattr(Int(owner, constant=True), name)
        found = getattr(kind, name, None)
        if type(found) is property and self._is_followed(found.fget):
            return self.call(found.fget, owner)
        return adopt(getattr(owner, name))

    def _getattr(self, owner: Any, name: str, *default: Any) -> Any:
        if default and inspect.getattr_static(getattr(owner, "real", owner), name, self) is self:
            return default[0]
        return self.attribute(owner, name)

    def define(self, node: Definition, scope: Scope) -> Closure:
        spec, outer = node.args, scope.function
        positional = [*spec.posonlyargs, *spec.args]
        given = [
            *zip(positional[len(positional) - len(spec.defaults) :], spec.defaults, strict=True),
            *zip(spec.kwonlyargs, spec.kw_defaults, strict=True),
        ]
        defaults = {name.arg: self.follow(value, scope) for name, value in given if value}
        name = getattr(node, "name", outer.name)
        inner = replace(outer, node=node, name=name, defaults=defaults, outer=scope)
        return Closure(replace(inner, staged=outer.staged and "jit"))

    def _run_or_prepare(
        self, function: Function, arguments: tuple[Any, ...], named: dict[str, Any]
    ) -> Any:
        if function.staged != "kernel":
            return self._run(function, arguments, named)

        def body() -> None:
            now.team.call, LEDGER.place = self.call, Place()
            self._run(function, tuple(map(_at_run_time, arguments)), named)

        return _Prepared(body, self._launcher)

    def _run(self, function: Function, arguments: tuple[Any, ...], named: dict[str, Any]) -> Any:
        caller, node = LEDGER.place, function.node
        scope = Scope(function, _bound(function, arguments, named), caller)
        for name, value in scope.variables.items() if function.is_learners else ():
            if type(value) is Tensor:
                name_memory(value, name, final=True)
        if not function.is_learners and not (caller.lines and caller.inside):
            LEDGER.place = Place(caller.lines, function.name)
        if isinstance(node, ast.Lambda):
            self._enter(node, scope)
            result = self.follow(node.body, scope)
        else:
            leaving = self.block(node.body, scope)
            result = leaving.value if leaving else None
        LEDGER.place = caller
        return result


def _bare(function: Any) -> Any:
    return getattr(function, "__func__", function)


def _at_run_time(value: Any) -> Any:
    return Int(value.lanes, value.dtype) if type(value) is Int else value


def _bound(function: Function, arguments: tuple[Any, ...], named: dict[str, Any]) -> dict[str, Any]:
    spec = function.node.args
    names = [parameter.arg for parameter in (*spec.posonlyargs, *spec.args)]
    variables = dict(zip(names, arguments, strict=False))
    if spec.vararg:
        variables[spec.vararg.arg] = arguments[len(names) :]
    rest = dict(named)
    for name in (*names[len(arguments) :], *(parameter.arg for parameter in spec.kwonlyargs)):
        variables[name] = rest.pop(name) if name in rest else adopt(function.defaults[name])
    if spec.kwarg:
        variables[spec.kwarg.arg] = rest
    return variables


def _answered(value: Any, name: str) -> Any:
    if value is None:
        raise NotFollowed(f"`{name}`")
    if isinstance(value, Static) and isinstance(value.real, cute.MmaAtom):
        return products.Mma(value.real)
    return value


def _call_method(owner: Any, name: str, *arguments: Any, **named: Any) -> Any:
    return getattr(owner, name)(*arguments, **named)


def _of_static(owner: Static, name: str) -> Any:
    for kind, meaning in METHODS.get(name, ()):
        if isinstance(owner.real, kind):
            return functools.partial(meaning, owner)
    if not callable(getattr(type(owner.real), name, None)):
        return ask(getattr, owner, name)

    def asked(*arguments: Any, **named: Any) -> Any:
        if any(type(x) is Tensor for x in (*arguments, *named.values())):
            raise NotFollowed(f"`{name}`")
        return _answered(ask(_call_method, owner, name, *arguments, **named), name)

    return asked
