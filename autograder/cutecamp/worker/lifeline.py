"""The grader's line to the process that supervises a worker. Replies are lines of JSON."""

import json
import signal
import socket
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from cutecamp.errors import Failure, MachineFault
from cutecamp.worker import vitals

SHOW_STACK, USAGE = b"?", b"t"
REPLY_SECONDS = 5.0
HOG_BYTES = {False: 2**30, True: 2**32}
"""By whether there is a GPU. No right answer makes its worker grow by so much."""


@dataclass(frozen=True)
class Ending:
    code: int | None = None
    """Negative for a signal, and None if the supervisor went too."""
    on_request: bool = False
    grew: int = 0
    """Bytes of memory, at its peak."""
    no_room: bool = False

    def error(self, on_gpu: bool, where: list[str]) -> Failure | MachineFault:
        """What to raise for a worker that ended in the middle of a call."""
        if self.no_room:
            return fault(vitals.NO_ROOM)
        if self.on_request:
            return Failure("The answer closed its process's connection to the grader.")
        if self.code is None or -self.code in vitals.FROM_OUTSIDE:
            if self.code == -signal.SIGKILL and self.grew > HOG_BYTES[on_gpu]:
                hog = f"killed after it had taken {self.grew / 2**30:.1f} GiB of memory"
                failure = f"The answer's process was {hog}. It may not use so much."
                return fault(f"The worker was {hog}.", failure)
            return fault("The worker was killed from outside.")
        if self.code >= 0:
            return Failure(
                f"The answer's process exited (code {self.code}) before it had finished. "
                "An answer must return; remove any call of `os._exit`."
            )
        causes: dict[int, str] = {
            signal.SIGSEGV: "it touched memory that is not its own",
            signal.SIGABRT: "native code aborted; its last words are in the output",
        }
        cause = causes.get(-self.code) or signal.strsignal(-self.code)
        return Failure("\n".join([f"The answer's process crashed: {cause}.", *where]))


def fault(cause: str, if_repeated: str | None = None) -> MachineFault:
    return MachineFault(f"{cause} That says nothing about your answer: try again.", if_repeated)


class Lifeline:
    def __init__(self, connection: socket.socket) -> None:
        self._connection, self._received = connection, b""
        self._ending: Ending | None = None
        self._sample: tuple[float, float] | None = None
        connection.settimeout(REPLY_SECONDS)

    def ask_for_stack(self) -> None:
        with suppress(OSError):
            self._connection.send(SHOW_STACK)
        time.sleep(0.3)

    def begin_sampling(self) -> None:
        self._sample = None

    def share(self) -> float:
        """The part of the time since the last call that was the worker's to use as it liked.

        Sleeping is its own choice. Waiting for a processor or a disk is not.
        """
        with suppress(OSError):
            self._connection.send(USAGE)
        if (reply := self._read()) is None or "cpu" not in reply:
            return 0.0
        last, self._sample = self._sample, (time.monotonic(), reply["cpu"])
        if last is None or not reply["wanting"]:
            return 1.0
        return min(max((self._sample[1] - last[1]) / (self._sample[0] - last[0]), 0.0), 1.0)

    def ending(self) -> Ending:
        """Of a worker that has hung up. It gets time to end by itself, with its own exit code."""
        self._await_ending()
        return self.stop()

    def stop(self) -> Ending:
        """Kill the worker if it still runs, and wait for it to end: the GPU is then free."""
        with suppress(OSError):
            self._connection.shutdown(socket.SHUT_WR)
        self._await_ending()
        return self._ending or Ending()

    def _await_ending(self) -> None:
        while self._ending is None and self._read() is not None:
            pass

    def _read(self) -> dict[str, Any] | None:
        try:
            while b"\n" not in self._received:
                if not (data := self._connection.recv(4096)):
                    return None
                self._received += data
            line, _, self._received = self._received.partition(b"\n")
            reply = dict(json.loads(line))
        except (OSError, ValueError):
            return None
        if "ending" in reply:
            self._ending = Ending(**reply["ending"])
        return reply
