"""What the sandbox shows, what it limits, and what it says where it can't start."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from cutecamp.worker import sandbox

needs_sandbox = pytest.mark.skipif(bool(sandbox.problem()), reason="bubblewrap can't start here")
SLEEPERS = """
import os, time
started = 0
try:
    while started < 60:
        if os.fork() == 0:
            time.sleep(5)
            os._exit(0)
        started += 1
    time.sleep(5)
except BlockingIOError:
    pass
print(started)
"""


def inside(code, hidden=(), wrapper=None):
    command = [*(wrapper or sandbox.command(hidden)), sys.executable, "-S", "-c", code]
    return subprocess.run(command, capture_output=True, text=True)


def exist(paths, hidden=()):
    done = inside(f"import os; print([os.path.exists(p) for p in {list(map(str, paths))}])", hidden)
    return done.stdout.strip()


@pytest.fixture
def fake_bwrap(tmp_path, monkeypatch):
    def install(script):
        (tmp_path / "bwrap").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "bwrap").chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
        sandbox._can_change_user.cache_clear()

    yield install
    sandbox._can_change_user.cache_clear()


@needs_sandbox
def test_shared_data_is_not_there_even_if_nobody_hides_it():
    places = ["/usr/local/share", "/usr/share/doc", Path(sys.prefix, "share"), "/srv", "/etc/group"]
    assert exist(places) == str([False] * len(places))
    assert inside("print(open('/etc/passwd').read())").stdout.count(":x:") == 1


@needs_sandbox
def test_a_hidden_place_is_masked_under_each_name_of_a_folder_that_is_shown(tmp_path, monkeypatch):
    (shown := tmp_path / "lib").mkdir()
    (alias := tmp_path / "lib64").symlink_to(shown)
    (shown / "exchange").mkdir()
    for name in ("exchange/essay", "module.py"):
        (shown / name).touch()
    monkeypatch.setenv("PYTHONPATH", f"{shown}:{alias}")
    places = [shown / "module.py", shown / "exchange/essay", alias / "exchange/essay"]
    assert exist(places, [shown / "exchange"]) == "[True, False, False]"


@needs_sandbox
def test_it_starts_with_a_link_on_the_library_path(tmp_path, monkeypatch):
    (tmp_path / "lib64").mkdir()
    (tmp_path / "lib").symlink_to(tmp_path / "lib64")
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{tmp_path}:{tmp_path / 'lib'}")
    assert inside("print('up')").stdout == "up\n"


@needs_sandbox
def test_processes_are_capped(monkeypatch):
    monkeypatch.setattr(sandbox, "MAX_TASKS", 20)
    done = inside(SLEEPERS)
    assert done.returncode or int(done.stdout) < 20
    done = inside(SLEEPERS, wrapper=sandbox._command((), change_user=False))
    assert done.returncode or int(done.stdout) < 20


@needs_sandbox
@pytest.mark.parametrize("folder", ["/tmp", "/dev/shm"])
def test_stored_bytes_are_capped(monkeypatch, folder):
    monkeypatch.setattr(sandbox, "TMP_BYTES", 2**20)
    code = f"import time\nfor n in range(4): open(f'{folder}/{{n}}', 'wb').write(bytes(2**19))"
    done = inside(f"{code}\nprint('written', flush=True)\ntime.sleep(5)\nprint('survived')")
    assert "survived" not in done.stdout and not done.stderr


@needs_sandbox
def test_the_order_of_the_cards_is_kept(monkeypatch):
    monkeypatch.setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
    assert inside("import os; print(os.environ['CUDA_DEVICE_ORDER'])").stdout == "PCI_BUS_ID\n"


@needs_sandbox
def test_it_needs_no_option_that_bubblewrap_0_6_1_lacks(fake_bwrap):
    newer = "--size|--disable-userns|--assert-userns-disabled|--argv0|--*overlay*|--*bind-fd"
    real = shutil.which(sandbox._bwrap())
    fake_bwrap(f'for word; do case $word in {newer}) exit 1;; esac; done\nexec {real} "$@"')
    assert sandbox.problem() is None


@pytest.mark.parametrize(
    ("rule", "reason", "is_apparmor"),
    [
        ("0", "No permissions to create new namespace", False),
        ("1", "No permissions to create new namespace", True),
        ("0", "loopback: Failed RTM_NEWADDR: Operation not permitted", True),
    ],
)
def test_apparmor_is_named(fake_bwrap, tmp_path, monkeypatch, rule, reason, is_apparmor):
    (tmp_path / "rule").write_text(f"{rule}\n")
    monkeypatch.setattr(sandbox, "_APPARMOR_RULE", tmp_path / "rule")
    fake_bwrap(f"echo 'bwrap: {reason}' >&2; exit 1")
    problem = sandbox.problem()
    assert reason in problem and ("AppArmor" in problem) == is_apparmor
