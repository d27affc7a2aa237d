"""The check of layout algebra: the answer beside the real CuTe DSL, on the same problems."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from cutecamp.checks.function import SHOWN, generators, same
from cutecamp.core.attempt import Attempt
from cutecamp.core.exercise import Check, Kind
from cutecamp.errors import Failure, NotMeasured
from cutecamp.exercises.day1.layout_algebra import tasks
from cutecamp.worker import forks
from cutecamp.worker.session import Session
from cutecamp_tools import layouts
from cutecamp_tools.layouts import IntTuple, Layout


@dataclass(frozen=True)
class Problem:
    function: str
    arguments: tuple[Any, ...]
    explain: Callable[[Any, Any], str]
    """From a wrong result and the right one, advice."""
    profile: "IntTuple | None" = None
    """A resulting layout must be nested like this. At each integer of the profile, any spelling
    of the same offsets will do. None demands the very result that the DSL gives."""

    def __str__(self) -> str:
        return f"{self.function}({', '.join(map(repr, self.arguments))})"


@dataclass(frozen=True, kw_only=True)
class AlgebraCheck(Check):
    kind: ClassVar[Kind] = "correct"
    problems: Callable[[np.random.Generator], Iterable[Problem]]
    """Admissible ones only: the DSL's result for any other means nothing."""

    def run(self, attempt: Attempt) -> str:
        forks.warm("cute")
        drawn = (problem for rng in generators(attempt, 1) for problem in self.problems(rng))
        unique = {str(problem): problem for problem in drawn}
        order = attempt.exercise.defines.index
        problems = sorted(unique.values(), key=lambda p: (order(p.function), _weight(p.arguments)))
        with attempt.session() as session:
            attempt.progress(f"asking the DSL about {len(problems)} cases")
            for problem, want in zip(problems, ask_dsl(problems), strict=True):
                heading = f"The smallest case that fails, of {len(problems)}: `{problem}`"
                try:
                    got = session.call(
                        tasks.ask_answer,
                        function=problem.function,
                        arguments=tasks.pack(problem.arguments),
                    )
                except Failure as failure:
                    raise Failure(f"{heading}\nThe DSL gives {want}. Yours:\n{failure}") from None
                _judge(problem, got, want, heading)
        return f"All {len(problems)} cases agree with the CuTe DSL."


def ask_dsl(problems: list[Problem]) -> list[Any]:
    """In a process of its own: the compiler may abort, and the answer must not reach it."""
    calls = [(problem.function, tasks.pack(problem.arguments)) for problem in problems]
    try:
        with Session("cute", on_gpu=False) as oracle:
            return [tasks.unpack(item) for item in oracle.call(tasks.ask_dsl, calls=calls)]
    except Failure as failure:
        raise NotMeasured(
            f"The DSL could not work out the right results. Your answer is not at fault: check "
            f"it again. ({failure})"
        ) from None


def agree(got: Layout, want: Layout, profile: IntTuple) -> bool:
    if isinstance(profile, int):
        return layouts.size(got) == layouts.size(want) and np.array_equal(
            layouts.offsets(got), layouts.offsets(want)
        )
    parts = layouts.modes(got)
    return len(parts) == len(profile) and all(map(agree, parts, layouts.modes(want), profile))


def _judge(problem: Problem, got: Any, want: Any, heading: str) -> None:
    try:
        got = tasks.unpack(got)
    except (KeyError, ValueError):
        raise Failure(f"{heading}\nYours gives a dictionary, and the DSL gives {want}.") from None
    both = f"{heading}\nYours gives {repr(got)[:SHOWN]}, and the DSL gives {want}."
    if got is None:
        raise Failure(f"{both}\nThe function returned nothing. Is a `return` missing?")
    if isinstance(want, Layout) and not isinstance(got, Layout):
        raise Failure(f"{both}\nReturn a `Layout`.")
    if same(got, want) if problem.profile is None else agree(got, want, problem.profile):
        return
    picture = None
    if isinstance(want, Layout) and layouts.size(got) <= layouts.MAX_CELLS:
        picture = partial(layouts.draw, {"yours": got, "the DSL's": want})
    elif problem.function == "offset" and isinstance(got, int):
        picture = partial(_draw_offsets, Layout(*problem.arguments[:2]), got, want)
    raise Failure(f"{both}\n{problem.explain(got, want)}", picture)


def _draw_offsets(layout: Layout, got: int, want: int) -> Any:
    table = layouts.table(layout)
    return layouts.draw_grids(
        layouts.Grid(
            f"{who}: {offset}", table, layouts.categories(np.where(table == offset, 1, -1))
        )
        for who, offset in (("yours", got), ("the DSL's", want))
    )


def _weight(value: Any) -> tuple[int, int]:
    """How many numbers and brackets a reader must take in, then how large the numbers are.

    Size-1 leaves and zero strides count extra: they would hide what an ordinary mistake is about.
    """
    if isinstance(value, Layout):
        count, total = _weight((value.shape, value.stride))
        odd = sum(size == 1 or stride == 0 for size, stride in layouts.leaves(value))
        return count + 4 * odd, total
    if isinstance(value, int):
        return 1, value
    counts, sums = zip(*map(_weight, value), strict=True)
    return 1 + sum(counts), sum(sums)
