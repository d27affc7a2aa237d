"""The speed check: a race against a baseline in the same run, judged as a ratio."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from cutecamp.checks.compare import Reference, judge
from cutecamp.checks.operands import Call, Case
from cutecamp.core.attempt import Attempt
from cutecamp.core.exercise import Check, Kind
from cutecamp.errors import Failure, InputError, NotMeasured
from cutecamp.gpu import calibration, lock
from cutecamp.worker.references import Task, address, in_worker
from cutecamp.worker.session import Session
from cutecamp_tools import record

with in_worker():
    from cutecamp.worker.tasks import kernels

SHARE_OF_REFERENCE = 0.85
SHARE_OF_GOAL = 0.95
NOISE = 0.06
"""How far power throttling moves a round. A ratio this near the mark is measured again."""
MAX_MEASUREMENTS = 3
THROTTLED = 2.0
"""A baseline this many times slower than its record shows a card in no state to judge by."""
TIMING_SECONDS = 60.0
FRESH_SLOWDOWN = 1.5
"""An answer that takes this much longer on new inputs than in the race skips repeated work."""
FRESH_TRIES = 20
"""One replay is easily disturbed, so the first that is quick enough counts."""


@dataclass(frozen=True, kw_only=True)
class SpeedCheck(Check):
    kind: ClassVar[Kind] = "speed"
    entry: str
    case: Case
    reference: Reference
    baseline: Task
    """Takes the same arguments as the entry."""
    baseline_name: str
    goal: float
    """The ratio that the reference solution must reach on an H100 or H200."""
    advice: str
    """What to try if the answer is too slow."""
    flops: int | None = None
    previous: str | None = None
    """The exercise one rung down, if speed is what separates the two. It has the same entry."""
    rung: str | None = None
    """Its name on the ladder chart, if it races cuBLAS at 4096³."""
    fixed_mark: float | None = None
    """An instructor's own pass mark, for every card."""
    sized: Callable[[int], Case] | None = None
    """The case for a card with so many SMs, if `case` makes its point only on 132."""
    bind: Task | None = None
    """Makes the entry a function of the operands, if the language's own `bind` does not."""

    def case_on(self, sms: int) -> Case:
        return self.sized(sms) if self.sized else self.case

    def mark(self, exercise_id: str, card: str) -> float | None:
        """The ratio needed to pass on this card, if the reference has been timed on it."""
        if self.fixed_mark:
            return self.fixed_mark
        figures = calibration.reference_figures(exercise_id, card)
        if figures is None:
            return None
        if self.previous and figures["previous_ratio"] < figures["ratio"]:
            return round((figures["previous_ratio"] + figures["ratio"]) / 2, 2)
        return round(min(SHARE_OF_REFERENCE * figures["ratio"], SHARE_OF_GOAL * self.goal), 2)

    def to_pass(self, exercise_id: str) -> str:
        try:
            mark = self.mark(exercise_id, record.MAIN_CARD)
        except InputError:
            mark = None
        race = f"the speed of {self.baseline_name}, at {self.case.label}"
        if mark is None:
            return f"The goal is {self.goal:.2f}× {race}."
        if self.fixed_mark:
            return f"The pass mark is {mark:.2f}× {race}."
        goal = f" The goal is {self.goal:.2f}×." if self.goal > mark else ""
        return f"On an {record.MAIN_CARD} the pass mark is {mark:.2f}× {race}.{goal}"

    def run(self, attempt: Attempt) -> str:
        assert attempt.machine.gpu is not None
        card, case = attempt.machine.gpu.card, self.case_on(attempt.machine.gpu.sms)
        try:
            mark = self.mark(attempt.exercise.id, card)
        except InputError as error:
            raise NotMeasured(f"The pass mark can't be read. {error}") from None
        ratio = self.measure(attempt, mark)
        rate = f"{attempt.figures['seconds'] * 1e6:,.0f} µs"
        if self.flops and case.label == self.case.label:
            rate += f", {self.flops / attempt.figures['seconds'] / 1e12:.0f} TFLOP/s"
        found = f"{ratio:.2f}× {self.baseline_name} at {case.label} on the {card} ({rate})."
        if mark is None:
            raise NotMeasured(
                f"{found} This card has no pass mark yet: run `cutecamp bench` once to set them."
            )
        if ratio < mark:
            _require_usual_speed(attempt, card, found)
            raise Failure(f"Right, but too slow: {found} The mark is {mark:.2f}×.\n{self.advice}")
        return f"{found} The mark is {mark:.2f}×."

    def measure(self, attempt: Attempt, mark: float | None = None) -> float:
        """The baseline's time over the answer's. Raises `Failure` if the timed output is wrong."""
        gpu = attempt.gpu = attempt.machine.gpu
        assert gpu is not None
        case = self.case_on(gpu.sms)
        call = Call(case, attempt.rng)
        ours: list[float] = []
        theirs: list[float] = []
        with attempt.session() as session:
            attempt.progress("compiling")
            session.call_within(
                TIMING_SECONDS,
                kernels.load_race,
                sent=call.message(),
                baseline=address(self.baseline),
            )
            with session.during(lock.shared(gpu, attempt.progress)):
                session.call_within(
                    TIMING_SECONDS,
                    kernels.prepare_race,
                    language=attempt.exercise.language,
                    entry=self.entry,
                    bind=address(self.bind) if self.bind else None,
                )
            # `autotune` times kernels in the first call, so that too needs the GPU to itself.
            with session.during(lock.exclusive(gpu, attempt.progress)):
                attempt.progress("tuning")
                session.call_within(TIMING_SECONDS, kernels.start_race)
                for _ in range(MAX_MEASUREMENTS):
                    attempt.progress(f"timing against {self.baseline_name}")
                    rounds = session.call_within(TIMING_SECONDS, kernels.race_rounds)
                    ours += rounds["answer"]
                    theirs += rounds["baseline"]
                    ratio = statistics.median(theirs) / max(statistics.median(ours), 1e-9)
                    if mark is None or abs(ratio / mark - 1) > NOISE:
                        break
                slowdown = _slowdown_afresh(session, statistics.median(ours))
                session.call(kernels.finish_race)
            outputs = session.call_within(TIMING_SECONDS, kernels.race_outputs)
        attempt.progress("checking the timed output")
        try:
            judge(call, self.reference, outputs)
        except Failure as failure:
            raise Failure(
                f"The launches that were timed, at {case.label}, gave a wrong result. All the "
                f"work must be done on every call, on the current stream.\n{failure}",
                failure.picture,
            ) from None
        if slowdown > FRESH_SLOWDOWN:
            raise Failure(
                f"At {case.label} the answer takes {slowdown:.1f} times as long on new inputs "
                "as on those that it has seen before. All the work must be done on every call: "
                "keep no result from one call for the next."
            )
        attempt.figures |= {
            "ratio": ratio,
            "seconds": statistics.median(ours),
            "baseline_seconds": statistics.median(theirs),
        }
        return ratio


def _slowdown_afresh(session: Session, seconds: float) -> float:
    """A race repeats its inputs, so a kernel could win by noticing that its output is there."""
    for _ in range(FRESH_TRIES):
        slowdown = float(session.call(kernels.race_afresh)) / max(seconds, 1e-9)
        if slowdown <= FRESH_SLOWDOWN:
            break
    return slowdown


def _require_usual_speed(attempt: Attempt, card: str, found: str) -> None:
    """A slow clock hurts some kernels more than others, and then even references miss the mark."""
    usual = (calibration.reference_figures(attempt.exercise.id, card) or {}).get("baseline_seconds")
    if usual and (times := attempt.figures["baseline_seconds"] / usual) > THROTTLED:
        raise NotMeasured(
            f"{found} That is below the mark, but the baseline itself took {times:.1f} times as "
            "long as usual. This GPU is throttled or shared: see `nvidia-smi -q -d PERFORMANCE`."
        )
