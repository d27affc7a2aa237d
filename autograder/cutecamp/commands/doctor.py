"""`cutecamp doctor`: what this machine and its GPU host can run, and how to mend what is amiss."""

import os
import platform
import shutil
import sys
import sysconfig
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from cutecamp.core import catalog
from cutecamp.core.answer import Source
from cutecamp.core.attempt import quietly
from cutecamp.errors import Failure, NotMeasured
from cutecamp.gpu import calibration
from cutecamp.gpu.machine import Machine, Version, installed_version, this_machine
from cutecamp.remote.host import Host, reworded
from cutecamp.remote.link import Down
from cutecamp.worker import forks
from cutecamp.worker.session import START_SECONDS, Session

FIRST_DRIVER = {12: 525, 13: 580}
"""The oldest Linux driver for each major version of CUDA."""
REINSTALL = "Install cutecamp in a fresh environment: in a checkout, `rm -r .venv; make setup`."
_PROBES: dict[forks.Runtime, tuple[str, str]] = {
    "triton": ("Triton", "import torch, triton"),
    "cute": ("CuTe DSL", "import cutlass.cute, cutecamp_kernels"),
}


@dataclass(frozen=True)
class Finding:
    topic: str
    text: str
    remedy: str = ""
    broken: bool = False


def report() -> int:
    """Print the findings. Returns 1 if something is broken; having no GPU is not that."""
    host = Host(Path.cwd())
    if not host.is_chosen:
        return _show(examine())
    print("On this machine:")
    # The host's findings say what can be graded, and a laptop's lack of a GPU is then no limit.
    here = _show(f for f in examine() if f.broken or f.topic not in ("GPU", "Grading", "Speed"))
    return report_host(host) | here


def report_host(host: Host) -> int:
    """`report`, for the GPU host alone."""
    try:
        link = host.link()
        assert link is not None
        print(f"\nOn {link.route.name}:", flush=True)
        found = link.call("findings", list[Finding], quietly)
    except Down as down:
        print(f"✘ {'GPU host':<10} {textwrap.indent(str(down), ' ' * 13).lstrip()}")
        return 1
    reinstall = (
        f"Delete ~/.local/share/cutecamp/hosted there, and run `{link.route.connect_command}`."
    )
    remedies = (reworded(f.remedy.replace(REINSTALL, reinstall), link) for f in found)
    return _show(replace(f, remedy=remedy) for f, remedy in zip(found, remedies, strict=True))


def examine(as_host: bool = False) -> Iterator[Finding]:
    """A GPU host needs no Jupyter."""
    machine = this_machine()
    yield from _packages(() if as_host else ("nbgrader", "jupyterlab"))
    yield from _hardware(machine)
    yield from _workers(machine)
    yield from _coverage(machine)


def _show(findings: Iterable[Finding]) -> int:
    broken = False
    for finding in findings:
        broken |= finding.broken
        sign = "✘" if finding.broken else "!" if finding.remedy else "✔"
        print(f"{sign} {finding.topic:<10} {finding.text}", flush=True)
        for line in textwrap.wrap(
            finding.remedy, 85, break_on_hyphens=False, break_long_words=False
        ):
            print(f"{'':13}{line}")
    return int(broken)


def _hardware(machine: Machine) -> Iterator[Finding]:
    card = machine.present
    if card is None:
        remedy = "Triton runs in its interpreter; CuTe DSL kernels are compiled but not run. "
        remedy += (
            "A driver is installed: see whether `nvidia-smi` lists a card and whether "
            "CUDA_VISIBLE_DEVICES hides it."
            if machine.driver_cuda
            else "If there is an NVIDIA card, install its driver (under WSL, the Windows one)."
        )
        yield Finding("GPU", "none found", remedy)
        return
    text = f"{card.name}, compute capability {_dotted(card.capability)}"
    if card.capability < (8, 0):
        yield Finding("GPU", text, "The course needs 8.0 or later, so it will use the CPU.")
        return
    limit = (
        "Hopper kernels are compiled here but not run. They need exactly 9.0, an H100 or H200: "
        "neither older nor newer cards have their instructions."
    )
    yield Finding("GPU", text, "" if card.capability == (9, 0) else limit)
    if machine.torch_cuda is None:
        yield Finding("Driver", "PyTorch is installed without CUDA", REINSTALL, broken=True)
        return
    supported, installed = _dotted(machine.driver_cuda), _dotted(machine.torch_cuda)
    text = f"supports CUDA {supported}; CUDA {installed} is installed"
    if machine.driver_is_recent:
        yield Finding("Driver", text)
        return
    major = machine.torch_cuda[0]
    version = (
        f"version {FIRST_DRIVER[major]} or later" if major in FIRST_DRIVER else "the newest one"
    )
    remedy = (
        f"The driver is too old, so the GPU goes unused. Update it to {version} (under WSL, in "
        f"Windows), or rent a machine whose `nvidia-smi` shows CUDA {major}."
    )
    yield Finding("Driver", text, remedy, broken=True)


def _packages(others: tuple[str, ...]) -> Iterator[Finding]:
    yield Finding(
        "Python", f"{platform.python_version()} on {platform.system()} {platform.machine()}"
    )
    names = ("torch", "triton", "nvidia-cutlass-dsl", "numpy", *others)
    versions = {name: installed_version(name) for name in names}
    text = ", ".join(f"{name} {version or 'missing'}" for name, version in versions.items())
    missing = None in versions.values()
    yield Finding("Packages", text, REINSTALL if missing else "", broken=missing)
    if _pair(versions["numpy"]) >= (2, 4) and _pair(versions["triton"]) < (3, 8):
        remedy = "Run `pip install 'numpy<2.4'`."
        yield Finding("NumPy", "this version breaks Triton's interpreter", remedy, broken=True)


def _workers(machine: Machine) -> Iterator[Finding]:
    for runtime in _PROBES:
        forks.warm(runtime)
    for runtime, (topic, code) in _PROBES.items():
        error = _probe(runtime, code, on_gpu=False)
        yield Finding(topic, error or "loads in a worker", REINSTALL if error else "", bool(error))
    if machine.gpu is None:
        return
    error = _probe("torch", "import torch; torch.ones(1, device='cuda').item()", on_gpu=True)
    remedy = "See in `nvidia-smi` whether another program holds the card or its memory."
    yield Finding("CUDA", error or "runs a kernel", remedy if error else "", bool(error))
    compiler = os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")
    if not (compiler and Path(sysconfig.get_path("include"), "Python.h").is_file()):
        headers = f"python{sys.version_info.major}.{sys.version_info.minor}-dev"
        remedy = f"Install them; on Debian or Ubuntu, `sudo apt install gcc {headers}`."
        yield Finding("C compiler", "Triton needs one, and Python's headers", remedy, broken=True)


def _probe(runtime: forks.Runtime, code: str, on_gpu: bool) -> str | None:
    """What went wrong when a worker ran `code`, if anything."""
    try:
        with Session(runtime, on_gpu) as session:
            session.load([Source("the probe", code)], seconds=START_SECONDS)
    except (Failure, NotMeasured) as error:
        return str(error).splitlines()[0]
    return None


def _coverage(machine: Machine) -> Iterator[Finding]:
    checks = [(e.id, check) for e in catalog.exercises().values() for check in e.checks]
    runnable = [(name, check) for name, check in checks if machine.can_run(check.needs)]
    here, total = (sum(check.points for _, check in found) for found in (runnable, checks))
    rest = (
        "The rest is `not measured`, not failed. To add it, run `cutecamp connect HOST` for an SSH "
        "host with an H100, and then `cutecamp check --pending .`"
    )
    text = f"{here} of {total} points can be measured here"
    yield Finding("Grading", text, rest if here < total else "")
    if machine.gpu and any(
        check.kind == "speed" and not calibration.reference_figures(name, machine.gpu.card)
        for name, check in runnable
    ):
        yield Finding("Speed", "this card lacks some pass marks", "Run `cutecamp bench` once.")


def _dotted(version: Version | None) -> str:
    return ".".join(map(str, version)) if version else "?"


def _pair(version: str | None) -> tuple[int, ...]:
    return tuple(int(part) for part in (version or "0").split(".")[:2] if part.isdigit())
