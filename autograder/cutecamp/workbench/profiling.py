"""`profile`: one call under Nsight Compute."""

import base64
import math
import re
import textwrap
from contextlib import suppress

from cutecamp.errors import NotMeasured
from cutecamp.gpu import lock, nvidia_tools
from cutecamp.workbench import outside
from cutecamp.workbench.desk import BORROW, Request
from cutecamp.workbench.reports import Launch, Report
from cutecamp_tools import profiles

MAX_LAUNCHES = 20
_PIECE = 60_000
"""Bytes of the report that make one string, which a link carries whole."""
_REMEDIES = {
    "ERR_NVGPUCTRPERM": (
        "The driver lets only administrators read this GPU's counters (ERR_NVGPUCTRPERM). Any one "
        "of these mends it:\n"
        "- For good, as root: put the line `options nvidia NVreg_RestrictProfilingToAdminUsers=0` "
        "in /etc/modprobe.d/nvidia-profiling.conf, rebuild the initial RAM disk "
        "(`update-initramfs -u` or `dracut -f`), and reboot.\n"
        "- In a container: start it with `--cap-add=SYS_ADMIN`.\n"
        "- Under WSL: allow access to the counters in NVIDIA Control Panel ▸ Developer.\n"
        "On a rented machine only its owner may be able to. `race` and `inspect` need no counters."
    ),
    "driver resource was unavailable": (
        "Another program holds the GPU's counters, usually the monitor DCGM. Pause it with "
        "`dcgmi profile --pause`, and afterwards run `dcgmi profile --resume`."
    ),
    "not supported on|LibraryNotLoaded|driver is not compatible|failed to connect to the CUDA": (
        "This Nsight Compute does not go with this GPU or driver. Install the one from the CUDA "
        f"Toolkit whose version `nvidia-smi` shows. {outside.SANDBOX}"
    ),
}


def run(request: Request, case: int | None, full: bool) -> Report:
    if request.gpu is None:
        raise NotMeasured(f"Nsight Compute reads a GPU's counters, so it needs one. {BORROW}")
    options = nvidia_tools.ncu_options(profiles.METRICS, profiles.SECTIONS)
    options += ["--launch-count", str(MAX_LAUNCHES)]
    options += ["--set", "full", "--import-source", "yes"] * full
    with outside.tool("ncu", request) as ncu:
        request.progress("running under Nsight Compute")
        with lock.exclusive(request.gpu, request.progress):
            code, printed = ncu.watch(
                options, {"TRITON_ALWAYS_COMPILE": "1"}, verb="profile", case=case
            )
        complaints = "\n".join(re.findall(r"==ERROR==.*", printed))
        for sign, remedy in _REMEDIES.items():
            if re.search(sign, complaints, re.IGNORECASE):
                raise NotMeasured(remedy)
        outside.raise_own_error(printed)
        steps, kept = outside.steps(printed), ncu.folder / nvidia_tools.REPORT
        if code or "done" not in steps:
            raise NotMeasured(f"Nsight Compute did not finish:\n{outside.tail(printed)}")
        if not kept.is_file():
            raise NotMeasured("`kernel` launched nothing that Nsight Compute could see.")
        try:
            launches = [_launch(*found) for found in nvidia_tools.read_report(ncu)]
        except ValueError:
            launches = []
        text = base64.b64encode(kept.read_bytes()).decode()
    tuned = f", with {steps['configuration']}" if steps.get("configuration") else ""
    lines = [f"On the {request.gpu.name}, {steps['case']}{tuned}."]
    for launch in launches:
        words = profiles.explain(launch.metrics, launch.details)
        lines += ["", launch.name[:80], textwrap.indent(words, "  ")]
    if len(launches) == MAX_LAUNCHES:
        lines.append(f"Only the first {MAX_LAUNCHES} launches were profiled.")
    if not launches:
        lines.append("This version of `ncu` prints its report in a form that can't be summed up.")
    return Report(
        "profile",
        "passed" if launches else "not_measured",
        "\n".join(lines),
        launches=launches,
        packed=[text[start : start + _PIECE] for start in range(0, len(text), _PIECE)],
    )


def _launch(row: dict[str, str], details: str) -> Launch:
    metrics = {}
    for name in profiles.METRICS:
        with suppress(KeyError, ValueError):  # Not every card has every counter.
            if math.isfinite(value := nvidia_tools.number(row[name])):
                metrics[name] = value
    return Launch(row.get("Kernel Name") or details.split()[0], metrics, details)
