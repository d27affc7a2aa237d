"""The tables of docs/figures.md, from the GPU record. Each sits between two HTML comments."""

import re
import statistics
from typing import Any

from cutecamp.checks.speed import SpeedCheck
from cutecamp.core import catalog
from cutecamp_tools import record

PAGE = "docs/figures.md"
LADDER = "docs/ladder.png"


def refreshed(page: str) -> str:
    tables = {"exercises": _exercises(), "linear": _linear(), "library": _library()}
    for name, table in tables.items():
        start, end = f"<!-- {name} -->", f"<!-- end of {name} -->"
        page = re.sub(f"(?s){start}.*{end}", f"{start}\n{table}\n{end}", page)
    return page


def _exercises() -> str:
    cards, rows = record.cards(), []
    for exercise in catalog.exercises().values():
        if isinstance(check := exercise.checks[-1], SpeedCheck):
            entries = [kept["exercises"].get(exercise.id) for kept in cards.values()]
            rows.append(
                [
                    f"{exercise.lab.partition('-')[0]} `{exercise.id}`",
                    f"{check.baseline_name}, {check.case.label}",
                    f"{check.goal:.2f}",
                    *(_ratio(e["speed"]["ratio"], e["status"]) if e else "" for e in entries),
                ]
            )
    return _table(["Exercise", "Baseline", "Goal", *cards], rows)


def _ratio(ratio: float, status: str) -> str:
    return f"{ratio:.2f}" + ("" if status == "passed" else " (missed)")


def _linear() -> str:
    data = record.entry("studies", "linear")["data"]
    ratios: dict[str, list[float]] = {}
    for row in data:
        ratios.setdefault(row["dtype"], []).append(row["tflops"] / row["cublas_tflops"])
    rows = [
        [_shape(row), row["kernel"], f"{row['cublas_tflops']:.0f}", *map("{:.2f}".format, of)]
        for row, *of in zip(data, *ratios.values(), strict=False)
    ]
    means = (f"{statistics.geometric_mean(column):.2f}" for column in ratios.values())
    heads = ["M×N×K", "Kernel", f"cuBLAS in {data[0]['dtype']}, TFLOP/s", *ratios]
    return _table(heads, [*rows, ["Geometric mean", "", "", *means]])


def _library() -> str:
    data, unseen = (record.entry("studies", name)["data"] for name in ("library", "linear-unseen"))
    ratios = {_shape(row): row["tflops"] / row["cublas_tflops"] for row in unseen}
    worst, mean = min(ratios, key=ratios.__getitem__), statistics.geometric_mean(ratios.values())
    rows = [
        [f"`linear` on {len(ratios)} random shapes, geometric mean", f"{mean:.2f}× cuBLAS"],
        [f"the worst of them, {worst}", f"{ratios[worst]:.2f}× cuBLAS"],
        *([race["work"], f"{race['ratio']:.2f}× {race['baseline']}"] for race in data["races"]),
        *([f"host time of {name}", f"{us:.1f} µs"] for name, us in data["host_us"].items()),
        ["`linear`'s largest workspace", f"{data['workspace_mib']:.0f} MiB"],
    ]
    return _table(["Work", "Measured"], rows)


def _shape(row: dict[str, Any]) -> str:
    return "×".join(map(str, row["shape"]))


def _table(heads: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [heads, ["---"] * len(heads), *rows])
