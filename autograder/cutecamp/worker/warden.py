"""The sandbox's first process: runs a command, and ends the sandbox if it outgrows its limits.

    python -I -S warden.py TASKS BYTES USER COMMAND...

Nothing inside a process namespace can signal its first process, and everything there ends with
it. USER is the id to run the command as. This file imports only the standard library.
"""

import ctypes
import os
import re
import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path

WRITABLE = ("/tmp", "/dev/shm")
PASSWD = "/tmp/.passwd"
"""The sandbox's /etc/passwd links to this, so that it names none of the machine's users."""
_SECONDS = 0.1
_PR_SET_DUMPABLE = 4


def main(tasks: int, size: int, user: int, command: list[str]) -> int:
    ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)  # So that nothing can debug this one.
    Path(PASSWD).write_text(f"answer:x:{user}:{user}::/tmp:/bin/sh\n")
    Path(PASSWD).chmod(0o644)
    for folder in WRITABLE:
        Path(folder).chmod(0o1777)
    _lower(resource.RLIMIT_FSIZE, size)
    # Before Linux 5.14 this limit also counts the user's threads outside the sandbox.
    kernel = [int(number) for number in re.findall(r"\d+", os.uname().release)[:2]]
    if user != os.getuid() or kernel >= [5, 14]:
        _lower(resource.RLIMIT_NPROC, tasks)
    child = _start(command, user)
    while True:
        time.sleep(_SECONDS)
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == child.pid:
                return os.waitstatus_to_exitcode(ended[1])
        processes = sum(path.name.isdigit() for path in Path("/proc").iterdir())
        stored = sum(shutil.disk_usage(folder).used for folder in WRITABLE)
        if processes > tasks + 1 or stored > size:
            return 1


def _start(command: list[str], user: int) -> subprocess.Popen[bytes]:
    if user == os.getuid():
        return subprocess.Popen(command, close_fds=False)
    gpu_groups = {device.stat().st_gid for device in Path("/dev").glob("nvidia*")} - {0}
    return subprocess.Popen(
        command, close_fds=False, user=user, group=user, extra_groups=gpu_groups
    )


def _lower(limit: int, value: int) -> None:
    hard = resource.getrlimit(limit)[1]
    value = value if hard == resource.RLIM_INFINITY else min(value, hard)
    resource.setrlimit(limit, (value, value))


if __name__ == "__main__":
    tasks, size, user = map(int, sys.argv[1:4])
    sys.exit(main(tasks, size, user, sys.argv[4:]))
