"""Partial-order reduction: schedules that differ only in the order of unrelated steps are one.

Hold one step back, and work out, generously, all that the other actors could do without it. If
none of that interacts with the step, then any schedule can be reordered to take it first, and
breaks the same rules. Only that order needs exploring. A sound protocol leaves few other choices.
"""

from collections import defaultdict

from cutecamp_tools.pipeline_checker.rules import State
from cutecamp_tools.pipeline_checker.steps import Place, Step, System
from cutecamp_tools.pipeline_checker.tracing import MAX_CALLS


def can_go_first(system: System, state: State, step: Step) -> bool:
    if step.verb == "part" or not (step.barrier or step.reads or step.writes):
        return True
    others = _Without(system, state, step)
    for other in others.steps:
        if step.writes & other.writes or step.writes & other.reads or step.reads & other.writes:
            return False
    return step.barrier is None or _commutes(state, step, others.at_barrier[step.barrier])


def _commutes(state: State, step: Step, others: list[Step]) -> bool:
    """Whether it makes no difference where `step` falls among other steps on its barrier."""
    assert step.barrier is not None
    if step.verb == "meet":
        present = state.meetings.get(step.barrier, ())
        agreed = all(other.quorum in (0, step.quorum) for other in others)
        return agreed and sum(s.arrivals for s in (step, *others, *present)) <= step.quorum
    if step.verb == "init" or any(other.verb == "init" for other in others):
        return not others
    if step.verb == "wait":
        return all(other.verb == "wait" for other in others)
    phase = state.mbarriers[step.barrier]
    if any(o.verb == "wait" and o.call["parity"] != phase.number % 2 for o in others):
        return False  # A wait that passes now would not once the phase has turned.
    signals = [s for s in (step, *others) if s.verb != "wait"]
    arrivals = sum(signal.arrivals for signal in signals)
    if arrivals != phase.pending:
        return arrivals < phase.pending
    # The phase may complete. That is harmless if it takes every one of these signals.
    optional = any(signal.nbytes >= 0 and not signal.arrivals for signal in signals)
    return not optional and phase.due + sum(signal.nbytes for signal in signals) >= 0


class _Without:
    """Every step that other actors might reach while `held` is not taken, and perhaps more."""

    def __init__(self, system: System, state: State, held: Step) -> None:
        self.steps: list[Step] = []
        self.at_barrier: dict[Place, list[Step]] = defaultdict(list)
        self._state, self._taken = state, list(state.taken)
        self._turns: dict[Place, int] = defaultdict(int)
        """The most phases that each barrier might complete."""
        self._turns_seen: dict[tuple[int, Place], int] = defaultdict(int)
        """The fewest that it must have completed, for an actor to have come so far."""

        for landing in system.landings:
            if landing is not held and state.done(landing.after[0]) and not state.done(landing):
                self._reach(landing)
        roles = [
            steps
            for actor, steps in enumerate(system.roles)
            if actor != held.actor and state.taken[actor] < len(steps)
        ]
        for steps in roles:
            self._reach(steps[state.taken[steps[0].actor]])
        while sum(map(self._advance, roles)):
            pass
        for last in system.exits:
            can_end = all(self._taken[step.actor] > step.index for step in last.after)
            if can_end and last is not held and not state.done(last):
                self._reach(last)

    def _advance(self, steps: list[Step]) -> int:
        """Take a role as far as it might get. Returns how many steps that is."""
        actor = steps[0].actor
        start = index = self._taken[actor]
        while index < len(steps) and self._passes(steps[index]):
            index += 1
            if index < len(steps):
                self._reach(steps[index])
        self._taken[actor] = index
        return index - start

    def _reach(self, step: Step) -> None:
        self.steps.append(step)
        if step.barrier:
            self.at_barrier[step.barrier].append(step)
            if step.verb not in ("wait", "part"):
                self._turns[step.barrier] = self._most_turns(step.barrier, step.verb == "meet")
        elif step.verb == "tma_load":
            for landing in step.ends:
                self._reach(landing)

    def _most_turns(self, barrier: Place, named: bool) -> int:
        steps = self.at_barrier[barrier]
        if named:
            steps = [*steps, *self._state.meetings.get(barrier, ())]
            return sum(s.arrivals for s in steps) // min(s.quorum for s in steps if s.quorum)
        if (phase := self._state.mbarriers.get(barrier)) is None:
            return MAX_CALLS
        turns, spare = divmod(
            sum(s.arrivals for s in steps) + phase.count - phase.pending, phase.count
        )
        # With no arrival to spare, the last of those phases needs all their bytes as well.
        least_due = phase.due + sum(s.nbytes for s in steps if s.arrivals or s.nbytes < 0)
        return max(turns - (not spare and least_due > 0), 0)

    def _passes(self, step: Step) -> bool:
        if step.barrier is None or step.verb not in ("wait", "part"):
            return True
        if step.verb == "part":
            present = (*self._state.meetings.get(step.barrier, ()), *self.at_barrier[step.barrier])
            needed = sum(s.verb == "meet" and s.actor == step.actor for s in present)
        else:
            phase = self._state.mbarriers.get(step.barrier)
            needed = self._turns_seen[step.actor, step.barrier]
            needed += ((phase.number if phase else 0) + needed) % 2 == step.call["parity"]
        if needed > self._turns[step.barrier]:
            return False
        self._turns_seen[step.actor, step.barrier] = needed
        return True
