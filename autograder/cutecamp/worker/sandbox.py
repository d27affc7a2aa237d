"""The bubblewrap command that a cohort's answers run under.

Inside there is no network, no other process and no writable place but a private /tmp. The system,
Python and the three packages can be read; the course folder and the solutions are not there.
"""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterable
from importlib import util
from pathlib import Path

from cutecamp.core import content
from cutecamp.worker.forks import ONE_THREAD

TMP_BYTES = 2**30
_SYSTEM = ["/usr", "/bin", "/sbin", "/lib", "/lib64", "/sys", "/etc/alternatives", "/etc/fonts"]
_SYSTEM += ["/etc/ld.so.cache", "/etc/passwd", "/etc/group"]
_VARIABLES = ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH", "LANG", "CC", "CUDA_VISIBLE_DEVICES")
_PACKAGES = ("cutecamp", "cutecamp_tools", "cutecamp_kernels")


def command(hidden: Iterable[Path] = ()) -> list[str]:
    """`hidden` folders stay out of sight even if they lie inside one that is shown."""
    environment = {name: os.environ[name] for name in _VARIABLES if name in os.environ}
    environment |= ONE_THREAD | {"HOME": "/tmp"}
    words = ["env", "-i", *(f"{name}={value}" for name, value in environment.items())]
    words += [_bwrap() or "bwrap", "--unshare-all", "--die-with-parent", "--cap-drop", "ALL"]
    words += ["--proc", "/proc", "--dev", "/dev", "--size", str(TMP_BYTES), "--tmpfs", "/tmp"]
    for device in [*Path("/dev").glob("nvidia*"), *Path("/dev").glob("dxg")]:
        words += ["--dev-bind", str(device), str(device)]
    masked = {path.resolve() for path in (content.ROOT, *hidden)}
    shown = _readable() - masked
    for path in sorted(shown | masked):  # Each folder comes before those inside it.
        words += ["--tmpfs", str(path)] if path in masked else ["--ro-bind", str(path), str(path)]
    for path in (*masked, Path("/")):
        words += ["--remount-ro", str(path)]
    return [*words, "--chdir", "/tmp"]


def problem() -> str | None:
    """Why answers can't be sandboxed on this machine, if they can't."""
    if _bwrap() is None:
        return "bubblewrap is not installed (`apt install bubblewrap`, or from conda-forge)"
    probe = [*command(), sys.executable, "-P", "-c", "import cutecamp.worker.job"]
    done = subprocess.run(probe, capture_output=True, text=True)
    if done.returncode:
        reason = (done.stderr.strip().splitlines() or ["it gave no reason"])[-1]
        return f"bubblewrap can't start here, as in a default Docker container ({reason})"
    return None


def package_folders() -> list[Path]:
    """Found without importing them, which for the kernel library takes seconds."""
    specs = filter(None, map(util.find_spec, _PACKAGES))
    return [Path(spec.origin).parent for spec in specs if spec.origin]


def _bwrap() -> str | None:
    return shutil.which("bwrap") or shutil.which("bwrap", path=Path(sys.prefix, "bin"))


def _readable() -> set[Path]:
    searched = [
        *(entry for entry in sys.path if "site-packages" in entry or "dist-packages" in entry),
        *os.environ.get("PYTHONPATH", "").split(os.pathsep),
        *os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep),
    ]
    # A checkout's `solutions/` is on the path for the library's sake, and also holds the answers.
    libraries = {Path(entry) for entry in searched} - {Path("/"), content.ROOT / "solutions"}
    # bubblewrap can't mount on a link that it already shows, such as /usr/local/nvidia/lib.
    libraries = {p.resolve() if any(map(p.is_relative_to, _SYSTEM)) else p for p in libraries}
    python = [Path(sys.prefix), Path(sys.base_prefix), Path(sys.executable).resolve().parents[1]]
    paths = [*map(Path, _SYSTEM), *python, *package_folders(), *libraries]
    return {path for path in paths if path.is_absolute() and path.exists()}
