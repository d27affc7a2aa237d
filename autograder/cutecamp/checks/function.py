"""The correctness check of plain Python: call the answer's functions, and compare the results."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from cutecamp.core.attempt import Attempt
from cutecamp.core.exercise import Check, Kind
from cutecamp.errors import Failure, Picture
from cutecamp.worker.references import Task, in_worker
from cutecamp.worker.session import Session

with in_worker():
    from cutecamp.worker.tasks import functions

SHOWN = 300
FIXED_DRAWS = 3


@dataclass(frozen=True)
class Example:
    function: str
    arguments: tuple[Any, ...]
    """Numbers, strings, tuples, lists and dictionaries."""
    expected: Any
    hint: str = ""
    """Shown for a wrong result that is none of the `mistakes`."""
    mistakes: tuple[tuple[Any, str], ...] = ()
    """Results that a common mistake gives, each with its explanation."""
    shown_as: str | None = None
    """How to write the call in a message, if not in full."""
    draw: Callable[[Any], Picture | None] | None = None
    """Given a wrong result, a picture of it."""


@dataclass(frozen=True, kw_only=True)
class FunctionCheck(Check):
    kind: ClassVar[Kind] = "correct"
    examples: Callable[[np.random.Generator], Iterable[Example]]
    """Simplest first: the first that fails is the one reported."""
    task: Task = functions.call
    """Makes each call in the worker. Another task can trace the function in the CuTe DSL."""

    def run(self, attempt: Attempt) -> str:
        # Tracing a call in the DSL takes a tenth of a second, so such an answer gets fewer.
        draws = FIXED_DRAWS if attempt.exercise.language == "python" else 1
        tried: set[str] = set()
        with attempt.session() as session:
            attempt.progress("trying examples")
            for rng in generators(attempt, draws):
                for example in self.examples(rng):
                    if (call := repr((example.function, example.arguments))) not in tried:
                        tried.add(call)
                        self._try(example, session)
        return f"All {len(tried)} examples are right."

    def _try(self, example: Example, session: Session) -> None:
        written = ", ".join(map(repr, example.arguments))
        call = example.shown_as or f"{example.function}({written})"
        try:
            got = session.call(self.task, function=example.function, arguments=example.arguments)
        except Failure as failure:
            raise Failure(f"In `{call}`:\n{failure}") from None
        if not same(got, example.expected):
            raise _wrong(example, call, got)


def generators(attempt: Attempt, fixed: int = FIXED_DRAWS) -> list[np.random.Generator]:
    """First those that every answer meets, so that a mistake is never caught by chance alone.

    The last is the attempt's own, whose inputs can't be learned by heart.
    """
    return [*map(np.random.default_rng, range(fixed)), attempt.rng]


def same(got: Any, expected: Any) -> bool:
    """Equality, but a list may stand for a tuple, and floats may differ by rounding."""
    if isinstance(got, np.ndarray):
        got = got.tolist()
    if isinstance(expected, tuple | list):
        return (
            isinstance(got, tuple | list)
            and len(got) == len(expected)
            and all(map(same, got, expected))
        )
    if isinstance(expected, dict):
        return (
            isinstance(got, dict)
            and got.keys() == expected.keys()
            and all(same(got[key], value) for key, value in expected.items())
        )
    if isinstance(expected, float):
        return isinstance(got, int | float) and math.isclose(got, expected, rel_tol=1e-9)
    return bool(got == expected)


def _wrong(example: Example, call: str, got: Any) -> Failure:
    lines = [f"`{call}` gave {repr(got)[:SHOWN]}, and should give {example.expected!r}."]
    known = [why for result, why in example.mistakes if same(got, result)]
    if got is None:
        known = ["The function returned nothing. Is a `return` missing?"]
    lines += known[:1] or [example.hint]
    return Failure("\n".join(lines).strip(), example.draw(got) if example.draw else None)
