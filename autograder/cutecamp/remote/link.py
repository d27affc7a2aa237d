"""The laptop's end of a link: one command, kept running, with the far end behind it."""

import atexit
import collections
import itertools
import os
import queue
import shlex
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any, NoReturn

from cutecamp.core.attempt import Progress, quietly
from cutecamp.errors import NotMeasured
from cutecamp.gpu.machine import Machine
from cutecamp.remote import messages, package
from cutecamp.remote.messages import TO_HOST, TO_LAPTOP, Message, read_as
from cutecamp.remote.route import Route, environment

REACH_SECONDS = 8.0
"""How long a job waits for a login or an allocation. The request itself stays open."""
START_SECONDS = 120.0
SILENCE_SECONDS = 8.0
IDLE_SECONDS = 600.0
ABANDONED_SECONDS = 30.0
"""The far end exits when it has heard nothing from the laptop for this long."""
_SAID_LIMIT = 300

# It takes the first Python that has cutecamp: the one that `connect` installed, or else ours, as on
# a cluster with shared home folders, or else one on the path, as in a container. The braces make
# `sh` read all of it before it runs any, so that the rest of the input is the far end's.
_SCRIPT = """{{
printf %s {reached}
beside=$(dirname "$(readlink -f "$(command -v cutecamp)")")
for python in {home}/{digest}/python {ours} "$beside/python" python3 python; do
    "$python" -P -c 'import cutecamp.remote' </dev/null >/dev/null 2>&1 &&
        exec "$python" -P -m cutecamp.remote.far_end {idle} {abandoned} "$python"
done
printf %s {missing}
exit
}}
"""


class Down(NotMeasured):
    """The host can't be used now. The message says why, and what to do."""


class Link:
    """Opens in the background. Every method that waits raises `Down` rather than wait long."""

    def __init__(self, route: Route) -> None:
        self.route = route
        self.python = "python"
        """The command there that has this version."""
        self.fault: str | None = None
        """Why the link has ended, once it has."""
        self.machine: Machine | None = None
        """The host's, once it has said hello."""
        self._began, self._reached = time.monotonic(), False
        self._digest = package.digest()
        self._outbox = messages.Outbox(TO_HOST)
        self._replies = queue.Queue[Message](maxsize=16)
        self._numbers, self._job = itertools.count(1), 0
        self._turn = threading.Lock()
        self._said = collections.deque[bytes](maxlen=4)
        self._process: subprocess.Popen[bytes] | None = None
        try:
            self._process = subprocess.Popen(
                route.shell(),
                env=environment(),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,  # An interrupt stops the job, and leaves the link.
            )
        except OSError as error:
            self.fault = cannot_run(route, error)
            return
        self._listener = _background(self._listen, self._process.stderr)
        _background(self._read, self._process.stdin, self._process.stdout)
        atexit.register(self.close)

    def wait(self, progress: Progress = quietly, patient: bool = False) -> Machine:
        """The host's machine, once the far end is ready. If `patient`, waits in a queue too."""
        step = ""
        while not (self.fault or self.machine):
            waited = time.monotonic() - self._began
            if not (self._reached or patient) and waited > REACH_SECONDS:
                raise Down(
                    f"{self.route.name} has not answered in {waited:.0f} s: the host may be down, "
                    f"or its queue full.{self._last_words()}\nTry again in a while."
                )
            now = f"{'starting on' if self._reached else 'reaching'} {self.route.name}"
            if now != step:
                progress(step := now)
            time.sleep(0.01)
        if self.fault or not self.machine:
            raise Down(self.fault)
        return self.machine

    def post(self, service: str, **arguments: Any) -> None:
        """Ask for something, and wait neither for it nor for the link."""
        self._outbox.put({"job": next(self._numbers), "do": service, "with": arguments})

    def call(self, service: str, returns: Any, progress: Progress, /, **arguments: Any) -> Any:
        """Run one of `services` there. Its result is read as the type `returns`."""
        self.wait(progress)
        with self._turn:
            self._job = job = next(self._numbers)
            try:
                self._outbox.put({"job": job, "do": service, "with": arguments})
                while "value" not in (reply := self._reply(job)):
                    if "error" in reply:
                        error = self._read_as(str, reply["error"])
                        raise Down(f"On {self.route.name}, cutecamp could not go on: {error}")
                    progress(self._read_as(str, reply.get("progress")))
                return self._read_as(returns, reply["value"])
            except BaseException:
                self._outbox.put({"stop": job})
                raise
            finally:
                self._job = 0

    def close(self, fault: str = "The link was closed.") -> None:
        """The far end exits when its input ends. A request that still waits is withdrawn."""
        self.fault = self.fault or fault
        self._outbox.close()
        if process := self._process:
            for patience, way in ((0.5 * self._reached, signal.SIGTERM), (2, signal.SIGKILL)):
                try:
                    process.wait(patience)
                except subprocess.TimeoutExpired:
                    with suppress(OSError):
                        os.killpg(process.pid, way)
        atexit.unregister(self.close)

    def _reply(self, job: int) -> Message:
        while not (self.fault and self._replies.empty()):
            with suppress(queue.Empty):
                if (reply := self._replies.get(timeout=0.1))["job"] == job:
                    return reply
        raise Down(self.fault)

    def _read_as(self, kind: Any, value: Any) -> Any:
        try:
            return read_as(kind, value)
        except (ValueError, RecursionError) as error:
            self.close(self._unreadable(error))
            raise Down(self.fault) from None

    def _read(self, stdin: IO[bytes], stdout: IO[bytes]) -> None:
        with stdout:
            try:
                self._converse(stdin, messages.Inbox(stdout.fileno(), TO_LAPTOP, self._overhear))
            except Down as down:
                self.close(str(down))
            except EOFError:
                self._listener.join(0.5)
                self.close(self._ended())
            except TimeoutError:
                self.close(f"{self.route.name} stopped answering. Try again when it is back.")
            except (ValueError, RecursionError) as error:
                self.close(self._unreadable(error))
        if not self._reached:
            with suppress(OSError):
                stdin.close()

    def _converse(self, stdin: IO[bytes], inbox: messages.Inbox) -> NoReturn:
        with suppress(OSError):  # If the command has ended, its output says why.
            stdin.write(self._script().encode())
            stdin.flush()
        inbox.get(IDLE_SECONDS)
        self._reached, give_up = True, time.monotonic() + START_SECONDS
        self._said.clear()  # A login's greeting explains nothing that goes wrong later.
        _background(self._outbox.deliver, stdin)
        message = inbox.get(START_SECONDS)
        while not message:
            if time.monotonic() > give_up:
                raise TimeoutError
            message = inbox.get(SILENCE_SECONDS)
        if message.get("digest") != self._digest:
            raise Down(self._other_version(message.get("digest")))
        self.python = read_as(str, message.get("python"))
        self.machine = read_as(Machine, message.get("machine"))
        while True:
            reply = inbox.get(SILENCE_SECONDS)
            while self._job and reply.get("job") == self._job:
                with suppress(queue.Full):
                    self._replies.put(reply, timeout=0.1)
                    break

    def _script(self) -> str:
        return _SCRIPT.format(
            reached=shlex.quote(messages.line(TO_LAPTOP, {})),
            missing=shlex.quote(messages.line(TO_LAPTOP, {"digest": None})),
            home=package.HOME,
            digest=self._digest,
            ours=shlex.quote(sys.executable),
            idle=IDLE_SECONDS,
            abandoned=ABANDONED_SECONDS,
        )

    def _listen(self, stderr: IO[bytes]) -> None:
        with stderr:
            while text := stderr.readline(_SAID_LIMIT):
                self._overhear(text)

    def _overhear(self, text: bytes) -> None:
        if text := text.strip():
            self._said.append(text[:_SAID_LIMIT])

    def _last_words(self) -> str:
        said = (messages.printable(text.decode(errors="replace")) for text in self._said.copy())
        return "".join(f"\n  {text}" for text in said)

    def _ended(self) -> str:
        name, said = self.route.name, self._last_words()
        if self.machine:
            return f"The link to {name} dropped.{said}\nTry again: it opens anew."
        if self._reached:
            remedy = f"Run `{self.route.connect_command}` in a terminal, which installs it anew."
            return f"cutecamp did not start on {name}.{said}\n{remedy}"
        if self.route.via:
            remedy = "It must run the command that follows it, and connect its input and output."
        else:
            remedy = (
                f"See whether `ssh {self.route.host}` logs in without asking anything. If the "
                "host is gone for good, run `cutecamp connect --forget`."
            )
        return f"Can't reach {name}.{said}\n{remedy}"

    def _other_version(self, digest: object) -> str:
        has = "another version of cutecamp or its syllabus" if digest else "no matching cutecamp"
        return (
            f"{self.route.name} has {has}, so nothing is run there. To install this version, "
            f"run `{self.route.connect_command}` in a terminal."
        )

    def _unreadable(self, error: Exception) -> str:
        return f"{self.route.name} sent something unreadable ({error}), so the link was closed."


def cannot_run(route: Route, error: OSError) -> str:
    remedy = " Install OpenSSH's client." if route.host else ""
    return f"Can't run `{route.shell()[0]}`: {error.strerror}.{remedy}"


def _background(function: Callable[..., object], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread
