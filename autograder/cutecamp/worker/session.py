"""The grader's side of one worker process. Whatever the answer does, a call ends in time.

The two share no files, so a worker in a sandbox can't make the grader read or write one for it.
"""

import os
import re
import selectors
import signal
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, ParamSpec, Self

import numpy as np

from cutecamp.core.answer import Source
from cutecamp.errors import Failure, NotMeasured
from cutecamp.gpu.lock import Turn
from cutecamp.worker import displays, forks, tracebacks, wire
from cutecamp.worker.references import address, in_worker

with in_worker():
    from cutecamp.worker import job

RUN_SECONDS = 20.0
COMPILE_SECONDS = 180.0
CELL_SECONDS = 120.0
"""For a `%%worker` cell, whose compiling is not timed apart."""
START_SECONDS = 300.0
OUTPUT_LIMIT = 2**20
OUTPUT_SHOWN = 6000
IMAGE_LIMIT = 2**22
IMAGES_SHOWN = 40
MESSAGE_LIMIT = 2**31

P = ParamSpec("P")


class Session:
    """A context manager. `call` raises `Failure` for an error, a crash, a hang or a flood."""

    def __init__(
        self, runtime: forks.Runtime, on_gpu: bool, pool: forks.Pool = forks.SHARED
    ) -> None:
        self._runtime, self._on_gpu, self._pool = runtime, on_gpu, pool
        self._sources: dict[str, Source] = {}  # By their paths in the worker.
        self._turn: Turn | None = None
        self._printed = bytearray()
        self._images: list[bytes] = []
        self._received = bytearray()
        self.timed_out = False

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._connect(stack)
            try:
                self._folder = self.call_within(START_SECONDS, job.start, on_gpu=self._on_gpu)
            except Failure as failure:
                raise NotMeasured(
                    f"The grader's worker did not start; run `cutecamp doctor`. ({failure})"
                ) from None
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @property
    def output(self) -> str:
        """The start of what the worker has printed, natively or from Python."""
        text = self._printed[:OUTPUT_SHOWN].decode(errors="replace")
        for path, source in self._sources.items():
            text = text.replace(path, source.label)
        more = len(self._printed) - OUTPUT_SHOWN
        return text + (f"\n… and {more:,} more bytes\n" if more > 0 else "")

    @property
    def displays(self) -> list[str | bytes]:
        """`output`, with the PNG images that the worker displayed in their places."""
        return displays.interleave(self.output, self._images)

    def load(
        self,
        sources: Sequence[Source],
        defines: tuple[str, ...] = (),
        seconds: float | None = None,
        interactive: bool = False,
    ) -> None:
        """Run these in the worker. If `interactive`, the last is a notebook's cell."""
        numbered = enumerate(sources, len(self._sources))
        added = {f"{self._folder}/cell_{number}.py": source for number, source in numbered}
        self._sources |= added
        self.call_within(
            CELL_SECONDS if interactive else seconds,
            job.load,
            files={path: (source.label, source.text) for path, source in added.items()},
            defines=defines,
            interactive=interactive,
        )

    def call(self, task: Callable[P, Any], /, *arguments: P.args, **keywords: P.kwargs) -> Any:
        """Run a function in the worker. See `references` for how to name one."""
        return self.call_within(None, task, *arguments, **keywords)

    def call_within(
        self,
        seconds: float | None,
        task: Callable[P, Any],
        /,
        *arguments: P.args,
        **keywords: P.kwargs,
    ) -> Any:
        """`call`, with another deadline. Compiling has one of its own."""
        with suppress(OSError):  # If the worker is gone, `_receive` finds out how it ended.
            self._channel.sendall(wire.encode((address(task), arguments, keywords)))
        allowed = {False: seconds or RUN_SECONDS, True: COMPILE_SECONDS}
        left, compiling = dict(allowed), False
        while True:
            began = time.monotonic()
            message = self._receive(began + left[compiling])
            left[compiling] -= time.monotonic() - began
            if message is None:
                self.timed_out = True
                raise Failure(self._timed_out(allowed[compiling], compiling))
            if "value" in message:
                return message["value"]
            if "not_measured" in message:
                raise NotMeasured(str(message["not_measured"])[:OUTPUT_SHOWN])
            if "compiling" in message:
                compiling = bool(message["compiling"])
            elif "needs_gpu" in message:
                self._pass_turn(bool(message["needs_gpu"]))
            elif isinstance(image := message.get("image"), np.ndarray):
                self._images = [*self._images, image.tobytes()[:IMAGE_LIMIT]][:IMAGES_SHOWN]
            else:
                raise Failure(str(message.get("error"))[:OUTPUT_SHOWN])

    @contextmanager
    def during(self, turn: Turn) -> Iterator[None]:
        """Hold a turn on the GPU, except while the worker compiles."""
        with turn:
            self._turn = turn
            try:
                yield
            finally:
                self._turn = None

    def _pass_turn(self, needed: bool) -> None:
        if self._turn:
            (self._turn.acquire if needed else self._turn.release)()
        if needed:
            with suppress(OSError):
                self._channel.sendall(wire.encode(True))

    def _connect(self, stack: ExitStack) -> None:
        ours, theirs = zip(*(socket.socketpair() for _ in range(2)), strict=True)
        self._channel, self._lifeline = (stack.enter_context(end) for end in ours)
        self._output, output_end = os.pipe()
        stack.callback(os.close, self._output)
        os.set_blocking(self._output, False)
        self._channel.settimeout(RUN_SECONDS)
        self._lifeline.settimeout(5)
        self._stack = os.memfd_create("stack")  # Where the worker dumps it, on a crash or request.
        stack.callback(os.close, self._stack)
        with theirs[0], theirs[1], os.fdopen(output_end, "wb"):
            descriptors = [theirs[0].fileno(), output_end, self._stack, theirs[1].fileno()]
            self._pool.request(self._runtime, "job", descriptors)
        self._selector = stack.enter_context(selectors.DefaultSelector())
        self._selector.register(self._channel, selectors.EVENT_READ)
        self._selector.register(self._output, selectors.EVENT_READ)
        stack.callback(self._stop)

    def _stop(self) -> int | None:
        """Kill the worker if it still runs, and wait for its exit code: the GPU is then free."""
        try:
            self._lifeline.shutdown(socket.SHUT_WR)
            return int(self._lifeline.recv(16))
        except (OSError, ValueError):
            return None

    def _receive(self, deadline: float) -> dict[str, Any] | None:
        while (message := self._next_message()) is None:
            if (remaining := deadline - time.monotonic()) <= 0:
                return None
            for key, _ in self._selector.select(remaining):
                if key.fileobj is self._channel:
                    self._read_channel()
            self._read_output()
        return message

    def _read_channel(self) -> None:
        try:
            data = self._channel.recv(2**22)
        except OSError:
            data = b""
        if not data:
            self._read_output()
            raise Failure(self._died())
        self._received += data

    def _read_output(self) -> None:
        with suppress(BlockingIOError):
            while data := os.read(self._output, 2**16):
                self._printed += data
                if len(self._printed) > OUTPUT_LIMIT:
                    raise Failure(
                        f"The answer printed too much output (over {OUTPUT_LIMIT // 2**20} MiB) "
                        "and was stopped. Remove the print, or let only one program or thread "
                        "reach it."
                    )

    def _next_message(self) -> dict[str, Any] | None:
        if len(self._received) < wire.HEADER.size:
            return None
        size = wire.frame_size(self._received)
        if len(self._received) < size <= MESSAGE_LIMIT:
            return None
        frame, self._received = self._received, self._received[size:]
        with suppress(ValueError):
            if size <= MESSAGE_LIMIT and isinstance(message := wire.decode(frame), dict):
                return message
        raise Failure("The answer's process sent the grader something unreadable.")

    def _timed_out(self, seconds: float, compiling: bool) -> str:
        with suppress(OSError):
            self._lifeline.send(b"?")
        time.sleep(0.3)
        if compiling:
            what = f"Compiling timed out after {seconds:.0f} s. Is a huge loop being unrolled?"
        elif where := self._where():
            what = f"The answer timed out after {seconds:.0f} s. Is there an endless loop?"
            return "\n".join([f"{what} It was at", *where])
        else:
            what = (
                f"The answer timed out after {seconds:.0f} s. In a kernel, suspect an endless "
                "loop, or a barrier that not every thread reaches."
            )
        return what

    def _died(self) -> str:
        with suppress(OSError):  # Let it end by itself, so that the exit code is its own.
            self._lifeline.recv(1, socket.MSG_PEEK)
        code = self._stop()
        if code is None or code >= 0:
            return (
                f"The answer's process exited (code {code}) before it had finished. "
                "An answer must return; remove any call of `os._exit`."
            )
        cause = {
            signal.SIGSEGV: "it touched memory that is not its own",
            signal.SIGABRT: "native code aborted; its last words are in the output",
            signal.SIGKILL: "it was killed, probably for using too much memory",
        }.get(signal.Signals(-code), signal.strsignal(-code))
        return "\n".join([f"The answer's process crashed: {cause}.", *self._where()])

    def _where(self) -> list[str]:
        """The learner's lines in the stack that the worker dumped when it crashed or was asked."""
        dump = os.pread(self._stack, 2**16, 0).decode(errors="replace")
        places = [(path, int(line)) for path, line in re.findall(r'File "(.*)", line (\d+)', dump)]
        labels = {path: source.label for path, source in self._sources.items()}
        return tracebacks.point_at(reversed(places), labels, self._read_line)

    def _read_line(self, path: str, line: int) -> str:
        return "".join(self._sources[path].text.split("\n")[line - 1 : line])
