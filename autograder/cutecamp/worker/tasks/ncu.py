"""Running Nsight Compute on a study's kernels."""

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
from cutecamp.gpu import nvidia_tools
from cutecamp.worker.references import Task, address


def profile(launches: Task, metrics: Sequence[str], sections: Sequence[str] = ()) -> dict[str, Any]:
    """Each kernel's `metrics` and its `report` as `ncu` prints it, by name.

    `launches` returns a dictionary from names to functions that take no
    arguments and launch one kernel each.
    """
    if not shutil.which("ncu"):
        raise Failure("This needs Nsight Compute: `ncu` is not on the path.")
    printed = _ncu(
        *nvidia_tools.ncu_options(metrics, sections),
        *(sys.executable, "-m", __name__, address(launches)),
    )
    names = re.findall(r"^launched (.*)$", printed, re.MULTILINE)
    return {
        name: {"metrics": {m: nvidia_tools.number(row[m]) for m in metrics}, "report": report}
        for name, (row, report) in zip(names, nvidia_tools.read_report(_ncu), strict=True)
    }


def _ncu(*arguments: str) -> str:
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run(["ncu", *arguments], env=environment, capture_output=True, text=True)
    if done.returncode:
        raise Failure(f"ncu failed: {(done.stdout + done.stderr)[-1500:]}")
    return done.stdout


if __name__ == "__main__":
    for label, launch in pkgutil.resolve_name(sys.argv[1])().items():
        launch()  # The first call compiles.
        torch.cuda.synchronize()
        with torch.cuda.profiler.profile():
            launch()
            torch.cuda.synchronize()
        print("launched", label, flush=True)
