"""Taking turns on a shared GPU: many may run kernels at once, but a timing has it to itself.

This calls `flock` itself. `filelock` has no shared lock that waits in the kernel's queue, and its
SQLite one needs write access to another user's file and would not see an older cutecamp's locks.
"""

import fcntl
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

from cutecamp.errors import NotMeasured
from cutecamp.gpu.machine import Gpu

LOCK_FOLDER = Path("/tmp")
"""Not the user's own temporary folder: everyone on the machine must meet at one file."""
PATIENCE = 600.0
SETTLE_SECONDS = 3.0
IDLE_PERCENT = 5
TRUST_SECONDS = 10.0
"""How long one timing's finding that the GPU is idle serves those that follow it."""


class Turn:
    """A context manager. Its holder can `release` it while compiling, and `acquire` it again."""

    def __init__(self, gpu: Gpu, progress: Callable[[str], None], alone: bool) -> None:
        self._gpu, self._progress, self._alone = gpu, progress, alone
        self._held = ExitStack()

    def __enter__(self) -> Self:
        self.acquire()
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def acquire(self) -> None:
        self.release()
        with ExitStack() as turnstile, ExitStack() as held:
            # Everyone passes a turnstile, so that a stream of shared holders can't starve a timing.
            self._lock(turnstile, "queue", fcntl.LOCK_EX)
            lock = self._lock(held, "lock", fcntl.LOCK_EX if self._alone else fcntl.LOCK_SH)
            if self._alone and time.time() - os.fstat(lock).st_mtime > TRUST_SECONDS:
                self._await_idle()
                with suppress(OSError):
                    os.utime(lock)
            self._held = held.pop_all()

    def release(self) -> None:
        self._held.close()

    def _await_idle(self) -> None:
        # The driver averages over up to a second, so our own last kernels may still show.
        give_up = time.monotonic() + SETTLE_SECONDS
        while (busy := utilization(self._gpu)) > IDLE_PERCENT:
            if time.monotonic() > give_up:
                raise NotMeasured(
                    f"The GPU is {busy}% busy with other work, so a timing would mean nothing. "
                    "Try again when it is idle."
                )
            time.sleep(0.05)

    def _lock(self, stack: ExitStack, name: str, mode: int) -> int:
        path = LOCK_FOLDER / f"cutecamp-{self._gpu.uuid}.{name}"
        # Linux refuses O_CREAT on another user's file in /tmp, so create and open separately.
        try:
            with suppress(FileExistsError):
                path.touch(exist_ok=False)
                path.chmod(0o666)
                os.utime(path, (0, 0))
            descriptor = os.open(path, os.O_RDONLY)
        except OSError as error:
            raise NotMeasured(f"Can't take a turn on the GPU: {path}: {error.strerror}.") from None
        stack.callback(os.close, descriptor)
        give_up, granted = time.monotonic() + PATIENCE, _request(descriptor, mode)
        while not wait([granted], timeout=1).done:
            if time.monotonic() > give_up:
                raise NotMeasured(f"Other checks held the GPU for {PATIENCE:.0f} s. Try again.")
            self._progress("waiting for another check to finish with the GPU")
        granted.result()
        return descriptor


def shared(gpu: Gpu, progress: Callable[[str], None]) -> Turn:
    return Turn(gpu, progress, alone=False)


def exclusive(gpu: Gpu, progress: Callable[[str], None]) -> Turn:
    """Raises `NotMeasured` if programs that take no lock keep the GPU busy."""
    return Turn(gpu, progress, alone=True)


def utilization(gpu: Gpu) -> int:
    """Percent of recent time with a kernel running; 0 where the driver does not say (MIG, WSL)."""
    import pynvml

    try:
        pynvml.nvmlInit()
        handle = pynvml.nvmlDeviceGetHandleByUUID(gpu.uuid)
        return int(pynvml.nvmlDeviceGetUtilizationRates(handle).gpu)
    except pynvml.NVMLError:
        return 0


def _request(descriptor: int, mode: int) -> Future[None]:
    """Wait in the kernel's queue, where a lock passes on at once. Polling would leave gaps.

    `flock` has no timeout, so a thread waits, on a duplicate. If the caller has given up and closed
    its own descriptor by then, closing the duplicate frees the lock again.
    """
    granted, duplicate = Future[None](), os.dup(descriptor)

    def lock() -> None:
        try:
            with os.fdopen(duplicate, "rb") as file:
                fcntl.flock(file, mode)
        except OSError as error:
            granted.set_exception(error)
        else:
            granted.set_result(None)

    threading.Thread(target=lock, daemon=True).start()
    return granted
