"""On the worker's side: the facts that tell a fault of the machine from one of the answer."""

import errno
import re
import signal
import subprocess
import tempfile
import traceback
from collections.abc import Container, Iterator
from contextlib import suppress
from pathlib import Path

import psutil

FROM_OUTSIDE = (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT)
"""No mistake in a program raises these."""
NO_ROOM = "There is no room in the temporary folder. Free some, or point TMPDIR elsewhere."

_ROOM_NEEDED = 2**20
_OWN_FILES_LIMIT = 2**28
_NOT_BY_CHOICE = (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP, psutil.STATUS_STOPPED)
_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.ENFILE, errno.EIO)
_SIGNS = re.compile(
    r"No space left on device|Disk quota exceeded|busy or unavailable|uncorrectable ECC"
)
_GPU_IS_FULL = re.compile(r"CUDA (error: )?out of memory|CUDA_ERROR_OUT_OF_MEMORY|ALLOC_FAILED")


def usage(pid: int) -> tuple[float, bool]:
    """The processor time of a process and its children, and whether any of them wants more."""
    seconds, wanting = 0.0, False
    with suppress(psutil.Error):
        for process in (root := psutil.Process(pid), *root.children(recursive=True)):
            with suppress(psutil.Error):
                seconds += sum(process.cpu_times()[:4])
                wanting |= process.status() in _NOT_BY_CHOICE
    return seconds, wanting


def has_no_room(folder: Path) -> bool:
    """Whether a compiler could not have written here, through no doing of the answer's."""
    try:
        with tempfile.TemporaryFile(dir=folder) as probe:
            probe.write(bytes(_ROOM_NEEDED))
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            files = (path for path in folder.rglob("*") if path.is_file())
            return sum(path.stat().st_size for path in files) < _OWN_FILES_LIMIT
    return False


def fault_behind(error: BaseException, learners: Container[str], folder: Path) -> str | None:
    """What is wrong with the machine, if that caused this error. `learners` holds their files."""
    if has_no_room(folder):
        return NO_ROOM
    for link in _causes(error):
        own = [frame.filename in learners for frame in traceback.extract_tb(link.__traceback__)]
        if own[-1:] == [True]:
            continue
        if isinstance(link, subprocess.CalledProcessError) and -link.returncode in FROM_OUTSIDE:
            return "A compiler was killed from outside."
        if isinstance(link, OSError) and link.errno in _ERRNOS:
            return f"{link.strerror}{f': {link.filename}' if link.filename else ''}."
        with suppress(Exception):  # An answer's own exception may not even print.
            if sign := _SIGNS.search(str(link)):
                return f"A library reported: {sign.group()}."
            if _GPU_IS_FULL.search(str(link)) and not any(own):
                return "Other programs have filled the GPU's memory."
    return None


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__
