"""A fork server: imports a runtime once, then forks a job, or a warmer server, on request.

It never touches CUDA, which a child could not then use, and it ends when the grader does.
"""

import importlib
import json
import os
import shutil
import signal
import socket
import sys
import tempfile
import threading
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import NoReturn

import psutil

from cutecamp.worker import lifeline, vitals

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
    for module in _IMPORTS[runtime]:
        importlib.import_module(module)
    if runtime == "interpreter":
        importlib.import_module("cutecamp.worker.tasks.triton_entry").interpret_every_launch()
    if runtime in ("triton", "interpreter"):
        importlib.import_module("cutecamp_tools.compilers.triton_internals").warm_compiler()


def _supervise(channel: int, output: int, stack: int, lifeline_descriptor: int) -> NoReturn:
    """Run one job, kill all that it started when the grader hangs up, and report how it ended."""
    from cutecamp.worker import job

    line = socket.socket(fileno=lifeline_descriptor)
    asked_to_stop = threading.Event()

    def reply(**message: object) -> None:
        with suppress(OSError):
            line.send(f"{json.dumps(message)}\n".encode())

    try:
        folder = Path(tempfile.mkdtemp(prefix="cutecamp-"))
    except OSError:
        reply(ending={"no_room": True})
        os._exit(0)
    size = psutil.Process().memory_info().rss
    pid = os.fork()
    if pid == 0:
        line.close()
        os.setpgid(0, 0)
        os.chdir(folder)
        job.main(channel, output, stack)
    with suppress(OSError):
        os.setpgid(pid, pid)
    os.close(channel)
    os.close(output)

    def kill() -> None:
        for send in (os.killpg, os.kill):
            with suppress(OSError):
                send(pid, signal.SIGKILL)

    def obey() -> None:
        with suppress(OSError):
            while request := line.recv(1):
                if request == lifeline.USAGE:
                    seconds, wanting = vitals.usage(pid)
                    reply(cpu=seconds, wanting=wanting)
                else:
                    os.kill(pid, job.SHOW_STACK)
        asked_to_stop.set()
        kill()

    threading.Thread(target=obey, daemon=True).start()
    _, status, used = os.wait4(pid, 0)
    code, on_request = os.waitstatus_to_exitcode(status), asked_to_stop.is_set()
    kill()
    no_room = not on_request and vitals.has_no_room(folder)
    shutil.rmtree(folder, ignore_errors=True)
    reply(ending=asdict(lifeline.Ending(code, on_request, used.ru_maxrss * 1024 - size, no_room)))
    os._exit(0)


if __name__ == "__main__":
    serve("python", int(sys.argv[1]))
