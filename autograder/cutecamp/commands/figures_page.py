"""The figures in the README and docs, from the GPU record. Each sits between two HTML comments."""

import re
import statistics
import textwrap
from typing import Any

from cutecamp.checks.speed import SpeedCheck
from cutecamp.core import catalog
from cutecamp_tools import record
from cutecamp_tools.figures import payoff

PAGES = ("README.md", "docs/figures.md")
LADDER = "docs/ladder.png"
_SUITES = {
    "linear-unseen": "random shapes",
    "linear-models": "shapes of Llama-3-8B",
    "linear-gradients": "products of its backward pass",
}


def refreshed(page: str) -> str:
    parts = {
        "headlines": _headlines(),
        "exercises": _exercises(),
        "payoff": _payoff(),
        "linear": _linear(),
        "library": _library(),
        "trees": _trees(),
    }
    for name, part in parts.items():
        start, end = f"<!-- {name} -->", f"<!-- end of {name} -->"
        page = re.sub(f"(?s){start}.*{end}", f"{start}\n{part}\n{end}", page)
    return page


def _headlines() -> str:
    fitted, unseen, library = map(_data, ("linear", "linear-unseen", "library"))
    races = {race["work"].partition(",")[0]: race["ratio"] for race in library["races"]}
    return textwrap.fill(
        f"On an {record.MAIN_CARD}, `linear` has a geometric mean of {_mean(fitted):.2f}× cuBLAS "
        f"over {len(set(map(_shape, fitted)))} chosen shapes, and {_mean(unseen):.2f}× over "
        f"{len(unseen)} random ones. "
        f"`attention` runs at {races['plain attention']:.2f}× cuDNN at length 8192, and "
        f"{races['causal attention']:.2f}× if causal.",
        width=116,
    )


def _payoff() -> str:
    rows = [[r.work, r.baseline, f"{r.triton:.2f}×", f"{r.cute:.2f}×"] for r in payoff.rows()]
    return _table(["Work", "Beside", "Triton", "CuTe DSL"], rows)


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
    data = _data("linear")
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
    data, rows = _data("library"), []
    for study, shapes in _SUITES.items():
        suite = _data(study)
        worst = min(suite, key=lambda row: _mean([row]))
        rows += [
            [f"`linear` on {len(suite)} {shapes}, geometric mean", f"{_mean(suite):.2f}× cuBLAS"],
            [f"the worst of them, {_shape(worst)}", f"{_mean([worst]):.2f}× cuBLAS"],
        ]
    step = _data("layer-bfloat16")
    layers = [
        {
            "work": f"training step of a Llama-3-8B layer{how}",
            "baseline": theirs,
            "ratio": step[theirs] / step[f"the library{how}"],
        }
        for how, theirs in (("", "eager PyTorch"), (", compiled", "torch.compile"))
    ]
    races = [*data["races"], *_data("attention"), *layers]
    rows += [
        *([race["work"], f"{race['ratio']:.2f}× {race['baseline']}"] for race in races),
        *([f"host time of {name}", f"{us:.1f} µs"] for name, us in data["host_us"].items()),
        ["`linear`'s largest workspace", f"{data['workspace_mib']:.0f} MiB"],
    ]
    return _table(["Work", "Measured"], rows)


def _trees() -> str:
    steps, sides = _data("fusion-steps"), _data("side-outputs")
    scaled = _data("tree-overhead")["K = 1024"]
    fusions = {
        "bias, GELU, residual": (steps, "+ residual"),
        "bias, saved z": (sides, "a second matrix"),
        "bias, sum to a row": (sides, "sum to a row"),
        "bias, sum to a column": (sides, "sum to a column"),
        "bias, saved z, GELU, amax, E4M3 output": (sides, "FP8 GELU and amax"),
    }
    times = {"α·acc + β·C, beside `addmm_`": (scaled["addmm_"], scaled["tree"])} | {
        name: (data["eager PyTorch"][key], data["one kernel"][key])
        for name, (data, key) in fusions.items()
    }
    rows = [[name, f"{eager:.0f}", f"{tree:.0f}"] for name, (eager, tree) in times.items()]
    return _table(["Epilogue", "PyTorch, µs", "`evt.gemm`, µs"], rows)


def _data(study: str) -> Any:
    return record.entry("studies", study)["data"]


def _mean(rows: list[dict[str, Any]]) -> float:
    return statistics.geometric_mean(row["tflops"] / row["cublas_tflops"] for row in rows)


def _shape(row: dict[str, Any]) -> str:
    return "×".join(map(str, row["shape"]))


def _table(heads: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [heads, ["---"] * len(heads), *rows])
