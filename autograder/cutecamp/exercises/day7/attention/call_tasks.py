"""Running an answer's `attend` as plain Python, on stand-ins that only note what is asked of them.

`cutecamp.exercises.day7.attention.call_order` judges the notes.
"""

import traceback
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any
from unittest import mock

import cutlass
from cutlass.cute.nvgpu import warpgroup

from cutecamp.errors import Failure
from cutecamp.worker import job, tracebacks
from cutecamp_kernels.fused_attention.config import AttentionConfig
from cutecamp_kernels.fused_attention.softmax import OnlineSoftmax

MAX_CALLS = 2000

Note = tuple[str, list[Any], str]
"""The call's name, its arguments and the answer's line. Registers are strings, such as "out 0"."""


class _StandIn:
    def __init__(self, name: str, **members: Any) -> None:
        self.name = name
        vars(self).update(members)

    def __getattr__(self, member: str) -> Any:
        raise Failure(f"`{member}` of `{self.name.split()[0]}` is not among the lab's calls.")


class _Recorder:
    def __init__(self) -> None:
        self.notes: list[Note] = []
        self._allocations = 0

    def call(self, name: str, *parameters: str) -> Callable[..., None]:
        def note(*given: Any, **named: Any) -> None:
            if sorted(parameters[len(given) :]) != sorted(named) or len(given) > len(parameters):
                raise Failure(f"The call is `{name}({', '.join(parameters)})`.")
            if len(self.notes) == MAX_CALLS:
                raise Failure("`attend` does not end. Does its loop count the blocks?")
            values = (*given, *(named[parameter] for parameter in parameters[len(given) :]))
            stack = [(frame.filename, frame.lineno or 0) for frame in traceback.extract_stack()]
            line = tracebacks.point_at(stack, job.labels)[-1]
            arguments = [
                _checked(name, parameter, value)
                for parameter, value in zip(parameters, values, strict=True)
            ]
            self.notes.append((name, arguments, line))

        return note

    def part(self, name: str, **methods: str) -> _StandIn:
        """Each method is given with the names of its parameters."""
        calls = {key: self.call(f"{name}.{key}", *names.split()) for key, names in methods.items()}
        return _StandIn(name, **calls)

    def registers(self) -> tuple[_StandIn, ...]:
        self._allocations += 1
        return tuple(_StandIn(f"{kind} {self._allocations}") for kind in _REGISTERS)


_REGISTERS = ("scores", "weights", "out")


def record(step: int, blocks: int) -> list[Note]:
    """The calls that `attend` makes for one tile, and last a note of what it returns."""
    recorder = _Recorder()
    consumer = recorder.part(
        "consumer",
        issue_scores="scores step",
        issue_output="out weights step",
        mask="scores",
        convert="scores weights",
    )
    vars(consumer).update(config=AttentionConfig(), registers=recorder.registers)
    k_ring, v_ring = (
        recorder.part(ring, consumer_wait="step", consumer_release="step")
        for ring in ("k_ring", "v_ring")
    )
    turns = recorder.part("turns", wait="", arrive="")
    softmax = recorder.part("softmax", update="scores", rescale="out", normalize="out")
    swaps: list[tuple[Any, str, Any]] = [
        (cutlass, "range", _range),
        (cutlass, "range_constexpr", _range),
        (warpgroup, "wait_group", recorder.call("warpgroup.wait_group", "group")),
        (warpgroup, "commit_group", recorder.call("warpgroup.commit_group")),
        (warpgroup, "fence", lambda: None),
        (OnlineSoftmax, "create", lambda config: softmax),
    ]
    by_identity = {id(getattr(owner, name)): new for owner, name, new in swaps}
    for name, value in vars(job.answer).items():
        if id(value) in by_identity:  # The answer imported it by name.
            swaps.append((job.answer, name, by_identity[id(value)]))
        elif callable(value) and hasattr(value, "_dsl_cls"):  # A `@cute.jit` function.
            swaps.append((job.answer, name, value.__wrapped__))
    with ExitStack() as stack:
        for owner, name, new in swaps:
            stack.enter_context(mock.patch.object(owner, name, new))
        result = job.answer.attend(consumer, k_ring, v_ring, turns, step, blocks)
    return [*recorder.notes, ("return", [_checked("return", "out", result)], "")]


def _range(*bounds: Any, **_: Any) -> range:
    return range(*map(int, bounds))


def _checked(call: str, parameter: str, value: Any) -> int | str:
    is_registers = isinstance(value, _StandIn)
    if parameter in _REGISTERS and is_registers and value.name.startswith(parameter):
        return str(value.name)
    if parameter not in _REGISTERS and not is_registers:
        return int(value)
    raise Failure(f"`{call}` is given something else in place of `{parameter}`.")
