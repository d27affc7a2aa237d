"""What a run-time loop or branch does to a `PipelineState`, which `advance` changes in place.

The DSL gives the statement a copy of each state that it assigns or calls a method of, and binds the
name to that copy. Any other state is the same at the top of every lap.
"""

import ast
from functools import cache

import numpy as np

from cutecamp.rehearsal.findings import Place, Slip
from cutecamp.rehearsal.meanings.pipelines import State
from cutecamp.rehearsal.reading.source import Scope, assigned
from cutecamp.rehearsal.terms import LEDGER
from cutecamp.rehearsal.values.numbers import lanes_of


@cache
def _names(node: ast.stmt) -> tuple[frozenset[str], frozenset[str]]:
    """Those that the statement carries, and the others that it uses."""
    parts = list(ast.walk(node))
    methods = (x.func for x in parts if isinstance(x, ast.Call))
    owners = (x.value for x in methods if isinstance(x, ast.Attribute))
    carried = assigned(node) | {x.id for x in owners if isinstance(x, ast.Name)}
    return carried, frozenset(x.id for x in parts if isinstance(x, ast.Name)) - carried


def _states(names: frozenset[str], scope: Scope) -> dict[str, State]:
    if not scope.function.staged:
        return {}
    return {name: x for name in names if type(x := scope.variables.get(name)) is State}


def carry_states(node: ast.stmt, scope: Scope) -> None:
    for name, state in _states(_names(node)[0], scope).items():
        scope.variables[name], state.left_at = state.clone(), Place(LEDGER.place.lines[-1:])


class Uncarried:
    """The states that a loop uses and does not carry, as they are before it."""

    def __init__(self, node: ast.stmt, scope: Scope) -> None:
        self._loop = LEDGER.place
        self._states = {k: (x, x.clone()) for k, x in _states(_names(node)[1], scope).items()}

    def require_unchanged(self) -> None:
        for name, (state, was) in sorted(self._states.items()):
            if np.any(lanes_of((state.index != was.index) | (state.phase != was.phase))):
                raise Slip(
                    f"A function advances `{name}`, but the loop at {self._loop} starts every "
                    "iteration from the same stage and phase, so the ring may wait for ever. A "
                    f"run-time loop keeps the change only if its own body says `{name}.advance()` "
                    f"or `{name} = ...`. Return the state from the function, and assign it.",
                    self._loop,
                )
