"""A fork server: imports a runtime once, then forks a job, or a warmer server, on request.

It never touches CUDA, which a child could not then use, and it ends when the grader does.
"""

import importlib
import os
import shutil
import signal
import socket
import sys
import tempfile
import threading
from contextlib import suppress
from typing import NoReturn

_IMPORTS = {
    "python": ["cutecamp.worker.job"],
    "torch": ["cutecamp.worker.tasks.kernels"],
    "interpreter": ["cutecamp.worker.tasks.triton_entry"],
    "triton": ["cutecamp.worker.tasks.triton_entry"],
    "cute": [
        "cutecamp.worker.tasks.cute_entry",
        "cutecamp_kernels",
        "cutecamp_tools.figures.style",
    ],
}


def serve(runtime: str, descriptor: int) -> NoReturn:
    control = socket.socket(fileno=descriptor)
    with suppress(Exception):  # A job that needs these meets the same error, and can report it.
        _prepare(runtime)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        request, descriptors, _, _ = socket.recv_fds(control, 64, 4)
        if not request:
            os._exit(0)
        if os.fork() == 0:
            control.close()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            if request == b"job":
                _supervise(*descriptors)
            serve(request.decode(), descriptors[0])
        for received in descriptors:
            os.close(received)


def _prepare(runtime: str) -> None:
    if runtime == "interpreter":
        os.environ["TRITON_INTERPRET"] = "1"
    for module in _IMPORTS[runtime]:
        importlib.import_module(module)
    if runtime == "triton":
        importlib.import_module("cutecamp_tools.compilers.triton_internals").warm_compiler()


def _supervise(channel: int, output: int, stack: int, lifeline_descriptor: int) -> NoReturn:
    """Run one job, kill all that it started when the grader hangs up, and report how it ended."""
    from cutecamp.worker import job

    folder = tempfile.mkdtemp(prefix="cutecamp-")
    pid = os.fork()
    if pid == 0:
        os.close(lifeline_descriptor)
        os.setpgid(0, 0)
        os.chdir(folder)
        job.main(channel, output, stack)
    with suppress(OSError):
        os.setpgid(pid, pid)
    os.close(channel)
    os.close(output)
    lifeline = socket.socket(fileno=lifeline_descriptor)

    def kill() -> None:
        for send in (os.killpg, os.kill):
            with suppress(OSError):
                send(pid, signal.SIGKILL)

    def obey() -> None:
        with suppress(OSError):
            while lifeline.recv(1):
                os.kill(pid, job.SHOW_STACK)
        kill()

    threading.Thread(target=obey, daemon=True).start()
    _, status = os.waitpid(pid, 0)
    kill()
    shutil.rmtree(folder, ignore_errors=True)
    with suppress(OSError):
        lifeline.send(str(os.waitstatus_to_exitcode(status)).encode())
    os._exit(0)


if __name__ == "__main__":
    serve("python", int(sys.argv[1]))
