"""Judging what a kernel left in memory, and saying where and how it went wrong."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from cutecamp.checks.operands import EPSILON, Array, Call, Guarded
from cutecamp.errors import Failure, Picture

_BLOCK = 2**16
MARGIN = 64
"""Rows or elements past the end of an output that a picture shows."""


class State(IntEnum):
    """In the order of `cutecamp_tools.figures.error_map`'s legend."""

    RIGHT = 0
    SLIGHTLY_OFF = 1
    WRONG = 2
    NOT_FINITE = 3
    UNWRITTEN = 4
    OUT_OF_BOUNDS = 5


@dataclass(frozen=True)
class Expected:
    values: Array
    slack: Array | float | None = None
    """The error allowed beyond one rounding to the output's type. None demands exact values."""
    explain: Callable[[Array, tuple[int, ...]], str | None] | None = None
    """Given the output and the index of a wrong element, may name the mistake."""
    modes: tuple[str, ...] = ()
    """What a message calls the output's modes, such as "heads", if not rows and columns."""
    if_not_finite: str = (
        "The grader surrounds each input with NaNs, so a load probably went out of bounds."
    )
    if_slightly_off: str = (
        "lost precision, as from an FP16 accumulator. Sum in FP32 and convert once, at the end."
    )


Reference = Callable[..., dict[str, Expected]]
"""From a call's inputs, in order, to each of its outputs by name."""


class Mismatch(Failure):
    """`conclusive` says that the message already names the cause. `wrong` marks the elements."""

    def __init__(
        self, message: str, picture: Picture | None, conclusive: bool = False, states: Any = None
    ) -> None:
        super().__init__(message, picture)
        self.conclusive = conclusive
        self.wrong: Any = None if states is None else states > 0
        self.close = states is not None and states.max() == State.SLIGHTLY_OFF


def judge(call: Call, reference: Reference, runs: Any) -> None:
    """Raise `Failure` unless every run, a dictionary of the storages that changed, is right."""
    if not (isinstance(runs, list) and runs and all(isinstance(run, dict) for run in runs)):
        raise Failure("The answer's process sent back no outputs.")
    expected = reference(*call.inputs())
    first, *others = (_mismatch(call, changed, expected) for changed in runs)
    if (mismatch := next(filter(None, [first, *others]), None)) is None:
        return
    if all(other and first and np.array_equal(other.wrong, first.wrong) for other in others):
        raise mismatch
    raise Mismatch(
        f"{mismatch}\nAnother run on the same inputs went differently, so this is a race: two "
        "programs write one element, or data is read before it has landed. Is a wait or a "
        "barrier missing?",
        mismatch.picture,
    )


def _mismatch(
    call: Call, changed: dict[str, Any], expected: dict[str, Expected]
) -> Mismatch | None:
    try:
        for tensor in sorted(call.tensors, key=lambda t: t.operand.role != "in"):
            _judge_tensor(tensor, changed.get(tensor.operand.name, tensor.storage), expected)
    except Mismatch as mismatch:
        return mismatch
    return None


def _judge_tensor(tensor: Guarded, storage: Any, expected: dict[str, Expected]) -> None:
    name = tensor.operand.name
    sent = tensor.storage
    if not isinstance(storage, np.ndarray) or (storage.shape, storage.dtype) != (
        sent.shape,
        sent.dtype,
    ):
        raise Failure(f"The answer resized or replaced the storage of `{name}`.")
    if tensor.operand.role == "in":
        if storage is not sent and (count := np.count_nonzero(storage != sent)):
            raise Mismatch(
                f"The input `{name}` was modified: {count:,} elements in or around it were "
                "overwritten. Inputs must stay unchanged; check which pointer each store uses.",
                None,
                conclusive=True,
            )
        return
    stray = storage != sent
    tensor.inside(stray)[...] = False
    got = tensor.values(storage)
    states = _states(tensor, storage, got, expected[name])
    if stray.any():
        raise Mismatch(_describe_stray(tensor, stray), _picture(tensor, states, stray))
    if states.any():
        message, conclusive = _describe(name, got, expected[name], states)
        raise Mismatch(message, _picture(tensor, states, stray), conclusive, states)


def _states(tensor: Guarded, storage: Array, got: Array, expected: Expected) -> Array:
    want = expected.values
    with np.errstate(invalid="ignore", over="ignore"):
        bad = _beyond_tolerance(got, expected, EPSILON[tensor.operand.dtype])
        states = np.zeros(got.shape, np.int8)
        if bad.any():
            states[bad] = State.WRONG
            if expected.slack is not None:
                states[bad & (np.abs(got - want) < 0.05 * np.sqrt(np.mean(want**2)))] = (
                    State.SLIGHTLY_OFF
                )
            states[~np.isfinite(got)] = State.NOT_FINITE
            states[tensor.inside(storage) == tensor.poison] = State.UNWRITTEN
    return states


def _beyond_tolerance(got: Array, expected: Expected, epsilon: float) -> Array:
    """A few rows at a time, which stay in the cache: an output can have 67 million elements."""
    want, slack = np.broadcast_to(expected.values, got.shape), expected.slack
    bad, rows = np.empty(got.shape, bool), max(_BLOCK * len(got) // got.size, 1)
    for top in range(0, len(got), rows):
        part = slice(top, top + rows)
        allowed: Any = 0
        if slack is not None:
            extra = np.broadcast_to(slack, got.shape)[part] if np.ndim(slack) else slack
            allowed = epsilon * np.abs(want[part]) + extra
        bad[part] = ~(np.abs(got[part] - want[part]) <= allowed)
    return bad


def _describe(name: str, got: Array, expected: Expected, states: Array) -> tuple[str, bool]:
    worst = State(states.max())
    places = np.argwhere(states == worst)
    index = tuple(map(int, places[0]))
    which = f"{len(places):,} of the {states.size:,} elements of `{name}`"
    where = _bounding_box(places, expected.modes)
    example = f"{name}{list(index)} is {got[index]:.5g} and should be {expected.values[index]:.5g}."
    if worst == State.UNWRITTEN:
        return (
            f"{which} were never written, in {where}. Does the grid cover the whole output, and "
            "does the store's mask let every real element through?"
        ), False
    if worst == State.NOT_FINITE:
        return f"{which} are NaN or infinite, in {where}. {expected.if_not_finite}", False
    if worst == State.SLIGHTLY_OFF:
        return (
            f"{which} are close, but off by more than rounding: {example}\n"
            f"Likely cause: {expected.if_slightly_off}"
        ), True
    message = f"{which} are wrong, in {where}: {example}"
    if expected.explain and (cause := expected.explain(got, index)):
        return f"{message}\nLikely cause: {cause}", True
    return message, False


def _bounding_box(places: Array, modes: tuple[str, ...]) -> str:
    names = list(modes) or {1: ["elements"], 2: ["rows", "columns"]}.get(places.shape[1])
    names = names or [f"mode {mode}" for mode in range(places.shape[1])]
    spans = zip(names, places.min(0), places.max(0), strict=True)
    return " and ".join(f"{name} {low} to {high}" for name, low, high in spans)


def _describe_stray(tensor: Guarded, stray: Array) -> str:
    end = tensor.offset + tensor.span
    zones = {
        "before its start": stray[: tensor.offset],
        "in the gaps that its strides leave": stray[tensor.offset : end],
        "past its end": stray[end:],
    }
    counts = [f"{np.count_nonzero(z):,} {where}" for where, z in zones.items() if z.any()]
    return (
        f"The kernel wrote out of bounds, to elements outside `{tensor.operand.name}`: "
        f"{', '.join(counts)}. Every store needs a mask or a bounds test."
    )


def _picture(tensor: Guarded, states: Array, stray: Array) -> Picture:
    def draw() -> Any:
        from cutecamp_tools.figures.error_map import draw_errors

        shown = states
        if stray.any():  # Continue the first mode into the guard band.
            rows = min(MARGIN, tensor.offset // max(tensor.strides[0], 1))
            start = stray[tensor.offset + len(states) * tensor.strides[0] :]
            beyond = np.lib.stride_tricks.as_strided(
                start, (max(rows - 1, 0), *states.shape[1:]), tensor.strides
            )
            shown = np.concatenate([states, beyond * np.int8(State.OUT_OF_BOUNDS)])
        title = f"{tensor.operand.name}, {' × '.join(map(str, states.shape))}"
        return draw_errors(shown.reshape(-1, shown.shape[-1]), title)

    return draw
