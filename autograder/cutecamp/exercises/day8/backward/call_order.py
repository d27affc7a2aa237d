"""One consumer of the backward pass, as the rehearsal follows it: what each register and each
buffer holds, and which WGMMAs are in flight. Each method stands for the library's call of that
name. The other consumer is taken to run the same code, at any pace that the barriers allow.
"""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from cutecamp.exercises.day8.backward.products import View, product_of
from cutecamp.rehearsal.findings import Place, Shortfall, Slip
from cutecamp.rehearsal.terms import LEDGER

_ORDER = "`wait_group(n)` lets the n newest groups run on: issue first what you need first."
_RINGED = ("sQ", "sdO", "sRows")


@dataclass(eq=False)
class Registers:
    columns: int
    """0 for an operand of 16 bits."""
    holds: str = "nothing yet"
    steps: list[int] = field(default_factory=list)
    masked: bool = False

    def fill(self, value: float) -> None:
        self.holds, self.steps = "zeros" if value == 0 else "a constant", []


@dataclass(frozen=True)
class Step:
    sums: tuple[int, ...]
    """Where its dQ belongs in `mSums`."""
    hidden: tuple[int, int]
    """How many of its queries can't see each of the thread's two keys, if above 0."""


class Follower:
    def __init__(self, steps: list[Step], stages: int) -> None:
        self._steps, self._stages = steps, stages
        self._landed: set[int] = set()
        self._released: set[int] = set()
        self._added: set[int] = set()
        self._shared: dict[tuple[str, int], int] = {}
        """The step whose dSᵀ is in each buffer."""
        self._read: dict[Any, Place] = {}
        """What the other consumer's WGMMAs may still be reading."""
        self._in_flight: list[dict[Any, Place]] = []
        self._last_wait: Place | None = None
        self._overlapped: Counter[str] = Counter()

    def consumer_wait(self, step: Any) -> None:
        step, count = int(step), len(self._steps)
        if step not in range(count):
            raise Slip(f"The kernel would wait for ever for step {step}: there are only {count}.")
        if step in self._released:
            raise Slip(f"Step {step} is waited for after its release.")
        if (held := step - self._stages) >= 0 and held not in self._released:
            raise Slip(
                f"The kernel would wait for ever for step {step}. It needs the stage of step "
                f"{held}, which has had no `ring.consumer_release`."
            )
        self._landed.add(step)

    def consumer_release(self, step: Any) -> None:
        if (step := int(step)) not in self._landed - self._released:
            raise Slip(f"Step {step} is released twice, or with no `ring.consumer_wait` for it.")
        for name in _RINGED:
            clash = f"Step {step} is released while a WGMMA may still be reading its `{name}`"
            self._require_finished((name, step % self._stages), clash)
        self._released.add(step)

    def wait_group(self, group: Any) -> None:
        self._last_wait = LEDGER.place
        del self._in_flight[: max(len(self._in_flight) - int(group), 0)]

    def commit_group(self) -> None:
        self._in_flight.append({})

    def issue(self, acc: Registers, a: View | Registers, sB: View, mn_major: str, add: Any) -> None:
        if isinstance(sB, Registers):
            raise Slip("Operand B of a WGMMA must lie in shared memory.")
        if isinstance(a, Registers) and a.columns:
            raise Slip("Operand A is an FP32 accumulator. Round it with `consumer.as_operand`.")
        name = product_of(a.holds if isinstance(a, Registers) else a.text, sB.text)
        views = {letter: x for letter, x in zip("AB", (a, sB), strict=True) if isinstance(x, View)}
        flipped = "".join(letter for letter, view in views.items() if view.flipped)
        if set(mn_major) & set("AB") != set(flipped):
            raise Slip(f'`mn_major` names the transposed operands. For {name} it is "{flipped}".')
        steps = {self._step_of(x) for x in views.values() if x.buffer[0] not in ("sK", "sV")}
        step, *others = sorted(steps | set(a.steps if isinstance(a, Registers) else ()))
        if others:
            raise Slip(f"`{name}` is made from operands of two steps, {step} and {others[0]}.")
        self._accumulate(acc, name, step, bool(add))
        uses = [acc, a, *(view.buffer for view in views.values())]
        self._in_flight.append(dict.fromkeys(uses, LEDGER.place))
        if name == "dQ":
            self._read[views["A"].buffer] = LEDGER.place

    def mask_front(self, scores: Registers, hidden: tuple[Any, Any]) -> None:
        step = self._holding(scores, "Sᵀ", "The mask sets scores to -∞, so it")
        if tuple(map(int, hidden)) != self._steps[step].hidden:
            raise Slip("The mask hides the wrong queries. Give it `upper`, `lower` and `first`.")
        scores.masked = True

    def weights(self, scores: Registers, sLogSums: View) -> None:
        step = self._holding(scores, "Sᵀ", "`consumer.weights`")
        self._require_row(sLogSums, 0, step, "log-sum-exp")
        if max(self._steps[step].hidden) > 0 and not scores.masked:
            raise Slip(
                f"Some queries of step {step} do not see this consumer's keys. Call `mask` on the "
                "scores before they become weights."
            )
        scores.holds = "Pᵀ"
        self._overlapped["weights"] += any(self._in_flight)

    def through_softmax(self, dP: Registers, weights: Registers, sMeans: View) -> None:
        step = self._holding(dP, "dPᵀ", "`through_softmax`'s first argument")
        if self._holding(weights, "Pᵀ", "`through_softmax`'s second argument") != step:
            raise Slip("`dP` and the weights are of two different steps.")
        self._require_row(sMeans, 1, step, "mean")
        dP.holds = "dSᵀ"

    def as_operand(self, acc: Registers) -> Registers:
        self._require_finished(acc, f"`{acc.holds}` is rounded while its WGMMA may be in flight")
        return Registers(0, acc.holds, list(acc.steps))

    def share(self, operand: Registers, sdS: View) -> None:
        if operand.columns or operand.holds != "dSᵀ" or sdS.text != "sdS":
            raise Slip("`share` takes dSᵀ from `as_operand`, and one whole buffer of `sdS`.")
        if sdS.buffer[1] not in (0, 1):
            raise Slip(f"`sdS` has buffers 0 and 1, and no buffer {sdS.buffer[1]}.")
        self._require_finished(sdS.buffer, "`sdS` is overwritten while a WGMMA may be reading it")
        if reader := self._read.get(sdS.buffer):
            raise Slip(
                f"This consumer writes step {operand.steps[0]}'s dSᵀ over step "
                f"{self._shared[sdS.buffer]}'s, which the other's WGMMA at {reader} may still be "
                "reading: a wait covers only a consumer's own. Use the two buffers in turn.",
                reader,
            )
        self._shared[sdS.buffer] = operand.steps[0]
        self._read = {use: place for group in self._in_flight for use, place in group.items()}

    def add_piece(self, dQ: Registers, sPieces: Any, gPieces: tuple[int, ...]) -> None:
        step = self._holding(dQ, "dQ", "`add_piece`")
        if gPieces != self._steps[step].sums or sPieces != "sPieces":
            raise Slip("A piece goes through `sPieces` to `mSums[work.batch, head, block, None]`.")
        if step in self._added:
            raise Slip(f"Step {step}'s dQ is added to the sums twice.")
        self._added.add(step)
        self._overlapped["add_piece"] += any(self._in_flight)

    def finish(self, dK: Registers, dV: Registers) -> None:
        steps = range(len(self._steps))
        for name, result in (("dK", dK), ("dV", dV)):
            self._require_finished(result, f"`{name}` is returned while its WGMMA may be in flight")
            if result.holds != name:
                raise Slip(f"At the end, `{name}` holds {result.holds}.")
            if missing := [step for step in steps if step not in result.steps]:
                raise Slip(f"`{name}` lacks step {missing[0]}. Is it issued with `add=True`?")
        if missing := [step for step in steps if step not in self._added]:
            raise Slip(f"Step {missing[0]}'s dQ never reaches the sums, by `consumer.add_piece`.")

    def require_overlap(self) -> None:
        advice = {"weights": "Sᵀ and then dPᵀ", "add_piece": "dQ and then dK"}
        for call, pair in advice.items():
            if self._overlapped[call] < len(self._steps) - 1:
                raise Shortfall(
                    f"The order is safe, but no WGMMA is in flight during `consumer.{call}`. Issue "
                    f"{pair}, and wait for the older group only."
                )

    def _accumulate(self, acc: Registers, name: str, step: int, add: bool) -> None:
        if acc.columns != (columns := 128 if name in ("dK", "dV") else 64):
            raise Slip(f"`{name}` has {columns} columns, which this accumulator has not.")
        if not add or acc.holds == "zeros":
            self._require_finished(acc, f"`{acc.holds}` is overwritten while it may be in flight")
            acc.holds, acc.steps, acc.masked = name, [step], False
        elif acc.holds != name or columns == 64:
            raise Slip(f"`add=True` adds {name} to an accumulator that holds {acc.holds}.")
        elif step in acc.steps:
            raise Slip(f"Step {step} is added to {name} twice.")
        else:
            acc.steps.append(step)

    def _step_of(self, view: View) -> int:
        name, stage = view.buffer
        if name not in _RINGED:
            if view.buffer not in self._shared:
                raise Slip(f"Buffer {stage} of `sdS` is read before `consumer.share` fills it.")
            return self._shared[view.buffer]
        for step in self._landed - self._released:
            if step % self._stages == stage:
                return step
        raise Slip(
            f"Stage {stage} of `{name}` is read before `ring.consumer_wait`, or after its release."
        )

    def _require_row(self, view: View, row: int, step: int, what: str) -> None:
        if view.text != (right := f"sRows[None, {row}, stage]") or self._step_of(view) != step:
            raise Slip(f"Each query's {what} is in `storage.{right}`, at this step's stage.")

    def _holding(self, registers: Registers, name: str, user: str) -> int:
        if registers.holds != name or not registers.columns:
            kind = "" if registers.columns else ", rounded"
            raise Slip(f"{user} needs {name} in FP32, and is given {registers.holds}{kind}.")
        self._require_finished(registers, f"`{name}` is touched while its WGMMA may be in flight")
        return registers.steps[0]

    def _require_finished(self, use: Any, clash: str) -> None:
        for group in self._in_flight:
            if use in group:
                issued = group[use]
                raise Slip(f"{clash}: that of {issued}. {_ORDER}", self._last_wait, issued)
