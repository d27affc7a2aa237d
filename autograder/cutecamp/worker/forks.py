"""The grader's handles on warm fork servers. Imports take seconds; a fork takes milliseconds."""

import os
import socket
import subprocess
import sys
import threading
from collections.abc import Sequence
from typing import Literal, Self

from cutecamp.core.exercise import Language

Runtime = Literal["python", "torch", "interpreter", "triton", "cute"]

ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
"""A thread pool does not survive a fork: with more than one thread, the child hangs."""
FORKED_FROM: dict[Runtime, Runtime] = {
    "torch": "python",
    "interpreter": "torch",
    "triton": "torch",
    "cute": "torch",
}


class Pool:
    """A family of servers. `wrapper` is a command, such as a sandbox, to start them under."""

    def __init__(self, wrapper: Sequence[str] = ()) -> None:
        self._wrapper = wrapper
        self._servers: dict[Runtime, socket.socket] = {}
        self._root: subprocess.Popen[bytes] | None = None
        self._lock = threading.RLock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        while self._servers:
            self._servers.popitem()[1].close()
        self._stop_root()

    def warm(self, runtime: Runtime) -> socket.socket:
        """Start a server, if it is not running, without waiting for its imports."""
        with self._lock:
            if runtime not in self._servers:
                ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
                with theirs:
                    if runtime in FORKED_FROM:
                        self.request(FORKED_FROM[runtime], runtime, [theirs.fileno()])
                    else:
                        self._start_root(theirs)
                self._servers[runtime] = ours
            return self._servers[runtime]

    def request(self, runtime: Runtime, what: str, descriptors: list[int]) -> None:
        with self._lock:
            try:
                socket.send_fds(self.warm(runtime), [what.encode()], descriptors)
            except ConnectionError:  # The server was killed, perhaps for want of memory.
                self._servers.pop(runtime).close()
                socket.send_fds(self.warm(runtime), [what.encode()], descriptors)

    def _start_root(self, control: socket.socket) -> None:
        self._stop_root()
        environment = os.environ | ONE_THREAD
        for chosen_by_runtime in ("TRITON_INTERPRET", "CUTE_DSL_ARCH"):
            environment.pop(chosen_by_runtime, None)
        server = [sys.executable, "-P", "-m", "cutecamp.worker.server", str(control.fileno())]
        self._root = subprocess.Popen(
            [*self._wrapper, *server],
            env=environment,
            pass_fds=[control.fileno()],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # Interrupting a notebook's kernel must not reach it.
        )

    def _stop_root(self) -> None:
        if self._root:
            self._root.kill()
            self._root.wait()


SHARED = Pool()
"""Serves this process for as long as it lives."""


def warm(runtime: Runtime) -> None:
    SHARED.warm(runtime)


def runtime_for(language: Language, on_gpu: bool) -> Runtime:
    return "interpreter" if language == "triton" and not on_gpu else language
