"""`cutecamp bench`: the reference kernels beside their baselines, and the GPU record."""

import datetime
import platform
import statistics
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cutecamp.checks.kernel import KernelCheck
from cutecamp.checks.speed import SpeedCheck
from cutecamp.core import catalog, content, grading, wording
from cutecamp.core.answer import reference_answer
from cutecamp.core.attempt import Attempt
from cutecamp.core.exercise import Exercise, Study
from cutecamp.errors import Failure, InputError, NotMeasured
from cutecamp.gpu import calibration, measuring
from cutecamp.gpu.machine import SXM_SMS, Gpu, installed_version, this_machine
from cutecamp.storage import fingerprint
from cutecamp.worker.references import address
from cutecamp_tools import record

GOAL_CARDS = ("H100", "H200")
"""The cards on which a reference must reach its goal."""

Entry = dict[str, Any]


def run(names: list[str], write_record: bool, jobs: int) -> int:
    """Measure what is named, or everything. Returns the exit code."""
    machine, items = this_machine(), _select(names, with_studies=write_record)
    if write_record and not (content.IN_CHECKOUT and machine.gpu):
        raise InputError("--record needs a GPU, and a checkout of the course to write in.")
    if machine.gpu is None:
        return _show_record(items)
    print(f"Measuring on {machine.gpu.name}, with {machine.gpu.sms} SMs.", flush=True)
    target = record.PATH if write_record else calibration.path()
    with ThreadPoolExecutor(jobs) as threads:
        outcomes = list(threads.map(partial(_measure, gpu=machine.gpu, target=target), items))
    if not write_record and not all(_is_recorded(item, machine.gpu) for item in items):
        print(f"What the course has no figure for on this card now comes from {target}.")
    return int(not all(outcomes))


def stale() -> list[str]:
    """What has never run on the main card, failed there, or has changed since it ran on any."""
    found = []
    for item in _select([], with_studies=True):
        section, name = _place(item)
        now = _fingerprint(item)
        entries = {card: kept.get(section, {}).get(name) for card, kept in record.cards().items()}
        if not entries.get(record.MAIN_CARD):
            found.append(f"{name}: has not run on the {record.MAIN_CARD}")
        for card, entry in entries.items():
            if entry and entry["fingerprint"] != now:
                found.append(f"{name}: changed since it ran on the {card}")
            elif entry and card == record.MAIN_CARD and entry.get("status") == "failed":
                found.append(f"{name}: did not pass on the {card}")
    return found


def runs_on_a_gpu(exercise: Exercise) -> bool:
    return any(isinstance(c, KernelCheck) or c.needs != "cpu" for c in exercise.checks)


def _select(names: list[str], with_studies: bool) -> list[Exercise | Study]:
    exercises = filter(runs_on_a_gpu, catalog.exercises().values())
    studies = [s for s in catalog.studies().values() if with_studies or names or s.name in TABLES]
    everything: list[Exercise | Study] = [*exercises, *studies]
    known = [_place(item)[1] for item in everything]
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"There is nothing called `{unknown[0]}`. There are: {', '.join(known)}.")
    return [item for item in everything if not names or _place(item)[1] in names]


def _place(item: Exercise | Study) -> tuple[str, str]:
    return ("exercises", item.id) if isinstance(item, Exercise) else ("studies", item.name)


def _is_recorded(item: Exercise | Study, gpu: Gpu) -> bool:
    section, name = _place(item)
    return name in record.cards().get(gpu.card, {}).get(section, {})


def _fingerprint(item: Exercise | Study) -> str:
    module = item.solution if isinstance(item, Exercise) else address(item.task).partition(":")[0]
    return fingerprint.of_module(module)


def _measure(item: Exercise | Study, gpu: Gpu, target: Path) -> bool:
    section, name = _place(item)
    needs = [check.needs for check in item.checks] if isinstance(item, Exercise) else [item.needs]
    if not all(map(this_machine().can_run, needs)):
        print(f"{name:<24} needs another card")
        return True
    try:
        entry = (
            _grade(item, gpu) if isinstance(item, Exercise) else {"data": measuring.run(item, gpu)}
        )
    except (Failure, NotMeasured) as error:
        print(f"{name}: {error}", file=sys.stderr)
        return False
    packages = ("torch", "triton", "nvidia-cutlass-dsl")
    entry |= {
        "fingerprint": _fingerprint(item),
        "gpu": gpu.name,
        "sms": gpu.sms,
        "date": datetime.date.today().isoformat(),
        "versions": {p: installed_version(p) for p in packages}
        | {"python": platform.python_version()},
    }
    if target == record.PATH or not _is_recorded(item, gpu):
        calibration.add(target, gpu.card, section, name, entry)
    print(_describe(item, entry), flush=True)
    return bool(entry.get("status", "passed") == "passed")


def _grade(exercise: Exercise, gpu: Gpu) -> Entry:
    """Grade the reference. Its speed is held to the goal, since the pass mark derives from it."""
    result = grading.grade(exercise, reference_answer(exercise))
    entry: Entry = {"status": "passed"}
    for verdict in result.verdicts:
        check = verdict.check
        if isinstance(check, SpeedCheck) and verdict.figures:
            figures = dict(verdict.figures)
            if check.previous:
                lower = reference_answer(catalog.exercise(check.previous))
                attempt = Attempt(exercise, lower, this_machine(), np.random.default_rng())
                figures["previous_ratio"] = check.measure(attempt)
            entry["speed"] = {key: float(f"{value:.4g}") for key, value in figures.items()}
            if gpu.card in GOAL_CARDS and figures["ratio"] < check.goal:
                entry["status"] = "failed"
        elif verdict.status != "passed":
            raise Failure(f"the reference did not pass.\n{wording.plain(result)}")
    return entry


def _show_record(items: list[Exercise | Study]) -> int:
    print("There is no usable GPU here, so nothing was measured.")
    for card, kept in record.cards().items():
        entries = [(item, kept.get(_place(item)[0], {}).get(_place(item)[1])) for item in items]
        print(f"\nRecorded on an {card}:")
        print("\n".join(_describe(item, entry) for item, entry in entries if entry))
    return 0


def _describe(item: Exercise | Study, entry: Entry) -> str:
    if isinstance(item, Study):
        return TABLES.get(item.name, partial(_figures, item.name))(entry["data"])
    check = item.checks[-1]
    if not isinstance(check, SpeedCheck):
        return f"{item.id:<24} correct"
    speed, case = entry["speed"], check.case_on(entry.get("sms", SXM_SMS))
    return (
        f"{item.id:<24} correct; {speed['ratio']:.2f}× {check.baseline_name} at {case.label} "
        f"({speed['seconds'] * 1e6:,.0f} µs against {speed['baseline_seconds'] * 1e6:,.0f}); "
        f"goal {check.goal:.2f}×{', MISSED' if entry['status'] != 'passed' else ''}"
    )


def _figures(name: str, data: Any) -> str:
    """A study of one number for each contender lists them. Only its lesson can show another."""
    if isinstance(data, dict) and all(isinstance(x, int | float) for x in data.values()):
        return f"{name:<24} {'; '.join(f'{who}: {figure:g}' for who, figure in data.items())}"
    return f"{name:<24} measured"


def _suite_table(rows: list[dict[str, Any]]) -> str:
    lines = [f"\n{'linear, M×N×K':<20}{'type':<10}{'TFLOP/s':>8}{'cuBLAS':>8}{'ratio':>7}  kernel"]
    for row in rows:
        shape, ours, theirs = "×".join(map(str, row["shape"])), row["tflops"], row["cublas_tflops"]
        lines.append(
            f"{shape:<20}{row['dtype']:<10}{ours:>8.0f}{theirs:>8.0f}{ours / theirs:>7.2f}"
            f"  {row['kernel']}"
        )
    for dtype in dict.fromkeys(row["dtype"] for row in rows):
        ratios = [r["tflops"] / r["cublas_tflops"] for r in rows if r["dtype"] == dtype]
        lines.append(f"{'geometric mean':<20}{dtype:<26}{statistics.geometric_mean(ratios):>7.2f}")
    return "\n".join(lines)


def _races_table(races: list[dict[str, Any]]) -> str:
    return "".join(f"\n{r['work']:<60}{r['ratio']:.2f}× {r['baseline']}" for r in races)


def _library_table(data: dict[str, Any]) -> str:
    hosts = (f"{f'host time, {name}':<60}{us:.1f} µs" for name, us in data["host_us"].items())
    workspace = f"{'largest workspace':<60}{data['workspace_mib']:.0f} MiB"
    return "\n".join([_races_table(data["races"]), *hosts, workspace])


TABLES: dict[str, Callable[[Any], str]] = {
    "linear": _suite_table,
    "linear-unseen": _suite_table,
    "linear-models": _suite_table,
    "linear-gradients": _suite_table,
    "library": _library_table,
    "attention": _races_table,
}
"""The studies that time the library's public functions. The others belong to lessons."""
