"""The search over schedules, and the cutting of a failing one down to the steps that it needs."""

from collections import deque
from typing import NamedTuple

from cutecamp_tools.pipeline_checker import rules
from cutecamp_tools.pipeline_checker.events import Event, Mark
from cutecamp_tools.pipeline_checker.reduction import can_go_first
from cutecamp_tools.pipeline_checker.report import Report
from cutecamp_tools.pipeline_checker.rules import Fault, State
from cutecamp_tools.pipeline_checker.steps import Step, System
from cutecamp_tools.pipeline_checker.tracing import Program, integer

MAX_STATES = 8000
"""About two seconds' work, at the most."""
SECOND_LOOK = 1500
"""States explored after a fault is found, in search of a shorter way to one."""


class _Node(NamedTuple):
    state: State
    step: Step | None = None
    parent: "_Node | None" = None

    def path(self) -> list["_Node"]:
        nodes = [self]
        while parent := nodes[-1].parent:
            nodes.append(parent)
        return nodes[::-1]

    def steps(self) -> list[Step]:
        return [node.step for node in self.path() if node.step]


class _Failure(NamedTuple):
    before: list[Step]
    last: list[Step]
    """The step that breaks a rule, or those that wait for ever."""
    fault: Fault


def explore(program: Program, max_states: int = MAX_STATES, reduce: bool = True) -> Report:
    """Breadth first. Without `reduce` it visits every state, which only a tiny model allows."""
    integer("`max_states`", max_states, 1, 10**9)
    system = System(program)
    start = _Node(rules.initial(system))
    queue, seen = deque([start]), {start.state.key()}
    finished, visited = start, 0
    failures: dict[object, _Failure] = {}
    limit = max_states
    while queue and visited < limit:
        # If a quarter of the budget has not found a fault near the start, look for one further on.
        dive = reduce and not failures and visited > max_states // 4
        node, visited = queue.pop() if dive else queue.popleft(), visited + 1
        state = node.state
        upcoming = [s[n] for s, n in zip(system.actors, state.taken, strict=True) if n < len(s)]
        results = {step: rules.take(system, state, step) for step in upcoming}
        for step, result in results.items():
            if isinstance(result, Fault) and (step, result) not in failures:
                failures[step, result] = _shorten(system, node, step, result)
        if not upcoming:
            finished = node
        elif not any(results.values()):
            failures.setdefault("deadlock", _deadlock(node, upcoming))
        if failures and reduce:
            limit = min(limit, visited + SECOND_LOOK)
        moves = [_Node(r, step, node) for step, r in results.items() if isinstance(r, State)]
        if reduce:
            moves, rejected = _enough(system, state, moves)
            visited += rejected
        for move in moves:
            if (key := move.state.key()) not in seen:
                seen.add(key)
                queue.append(move)
    if failures:
        shortest = min(failures.values(), key=lambda failure: len(failure.before))
        return _failed(system, shortest, visited)
    if queue:
        message = (
            f"The search stopped at its limit of {max_states:,} states. It found no fault, but "
            "that is no pass: use fewer stages, laps or roles, or raise `max_states`."
        )
        return Report("state limit", message, visited, (), ())
    message = "No schedule deadlocks or breaks a rule."
    return Report("passed", message, visited, *_events(system, finished.steps(), {}))


def _enough(system: System, state: State, moves: list[_Node]) -> tuple[list[_Node], int]:
    """One move that can stand for all, if there is one, and how many were tried in vain.

    Those count as states too, since trying them is most of the work.
    """
    for rejected, move in enumerate(moves):
        if len(moves) == 1 or (move.step and can_go_first(system, state, move.step)):
            return [move], rejected
    return moves, len(moves)


def _shorten(system: System, node: _Node, last: Step, fault: Fault) -> _Failure:
    """From the end backward, drop each step without which `last` still breaks a rule."""
    kept: list[Step] = []
    needed = {last.actor}
    for earlier in node.path()[:0:-1]:
        assert earlier.step and earlier.parent
        if earlier.step.actor not in needed:
            if still := _replay(system, earlier.parent.state, kept, last):
                fault = still
                continue
            needed.add(earlier.step.actor)
        kept.insert(0, earlier.step)
    return _Failure(kept, [last], fault)


def _replay(system: System, state: State, steps: list[Step], last: Step) -> Fault | None:
    for step in steps:
        if not isinstance(following := rules.take(system, state, step), State):
            return None
        state = following
    result = rules.take(system, state, last)
    return result if isinstance(result, Fault) else None


def _deadlock(node: _Node, upcoming: list[Step]) -> _Failure:
    stuck = [step for step in upcoming if step.verb in ("wait", "part")]
    lines = [f"{_point_at(step)}\n  {rules.why_stuck(node.state, step)}" for step in stuck]
    return _Failure(node.steps(), stuck, Fault("deadlock", "\n".join(lines)))


def _failed(system: System, failure: _Failure, visited: int) -> Report:
    before, last, (outcome, message, other) = failure
    marks: dict[Step, Mark] = {other: "involved"} if other else {}
    if outcome == "deadlock":
        marks |= dict.fromkeys(last, "stuck")
    else:
        marks[last[0]] = "fails"
        message = f"{_point_at(last[0])}\n  {message}"
    return Report(outcome, message, visited, *_events(system, before + last, marks))


def _point_at(step: Step) -> str:
    where = step.call["where"]
    return f"{step.lane}: {step.text}" + f" ({where})" * bool(where)


def _events(
    system: System, steps: list[Step], marks: dict[Step, Mark]
) -> tuple[tuple[str, ...], tuple[Event, ...]]:
    position = {step: number for number, step in enumerate(steps)}
    events = []
    for step in steps:
        until = None
        if step.verb in ("tma_load", "tma_store", "mma", "enter") and marks.get(step) != "fails":
            until = max((position.get(end, len(steps)) for end in step.ends), default=len(steps))
        events.append(Event(step.lane, step.verb, step.text, until, marks.get(step)))
    by_block = sorted((s[0] for s in system.actors if s), key=lambda step: step.block)
    return tuple(dict.fromkeys(step.lane for step in by_block)), tuple(events)
