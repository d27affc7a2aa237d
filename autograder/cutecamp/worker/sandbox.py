"""The bubblewrap command that other people's answers run under.

Inside there is no network, no other process and no writable place but a private /tmp. Programs,
libraries and the three packages can be read. Nothing else is there: not the course folder, the
exchange or the solutions.
"""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterable
from functools import cache
from importlib import util
from pathlib import Path

from cutecamp.core import content
from cutecamp.errors import InputError
from cutecamp.worker import warden
from cutecamp.worker.forks import ONE_THREAD

TMP_BYTES = 2**30
MAX_TASKS = 256 + 2 * (os.cpu_count() or 1)
"""Processes and threads together. A compiler starts a thread for each core."""
FLAG = "--no-sandbox"
SETTING = "c.Cutecamp.sandbox = False"
_VARIABLE = "CUTECAMP_SANDBOX"

_SYSTEM = ["/bin", "/sbin", "/lib", "/lib64", "/sys", "/etc/alternatives", "/etc/fonts"]
_SYSTEM += ["/etc/ld.so.cache", "/usr/share/fonts", "/usr/local/nvidia"]
_OF_A_PREFIX = ["bin", "lib", "lib64", "libexec", "include", "pyvenv.cfg"]
_OF_A_PREFIX += [f"{os.uname().machine}-conda-linux-gnu"]
"""What is shown of /usr and of Python's folders. Their `share` is where an exchange is kept."""
_VARIABLES = ["PATH", "PYTHONPATH", "LD_LIBRARY_PATH", "LANG", "CC"]
_VARIABLES += ["CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"]
_PACKAGES = ("cutecamp", "cutecamp_tools", "cutecamp_kernels")
_APPARMOR_RULE = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_APPARMOR_SIGNS = ("setting up uid map: Permission denied", "Failed RTM_NEWADDR")
"""The namespace was made, but with no rights in it."""
_SPARE_USERS = range(61184, 65520)
"""Ids that no account has: systemd keeps them for short-lived users."""


def command(hidden: Iterable[Path] = ()) -> list[str]:
    """`hidden` places stay out of sight even if they lie inside a folder that is shown."""
    return _command(hidden, _can_change_user())


def problem() -> str | None:
    """Why answers can't be sandboxed on this machine, if they can't."""
    if _bwrap() is None:
        return "bubblewrap is not installed (`apt install bubblewrap`, or from conda-forge)"
    if _can_change_user() or (reason := _probe(change_user=False)) is None:
        return None
    if not reason.startswith("bwrap:") and "Error" in reason:
        return f"Python can't start in bubblewrap ({reason})"
    is_restricted = _APPARMOR_RULE.is_file() and _APPARMOR_RULE.read_text().strip() == "1"
    if is_restricted or any(sign in reason for sign in _APPARMOR_SIGNS):
        return (
            f"AppArmor keeps bubblewrap from making a user namespace, as on Ubuntu 24.04 "
            f"({reason}). An administrator can allow it: put `profile bwrap {_bwrap()} "
            "flags=(unconfined) { userns, }` in /etc/apparmor.d/bwrap below `abi <abi/4.0>,`, "
            "and run `apparmor_parser -r` on that file"
        )
    if Path("/.dockerenv").exists() or Path("/run/.containerenv").exists():
        return f"bubblewrap can't start in a container with the default restrictions ({reason})"
    return f"bubblewrap can't start here; it needs user namespaces ({reason})"


def refusal(problem: str) -> InputError:
    return InputError(
        f"Answers can't be sandboxed: {problem}.\nTo grade all the same, give `cohort grade` "
        f"{FLAG}, or put `{SETTING}` in nbgrader_config.py. Answers then run with your own "
        "rights, and could read the solutions or change the gradebook."
    )


def tell_kernels(hidden: Iterable[Path] | None) -> None:
    """What the kernels that nbgrader starts from here must hide. None allows them no sandbox."""
    os.environ[_VARIABLE] = json.dumps(None if hidden is None else list(map(str, hidden)))


def for_autograde() -> list[str]:
    """The command for a kernel of `nbgrader autograde` to start its workers under."""
    hidden = json.loads(os.environ.get(_VARIABLE, "[]"))
    return [] if hidden is None else command(map(Path, hidden))


def package_folders() -> list[Path]:
    """Found without importing them, which for the kernel library takes seconds."""
    specs = filter(None, map(util.find_spec, _PACKAGES))
    return [Path(spec.origin).parent for spec in specs if spec.origin]


def _command(hidden: Iterable[Path], change_user: bool) -> list[str]:
    environment = {name: os.environ[name] for name in _VARIABLES if name in os.environ}
    environment |= ONE_THREAD | {"HOME": "/tmp"}
    words = ["env", "-i", *(f"{name}={value}" for name, value in environment.items())]
    words += [_bwrap() or "bwrap", "--die-with-parent", "--as-pid-1", "--cap-drop", "ALL"]
    if change_user:
        user = _SPARE_USERS[os.getpid() % len(_SPARE_USERS)]
        words += [f"--unshare-{what}" for what in ("ipc", "pid", "net", "uts", "cgroup-try")]
        words += ["--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"]  # For the warden alone.
    else:
        user = os.getuid()
        words += ["--unshare-all"]
    words += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/dev/shm", "--tmpfs", "/tmp"]
    words += ["--dir", "/etc", "--symlink", warden.PASSWD, "/etc/passwd"]
    for device in [*Path("/dev").glob("nvidia*"), *Path("/dev").glob("dxg")]:
        words += ["--dev-bind", str(device), str(device)]
    words += [*_mounts(hidden), "--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/tmp"]
    limits = map(str, (MAX_TASKS, TMP_BYTES, user))
    return [*words, sys.executable, "-I", "-S", warden.__file__, *limits]


def _mounts(hidden: Iterable[Path]) -> list[str]:
    secret = {path.resolve() for path in (content.ROOT, *hidden) if path.exists()}
    shown = {path for path in _readable() if path.resolve() not in secret}
    # A folder can be shown under two names, such as /lib and /usr/lib. Mask it under each.
    masked = {
        folder / path.relative_to(folder.resolve())
        for folder in shown
        for path in secret
        if path.is_relative_to(folder.resolve())
    }
    words = []
    for path in sorted(shown | masked):  # Each folder comes before those inside it.
        if path in shown:
            words += ["--dir", str(path.parent)]  # Otherwise only its owner could enter.
            words += ["--ro-bind", str(path), str(path)]
        else:
            words += (
                ["--tmpfs", str(path)] if path.is_dir() else ["--ro-bind", os.devnull, str(path)]
            )
    return [*words, *(w for path in masked if path.is_dir() for w in ("--remount-ro", str(path)))]


@cache
def _can_change_user() -> bool:
    """Linux limits the processes of every user but root, so root's answers run as another."""
    return os.getuid() == 0 and _probe(change_user=True) is None


def _probe(change_user: bool) -> str | None:
    probe = [*_command((), change_user), sys.executable, "-P", "-c", "import cutecamp.worker.job"]
    done = subprocess.run(probe, capture_output=True, text=True)
    last = (done.stderr.strip().splitlines() or ["it gave no reason"])[-1]
    return last if done.returncode else None


def _bwrap() -> str | None:
    return shutil.which("bwrap") or shutil.which("bwrap", path=Path(sys.prefix, "bin"))


def _readable() -> set[Path]:
    prefixes = [sys.prefix, sys.base_prefix, str(Path(sys.executable).resolve().parents[1])]
    system = {Path(p, part) for p in ("/usr", "/usr/local", *prefixes) for part in _OF_A_PREFIX}
    system |= {*map(Path, _SYSTEM), *Path("/usr/local").glob("cuda*")}
    searched = [
        *(entry for entry in sys.path if "site-packages" in entry or "dist-packages" in entry),
        *os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep),
        *os.environ.get("PYTHONPATH", "").split(os.pathsep),
    ]
    # A checkout's `solutions/` is on the path for the library's sake, and also holds the answers.
    libraries = {Path(entry) for entry in searched} - {Path("/"), content.ROOT / "solutions"}
    paths = {p for p in (*system, *libraries, *package_folders()) if p.is_absolute() and p.exists()}
    # bubblewrap can't mount on a link that it already shows, such as /usr/local/nvidia/lib.
    return {p.resolve() if paths.intersection(p.parents) else p for p in paths}
