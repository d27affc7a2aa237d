"""The attention kernel's contract with the rehearsal: `attend` makes its calls in a right order.

The library does all of the arithmetic, so the rehearsal follows `attend` alone, and notes each
call that it comes to. `call_order` judges the notes.
"""

from collections.abc import Callable
from typing import Any

from cutlass import Uint32
from cutlass.cute.nvgpu import warpgroup

from cutecamp.exercises.day7.attention.call_order import Note, Replay, loads_of, run_together
from cutecamp.rehearsal.contract import Script
from cutecamp.rehearsal.findings import Slip
from cutecamp.rehearsal.run import Stage
from cutecamp.rehearsal.terms import LEDGER
from cutecamp.rehearsal.values.numbers import Int
from cutecamp_kernels.fused_attention.config import AttentionConfig
from cutecamp_kernels.fused_attention.softmax import OnlineSoftmax

TILES = (1, 2, 5, 1, 4)
"""Blocks of keys in each of the tiles that one thread block takes."""
MAX_CALLS = 2000
_REGISTERS = ("scores", "weights", "out")


def contract() -> Script:
    return Script(summary="the calls are in a right order, with turns and overlap", play=_play)


def _play(stage: Stage) -> None:
    notes: list[Note] = []
    loads: list[tuple[str, int]] = []
    replays, step = [], 0
    for blocks in TILES:
        stage.heading = f"Rehearsed with no GPU, `attend` with step = {step} and blocks = {blocks}:"
        steps, calls = range(step, step + blocks), _calls(stage, step, blocks)
        replays.append(Replay(steps).run(calls))
        notes += calls
        loads += loads_of(steps)
        step += blocks
    stage.heading = "Rehearsed with no GPU, two consumers and the producer together:"
    run_together(notes, loads)
    max(replays, key=lambda replay: len(replay.steps)).require_overlap()


class Part:
    """An argument of `attend`, or registers, known only by name."""

    def __init__(self, name: str, **members: Any) -> None:
        self.name = name
        vars(self).update(members)


class Notes:
    def __init__(self) -> None:
        self.notes: list[Note] = []
        self._allocations = 0

    def call(self, name: str, *parameters: str) -> Callable[..., None]:
        def note(*given: Any, **named: Any) -> None:
            if len(self.notes) == MAX_CALLS:
                raise Slip("`attend` never ends. Does its loop count the blocks?", LEDGER.place)
            values = (*given, *(named[parameter] for parameter in parameters[len(given) :]))
            pairs = zip(parameters, values, strict=True)
            self.notes.append((name, [_checked(name, *pair) for pair in pairs], LEDGER.place))

        return note

    def part(self, name: str, **methods: str) -> Part:
        """Each method is given with the names of its parameters."""
        calls = {key: self.call(f"{name}.{key}", *names.split()) for key, names in methods.items()}
        return Part(name, **calls)

    def registers(self) -> tuple[Part, ...]:
        self._allocations += 1
        return tuple(Part(f"{kind} {self._allocations}") for kind in _REGISTERS)

    def ending_in(self, result: Any) -> list[Note]:
        last = self.notes[-1][2] if self.notes else LEDGER.place
        return [*self.notes, ("return", [_checked("return", "out", result)], last)]


def _calls(stage: Stage, step: int, blocks: int) -> list[Note]:
    """The calls that `attend` makes for one tile, and last a note of what it returns."""
    noted = Notes()
    consumer = noted.part(
        "consumer",
        issue_scores="scores step",
        issue_output="out weights step",
        mask="scores",
        convert="scores weights",
    )
    vars(consumer).update(config=AttentionConfig(), registers=noted.registers)
    rings = [
        noted.part(ring, consumer_wait="step", consumer_release="step")
        for ring in ("k_ring", "v_ring")
    ]
    turns = noted.part("turns", wait="", arrive="")
    softmax = noted.part("softmax", update="scores", rescale="out", normalize="out")
    summaries: dict[Any, Callable[..., Any]] = {
        warpgroup.wait_group: noted.call("warpgroup.wait_group", "group"),
        warpgroup.commit_group: noted.call("warpgroup.commit_group"),
        OnlineSoftmax.create: lambda _, config: softmax,
    }
    arguments = consumer, *rings, turns, Int(step, Uint32), Int(blocks)
    result = stage.follow(stage.answer.attend, *arguments, summaries=summaries)
    return noted.ending_in(result)


def _checked(call: str, parameter: str, value: Any) -> int | str:
    is_registers = isinstance(value, Part)
    if parameter in _REGISTERS and is_registers and value.name.startswith(parameter):
        return str(value.name)
    if parameter not in _REGISTERS and not is_registers:
        return int(value)
    raise Slip(f"`{call}` is given something else in place of `{parameter}`.", LEDGER.place)
