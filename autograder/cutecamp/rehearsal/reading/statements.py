"""Following statements. Where threads disagree on a test, each branch is followed for its own."""

import ast
import importlib
import operator
import re
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np
from cutlass import Boolean, Int32

from cutecamp.rehearsal.findings import NotFollowed, Place, Slip
from cutecamp.rehearsal.machine.memory import Memory, Shared
from cutecamp.rehearsal.machine.threads import Mask, now
from cutecamp.rehearsal.meanings.scalars import Loop, run_time_loop
from cutecamp.rehearsal.reading.carrying import Uncarried, carry_states
from cutecamp.rehearsal.reading.expressions import OPERATORS, Expressions
from cutecamp.rehearsal.reading.source import Scope, Sources, assigned
from cutecamp.rehearsal.terms import LEDGER
from cutecamp.rehearsal.values.merging import LOST, merged
from cutecamp.rehearsal.values.numbers import Int, truth
from cutecamp.rehearsal.values.tensors import Pointer, Tensor

_LAPS_TO_SUSPECT = 2


class Exit(NamedTuple):
    kind: type
    value: Any = None


class Statements(Expressions):
    def __init__(self, sources: Sources, constants: dict[str, Any]) -> None:
        super().__init__(constants)
        self._sources = sources
        self._changed_by: dict[int, Any] = {}

    def block(self, statements: list[ast.stmt], scope: Scope) -> Exit | None:
        now.spend(len(statements))
        for statement in statements:
            self._enter(statement, scope)
            if leaving := self.follow(statement, scope):
                return leaving  # type: ignore[no-any-return]
        return None

    def _enter(self, statement: ast.stmt | ast.Lambda, scope: Scope) -> None:
        function = scope.function
        if function.is_learners:
            line = self._sources.line(function.path, statement.lineno)
            LEDGER.place = Place((*scope.callers.lines, line))

    def assign(self, target: ast.expr, value: Any, scope: Scope) -> None:
        if type(target) is ast.Name:
            if target.id in scope.nonlocals:
                while scope.function.outer and target.id not in scope.variables:
                    scope = scope.function.outer
            scope.variables[target.id] = value
            if type(value) is Tensor or type(value) is Pointer:
                name_memory(value, target.id, scope.function.is_learners)
        elif isinstance(target, ast.Tuple | ast.List):
            self._unpack(target.elts, list(value), scope)
        elif isinstance(target, ast.Subscript):
            owner, index = self.follow(target.value, scope), self.follow(target.slice, scope)
            if (
                not isinstance(owner, Tensor)
                and now.team.mask is not None
                and index in range(len(owner))
            ):
                value = merged(now.team.mask, value, owner[index])
            owner[index] = value
        elif isinstance(target, ast.Attribute):
            self._set_attribute(self.follow(target.value, scope), target.attr, value)

    def _unpack(self, targets: list[ast.expr], values: list[Any], scope: Scope) -> None:
        for i, target in enumerate(targets):
            if isinstance(target, ast.Starred):
                end = len(values) - len(targets) + i + 1
                values[i:end] = [values[i:end]]
        for target, value in zip(targets, values, strict=True):
            self.assign(target.value if isinstance(target, ast.Starred) else target, value, scope)

    def _set_attribute(self, owner: Any, name: str, value: Any) -> None:
        if self._changed_by.setdefault(id(owner), (owner, now.team))[1] is not now.team:
            raise NotFollowed("a change to an object that the host made")
        if now.team.mask is not None and hasattr(owner, name):
            value = merged(now.team.mask, value, getattr(owner, name))
        setattr(owner, name, value)

    def on_Expr(self, node: ast.Expr, scope: Scope) -> None:
        self.follow(node.value, scope)

    def on_Pass(self, node: ast.stmt, scope: Scope) -> None:
        """The compiler has already judged an `assert`."""

    on_Assert = on_Delete = on_Pass

    def on_Assign(self, node: ast.Assign, scope: Scope) -> None:
        value = self.follow(node.value, scope)
        for target in node.targets:
            self.assign(target, value, scope)

    def on_AnnAssign(self, node: ast.AnnAssign, scope: Scope) -> None:
        if node.value:
            self.assign(node.target, self.follow(node.value, scope), scope)

    def on_AugAssign(self, node: ast.AugAssign, scope: Scope) -> None:
        old, operate = self.follow(node.target, scope), OPERATORS[type(node.op)]
        if isinstance(old, list | dict | set):
            operate = getattr(operator, f"i{operate.__name__.rstrip('_')}")
        self.assign(node.target, operate(old, self.follow(node.value, scope)), scope)

    def on_Nonlocal(self, node: ast.Nonlocal, scope: Scope) -> None:
        scope.nonlocals += tuple(node.names)

    def on_Return(self, node: ast.Return, scope: Scope) -> Exit:
        return Exit(ast.Return, node.value and self.follow(node.value, scope))

    def on_Break(self, node: ast.stmt, scope: Scope) -> Exit:
        return Exit(type(node))

    on_Continue = on_Break

    def on_Try(self, node: ast.Try, scope: Scope) -> Exit | None:
        """Any exception ends the rehearsal, so no handler is ever needed."""
        leaving = self.block(node.body, scope) or self.block(node.orelse, scope)
        return self.block(node.finalbody, scope) or leaving

    def on_Import(self, node: ast.Import, scope: Scope) -> None:
        for alias in node.names:
            module = importlib.import_module(alias.name) if alias.asname else __import__(alias.name)
            scope.variables[alias.asname or alias.name.partition(".")[0]] = module

    def on_ImportFrom(self, node: ast.ImportFrom, scope: Scope) -> None:
        module = __import__(node.module or "", fromlist=[alias.name for alias in node.names])
        for alias in node.names:
            scope.variables[alias.asname or alias.name] = getattr(module, alias.name)

    def on_FunctionDef(self, node: ast.FunctionDef, scope: Scope) -> None:
        function = self.define(node, scope)
        for decorator in reversed(node.decorator_list):
            function = self.call(self.follow(decorator, scope), function)
        scope.variables[node.name] = function

    def on_With(self, node: ast.With, scope: Scope) -> Exit | None:
        with ExitStack() as stack:
            for item in node.items:
                value = stack.enter_context(self.follow(item.context_expr, scope))
                if item.optional_vars:
                    self.assign(item.optional_vars, value, scope)
            return self.block(node.body, scope)

    def on_If(self, node: ast.If, scope: Scope) -> Exit | None:
        test = self.follow(node.test, scope)
        holds = truth(test)
        if type(test) is Int:
            _to_run_time(node, scope)
            _note_branch(holds is not False, scope)
        if not isinstance(holds, np.ndarray):
            return self.block(node.body if holds else node.orelse, scope)
        before = scope.variables
        after = self._for_lanes(holds, node.body, scope)
        scope.variables = before
        _merge(holds, after, self._for_lanes(~holds, node.orelse, scope), scope)
        return None

    def on_For(self, node: ast.For, scope: Scope) -> Exit | None:
        items = self._iterable(node.iter, scope)
        if isinstance(items, range):
            _note_branch(bool(items), scope)
        if isinstance(items, Loop):
            return self._count(node, items, scope)
        for item in items:
            self.assign(node.target, item, scope)
            if (leaving := self.block(node.body, scope)) and leaving.kind is not ast.Continue:
                return leaving if leaving.kind is ast.Return else None
        return self.block(node.orelse, scope)

    def _iterable(self, node: ast.expr, scope: Scope) -> Any:
        match node:
            case ast.Call(func=ast.Name(id="range"), args=bounds) if scope.function.staged:
                return run_time_loop(*self._items(bounds, scope))
        return self.follow(node, scope)

    def _count(self, node: ast.For, loop: Loop, scope: Scope) -> Exit | None:
        index, upwards = Int(0) + loop.start, truth(loop.step > 0)
        if not isinstance(upwards, bool) or truth(loop.step == 0) is not False:
            raise NotFollowed("a loop with this step")

        def goes_on() -> Any:
            nonlocal index
            self.assign(node.target, index, scope)
            holds, index = index < loop.stop if upwards else index > loop.stop, index + loop.step
            return holds

        outer = {k: v for k, v in scope.variables.items() if k in assigned(node.target)}
        leaving = self._repeat(node, goes_on, scope)
        scope.variables.update(outer)
        return leaving

    def on_While(self, node: ast.While, scope: Scope) -> Exit | None:
        names = [x.id for x in ast.walk(node.test) if isinstance(x, ast.Name)]
        polls = any(isinstance(x, ast.Call | ast.Subscript) for x in ast.walk(node.test))
        is_set = bool(assigned(node).intersection(names))
        laps, last = 0, [LOST] * len(names)

        def goes_on() -> Any:
            nonlocal laps, last
            self._enter(node, scope)
            test, values = self.follow(node.test, scope), list(map(scope.variables.get, names))
            if polls or type(test) is not Int or not all(map(_same_integers, values, last)):
                laps = 0
            elif not is_set or any(
                type(x) is not Int and x is not y for x, y in zip(values, last, strict=True)
            ):
                laps += 1
            if laps == _LAPS_TO_SUSPECT:
                raise Slip(
                    f"The loop at {LEDGER.place} never ends: lap after lap, nothing that "
                    f"`{ast.unparse(node.test)}` depends on changes.",
                    LEDGER.place,
                )
            last = values
            return test

        return self._repeat(node, goes_on, scope)

    def _repeat(
        self, node: ast.For | ast.While, goes_on: Callable[[], Any], scope: Scope
    ) -> Exit | None:
        going: Any = True
        uncarried = Uncarried(node, scope)
        while True:
            test = goes_on()
            if type(test) is Int:
                _to_run_time(node, scope)
            holds = truth(test if going is True else test & Int(1 * going, Boolean))
            if holds is False:
                return None
            if type(test) is Int:
                uncarried.require_unchanged()
            if holds is not True:
                going, before = holds, scope.variables
                _merge(going, self._for_lanes(going, node.body, scope), before, scope)
            elif (leaving := self.block(node.body, scope)) and leaving.kind is not ast.Continue:
                return leaving if leaving.kind is ast.Return else None

    def _for_lanes(self, lanes: Mask, body: list[ast.stmt], scope: Scope) -> dict[str, Any]:
        """Returns the variables as these lanes leave them."""
        if body:
            scope.variables = dict(scope.variables)
            with now.team.only(lanes):
                if self.block(body, scope):
                    raise NotFollowed("an early exit that only some threads take")
        return scope.variables


def _merge(lanes: Mask, chosen: dict[str, Any], others: dict[str, Any], scope: Scope) -> None:
    scope.variables = others | {
        name: merged(lanes, value, others[name]) if name in others else value
        for name, value in chosen.items()
    }


def _note_branch(is_entered: bool, scope: Scope) -> None:
    if scope.function.is_learners and not LEDGER.place.lines[-1].given:
        here = Place(LEDGER.place.lines[-1:])
        now.branches[here] = now.branches.get(here, False) or is_entered


def _to_run_time(node: ast.stmt, scope: Scope) -> None:
    """What a run-time branch or loop assigns is no longer a constant to the compiler."""
    carry_states(node, scope)
    for name in assigned(node):
        value = scope.variables.get(name)
        if type(value) is Int:
            scope.variables[name] = Int(value.lanes, value.dtype)
        elif isinstance(value, int):
            scope.variables[name] = Int(+value, Boolean if isinstance(value, bool) else Int32)


def _same_integers(a: Any, b: Any) -> bool:
    if isinstance(a, tuple) and isinstance(b, tuple):
        return all(map(_same_integers, a, b))
    return type(a) is Int and type(b) is Int and np.array_equal(a.lanes, b.lanes)


def name_memory(view: Tensor | Pointer, name: str, final: bool = False) -> None:
    """Messages call a memory by the learner's first name for it, unless it is an `sA` or such."""
    memory = view.memory
    if isinstance(memory, Memory) and not memory.name_is_final and (final or not memory.name):
        memory.name, memory.name_is_final = name, final or bool(re.fullmatch("s[A-Z]", name))
    if name in ("full", "empty") and isinstance(memory, Shared) and isinstance(view, Pointer):
        is_new = name not in memory.labels.values() and isinstance(view.offset, int)
        memory.labels.update({view.offset: name} if is_new else {})
