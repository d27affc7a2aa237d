"""What the rehearsal holds `decode-split-keys` to: its view, its order of calls, and its merge."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from cutlass import Float16, Uint32
from cutlass.cute.nvgpu import warpgroup

from cutecamp.checks.operands import Operand
from cutecamp.exercises.day7.attention.call_order import Note, Replay, loads_of
from cutecamp.exercises.day7.attention.order_tasks import Notes, Part
from cutecamp.rehearsal.contract import Contract, Extreme, Problem, Script
from cutecamp.rehearsal.findings import Slip
from cutecamp.rehearsal.judging import WRONG, WrongOutput
from cutecamp.rehearsal.machine.memory import Global
from cutecamp.rehearsal.run import Stage
from cutecamp.rehearsal.terms import Terms
from cutecamp.rehearsal.values.layouts import Layout
from cutecamp.rehearsal.values.numbers import Int
from cutecamp.rehearsal.values.tensors import Pointer, Tensor
from cutecamp_kernels.fused_attention.softmax import OnlineSoftmax

SPLITS = (1, 2, 7, 1, 4)
"""Blocks of keys in each of the splits that one thread block takes."""
_SUBTRACT = "Subtract the largest log-sum-exp before `exp`, and assume nothing about its sign."
_EXTREMES = (
    Extreme("mPartSums", (1000.0, 1002.0, 999.0), _SUBTRACT),
    Extreme("mPartSums", (-1000.0, -1002.0, -999.0), _SUBTRACT),
    Extreme("mPartSums", (1.0, -math.inf, -math.inf), "An empty split has a share of 0."),
    Extreme(
        "mPartSums",
        (-math.inf,) * 3,
        "A sequence with no key must give zeros, but -∞ - -∞ is NaN, and so is 0 / 0.",
    ),
)


def contract() -> Script:
    summary = "the rows are the right heads, the calls are in a right order, and the merge is right"
    return Script(summary=summary, play=_play)


def _play(stage: Stage) -> None:
    _view(stage, (6 * 8, 8, 1), "A key head's group is a run of neighbouring heads.")
    _view(stage, (200, 16, 1), "Take the strides from `mX`: it may be a slice of a wider tensor.")
    step = 0
    for blocks in SPLITS:
        stage.heading = f"Rehearsed with no GPU, `attend` with step = {step} and blocks = {blocks}:"
        _Split(range(step, step + blocks), stage.answer.DECODING.stages).run(
            _calls(stage, step, blocks)
        )
        step += blocks
    arguments = (
        Operand("mParts", (2, 2 * 3, 5, 128), "float32"),
        Operand("mPartSums", (2, 2 * 3, 5), "float32"),
        Operand("mO", (2, 2, 5, 128), role="out"),
    )
    problem = Problem("`merge` with 2 key heads and 3 splits", arguments, extremes=_EXTREMES)
    try:
        stage.hold_to(Contract(entry="merge", problems=(problem,), outputs=_merged))
    except WrongOutput as slip:
        if hasattr(slip, "states") and (wrong := np.argwhere(slip.states == WRONG).tolist()):
            batch, head, row, column = wrong[0]  # The two formulas are too long to read.
            parts = f"{batch}, {3 * head}:{3 * head + 3}, {row}"
            slip.args = (
                f"`mO{wrong[0]}` should be the mean of `mParts[{parts}, {column}]`, weighted by "
                f"the exponentials of `mPartSums[{parts}]`, and is not. Does it read just those? "
                "When the largest log-sum-exp grows, do both running sums shrink?",
            )
        raise


def _view(stage: Stage, strides: tuple[int, int, int], hint: str) -> None:
    layout = Layout((5, 6, 8), strides)
    stage.heading = (
        f"Rehearsed with no GPU, `heads_as_rows` on shape {layout.shape} with strides {strides}, "
        "for 2 key heads:"
    )
    offsets = layout.offsets().reshape(layout.shape, order="F")
    tensor = Tensor(Pointer(Global("mX", Float16, offsets, "in"), 0, Float16), layout)
    view = stage.follow(stage.answer.heads_as_rows, tensor, Int(2), summaries={})
    expected = offsets.reshape(5, 2, 3, 8)
    if not isinstance(view, Tensor) or view.shape != expected.shape:
        found = f"has shape {view.shape}" if isinstance(view, Tensor) else "is no tensor"
        raise Slip(f"The result {found}, and should be a tensor of shape {expected.shape}.")
    got = view.iterator.offset + view.layout.offsets().reshape(view.shape, order="F")
    for index in map(tuple, np.argwhere(got != expected).tolist()):
        batch, key_head, row, column = index
        same = np.argwhere(offsets == got[index]).tolist()
        found = f"`mX{same[0]}`" if same else "no element of `mX`"
        raise Slip(
            f"Element {list(index)} is {found}, and should be "
            f"`mX{[batch, 3 * key_head + row, column]}`. {hint}"
        )


class _Split(Replay):
    """Lab 7.1's rules for one consumer, with the mask at the front and the log-sum-exp to keep."""

    def __init__(self, steps: range, stages: int) -> None:
        super().__init__(steps)
        self._stages = stages
        self._kept = False

    def _consumer_wait(self, ring: str, step: int) -> None:
        super()._consumer_wait(ring, step)
        loads = loads_of(self.steps)
        for other, later in loads[: loads.index((ring, step)) + 1]:
            if (held := later - self._stages) in self.steps and (other, held) not in self._released:
                raise Slip(
                    f"The kernel would wait for ever for {ring} of step {step}. The producer is "
                    f"stopped at {other} of step {later}, which needs the stage of step {held}. "
                    "That is not yet released."
                )

    def _mask(self, scores: str) -> None:
        self._raw(scores)

    def _mask_front(self, scores: str, blocks_left: int) -> None:
        raw = self._raw(scores)
        if blocks_left == 0 and raw.blocks != [self.steps[-1]]:
            raise Slip(
                f"`blocks_left` is 0 for step {raw.blocks[0]}, but the split goes on to step "
                f"{self.steps[-1]}. On any block but the final one the mask hides real keys."
            )
        raw.masked |= blocks_left == 0

    def _update(self, scores: str) -> None:
        raw = self._raw(scores)
        if raw.blocks == [self.steps[-1]] and not raw.masked:
            raise Slip(
                f"Step {self.steps[-1]} is the final block, and may reach back before key 0. It "
                "needs `consumer.mask_front`, with `blocks_left` = 0, before its maximum is taken."
            )
        raw.masked = True
        super()._update(scores)

    def _keep(self) -> None:
        if len(self._updated) < len(self.steps):
            raise Slip("`consumer.keep` comes before the last block is in the log-sum-exp.")
        self._kept = True

    def _return(self, out: str) -> None:
        super()._return(out)
        if not self._kept:
            raise Slip("Without `consumer.keep`, the merge has no log-sum-exp for this split.")


def _calls(stage: Stage, step: int, blocks: int) -> list[Note]:
    noted = Notes()
    consumer = noted.part(
        "consumer",
        issue_scores="scores step",
        issue_output="out weights step",
        mask="scores",
        mask_front="scores blocks_left",
        convert="scores weights",
    )
    keep = noted.call("consumer.keep")
    vars(consumer).update(
        config=stage.answer.DECODING, registers=noted.registers, keep=lambda state: keep()
    )
    rings = [
        noted.part(ring, consumer_wait="step", consumer_release="step")
        for ring in ("k_ring", "v_ring")
    ]
    turns = Part("turns", wait=lambda: None, arrive=lambda: None)  # As with no ping-pong.
    softmax = noted.part("softmax", update="scores", rescale="out", normalize="out")
    summaries: dict[Any, Callable[..., Any]] = {
        warpgroup.wait_group: noted.call("warpgroup.wait_group", "group"),
        warpgroup.commit_group: noted.call("warpgroup.commit_group"),
        OnlineSoftmax.create: lambda _, config: softmax,
    }
    arguments = consumer, *rings, turns, Int(step, Uint32), Int(blocks)
    return noted.ending_in(stage.follow(stage.answer.attend, *arguments, summaries=summaries))


def _merged(parts: Terms, log_sums: Terms) -> dict[str, Terms]:
    splits = [(parts[:, i::3], log_sums[:, i::3, :, None]) for i in range(3)]
    largest = splits[0][1].apply("max", -3e38)
    for _, log_sum in splits[1:]:
        largest = largest.apply("max", log_sum)
    a, b, c = ((log_sum - largest).apply("exp") for _, log_sum in splits)
    weighted = splits[0][0] * a + splits[1][0] * b + splits[2][0] * c
    return {"mO": weighted * (a + b + c).apply("max", 1.0).apply("inverse")}
