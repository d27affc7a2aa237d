"""The grader's handles on warm fork servers. Imports take seconds; a fork takes milliseconds."""

import os
import socket
import subprocess
import sys
import threading
from typing import Literal

from cutecamp.exercise import Language

Runtime = Literal["python", "torch", "interpreter", "triton", "cute"]

FORKED_FROM: dict[Runtime, Runtime] = {
    "torch": "python",
    "interpreter": "torch",  # Triton must be told before its import whether to interpret.
    "triton": "torch",
    "cute": "torch",
}

_servers: dict[Runtime, socket.socket] = {}
_lock = threading.RLock()


def runtime_for(language: Language, on_gpu: bool) -> Runtime:
    return "interpreter" if language == "triton" and not on_gpu else language


def warm(runtime: Runtime) -> socket.socket:
    """Start a server, if it is not running, without waiting for its imports."""
    with _lock:
        if runtime not in _servers:
            ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
            with theirs:
                if runtime in FORKED_FROM:
                    request(FORKED_FROM[runtime], runtime, [theirs.fileno()])
                else:
                    _spawn(theirs)
            _servers[runtime] = ours
        return _servers[runtime]


def request(runtime: Runtime, what: str, descriptors: list[int]) -> None:
    with _lock:
        try:
            socket.send_fds(warm(runtime), [what.encode()], descriptors)
        except ConnectionError:  # The server was killed, perhaps for want of memory.
            _servers.pop(runtime).close()
            socket.send_fds(warm(runtime), [what.encode()], descriptors)


def _spawn(control: socket.socket) -> None:
    # A thread pool does not survive a fork: with more than one thread, the child hangs.
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    for chosen_by_runtime in ("TRITON_INTERPRET", "CUTE_DSL_ARCH"):
        environment.pop(chosen_by_runtime, None)
    subprocess.run(
        [sys.executable, "-P", "-m", "cutecamp.worker.server", str(control.fileno())],
        env=environment,
        pass_fds=[control.fileno()],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # Interrupting a notebook's kernel must not reach it.
        check=True,
    )
