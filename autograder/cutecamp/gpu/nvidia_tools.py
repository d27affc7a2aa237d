"""How the course runs Nsight Compute and compute-sanitizer, and reads what they print."""

import csv
import re
from collections.abc import Callable, Sequence
from typing import Literal

Sanitizer = Literal["memcheck", "racecheck", "synccheck", "initcheck"]

SANITIZER_ENVIRONMENT = {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
"""Without PyTorch's cache each tensor is an allocation of its own, whose bounds memcheck knows."""
REPORT = "report.ncu-rep"
_MAX_LINES = 40
_PREFIX = "========="


def sanitizer_options(tool: Sanitizer) -> list[str]:
    # The driver's entry points are probed at import, and a probe that fails is no fault of ours.
    quiet = ["--report-api-errors", "no"]
    return ["--tool", tool, *quiet, "--show-backtrace", "device", "--print-limit", "3"]


def excerpt(printed: str) -> str:
    """The sanitizer's own lines. Of a long report, the first ones and the summary."""
    lines = [line.rstrip() for line in printed.splitlines() if line.startswith(_PREFIX)]
    if len(lines) > _MAX_LINES:
        lines[_MAX_LINES - 2 : -2] = [f"({len(lines) - _MAX_LINES} lines left out)"]
    return "\n".join(lines)


def ncu_options(metrics: Sequence[str], sections: Sequence[str]) -> list[str]:
    """To profile what runs inside `torch.cuda.profiler.profile()`, and write `REPORT`."""
    return [
        *("--clock-control", "none", "--profile-from-start", "off", "--apply-rules", "no"),
        *(word for section in sections for word in ("--section", section)),
        *("--metrics", ",".join(metrics), "--force-overwrite", "--export", "report"),
    ]


def read_report(ncu: Callable[..., str]) -> list[tuple[dict[str, str], str]]:
    """Each launch's metrics and its page of details. `ncu` runs the program with its arguments."""
    raw = ncu("--import", REPORT, "--page", "raw", "--csv", "--print-units", "base")
    _units, *rows = csv.DictReader(raw.splitlines())
    details = ncu("--import", REPORT)
    pages = re.split(r"^(?=  \S.*Context \d+, Stream)", details, flags=re.MULTILINE)[1:]
    return [(row, page.rstrip()) for row, page in zip(rows, pages, strict=True)]


def number(text: str) -> float:
    text = text.replace(",", "")
    return int(text) if text.isdigit() else float(text)
