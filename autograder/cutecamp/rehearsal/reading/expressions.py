"""What the rehearsal knows of an expression's value."""

import ast
import builtins
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from cutlass import Boolean

from cutecamp.rehearsal.findings import NotFollowed
from cutecamp.rehearsal.machine.threads import now
from cutecamp.rehearsal.reading.source import Definition, Scope
from cutecamp.rehearsal.values.merging import LOST, merged
from cutecamp.rehearsal.values.numbers import Data, Int, choose, truth
from cutecamp.rehearsal.values.questions import adopt

OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
    ast.Not: lambda value: operator.eq(value, 0) if type(value) is Int else not value,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}
Comprehension = ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp


class Expressions:
    """Each kind of node has the method `on_<its name>`."""

    def __init__(self, constants: dict[str, Any]) -> None:
        self._constants = constants
        kinds = (name[3:] for name in dir(self) if name.startswith("on_"))
        self._handlers = {getattr(ast, kind): getattr(self, f"on_{kind}") for kind in kinds}

    def follow(self, node: ast.AST, scope: Scope) -> Any:
        handler = self._handlers.get(type(node))
        if handler is None:
            raise NotFollowed(f"Python's `{type(node).__name__.lower()}`")
        return handler(node, scope)

    def call(self, function: Any, /, *arguments: Any, **named: Any) -> Any:
        raise NotImplementedError

    def attribute(self, owner: Any, name: str) -> Any:
        raise NotImplementedError

    def define(self, node: Definition, scope: Scope) -> Any:
        raise NotImplementedError

    def assign(self, target: ast.expr, value: Any, scope: Scope) -> None:
        raise NotImplementedError

    def on_Constant(self, node: ast.Constant, scope: Scope) -> Any:
        return node.value

    def on_Name(self, node: ast.Name, scope: Scope) -> Any:
        name, inner = node.id, scope
        while name not in inner.variables:
            function = inner.function
            if function.outer is None:
                constants = {} if function.is_learners else self._constants
                for names in (function.closure, constants, function.module, vars(builtins)):
                    if name in names:
                        return adopt(names[name])
                raise NotFollowed(f"`{name}`, which has no value here")
            inner = function.outer
        if (value := inner.variables[name]) is LOST:
            raise NotFollowed(f"`{name}`, which differs between threads")
        return value

    def on_Attribute(self, node: ast.Attribute, scope: Scope) -> Any:
        return self.attribute(self.follow(node.value, scope), node.attr)

    def on_Subscript(self, node: ast.Subscript, scope: Scope) -> Any:
        return self.follow(node.value, scope)[self.follow(node.slice, scope)]

    def on_Slice(self, node: ast.Slice, scope: Scope) -> slice:
        return slice(*(x and self.follow(x, scope) for x in (node.lower, node.upper, node.step)))

    def on_Tuple(self, node: ast.Tuple, scope: Scope) -> tuple[Any, ...]:
        return tuple(self._items(node.elts, scope))

    def on_List(self, node: ast.List, scope: Scope) -> list[Any]:
        return self._items(node.elts, scope)

    def on_Set(self, node: ast.Set, scope: Scope) -> set[Any]:
        return set(self._items(node.elts, scope))

    def on_Dict(self, node: ast.Dict, scope: Scope) -> dict[Any, Any]:
        result: dict[Any, Any] = {}
        for key, value in zip(node.keys, node.values, strict=True):
            found = self.follow(value, scope)
            result.update({self.follow(key, scope): found} if key else found)
        return result

    def on_JoinedStr(self, node: ast.JoinedStr, scope: Scope) -> str:
        return "".join(str(self.follow(part, scope)) for part in node.values)

    def on_FormattedValue(self, node: ast.FormattedValue, scope: Scope) -> Any:
        return self.follow(node.value, scope)

    def on_NamedExpr(self, node: ast.NamedExpr, scope: Scope) -> Any:
        self.assign(node.target, value := self.follow(node.value, scope), scope)
        return value

    def on_Lambda(self, node: ast.Lambda, scope: Scope) -> Any:
        return self.define(node, scope)

    def on_BinOp(self, node: ast.BinOp, scope: Scope) -> Any:
        left, right = self.follow(node.left, scope), self.follow(node.right, scope)
        return OPERATORS[type(node.op)](left, right)

    def on_UnaryOp(self, node: ast.UnaryOp, scope: Scope) -> Any:
        return OPERATORS[type(node.op)](self.follow(node.operand, scope))

    def on_Compare(self, node: ast.Compare, scope: Scope) -> Any:
        left, result = self.follow(node.left, scope), None
        for op, comparator in zip(node.ops, node.comparators, strict=True):
            right = self.follow(comparator, scope)
            holds = OPERATORS[type(op)](left, right)
            result, left = holds if result is None else result & holds, right
            if result is False:
                break
        return result

    def on_BoolOp(self, node: ast.BoolOp, scope: Scope) -> Any:
        return self._chain(node.values, isinstance(node.op, ast.And), scope)

    def _chain(self, operands: list[ast.expr], goes_on: bool, scope: Scope) -> Any:
        first = self.follow(operands[0], scope)
        if len(operands) == 1:
            return first
        holds = truth(first)
        if isinstance(holds, bool):
            return self._chain(operands[1:], goes_on, scope) if holds == goes_on else first
        with now.team.only(lanes := holds == goes_on):
            rest = self._chain(operands[1:], goes_on, scope)
        return choose(Int(lanes, Boolean), rest, first)

    def on_IfExp(self, node: ast.IfExp, scope: Scope) -> Any:
        test = self.follow(node.test, scope)
        if isinstance(test, Data):
            return choose(test, self.follow(node.body, scope), self.follow(node.orelse, scope))
        holds = truth(test)
        if not isinstance(holds, np.ndarray):
            return self.follow(node.body if holds else node.orelse, scope)
        with now.team.only(holds):
            yes = self.follow(node.body, scope)
        with now.team.only(~holds):
            no = self.follow(node.orelse, scope)
        if (value := merged(holds, yes, no)) is LOST:
            raise NotFollowed("a choice that differs between threads")
        return value

    def on_Call(self, node: ast.Call, scope: Scope) -> Any:
        function, arguments = self.follow(node.func, scope), self._items(node.args, scope)
        named: dict[str, Any] = {}
        for keyword in node.keywords:
            value = self.follow(keyword.value, scope)
            named.update({keyword.arg: value} if keyword.arg else value)
        if function is super and not arguments:
            arguments = [scope.function.closure["__class__"], next(iter(scope.variables.values()))]
        path = now.team.path
        path.append(node)
        result = self.call(function, *arguments, **named)
        path.pop()
        return result

    def on_GeneratorExp(self, node: ast.GeneratorExp | ast.ListComp, scope: Scope) -> Iterator[Any]:
        return (self.follow(node.elt, inner) for inner in self._scopes(node, scope))

    def on_ListComp(self, node: ast.ListComp, scope: Scope) -> list[Any]:
        return list(self.on_GeneratorExp(node, scope))

    def on_SetComp(self, node: ast.ListComp, scope: Scope) -> set[Any]:
        return set(self.on_GeneratorExp(node, scope))

    def on_DictComp(self, node: ast.DictComp, scope: Scope) -> dict[Any, Any]:
        scopes = self._scopes(node, scope)
        return {self.follow(node.key, x): self.follow(node.value, x) for x in scopes}

    def _scopes(self, node: Comprehension, scope: Scope) -> Iterator[Scope]:
        inner = Scope(scope.function, dict(scope.variables), scope.callers)

        def nested(clauses: list[ast.comprehension], items: Any) -> Iterator[Scope]:
            for item in items:
                now.spend(1)
                self.assign(clauses[0].target, item, inner)
                if not all(self.follow(test, inner) for test in clauses[0].ifs):
                    continue
                if clauses[1:]:
                    yield from nested(clauses[1:], self.follow(clauses[1].iter, inner))
                else:
                    yield inner

        return nested(node.generators, self.follow(node.generators[0].iter, scope))

    def _items(self, nodes: list[ast.expr], scope: Scope) -> list[Any]:
        items: list[Any] = []
        for node in nodes:
            if type(node) is ast.Starred:
                items.extend(self.follow(node.value, scope))
            else:
                items.append(self.follow(node, scope))
        return items
