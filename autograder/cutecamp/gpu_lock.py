"""Taking turns on a shared GPU: many may run kernels at once, but a timing has it to itself."""

import fcntl
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from cutecamp.errors import NotMeasured
from cutecamp.machine import Gpu

LOCK_FOLDER = Path("/tmp")
"""Not the user's own temporary folder: everyone on the machine must meet at one file."""
PATIENCE = 600.0
SETTLE_SECONDS = 3.0
IDLE_PERCENT = 5


@contextmanager
def shared(gpu: Gpu, progress: Callable[[str], None]) -> Iterator[None]:
    with _turn(gpu, fcntl.LOCK_SH, progress):
        yield


@contextmanager
def exclusive(gpu: Gpu, progress: Callable[[str], None]) -> Iterator[None]:
    """Raises `NotMeasured` if programs that take no lock keep the GPU busy."""
    with _turn(gpu, fcntl.LOCK_EX, progress):
        # The driver averages over up to a second, so our own last kernels may still show.
        give_up = time.monotonic() + SETTLE_SECONDS
        while (busy := utilization(gpu)) > IDLE_PERCENT:
            if time.monotonic() > give_up:
                raise NotMeasured(
                    f"The GPU is {busy}% busy with other work, so a timing would mean nothing. "
                    "Try again when it is idle."
                )
            time.sleep(0.05)
        yield


def utilization(gpu: Gpu) -> int:
    """Percent of recent time with a kernel running; 0 where the driver does not say (MIG, WSL)."""
    import pynvml

    try:
        pynvml.nvmlInit()
        handle = pynvml.nvmlDeviceGetHandleByUUID(gpu.uuid)
        return int(pynvml.nvmlDeviceGetUtilizationRates(handle).gpu)
    except pynvml.NVMLError:
        return 0


@contextmanager
def _turn(gpu: Gpu, mode: int, progress: Callable[[str], None]) -> Iterator[None]:
    with ExitStack() as held:
        # Everyone passes a turnstile, so that a stream of shared holders can't starve a timing.
        with _locked(f"cutecamp-{gpu.uuid}.queue", fcntl.LOCK_EX, progress):
            held.enter_context(_locked(f"cutecamp-{gpu.uuid}.lock", mode, progress))
        yield


@contextmanager
def _locked(name: str, mode: int, progress: Callable[[str], None]) -> Iterator[None]:
    path = LOCK_FOLDER / name
    # Linux refuses O_CREAT on another user's file in /tmp, so create and open separately.
    with suppress(FileExistsError):
        path.touch(exist_ok=False)
        path.chmod(0o644)
    descriptor = os.open(path, os.O_RDONLY)
    try:
        give_up = time.monotonic() + PATIENCE
        while not _try_lock(descriptor, mode):
            if time.monotonic() > give_up:
                raise NotMeasured(f"Other checks held the GPU for {PATIENCE:.0f} s. Try again.")
            progress("waiting for another check to finish with the GPU")
            time.sleep(0.1)
        yield
    finally:
        os.close(descriptor)


def _try_lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
