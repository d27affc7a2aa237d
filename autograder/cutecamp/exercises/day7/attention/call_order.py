"""Is a consumer's loop of the attention kernel in a right order? Judged from notes of its calls.

One consumer's calls are replayed, following what each register holds and which WGMMAs are in
flight. Last, two consumers and the producer run together, to see that none waits for ever.
"""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from cutecamp.rehearsal.findings import Place, Shortfall, Slip

STAGES = 2
_ORDER = "`wait_group(n)` lets the n newest groups run on: issue first what you need first."

Note = tuple[str, list[Any], Place]
"""The call's name, its arguments and its place. Registers are strings, such as "out 0"."""


@dataclass
class _Registers:
    blocks: list[int] = field(default_factory=list)
    """The steps whose scores, weights or products they hold."""
    maximum: int | None = None
    """The number of the `update` whose maximum they are relative to. None for raw scores."""
    masked: bool = False
    normalized: bool = False


def _require(condition: object, otherwise: str) -> None:
    if not condition:
        raise Slip(otherwise)


def _expect(technique: object, otherwise: str) -> None:
    if not technique:
        raise Shortfall(otherwise)


class Replay:
    """One consumer and one tile. Each call is handled by the method of the same name."""

    def __init__(self, steps: range) -> None:
        self.steps = steps
        self._registers: dict[str, _Registers] = {}
        self._in_flight: list[set[Any]] = []
        """For each group of WGMMAs, oldest first: the registers and the stage that it uses."""
        self._landed: set[tuple[str, int]] = set()
        self._released: set[tuple[str, int]] = set()
        self._updated: list[int] = []
        self._place = Place()
        self._issued_at: dict[Any, Place] = {}
        self._last_wait: Place | None = None
        self._has_turn = False
        self._counts: Counter[str] = Counter()

    def run(self, notes: list[Note]) -> "Replay":
        for call, arguments, place in notes:
            self._place = place
            owner, _, method = call.rpartition(".")
            ring = [owner[0].upper()] if owner.endswith("_ring") else []
            try:
                getattr(self, f"_{method}")(*ring, *arguments)
            except Slip as slip:
                raise Slip(str(slip), place, *slip.blamed) from None
        return self

    def require_overlap(self) -> None:
        """The first block, or the last, has nothing to overlap with."""
        most = len(self.steps) - 1
        _expect(
            self._counts["issued in turn"] >= 2 * most,
            "The order is safe, but the consumers do not play ping-pong. In the loop, issue both "
            "products between `turns.wait()` and `turns.arrive()`.",
        )
        _expect(
            not self._counts["stalled in turn"],
            "The order is safe, but a consumer keeps its turn while it waits for a WGMMA or works "
            "on a softmax. Call `turns.arrive()` as soon as the products are issued.",
        )
        _expect(
            self._counts["overlapped"] >= most,
            "The order is safe, but no WGMMA is in flight during `softmax.update`. Issue the next "
            "scores and then this block's output, and wait for the older group only.",
        )

    def _consumer_wait(self, ring: str, step: int) -> None:
        self._in_tile(ring, step)
        _require(
            (ring, step) not in self._released,
            f"{ring} of step {step} is waited for after its release. Does `step` advance?",
        )
        self._landed.add((ring, step))

    def _consumer_release(self, ring: str, step: int) -> None:
        self._readable(ring, step, "released")
        self._require_finished(
            (ring, step), f"{ring} of step {step} is released while a WGMMA may still be reading it"
        )
        self._released.add((ring, step))

    def _issue_scores(self, scores: str, step: int) -> None:
        self._readable("K", step, "multiplied")
        self._idle(scores)
        self._registers[scores] = _Registers([step])
        self._issue({scores, ("K", step)})

    def _issue_output(self, out: str, weights: str, step: int) -> None:
        self._readable("V", step, "multiplied")
        sums, factors = self._get(out), self._get(weights)
        held = f"those of step {factors.blocks[0]}" if factors.blocks else "nothing yet"
        _require(
            factors.blocks == [step],
            f"V of step {step} needs that step's weights, but `weights` holds {held}.",
        )
        _require(step not in sums.blocks, f"Step {step} is added to `out` twice.")
        _require(not sums.normalized, "`out` is added to after `softmax.normalize`.")
        _require(
            not sums.blocks or sums.maximum == factors.maximum,
            "`out` and `weights` are relative to different maxima. After each `softmax.update`, "
            "rescale `out` once it holds all earlier blocks, and before this block is added.",
        )
        sums.blocks.append(step)
        sums.maximum = factors.maximum
        self._issue({out, weights, ("V", step)})

    def _mask(self, scores: str) -> None:
        raw = self._raw(scores)
        _require(
            raw.blocks == [self.steps[0]],
            "The mask fits only the tile's first block. On another it hides the wrong keys.",
        )
        raw.masked = True

    def _update(self, scores: str) -> None:
        raw = self._raw(scores)
        [step] = raw.blocks
        _require(step not in self._updated, f"Step {step} goes through the softmax twice.")
        _require(
            raw.masked or step != self.steps[0],
            "The tile's first block needs `consumer.mask` before its maximum is taken.",
        )
        self._updated.append(step)
        raw.maximum = len(self._updated)
        self._counts["overlapped"] += any(self._in_flight)
        self._counts["stalled in turn"] += self._has_turn

    def _convert(self, scores: str, weights: str) -> None:
        source = self._idle(scores)
        self._idle(weights)
        _require(source.maximum, "`scores` holds no weights until `softmax.update` has run on it.")
        self._registers[weights] = _Registers(list(source.blocks), source.maximum)

    def _rescale(self, out: str) -> None:
        sums = self._idle(out)
        if sums.blocks:
            _require(
                sums.maximum == len(self._updated) - 1,
                "`rescale` takes `out` from the maximum before the latest `update` to the one "
                "after it. Call it once for each `update`, before that block is added.",
            )
            sums.maximum = len(self._updated)

    def _normalize(self, out: str) -> None:
        sums = self._idle(out)
        _require(not sums.normalized, "`out` is normalized twice.")
        if missing := sorted(set(self.steps) - set(sums.blocks)):
            raise Slip(f"`out` is normalized, but step {missing[0]} has not been added to it.")
        sums.normalized = True

    def _wait_group(self, pending: int) -> None:
        self._last_wait = self._place
        self._counts["stalled in turn"] += self._has_turn and len(self._in_flight) > pending
        del self._in_flight[: max(len(self._in_flight) - pending, 0)]

    def _commit_group(self) -> None:
        self._in_flight.append(set())

    def _wait(self) -> None:
        _require(not self._has_turn, "The turn is waited for again, with no `turns.arrive()`.")
        self._has_turn = True

    def _arrive(self) -> None:
        _require(self._has_turn, "The turn is passed on with no `turns.wait()` before it.")
        self._has_turn = False

    def _return(self, out: str) -> None:
        _require(self._idle(out).normalized, "`out` is returned without `softmax.normalize`.")
        _require(not self._has_turn, "The last turn is never passed on with `turns.arrive()`.")
        for ring, step in loads_of(self.steps):
            _require(
                (ring, step) in self._released,
                f"{ring} of step {step} is never released, so the producer would wait for ever.",
            )

    def _issue(self, uses: set[Any]) -> None:
        self._in_flight.append(uses)
        self._issued_at |= dict.fromkeys(uses, self._place)
        self._counts["issued in turn"] += self._has_turn

    def _in_tile(self, ring: str, step: int) -> None:
        _require(
            step in self.steps,
            f"{ring} of step {step} is not in this tile, which has steps {self.steps[0]} to "
            f"{self.steps[-1]}. A loop that looks one step ahead runs `blocks - 1` times.",
        )

    def _readable(self, ring: str, step: int, done: str) -> None:
        self._in_tile(ring, step)
        what = f"{ring} of step {step}"
        _require((ring, step) in self._landed, f"{what} is {done} with no `consumer_wait` for it.")
        _require((ring, step) not in self._released, f"{what} has already been released.")

    def _get(self, name: str) -> _Registers:
        return self._registers.setdefault(name, _Registers())

    def _idle(self, name: str) -> _Registers:
        self._require_finished(
            name,
            f"`{name.split()[0]}` is touched while a WGMMA that uses it may still be in flight",
        )
        return self._get(name)

    def _require_finished(self, use: Any, clash: str) -> None:
        if any(use in group for group in self._in_flight):
            issued = self._issued_at[use]
            raise Slip(f"{clash}: that of {issued}. {_ORDER}", self._last_wait, issued)

    def _raw(self, scores: str) -> _Registers:
        raw = self._idle(scores)
        _require(raw.blocks, "`scores` holds nothing before `consumer.issue_scores`.")
        _require(raw.maximum is None, "`softmax.update` has already made weights of these scores.")
        return raw


def loads_of(steps: range) -> list[tuple[str, int]]:
    """In the producer's order: K runs one block ahead of V."""
    middle = [load for step in steps[1:] for load in (("K", step), ("V", step - 1))]
    return [("K", steps[0]), *middle, ("V", steps[-1])]


def run_together(notes: list[Note], loads: list[tuple[str, int]]) -> None:
    """Nothing that one role does can block another, so any one schedule finds a deadlock."""
    places, turns, loaded = [0, 0], [1, 0], 0
    releases: Counter[tuple[Any, ...]] = Counter()

    def advance(consumer: int) -> bool:
        if places[consumer] == len(notes):
            return False
        call, arguments, _ = notes[places[consumer]]
        stage = (call[0].upper(), *arguments)
        if call.endswith("consumer_wait") and stage not in loads[:loaded]:
            return False
        if call == "turns.wait" and not turns[consumer]:
            return False
        releases[stage] += call.endswith("consumer_release")
        turns[consumer] -= call == "turns.wait"
        turns[1 - consumer] += call == "turns.arrive"
        places[consumer] += 1
        return True

    while min(places) < len(notes):
        ring, step = loads[min(loaded, len(loads) - 1)]
        if loaded < len(loads) and (step < STAGES or releases[ring, step - STAGES] == 2):
            loaded += 1
        elif not (advance(0) or advance(1)):
            stuck = {i: notes[at][2] for i, at in enumerate(places) if at < len(notes)}
            raise Slip(
                f"The kernel would wait for ever. The producer's next load is {ring} of step "
                f"{step}, into the stage of step {step - STAGES}, which is not yet released.\n"
                + "\n".join(f"Consumer {i} waits at {place}." for i, place in stuck.items()),
                *stuck.values(),
            )
