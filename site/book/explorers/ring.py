"""Every state that the pipeline checker can reach in a small ring, and the moves between them."""

from typing import Any

from cutecamp_tools.pipeline_checker import Kernel, arch, check, rules, smem, tma, trace, warpgroup
from cutecamp_tools.pipeline_checker.rules import Fault, State
from cutecamp_tools.pipeline_checker.steps import Step, System

K_BLOCKS = 5
STAGES = (2, 3)
BYTES = 16384
SOUND = "Sound"
EARLY_RELEASE = "The consumer releases before its WGMMA ends"
NO_ACQUIRE = "The producer does not wait"
ONE_PARITY = "The consumer always waits on parity 0"
WRONG_START = "The producer starts on the wrong parity"
PROTOCOLS = (SOUND, EARLY_RELEASE, NO_ACQUIRE, ONE_PARITY, WRONG_START)


def kernel(protocol: str, stages: int) -> Kernel:
    full, empty = smem.mbarriers("full", stages), smem.mbarriers("empty", stages)
    sA = smem.buffers("sA", stages, BYTES)

    def setup() -> None:
        for stage in range(stages):
            arch.mbarrier_init(full + stage, 1)
            arch.mbarrier_init(empty + stage, 1)

    def producer() -> None:
        for k in range(K_BLOCKS):
            stage, lap = k % stages, k // stages
            if protocol != NO_ACQUIRE:
                arch.mbarrier_wait(empty + stage, (lap + (protocol != WRONG_START)) % 2)
            with arch.elect_one():
                arch.mbarrier_arrive_and_expect_tx(full + stage, BYTES)
            tma.load(f"A{k}", sA[stage], tma_bar_ptr=full + stage)

    def release(stage: int) -> None:
        with arch.elect_one():
            arch.mbarrier_arrive(empty + stage)

    def consumer() -> None:
        for k in range(K_BLOCKS):
            stage, lap = k % stages, k // stages
            arch.mbarrier_wait(full + stage, 0 if protocol == ONE_PARITY else lap % 2)
            warpgroup.mma({sA[stage]: f"A{k}"})
            warpgroup.commit_group()
            if protocol == EARLY_RELEASE:
                release(stage)
            warpgroup.wait_group(0)
            if protocol != EARLY_RELEASE:
                release(stage)

    return Kernel({"producer": producer, "consumer": consumer}, setup)


def _stage(system: System, state: State, stage: int) -> list[Any]:
    """What the buffer holds, what is happening to it, and its full and empty barriers."""
    cell = (0, f"sA[{stage}]")
    last = state.contents.get(cell)
    readers = [a for a in system.accesses[cell] if last and a.data == last.data and not a.writes]
    if last is None:
        doing = "unused"
    elif state.in_flight(last):
        doing = "loading"
    elif any(map(state.in_flight, readers)):
        doing = "being read"
    else:
        doing = "read" if all(state.done(reader.end) for reader in readers) else "landed"
    barriers = [state.mbarriers[0, f"{name}[{stage}]"] for name in ("full", "empty")]
    return [last.data if last else "", doing, *([b.number, b.pending, b.due] for b in barriers)]


def _upcoming(system: System, state: State) -> list[Step]:
    """The roles' next steps, the loads in flight and, at the end, the block's exit."""
    steps = [s[n] for s, n in zip(system.actors, state.taken, strict=True) if n < len(s)]
    return [step for step in steps if all(map(state.done, step.after))]


def _graph(protocol: str, stages: int) -> dict[str, Any]:
    """A move is (actor, index, where it leads): a state's number, a fault, or None for a wait."""
    system = System(trace(kernel(protocol, stages)))
    states = [rules.initial(system)]
    numbers, described = {states[0].key(): 0}, []
    for state in states:
        moves: list[tuple[int, int, Any]] = []
        for step in _upcoming(system, state):
            result = rules.take(system, state, step)
            if isinstance(result, State):
                if result.key() not in numbers:
                    numbers[result.key()] = len(states)
                    states.append(result)
                moves.append((step.actor, step.index, numbers[result.key()]))
            else:
                fault = result[:2] if isinstance(result, Fault) else None
                moves.append((step.actor, step.index, fault))
        described.append([moves, [_stage(system, state, stage) for stage in range(stages)]])

    report = check(kernel(protocol, stages))
    remaining = [list(steps) for steps in system.actors]
    schedule = []
    for event in (event for event in report.schedule if event.mark != "stuck"):
        steps = next(s for s in remaining if s and (s[0].lane, s[0].text) == (event[0], event.text))
        schedule.append(steps.pop(0).actor)
    return {
        "actors": [[steps[0].lane, [step.text for step in steps]] for steps in system.actors],
        "states": described,
        "outcome": report.outcome,
        "schedule": schedule,
    }


def data() -> dict[str, Any]:
    graphs = {name: {stages: _graph(name, stages) for stages in STAGES} for name in PROTOCOLS}
    return {"kBlocks": K_BLOCKS, "protocols": graphs}
