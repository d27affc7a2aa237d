"""From the roles' calls to *actors*, each a list of steps that it takes in order.

The actors are the roles, each landing of a TMA load, and each block's exit. A TMA store or a WGMMA
is no actor: nobody can tell that it has finished except by a wait, so the worst case is that it
goes on reading until then.
"""

from collections import defaultdict
from dataclasses import dataclass, field

from cutecamp_tools.pipeline_checker.tracing import Call, Program, Role

Place = tuple[int, str]
"""A block, and the name of a cell, a barrier or a resource in it."""

CLUSTER_BARRIER: Place = (-1, "the cluster's barrier")
_ASYNCHRONOUS = ("tma_load", "tma_store", "mma")


@dataclass(eq=False)
class Step:
    actor: int
    index: int
    block: int
    lane: str
    verb: str
    call: Call
    text: str = ""
    after: tuple["Step", ...] = ()
    """Steps of other actors that must come first."""
    barrier: Place | None = None
    arrivals: int = 0
    """On an mbarrier; at a named barrier, threads."""
    nbytes: int = 0
    """Added to the mbarrier's count of bytes due. A landing's are negative."""
    quorum: int = 0
    """The threads that complete a named barrier."""
    accesses: list["Access"] = field(default_factory=list)
    ends: list["Step"] = field(default_factory=list)
    """What ends the activity that this step starts: the landings, the wait, or the leaving."""
    reads: set[Place] = field(default_factory=set)
    writes: set[Place] = field(default_factory=set)
    """With `reads`, all but barriers that this step's outcome depends on, or that it affects."""


@dataclass(eq=False)
class Access:
    cell: Place
    data: str
    writes: bool
    start: Step
    end: Step | None
    """None if nothing ever waits for it."""
    fence: Step | None = None

    @property
    def asynchronous(self) -> bool:
        return self.start.verb in _ASYNCHRONOUS


class System:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.cluster = len(program["setup"])
        self.roles: list[list[Step]] = [[] for _ in program["roles"]]
        self.actors = list(self.roles)
        self.landings: list[Step] = []
        self.accesses: dict[Place, list[Access]] = defaultdict(list)
        self.sections: dict[Place, list[Step]] = defaultdict(list)
        for actor, role in enumerate(program["roles"]):
            self._add_role(actor, role)
        self.exits = [self._add_exit(block) for block in range(self.cluster)]

    def lane(self, name: str, block: int) -> str:
        return f"{name} of block {block}" if self.cluster > 1 else name

    def name(self, place: Place, seen_from: int) -> str:
        block, name = place
        return name if block in (seen_from, CLUSTER_BARRIER[0]) else f"block {block}'s {name}"

    def _add_role(self, actor: int, role: Role) -> None:
        steps, block = self.actors[actor], role["block"]
        for call in role["calls"]:
            lane = self.lane(role["name"], block)
            step = Step(actor, len(steps), block, lane, call["verb"], call)
            steps.append(step)
            if step.verb in ("init", "signal", "wait"):
                step.barrier = (call["block"], call["barrier"])
                step.arrivals, step.nbytes = call.get("arrivals", 0), call.get("nbytes", 0)
                step.reads.add(_life(call["block"]))
            elif step.verb in ("meet", "part"):
                self._add_meeting(step, role)
            elif step.verb == "tma_load":
                self._add_load(step)
            elif "operands" in call:
                self._access(step, block, None if step.verb in _ASYNCHRONOUS else step)
            elif step.verb in ("enter", "leave"):
                self._add_section(step)
            step.text = self._describe(step)
        _match_waits(steps)
        _match_fences(steps)

    def _add_meeting(self, step: Step, role: Role) -> None:
        number = step.call["barrier"]
        step.barrier = CLUSTER_BARRIER if number is None else (step.block, f"barrier {number}")
        if step.verb == "meet":
            present = (
                r for r in self.program["roles"] if number is None or r["block"] == step.block
            )
            step.quorum = step.call["threads"] or sum(r["threads"] for r in present)
            step.arrivals = role["threads"]

    def _add_load(self, issue: Step) -> None:
        call = issue.call
        name, _, data = call["operands"][0]
        for block in call["blocks"]:
            landing = Step(len(self.actors), 0, block, self.lane("hardware", block), "land", call)
            landing.text, landing.after = f"{data} lands in {name}", (issue,)
            landing.barrier, landing.nbytes = (block, call["barrier"]), -call["nbytes"]
            landing.reads.add(_life(block))
            self.actors.append([landing])
            self.landings.append(landing)
            self._access(issue, block, landing)
            issue.ends.append(landing)

    def _access(self, step: Step, block: int, end: Step | None) -> None:
        writes = step.verb in ("write", "tma_load")
        for _, cells, data in step.call["operands"]:
            for cell in cells:
                access = Access((block, cell), data, writes, step, end)
                step.accesses.append(access)
                self.accesses[access.cell].append(access)
                _touch(step, access)
                if end:
                    _touch(end, access)

    def _add_section(self, step: Step) -> None:
        resource = (step.block, step.call["resource"])
        step.writes.add(resource)
        if step.verb == "enter":
            self.sections[resource].append(step)
        else:
            mine = (s for s in self.sections[resource] if s.actor == step.actor and not s.ends)
            list(mine)[-1].ends.append(step)

    def _add_exit(self, block: int) -> Step:
        roles = zip(self.roles, self.program["roles"], strict=True)
        step = Step(len(self.actors), 0, block, self.lane("hardware", block), "exit", {"where": ""})
        step.text = f"block {block} exits" if self.cluster > 1 else "the block exits"
        step.after = tuple(steps[-1] for steps, role in roles if steps and role["block"] == block)
        step.writes.add(_life(block))
        self.actors.append([step])
        return step

    def _describe(self, step: Step) -> str:
        call = step.call
        barrier = self.name(step.barrier, step.block) if step.barrier else ""
        name, _, data = call.get("operands", [("", (), "")])[0]
        if step.verb == "signal":
            times = f" ×{step.arrivals}" if step.arrivals > 1 else ""
            if not step.arrivals:
                return f"expect {step.nbytes} B on {barrier}"
            return f"arrive{times} on {barrier}" + f", expect {step.nbytes} B" * bool(step.nbytes)
        if step.verb == "tma_load":
            how = "load" if call["blocks"] == [step.block] else "multicast"
            return f"{how} {data} into {name}"
        if step.verb == "mma":
            return "WGMMA on " + ", ".join(label for _, _, label in call["operands"])
        queue = "WGMMA" if call.get("queue") == "mma" else "store"
        return {
            "init": f"init {barrier}, count {call.get('count')}",
            "wait": f"wait on {barrier}, parity {call.get('parity')}",
            "meet": f"arrive at {barrier}",
            "part": f"pass {barrier}",
            "read": f"read {data} from {name}",
            "write": f"write {data} to {name}",
            "tma_store": f"store {data} from {name}",
            "fence": "proxy fence",
            "commit": f"commit {queue} group",
            "wait_group": f"{queue} wait_group({call.get('pending')})",
            "enter": f"enter {call.get('resource')}",
            "leave": f"leave {call.get('resource')}",
        }[step.verb]


def _life(block: int) -> Place:
    """Stands for the block's existence: its exit writes this, and what needs the block reads it."""
    return block, ""


def _touch(step: Step, access: Access) -> None:
    (step.writes if access.writes else step.reads).add(access.cell)


def _match_waits(steps: list[Step]) -> None:
    """End each store and WGMMA at the first `wait_group` that covers its group."""
    groups: dict[str, list[list[Step]]] = {"tma_store": [[]], "mma": [[]]}  # The last is open.
    for step in steps:
        if step.verb in groups:
            groups[step.verb][-1].append(step)
        elif step.verb == "commit":
            groups[step.call["queue"]].append([])
        elif step.verb == "wait_group":
            queue = groups[step.call["queue"]]
            while len(queue) - 1 > step.call["pending"]:
                for issue in queue.pop(0):
                    issue.ends.append(step)
                    for access in issue.accesses:
                        access.end = step
                        _touch(step, access)


def _match_fences(steps: list[Step]) -> None:
    unfenced: list[Access] = []
    for step in steps:
        unfenced += [access for access in step.accesses if not access.asynchronous]
        while step.verb == "fence" and unfenced:
            access = unfenced.pop()
            access.fence = step
            _touch(step, access)
