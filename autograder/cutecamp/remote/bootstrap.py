"""Installs one version on a host. Its text is sent there, so it uses only the standard library.

    HOME/env-HASH/        the dependencies, unless a Python there already has them
    HOME/DIGEST/code/     this version
    HOME/DIGEST/python    a script that runs the one with the other

So versions lie side by side, and people who share an account don't disturb each other.
"""

import base64
import fcntl
import hashlib
import io
import os
import shlex
import shutil
import subprocess
import sys
import time
import zipfile
from pathlib import Path

_REPORT_SECONDS = 20
_HAS_PACKAGES = """
import sys
from importlib.metadata import version
from packaging.requirements import Requirement
for wanted in map(Requirement, sys.argv[1:]):
    assert version(wanted.name) in wanted.specifier and "+cpu" not in version(wanted.name)
"""


def main(digest: str, archive: str, requirements: list[str], constraints: str) -> None:
    """The program's arguments are HOME and each Python 3.11 or 3.12 that was found."""
    home, pythons = Path(sys.argv[1]), sys.argv[2:]
    try:
        home.mkdir(parents=True, exist_ok=True)
        with (home / "lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                _say("Waiting for another install in this account to finish.")
                fcntl.flock(lock, fcntl.LOCK_EX)
            _install(home, digest, archive, requirements, constraints, pythons)
    except OSError as error:
        sys.exit(f"Can't install in {home}: {error}")


def _install(
    home: Path,
    digest: str,
    archive: str,
    requirements: list[str],
    constraints: str,
    pythons: list[str],
) -> None:
    folder = home / digest
    is_whole = f"from cutecamp.remote import package; assert package.digest() == {digest!r}"
    if _succeeds(folder / "python", "-P", "-c", _HAS_PACKAGES + is_whole, *requirements):
        _say(f"This version is already installed, in {folder}.")
        return
    key = hashlib.sha256(repr((requirements, constraints)).encode()).hexdigest()[:12]
    venv, data = home / f"env-{key}", base64.b64decode(archive)
    candidates = [*([str(venv / "bin/python")] * (venv / "installed").exists()), *pythons]
    python = next((p for p in candidates if _succeeds(p, "-c", _HAS_PACKAGES, *requirements)), None)
    _say(f"To install, in {home} and nowhere else:")
    _say(f"  this version of cutecamp ({digest}), {len(data) / 1e6:.1f} MB from your machine")
    if python:
        _say(f"  nothing more, since {python} has the packages that it needs")
    else:
        _say(f"  with pip, about 3 GB to download and 7 GB on disk: {', '.join(requirements)}")
        python = _make_environment(venv, pythons, requirements, constraints)
    shutil.rmtree(folder, ignore_errors=True)
    zipfile.ZipFile(io.BytesIO(data)).extractall(folder / "code")
    script = folder / "python.new"  # Renamed last, so that half an install is none.
    path, program = shlex.quote(str(folder / "code")), shlex.quote(python)
    script.write_text(
        f'#!/bin/sh\nPYTHONPATH={path}${{PYTHONPATH:+:$PYTHONPATH}} exec {program} "$@"\n'
    )
    script.chmod(0o755)
    script.rename(folder / "python")
    _say("Installed.")


def _make_environment(
    venv: Path, pythons: list[str], requirements: list[str], constraints: str
) -> str:
    python = str(venv / "bin/python")
    # pip writes INSTALLER last, and would take a package that was cut short for a whole one.
    for metadata in venv.glob("lib/python*/site-packages/*.dist-info"):
        if not (metadata / "INSTALLER").exists():
            shutil.rmtree(metadata)
    if not _succeeds(python, "-m", "pip", "--version"):
        base = next((p for p in pythons if _succeeds(p, "-c", "import venv, ensurepip")), None)
        if base is None:
            version = f"python3.{sys.version_info.minor}"
            sys.exit(
                f"{sys.executable} lacks the venv module. On Debian or Ubuntu, run there: "
                f"sudo apt install gcc {version}-venv {version}-dev"
            )
        _run(base, "-m", "venv", "--clear", str(venv))
    (venv / "constraints.txt").write_text(constraints)
    pip = [python, "-m", "pip", "install", "--disable-pip-version-check", "--no-cache-dir"]
    _run(*pip, "--constraint", str(venv / "constraints.txt"), *requirements)
    (venv / "installed").touch()
    return python


def _run(*command: str) -> None:
    environment = os.environ | {"PYTHONUNBUFFERED": "1"}
    began, process = (
        time.monotonic(),
        subprocess.Popen(command, stdin=subprocess.DEVNULL, env=environment),
    )
    try:
        while process.poll() is None:
            try:
                process.wait(_REPORT_SECONDS)
            except subprocess.TimeoutExpired:  # pip unpacks for minutes without a word.
                _say(f"Still installing, after {time.monotonic() - began:.0f} s.")
    finally:
        process.kill()  # If the laptop has gone, `_say` has failed.
    if process.returncode:
        sys.exit("The packages were not installed; the lines above say why.")


def _succeeds(*command: str | Path) -> bool:
    try:
        return not subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True).returncode
    except OSError:
        return False


def _say(text: str) -> None:
    print(text, flush=True)
