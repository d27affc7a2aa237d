"""Running each role once, to list the verbs that it calls.

No verb returns anything that depends on another role, so a role makes the same calls in every
schedule. The list is plain data: a worker can send it to the grader.
"""

import inspect
import linecache
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypedDict

from cutecamp_tools.pipeline_checker.arithmetic import counting_as_a_kernel

WARP = 32
MAX_CLUSTER = 4
MAX_CALLS = 2000
_PACKAGE = str(Path(__file__).parent)

Call = dict[str, Any]
"""`verb`, `where` (the caller's line) and the verb's own arguments."""


class Role(TypedDict):
    name: str
    block: int
    threads: int
    calls: list[Call]


class Program(TypedDict):
    setup: list[list[Call]]
    """For each block."""
    roles: list[Role]


@dataclass(frozen=True)
class Kernel:
    """Every block of the cluster runs `setup` and then, side by side, all of `roles`."""

    roles: Mapping[str, Callable[[], object]]
    setup: Callable[[], object] | None = None
    """Initializes mbarriers. It stands for the code before the kernel's first cluster barrier."""
    cluster: int = 1
    threads: Mapping[str, int] = field(default_factory=dict)
    """For each role that is more than one warp, how many threads run it in step."""


@dataclass
class Context:
    block: int
    cluster: int
    threads: int
    active: int
    """The threads that execute a call made now: fewer inside `elect_one`."""
    room: int
    as_a_kernel: bool = True
    calls: list[Call] = field(default_factory=list)


_context: ContextVar[Context] = ContextVar("role")


def trace(kernel: Kernel, as_a_kernel: bool = True) -> Program:
    """Unless `as_a_kernel`, loops keep Python's `%`, and a fence need not name its `space`."""
    _validate(kernel)
    program = Program(setup=[], roles=[])
    room = MAX_CALLS
    for block in range(kernel.cluster):
        calls = _run(kernel.setup or (lambda: None), Context(block, kernel.cluster, 1, 1, room))
        if other := next((call for call in calls if call["verb"] != "init"), None):
            raise ValueError(f"`setup` may only initialize mbarriers ({other['where']}).")
        program["setup"].append(calls)
        for name, function in kernel.roles.items():
            threads = kernel.threads.get(name, WARP)
            with counting_as_a_kernel(function) if as_a_kernel else nullcontext():
                calls = _run(
                    function, Context(block, kernel.cluster, threads, threads, room, as_a_kernel)
                )
            room -= len(calls)
            program["roles"].append(Role(name=name, block=block, threads=threads, calls=calls))
    if room == MAX_CALLS:
        raise ValueError("No role calls a verb, so there is nothing to check.")
    return program


def current() -> Context:
    try:
        return _context.get()
    except LookupError:
        raise ValueError(
            "A verb was called outside a role. Give `Kernel` the function itself, uncalled: "
            "`producer` or `partial(consumer, 0)`, not `producer()`."
        ) from None


def record(verb: str, **arguments: Any) -> None:
    context = current()
    if len(context.calls) >= context.room:
        raise ValueError(
            f"The roles make more than {MAX_CALLS} calls. Does a loop never end? A few laps of a "
            "ring are enough to check it."
        )
    context.calls.append({"verb": verb, "where": _callers_line(), **arguments})


def integer(name: str, value: object, low: int, high: int) -> int:
    if not isinstance(value, int) or not low <= value <= high:
        wanted = f"{name} must be a whole number from {low} to {high}, not {value!r}."
        raise ValueError(f"{wanted} {getattr(value, 'surprise', '')}".strip())
    return int(value)


@contextmanager
def exclusive(resource: str, turn: int | None = None) -> Iterator[None]:
    """A claim to be checked, not a lock: no other role of the block is inside at the same time.

    With `turn`, also that every section on this resource with a lower number has ended.
    """
    if turn is not None:
        integer("A turn", turn, 0, MAX_CALLS)
    record("enter", resource=str(resource), turn=turn)
    yield
    record("leave", resource=str(resource))


def _validate(kernel: Kernel) -> None:
    if not isinstance(kernel, Kernel):
        raise ValueError(f"Expected a `Kernel`, not {kernel!r}.")
    integer("The cluster's size", kernel.cluster, 1, MAX_CLUSTER)
    if not isinstance(kernel.roles, Mapping):
        raise ValueError("`roles` must be a dictionary from names to functions.")
    for name, function in kernel.roles.items():
        if not callable(function):
            raise ValueError(f"The role `{name}` must be a function, not {function!r}.")
    for name, threads in kernel.threads.items():
        if name not in kernel.roles:
            raise ValueError(f"`threads` names `{name}`, which is not a role.")
        if integer("A role's threads", threads, WARP, 1024) % WARP:
            raise ValueError(f"A role is whole warps, so `{name}` can't have {threads} threads.")


def _run(function: Callable[[], object], context: Context) -> list[Call]:
    token = _context.set(context)
    try:
        if inspect.isgenerator(function()):
            raise ValueError("A role is a plain function. It needs no `yield`.")
    finally:
        _context.reset(token)
    return context.calls


def _callers_line() -> str:
    frame = inspect.currentframe()
    while frame and (
        frame.f_code.co_filename.startswith(_PACKAGE)
        or frame.f_globals.get("__name__") == "contextlib"
    ):
        frame = frame.f_back
    assert frame is not None
    text = linecache.getline(frame.f_code.co_filename, frame.f_lineno).strip()
    return f"line {frame.f_lineno}: {text}".removesuffix(": ")
