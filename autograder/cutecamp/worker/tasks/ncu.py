"""Running Nsight Compute on a study's kernels."""

import csv
import os
import pkgutil
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from typing import Any

import torch

from cutecamp.errors import Failure
from cutecamp.worker.references import Task, address


def profile(launches: Task, metrics: Sequence[str], sections: Sequence[str] = ()) -> dict[str, Any]:
    """Each kernel's `metrics` and its `report` as `ncu` prints it, by name.

    `launches` returns a dictionary from names to functions that take no
    arguments and launch one kernel each.
    """
    if not shutil.which("ncu"):
        raise Failure("This needs Nsight Compute: `ncu` is not on the path.")
    printed = _ncu(
        *("--clock-control", "none", "--profile-from-start", "off", "--apply-rules", "no"),
        *(word for section in sections for word in ("--section", section)),
        *("--metrics", ",".join(metrics), "--force-overwrite", "--export", "report"),
        *(sys.executable, "-m", __name__, address(launches)),
    )
    names = re.findall(r"^launched (.*)$", printed, re.MULTILINE)
    raw = _ncu("--import", "report.ncu-rep", "--page", "raw", "--csv", "--print-units", "base")
    _units, *rows = csv.DictReader(raw.splitlines())
    details = _ncu("--import", "report.ncu-rep")
    reports = re.split(r"^(?=  \S.*Context \d+, Stream)", details, flags=re.MULTILINE)[1:]
    return {
        name: {"metrics": {m: _number(row[m]) for m in metrics}, "report": report.rstrip()}
        for name, row, report in zip(names, rows, reports, strict=True)
    }


def _ncu(*arguments: str) -> str:
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run(["ncu", *arguments], env=environment, capture_output=True, text=True)
    if done.returncode:
        raise Failure(f"ncu failed: {(done.stdout + done.stderr)[-1500:]}")
    return done.stdout


def _number(text: str) -> float:
    text = text.replace(",", "")
    return int(text) if text.isdigit() else float(text)


if __name__ == "__main__":
    for label, launch in pkgutil.resolve_name(sys.argv[1])().items():
        launch()  # The first call compiles.
        torch.cuda.synchronize()
        with torch.cuda.profiler.profile():
            launch()
            torch.cuda.synchronize()
        print("launched", label, flush=True)
