"""`race`: the kernel, the reference and any rivals, at each point of a sweep."""

import ast
import itertools
import statistics
from dataclasses import dataclass, field, replace
from typing import Any

from cutecamp.errors import Failure, InputError, NotMeasured
from cutecamp.workbench.desk import BORROW, Desk, Request
from cutecamp.workbench.reports import Report, Status, Timing, table, worst
from cutecamp.workbench.roofline import Roofline, microseconds
from cutecamp.worker.references import in_worker

with in_worker():
    from cutecamp.workbench.tasks import race as tasks

MAX_POINTS = 64
SHORT = 5e-6
"""Seconds. A kernel that is done sooner shows mostly what a launch costs."""


@dataclass
class _Point:
    """One race of a sweep."""

    settings: dict[str, Any]
    work: dict[str, Any] = field(default_factory=dict)
    timings: list[Timing] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    pictures: list[bytes] = field(default_factory=list)
    status: Status = "passed"

    @property
    def label(self) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in self.settings.items())


def run(
    request: Request, case: int | None, rivals: list[str], sweep: dict[str, list[str]]
) -> Report:
    """`sweep` holds Python literals. Each point has a worker of its own, and fails by itself."""
    values = itertools.product(*(map(ast.literal_eval, some) for some in sweep.values()))
    points = [_Point(dict(zip(sweep, x, strict=True))) for x in itertools.islice(values, 1000)]
    if not 0 < len(points) <= MAX_POINTS:
        raise InputError(f"A sweep has from 1 to {MAX_POINTS} points.")
    requests = [replace(request, project=request.project.using(x.settings)) for x in points]
    rivals = [name for name in dict.fromkeys(rivals) if name not in ("kernel", "reference")]
    roofline = Roofline.of(request.gpu)
    if request.gpu is None and roofline:
        with requests[0].desk() as desk:
            work = desk.slowly(tasks.choose, case=case, rivals=rivals)
        at = f"{points[0].label}, " * bool(sweep)
        bound = roofline.bound(work["bytes"], work["flops"], work["itemsize"])
        raise NotMeasured(
            f"Timing needs a GPU. {BORROW}\nA bound for {at}{work['label']}.\n{bound}"
        )
    for point, own in zip(points, requests, strict=True):
        try:
            _race(own, point, case, ["kernel", "reference", *rivals])
        except Failure as failure:
            point.notes.append(str(failure))
            # A sweep is expected to go past what the card can hold.
            too_large = len(points) > 1 and "OutOfResources" in str(failure)
            point.status = "passed" if too_large else "failed"
        except NotMeasured as reason:
            point.notes.append(str(reason))
            point.status = "not_measured"
    if timed := [point for point in points if point.timings]:
        roofline = roofline or _measured_roofline(request)
    lines = [line for point in points for line in ["", *_describe(point, roofline)]][1:]
    if len(timed) > 1 and len({(x.work["bytes"], x.work["flops"]) for x in timed}) == 1:
        best = min(timed, key=lambda point: point.timings[0].seconds)
        lines += ["", f"`kernel` is fastest with {best.label}."]
    pictures = [picture for point in points for picture in point.pictures][:1]
    if timed and roofline and request.pictures:
        pictures += _draw(timed, roofline)
    status = worst(point.status for point in points)
    if status == "passed" and not timed:
        status = "failed"
    return Report(
        "race",
        status,
        "\n".join(lines),
        partly=status == "not_measured" and bool(timed),
        pictures=pictures,
        timings=[timing for point in points for timing in point.timings],
    )


def _race(request: Request, point: _Point, case: int | None, names: list[str]) -> None:
    with request.desk() as desk:
        with desk.turn():
            point.work = desk.slowly(tasks.choose, case=case, rivals=names[2:])
            desk.slowly(tasks.prepare)
        # `autotune` times kernels in the first call, so that too needs the GPU to itself.
        with desk.turn(alone=True):
            if (unfit := _enter(desk, point, names)) is None:
                request.progress(f"timing {point.label}".strip())
                rounds = desk.slowly(tasks.rounds)
        if unfit is None:
            right = [name for name in names if _is_right(desk, point, name)]
    if unfit is not None:  # A recording that fails leaves CUDA in no state to go on.
        return _race(request, point, case, [name for name in names if name != unfit])
    for name in right:
        low, middle, high = statistics.quantiles(rounds[name], n=4, method="inclusive")
        seconds, work = max(middle, 1e-9), (point.work["bytes"], point.work["flops"])
        point.timings.append(Timing(name, seconds, (high - low) / seconds, *work, point.settings))


def _enter(desk: Desk, point: _Point, names: list[str]) -> str | None:
    """Returns the first rival that can't be timed, if there is one."""
    tuned = []
    for name in names:
        desk.request.progress(f"compiling and tuning `{name}`")
        try:
            ask = desk.promptly if name == "kernel" else desk.slowly  # A rival may `torch.compile`.
            if configuration := ask(tasks.enter, name=name):
                tuned.append(f"For `{name}`, `autotune` chose {configuration}.")
        except Failure as failure:
            if name == "kernel":
                raise
            point.notes.append(f"`{name}` could not be timed. {failure}")
            return name
    point.notes += tuned
    return None


def _is_right(desk: Desk, point: _Point, name: str) -> bool:
    if name == "reference":
        return True
    with desk.turn():
        wrote = desk.promptly(tasks.replay, name=name)
    if not (
        verdict := desk.slowly(tasks.judge, picture=desk.request.pictures and name == "kernel")
    ):
        return True
    if name != "kernel" and not wrote:
        point.notes.append(
            f"`{name}` could not be timed. Its recording wrote nothing: see that every launch is "
            "on the current stream."
        )
        return False
    if name != "kernel":
        point.notes.append(f"`{name}` differs from `reference`. {verdict['message']}")
        return True
    point.pictures += [verdict["picture"].tobytes()] if "picture" in verdict else []
    raise Failure(
        "The launches that were timed gave a wrong result. If `verify` passes, see that every "
        f"launch is on the current stream.\n{verdict['message']}"
    )


def _measured_roofline(request: Request) -> Roofline | None:
    assert request.gpu
    request.progress("measuring this card's ceilings")
    try:
        with request.desk() as desk, desk.turn(alone=True):
            bandwidth, flops = desk.slowly(tasks.ceilings)
    except (Failure, NotMeasured):
        return None
    return Roofline(request.gpu.name, bandwidth, flops, "as measured with a plain copy and cuBLAS")


def _describe(point: _Point, roofline: Roofline | None) -> list[str]:
    heading = ", ".join(filter(None, [point.label, point.work.get("label")]))
    lines = [f"{'With' if point.label else 'On'} {heading}."] * bool(heading)
    if not point.timings:
        return [*lines, *point.notes]
    ours, work = point.timings[0], (point.work["bytes"], point.work["flops"])
    rows = [["", "time", "spread", "GB/s", "TFLOP/s" * (ours.flops > 0), "`kernel` is"]]
    for x in point.timings:
        rates = [f"{x.bytes / x.seconds / 1e9:,.0f}", f"{x.flops / x.seconds / 1e12:,.1f}"]
        ratio = f"{x.seconds / ours.seconds:.2f}× as fast" * (x is not ours)
        time = [microseconds(x.seconds), f"{x.spread:.0%}"]
        rows.append([x.name, *time, rates[0], rates[1] * (x.flops > 0), ratio])
    lines += table(rows, right=(1, 2, 3, 4))
    if roofline:
        share = roofline.least_seconds(*work, point.work["itemsize"]) / ours.seconds
        lines.append(roofline.bound(*work, point.work["itemsize"]))
        lines.append(f"`kernel` reaches {share:.0%} of that roofline.")
        if share > 1.1:
            lines.append(
                "So it does less than was counted: give `WORKBENCH` its `flops` or `bytes`."
            )
    if ours.seconds < SHORT:
        lines.append("So short a time is mostly the cost of a launch. Race a larger case.")
    return [*lines, *point.notes]


def _draw(points: list[_Point], roofline: Roofline) -> list[bytes]:
    from cutecamp_tools.figures import races
    from cutecamp_tools.figures.style import png

    results = {
        point.label: {x.name: races.Result(x.seconds, x.bytes, x.flops) for x in point.timings}
        for point in points
    }
    peak = roofline.peak(points[0].work["itemsize"])[1]
    return [png(races.draw(results, roofline.card, roofline.bandwidth, peak))]
