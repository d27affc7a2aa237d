"""What one step does: it leads to a new state, or must wait, or breaks a rule."""

from collections.abc import Mapping
from typing import NamedTuple

from cutecamp_tools.pipeline_checker.report import Outcome
from cutecamp_tools.pipeline_checker.steps import Access, Place, Step, System


class Phase(NamedTuple):
    """An mbarrier."""

    count: int  # type: ignore[assignment]
    pending: int
    due: int = 0
    """Bytes announced, less bytes landed: PTX's tx-count."""
    number: int = 0
    seen: bool = True
    """Whether a wait has passed since this phase began."""


class State(NamedTuple):
    taken: tuple[int, ...]
    """Steps, by each actor."""
    mbarriers: Mapping[Place, Phase]
    meetings: Mapping[Place, frozenset[Step]]
    """The arrivals at each named barrier since it last completed."""
    contents: Mapping[Place, Access]
    """The last write that was started on each cell."""

    def done(self, step: Step | None) -> bool:
        return step is not None and self.taken[step.actor] > step.index

    def in_flight(self, access: Access) -> bool:
        return self.done(access.start) and not self.done(access.end)

    def key(self) -> tuple[object, ...]:
        return self.taken, *(frozenset(mapping.items()) for mapping in self[1:])


class Fault(NamedTuple):
    outcome: Outcome
    message: str
    other: Step | None = None
    """The step that this one collides with."""


def initial(system: System) -> State:
    mbarriers: dict[Place, Phase] = {}
    for block, calls in enumerate(system.program["setup"]):
        for call in calls:
            if (block, call["barrier"]) in mbarriers:
                raise ValueError(f"`setup` initializes {call['barrier']} twice ({call['where']}).")
            mbarriers[block, call["barrier"]] = Phase(call["count"], call["count"])
    return State((0,) * len(system.actors), mbarriers, {}, {})


def take(system: System, state: State, step: Step) -> State | Fault | None:
    """`step` must be its actor's next. None means that it has to wait."""
    for earlier in step.after:
        if not state.done(earlier):
            return None
    result: State | Fault | None = state
    if step.verb in ("meet", "part"):
        result = _named_barrier(state, step)
    elif step.barrier:
        result = _mbarrier(system, state, step, step.barrier)
    elif step.accesses:
        result = _buffers(system, state, step)
    elif step.verb == "enter":
        result = _enter(system, state, step) or state
    elif step.verb == "exit":
        result = _exit(system, state, step) or state
    if not isinstance(result, State):
        return result
    taken = state.taken
    return State((*taken[: step.actor], step.index + 1, *taken[step.actor + 1 :]), *result[1:])


def why_stuck(state: State, step: Step) -> str:
    assert step.barrier is not None
    if step.verb == "part":
        present = state.meetings[step.barrier]
        threads, quorum = sum(s.arrivals for s in present), next(iter(present)).quorum
        return f"Only {threads} of its {quorum} threads have arrived."
    phase = state.mbarriers[step.barrier]
    lacks = [f"{phase.pending} of its {phase.count} arrivals"] * bool(phase.pending)
    lacks += [f"{phase.due} bytes that no load will bring"] * (phase.due > 0)
    return f"It is in phase {phase.number}, which lacks {' and '.join(lacks)}."


def _mbarrier(system: System, state: State, step: Step, place: Place) -> State | Fault | None:
    name, phase = system.name(place, step.block), state.mbarriers.get(place)
    if state.done(system.exits[place[0]]):
        message = f"Block {place[0]} has exited, and its shared memory may be another's by now."
        return Fault("exited block", message, system.exits[place[0]])
    if step.verb == "init":
        if phase:
            return Fault("barrier misuse", f"{name} is already initialized.")
        phase = Phase(step.call["count"], step.call["count"])
    elif phase is None:
        return Fault("barrier misuse", f"{name} has not been initialized.")
    elif step.verb == "wait":
        if phase.number % 2 == step.call["parity"]:
            return None
        phase = phase._replace(seen=True)
    else:
        counted = _count(phase, step, name)
        if isinstance(counted, Fault):
            return counted
        phase = counted
    return state._replace(mbarriers={**state.mbarriers, place: phase})


def _count(phase: Phase, step: Step, name: str) -> Phase | Fault:
    pending, due = phase.pending - step.arrivals, phase.due + step.nbytes
    if pending < 0:
        advice = "Check its count, and that the role waited before it came round again."
        if step.arrivals >= 32:
            advice = "Outside `elect_one`, every thread of the role arrives."
        return Fault(
            "barrier misuse",
            f"Phase {phase.number} of {name} gets too many arrivals: it expects {phase.count}, "
            f"and this makes {phase.count - pending}. {advice}",
        )
    if step.arrivals and not phase.seen:
        return Fault(
            "barrier misuse",
            f"This arrival is in phase {phase.number} of {name}, and no wait has yet seen phase "
            f"{phase.number - 1} complete. Some role can run a whole phase ahead.",
        )
    if pending == 0 and due < 0:
        return Fault(
            "byte count",
            f"Phase {phase.number} of {name} gets {-due} bytes more than it was told to expect. It "
            "could complete with data still on the way, or never.",
        )
    if pending == 0 and due == 0:
        return Phase(phase.count, phase.count, 0, phase.number + 1, seen=False)
    return phase._replace(pending=pending, due=due)


def _named_barrier(state: State, step: Step) -> State | Fault | None:
    assert step.barrier is not None
    name, present = step.barrier[1], state.meetings.get(step.barrier, frozenset())
    mine = next((other for other in present if other.actor == step.actor), None)
    if step.verb == "part":
        return None if mine else state
    if mine:
        return Fault("barrier misuse", f"It arrives at {name} again before that completes.", mine)
    if other := next((other for other in present if other.quorum != step.quorum), None):
        message = f"It gives {name} {step.quorum} threads, and {other.lane} gave {other.quorum}."
        return Fault("barrier misuse", message, other)
    threads = step.arrivals + sum(other.arrivals for other in present)
    if threads > step.quorum:
        return Fault(
            "barrier misuse", f"{threads} threads reach {name}, which is for {step.quorum}."
        )
    meetings = {place: steps for place, steps in state.meetings.items() if place != step.barrier}
    if threads < step.quorum:
        meetings[step.barrier] = present | {step}
    return state._replace(meetings=meetings)


def _buffers(system: System, state: State, step: Step) -> State | Fault:
    for access in step.accesses:
        name, others = system.name(access.cell, step.block), system.accesses[access.cell]
        rule = _write if access.writes else _read
        if fault := rule(state, access, name, others) or _fenced(state, access, name, others):
            return fault
    written = {access.cell: access for access in step.accesses if access.writes}
    return state._replace(contents={**state.contents, **written}) if written else state


def _read(state: State, access: Access, name: str, others: list[Access]) -> Fault | None:
    last = state.contents.get(access.cell)
    if last is None:
        return Fault("early read", f"Nothing has been written to {name} yet.")
    if last.data != access.data:
        return Fault("early read", f"{name} has {last.data}, not {access.data}.", last.start)
    if state.in_flight(last):
        return Fault(
            "early read", f"The load of {last.data} into {name} has not landed.", last.start
        )
    return None


def _write(state: State, access: Access, name: str, others: list[Access]) -> Fault | None:
    for other in others:
        if state.in_flight(other):
            doing = "writing" if other.writes else "reading"
            message = f"{_activity(other)} may still be {doing} {name}."
            return Fault("overwrite", message, other.start)
    if last := state.contents.get(access.cell):
        later = [o for o in others if o.data == last.data and not state.done(o.start)]
        if later and not any(other.writes for other in later):
            message = f"{name} holds {last.data}, which {later[0].start.lane} has yet to read."
            return Fault("overwrite", message, last.start)
    return None


def _fenced(state: State, access: Access, name: str, others: list[Access]) -> Fault | None:
    for other in others if access.asynchronous else ():
        collides = not other.asynchronous and (other.writes or access.writes)
        if collides and state.done(other.start) and not state.done(other.fence):
            did = "wrote" if other.writes else "read"
            return Fault(
                "missing fence",
                f"{other.start.lane} {did} {name}, and has made no proxy fence since. TMA and "
                "WGMMA work through another proxy, and may overtake that access.",
                other.start,
            )
    return None


def _enter(system: System, state: State, step: Step) -> Fault | None:
    resource, turn = step.call["resource"], step.call["turn"]
    for other in system.sections[step.block, resource]:
        if other is step or any(map(state.done, other.ends)):
            continue
        if state.done(other):
            return Fault("out of turn", f"{other.lane} is still inside {resource}.", other)
        if None not in (turn, other.call["turn"]) and other.call["turn"] < turn:
            message = (
                f"This is turn {turn}, and {other.lane} has not had turn {other.call['turn']}."
            )
            return Fault("out of turn", message)
    return None


def _exit(system: System, state: State, step: Step) -> Fault | None:
    for (block, name), accesses in system.accesses.items():
        for access in accesses if block == step.block else ():
            if access.end is None:
                return Fault(
                    "exited block",
                    f"{_activity(access)} may still be reading {name}. It needs a commit, and a "
                    "wait that covers it.",
                    access.start,
                )
    return None


def _activity(access: Access) -> str:
    what = {"tma_load": "load of", "tma_store": "store of", "mma": "WGMMA on"}[access.start.verb]
    return f"The {what} {access.data} by {access.start.lane}"
