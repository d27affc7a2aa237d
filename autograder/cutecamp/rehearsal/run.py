"""Rehearsing one answer against one contract. This runs in a worker."""

import gc
import math
import pkgutil
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import numpy as np
import torch
from cutlass import Float32

from cutecamp.checks.operands import Operand
from cutecamp.rehearsal import formulas, judging, quoting
from cutecamp.rehearsal.contract import Contract, Extreme, Problem, Script
from cutecamp.rehearsal.findings import NotFollowed, Place, Shortfall, Slip
from cutecamp.rehearsal.machine.accesses import History
from cutecamp.rehearsal.machine.launching import Launcher, WarpsPart
from cutecamp.rehearsal.machine.memory import Global
from cutecamp.rehearsal.machine.threads import Block, Grid, Team, now
from cutecamp.rehearsal.reading.calls import Reader
from cutecamp.rehearsal.reading.source import Sources
from cutecamp.rehearsal.terms import LEDGER, Terms
from cutecamp.rehearsal.values.layouts import Layout
from cutecamp.rehearsal.values.numbers import Data, Int, data
from cutecamp.rehearsal.values.tensors import Pointer, Tensor
from cutecamp.rehearsal.wording import element
from cutecamp_kernels import launch, occupancy

STEPS = 100_000
"""The most work for one answer. It is counted, not timed, so that a verdict never varies."""
_DEPTH = 20_000


class Stage:
    """Where an answer's functions are followed."""

    def __init__(self, answer: ModuleType, sources: Sources) -> None:
        self.answer, self._sources = answer, sources
        self.heading = ""
        """Says what is being rehearsed, should it go wrong."""

    def follow(
        self,
        function: Any,
        *arguments: Any,
        summaries: dict[Any, Callable[..., Any]],
        constants: dict[str, Any] | None = None,
        launcher: Launcher | None = None,
    ) -> Any:
        """`summaries` say what some calls amount to. Nothing is replaced: nothing here is run."""
        launcher = launcher or Launcher(frozenset(), backwards=False)
        reader = Reader(self._sources, launcher, summaries, constants or {})
        one = (1, 1, 1)
        now.team = Team(Block(Grid(one, one, one, Place()), (0, 0, 0), []), range(1))
        now.team.call, now.branches, now.remark, LEDGER.place = reader.call, {}, "", Place()
        return reader.call(function, *arguments)

    def hold_to(self, contract: Contract) -> None:
        """For a script whose answer also has a kernel with arithmetic of its own."""
        _play(self, contract)


def rehearse(
    answer: ModuleType, labels: dict[str, str], contract: Contract | Script, given: Collection[str]
) -> dict[str, Any]:
    """`outcome` is "right", "slip", "shortfall" or "not checked"; `message` is for the learner."""
    sources = Sources(labels, given)
    stage, now.steps_left, now.remark = Stage(answer, sources), STEPS, ""
    try:
        with _room():
            summary = _play(stage, contract)
    except Slip as slip:
        lines = [
            stage.heading,
            f"{slip}\n{now.remark}".rstrip(),
            *quoting.lines_behind(slip, sources),
        ]
        found = {"outcome": "slip", "message": "\n".join(lines), "hangs": slip.hangs}
        if isinstance(slip, judging.WrongOutput) and hasattr(slip, "states"):
            found |= {"name": slip.name, "states": slip.states}
        return found
    except Shortfall as shortfall:
        return {"outcome": "shortfall", "message": str(shortfall)}
    except Exception as error:
        # The compiler has accepted the answer, so any other error is a gap in the model.
        what = str(error) if isinstance(error, NotFollowed) else "what is done"
        message = f"Not checked for slips: the rehearsal cannot follow {what}, at {LEDGER.place}."
        return {"outcome": "not checked", "message": message, "reason": repr(error)}
    finally:
        LEDGER.clear()
    return {"outcome": "right", "message": f"Rehearsed with no GPU: {summary}."}


@contextmanager
def _room() -> Iterator[None]:
    """A long sum is a deep term, and a collection would walk all of PyTorch's objects."""
    limit = sys.getrecursionlimit()
    gc.disable()
    sys.setrecursionlimit(max(limit, _DEPTH))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)
        gc.enable()


def _play(stage: Stage, contract: Contract | Script) -> str:
    if isinstance(contract, Script):
        contract.play(stage)
        return contract.summary
    parted: set[int] = set()
    for problem in contract.problems:
        stage.heading = f"Rehearsed with no GPU, on {problem.label}:"
        while True:
            try:
                _solve(stage, contract, problem, frozenset(parted))
                break
            except WarpsPart as parting:
                parted |= parting.warpgroups
    return "on tiny problems each output comes from the right inputs, with no race and no deadlock"


def _solve(stage: Stage, contract: Contract, problem: Problem, parted: frozenset[int]) -> None:
    first = _brackets(_launch(stage, contract, problem, Launcher(parted, False)), problem)
    if not problem.either_order:
        return
    stage.heading = f"{stage.heading[:-1]}, with the last block running first:"
    outputs = _launch(stage, contract, problem, Launcher(parted, True))
    for (name, cell, one), (_, _, other) in zip(_brackets(outputs, problem), first, strict=True):
        if one != other:
            adds = [node.place for node, _ in formulas.Formula(cell).nodes if node.kind == "add"]
            raise Slip(
                f"`{name}` is right, but its partial sums are added in another order than when "
                "the first block runs first, so its bits would change from launch to launch. Sum "
                "them in an order that does not depend on who arrives last.",
                *adds,
            )


def _brackets(outputs: list[Global], problem: Problem) -> list[tuple[str, int, int]]:
    if not problem.either_order:
        return []
    return [
        (element(memory.name, index), cell, formulas.bracketing(cell, {}))
        for memory in outputs
        for index, cell in _samples(memory)
    ]


def _samples(memory: Global) -> list[tuple[tuple[int, ...], int]]:
    shape = memory.addresses.shape
    flat = np.linspace(0, memory.addresses.size - 1, 5).astype(int)
    indices = [tuple(map(int, np.unravel_index(i, shape))) for i in flat]
    return [(index, int(memory.cells[memory.addresses[index]])) for index in indices]


def _launch(stage: Stage, contract: Contract, problem: Problem, launcher: Launcher) -> list[Global]:
    """Follow the entry and judge what it leaves. Returns the outputs that hold data."""
    LEDGER.clear()
    made = [_argument(item, contract) for item in problem.arguments]
    arguments: list[Any] = [argument for argument, _ in made]
    if ":" in contract.entry:
        entry, arguments = pkgutil.resolve_name(contract.entry), [stage.answer, *arguments]
    else:
        entry = getattr(stage.answer, contract.entry)
    sizes: dict[Any, Callable[..., Any]] = {
        launch.sm_count: lambda: problem.sm_count,
        occupancy.resident_blocks: lambda size: max(problem.sm_count // size, 1) * size,
    }
    constants = dict(contract.constants)
    stage.follow(entry, *arguments, None, summaries=sizes, constants=constants, launcher=launcher)
    memories = {x.memory.name: x.memory for x in arguments if isinstance(x, Tensor)}
    inputs = [terms for _, terms in made if terms is not None]
    expected = contract.outputs(*inputs)

    def mistakes() -> Mapping[str, Terms]:
        return contract.mistakes(*inputs) if contract.mistakes else {}

    with launcher.explaining():
        for name, terms in expected.items():
            cells = getattr(terms, "cells", terms)
            judging.judge(memories[name], cells, launcher.grids, mistakes, hint=contract.hint)
    outputs = [memories[name] for name in expected if not memories[name].integer]
    for grid in launcher.grids:
        if problem.most_blocks and (blocks := math.prod(grid.shape)) > problem.most_blocks:
            raise Shortfall(
                f"The kernel is right, but not persistent. For {problem.label}, {grid.place} "
                f"launches {blocks} blocks. Launch at most {problem.most_blocks}, and let each "
                "take tile after tile."
            )
    for name in problem.unread:
        _require_unread(outputs, name)
    for extreme in problem.extremes:
        for memory in outputs:
            _require_agreement(memory, expected[memory.name], memories[extreme.name], extreme)
    return outputs


def _require_agreement(output: Global, expected: Terms, source: Global, extreme: Extreme) -> None:
    cells, values = source.cells[source.addresses], extreme.values
    given = {int(cell): values[at[1] % len(values)] for at, cell in np.ndenumerate(cells)}
    for index, cell in _samples(output):
        if not formulas.agree_at(cell, int(expected.cells[index]), given):
            listed = ", ".join(f"{value:g}" for value in values).replace("inf", "∞")
            raise Slip(
                f"`{element(output.name, index)}` is right on paper, but not in floating point "
                f"when it is made from {listed} in `{extreme.name}`. {extreme.advice}",
                *(node.place for node, _ in formulas.Formula(cell).nodes if node.kind == "exp"),
            )


def _require_unread(outputs: list[Global], name: str) -> None:
    for memory in outputs:
        for index, cell in _samples(memory):
            if formulas.depends_on(cell, name):
                formula = formulas.Formula(cell)
                read = next(c for factor, c in formula.cells.items() if factor.name == name)
                raise Slip(
                    f"`{element(memory.name, index)}` is computed from `{name}`, which here may "
                    "hold anything and must not be read: 0 × NaN is NaN.",
                    *(node.place for node in formula.path(read)[1:]),
                )


def _argument(item: Operand | str | float, contract: Contract) -> tuple[Any, Any]:
    """What the entry is given, and what the contract is given: None for an output."""
    if isinstance(item, str):
        cells = LEDGER.input(item, ())
        return Data(cells.reshape(1, 1), Float32), Terms(cells)
    if not isinstance(item, Operand):
        return Int(item) if isinstance(item, int) else data(item), item
    dtype = launch.ELEMENT_TYPES[getattr(torch, item.dtype)]
    strides = item.strides or tuple(
        int(np.prod(item.shape[i + 1 :])) for i in range(len(item.shape))
    )
    layout = Layout(item.shape, strides)
    memory = Global(item.name, dtype, layout.offsets().reshape(item.shape, order="F"), item.role)
    terms: Any = None
    if item.name in contract.scratch:
        memory.history = History()
    elif item.role != "out":
        terms = item.values if memory.integer else Terms(LEDGER.input(item.name, item.shape))
        memory.cells[memory.addresses] = getattr(terms, "cells", terms)
    return Tensor(Pointer(memory, 0, dtype), layout), terms
