"""The host's end of a link. It runs one job at a time, and keeps its fork servers between them.

It exits when it is idle, when its input ends, or when the laptop falls silent. Its workers and its
turn on the GPU end with it.
"""

import os
import queue
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

from cutecamp.remote.messages import TO_HOST, TO_LAPTOP, Inbox, Message, Outbox

_STOP = signal.SIGUSR2


class _Stopped(BaseException):
    """Unwinds a job, which kills its worker and gives up the GPU."""


class FarEnd:
    def __init__(self, abandoned_seconds: float) -> None:
        self._jobs = queue.SimpleQueue[Message]()
        self._outbox = Outbox(TO_LAPTOP)
        self._running: int | None = None
        self._stopped: set[int] = set()
        # From here on, nothing that is printed or started can touch the link.
        inbox, output = Inbox(os.dup(0), TO_HOST), os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        signal.signal(_STOP, self._stop_if_asked)
        threading.Thread(target=self._outbox.deliver, args=[output], daemon=True).start()
        threading.Thread(target=self._listen, args=[inbox, abandoned_seconds], daemon=True).start()

    def serve(self, idle_seconds: float, python: str) -> NoReturn:
        # Imported only now that the laptop hears from us, and while a fork server imports PyTorch.
        from cutecamp.worker import forks

        forks.warm("torch")
        from cutecamp.gpu.machine import this_machine
        from cutecamp.remote import package, services

        self._outbox.put({"digest": package.digest(), "machine": this_machine(), "python": python})
        with suppress(queue.Empty):
            while True:
                job = self._jobs.get(timeout=idle_seconds)
                with suppress(_Stopped):
                    self._run(job["job"], services.BY_NAME[job["do"]], job["with"])
        os._exit(0)

    def _run(self, number: int, service: Callable[..., Any], arguments: Message) -> None:
        def progress(step: str) -> None:
            self._outbox.put({"job": number, "progress": step})

        try:
            self._running = number
            self._stop_if_asked()
            self._outbox.put({"job": number, "value": service(progress, **arguments)})
        except Exception as error:
            self._outbox.put({"job": number, "error": f"{type(error).__name__}: {error}"})
        finally:
            self._running = None

    def _stop_if_asked(self, *_: object) -> None:
        if self._running in self._stopped:
            self._running = None
            raise _Stopped

    def _listen(self, inbox: Inbox, abandoned_seconds: float) -> NoReturn:
        try:
            while True:
                message = inbox.get(abandoned_seconds)
                if "stop" in message:
                    self._stopped.add(message["stop"])
                    signal.pthread_kill(threading.main_thread().ident or 0, _STOP)
                elif message:
                    self._jobs.put(message)
        finally:
            os._exit(0)


if __name__ == "__main__":
    FarEnd(float(sys.argv[2])).serve(float(sys.argv[1]), sys.argv[3])
