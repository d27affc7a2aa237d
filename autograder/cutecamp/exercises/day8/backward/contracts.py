"""What the rehearsal holds `attention-backward-warp-specialized` to.

The library does all of the arithmetic, so it follows `sum_over_queries` alone, for one consumer.
"""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NoReturn

import cutlass.cute as cute
from cutlass.cute.nvgpu import warpgroup

from cutecamp.exercises.day8.backward.call_order import Follower, Registers, Step
from cutecamp.exercises.day8.backward.products import Staged, View
from cutecamp.rehearsal.contract import Script
from cutecamp.rehearsal.findings import NotFollowed, Slip
from cutecamp.rehearsal.run import Stage
from cutecamp.rehearsal.terms import LEDGER
from cutecamp.rehearsal.values.numbers import Int
from cutecamp_kernels.attention_gradients import consumer as tools
from cutecamp_kernels.attention_gradients.schedule import BackwardConfig, Schedule, Work
from cutecamp_kernels.fused_attention import softmax
from cutecamp_kernels.fused_attention.visibility import Visibility

CONFIG = BackwardConfig(head_size=128, scale=1.0)
_BATCH, _KEY_HEAD, _GROUP, _LENGTH, _BLOCKS = 3, 1, 2, 300, 5
_METHODS = ("weights", "through_softmax", "as_operand", "share", "add_piece")


def contract() -> Script:
    summary = "the five products have the right operands, in a safe order, with overlap"
    return Script(summary=summary, play=_play)


def _play(stage: Stage) -> None:
    followers = [_follow(stage, 1, 44, causal=True), _follow(stage, 0, -84, causal=False)]
    for follower in followers:
        follower.require_overlap()


class _Sums:
    def __getitem__(self, index: tuple[Any, ...]) -> tuple[int, ...]:
        return tuple(int(place) for place in index if place is not None)


def _follow(stage: Stage, index: int, first_key: int, causal: bool) -> Follower:
    stage.heading = (
        f"Rehearsed with no GPU, `sum_over_queries` for consumer {index}, on "
        f"{_GROUP} heads of {_LENGTH} queries{', causal' * causal}:"
    )
    keys = [first_key + 64 * index + row for row in (23, 31)]
    upper, lower = (_LENGTH if key < 0 else key * causal for key in keys)
    steps = [
        Step((_BATCH, _KEY_HEAD * _GROUP + member, block), (upper - 64 * block, lower - 64 * block))
        for member in range(_GROUP)
        for block in reversed(range(_BLOCKS))
    ]
    follower = Follower(steps, CONFIG.stages)
    consumer = SimpleNamespace(
        config=CONFIG,
        index=Int(index),
        keys=lambda first_key: [Int(key) for key in keys],
        own_rows=_view("own_rows"),
        piece_of=_view("piece_of"),
        **{name: getattr(follower, name) for name in _METHODS},
    )
    ring = SimpleNamespace(
        stage=lambda step: step % CONFIG.stages,
        consumer_wait=follower.consumer_wait,
        consumer_release=follower.consumer_release,
    )
    storage = SimpleNamespace(
        ring=ring,
        keys_ring=SimpleNamespace(consumer_wait=lambda step: None),
        **{name: Staged(name) for name in ("sK", "sV", "sQ", "sdO", "sRows")},
    )
    visibility = Visibility(causal, Int(_LENGTH), Int(_LENGTH))
    schedule = Schedule(CONFIG, visibility, *map(Int, (2, _GROUP, 8, 1, 0, 3)))
    work = Work(*map(Int, (_BATCH, _KEY_HEAD, first_key, _LENGTH, _BLOCKS)))
    summaries: dict[Any, Callable[..., Any]] = {
        tools.accumulator: lambda columns: Registers(int(columns)),
        tools.issue: follower.issue,
        tools.transposed: _view("transposed"),
        softmax.mask_front: follower.mask_front,
        warpgroup.wait_group: follower.wait_group,
        warpgroup.commit_group: follower.commit_group,
        cute.arch.vote_any_sync: lambda pred: pred,
        cute.arch.barrier: _own_barrier,
        cute.arch.sync_threads: _own_barrier,
    }
    arguments = consumer, storage, Staged("sdS"), "sPieces", _Sums(), schedule, work
    try:
        results = stage.follow(stage.answer.sum_over_queries, *arguments, summaries=summaries)
    except Slip as slip:
        raise Slip(str(slip), LEDGER.place, *slip.blamed) from None
    follower.finish(*results)
    return follower


def _view(call: str) -> Callable[..., View]:
    def through(matrix: Any) -> View:
        if not isinstance(matrix, View):
            raise Slip(f"`{call}` takes one stage of a matrix in shared memory, not registers.")
        return matrix.through(call)

    return through


def _own_barrier(**_: Any) -> NoReturn:
    raise NotFollowed("a barrier of your own")
