"""The grader's side of one worker process. Whatever the answer does, a call ends in time.

The two share no files, so a worker in a sandbox can't make the grader read or write one for it.
"""

import os
import re
import selectors
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, ParamSpec, Self

import numpy as np

from cutecamp.core.answer import Source
from cutecamp.errors import Failure, MachineFault, NotMeasured
from cutecamp.gpu.lock import Turn
from cutecamp.worker import displays, forks, lifeline, tracebacks, wire
from cutecamp.worker.references import address, in_worker

with in_worker():
    from cutecamp.worker import job

RUN_SECONDS = 20.0
COMPILE_SECONDS = 180.0
CELL_SECONDS = 120.0
"""For a `%%worker` cell, whose compiling is not timed apart."""
START_SECONDS = 300.0
STARVED_SECONDS = 120.0
"""Time spent waiting for a processor counts against none of those, but against this."""
TICK_SECONDS = 0.5
OUTPUT_LIMIT = 2**20
OUTPUT_SHOWN = 6000
IMAGE_LIMIT = 2**22
IMAGES_SHOWN = 40
MESSAGE_LIMIT = 2**31

_OVERLOADED = "The machine is so overloaded that the worker hardly got to run."

P = ParamSpec("P")


class Session:
    """A context manager. `call` raises `Failure` for an error, a crash, a hang or a flood.

    If the machine is to blame, it raises `MachineFault`.
    """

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
            try:
                self._connect(stack)
                self._folder = self.call_within(START_SECONDS, job.start, on_gpu=self._on_gpu)
            except (Failure, OSError) as failure:
                raise MachineFault(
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
        self._send((address(task), arguments, keywords))
        allowed = {False: seconds or RUN_SECONDS, True: COMPILE_SECONDS}
        left, compiling, starved = dict(allowed), False, 0.0
        self._lifeline.begin_sampling()
        while True:
            if left[compiling] <= 0:
                self.timed_out = True
                raise Failure(self._timed_out(allowed[compiling], compiling))
            if starved > STARVED_SECONDS:
                raise lifeline.fault(_OVERLOADED)
            began = time.monotonic()
            message = self._receive(began + TICK_SECONDS)
            share = self._lifeline.share() if message is None else 1.0
            waited = time.monotonic() - began
            left[compiling] -= share * min(waited, 2 * TICK_SECONDS)  # We too may be held up.
            starved += (1 - share) * waited
            if message is None:
                continue
            self._lifeline.begin_sampling()
            if "fault" in message:
                raise lifeline.fault(str(message["fault"])[:OUTPUT_SHOWN])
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
            self._send(True)

    def _send(self, message: Any) -> None:
        try:
            self._channel.sendall(wire.encode(message))
        except TimeoutError:
            raise lifeline.fault(_OVERLOADED) from None
        except OSError:
            pass  # The worker is gone, and `_receive` finds out how it ended.

    def _connect(self, stack: ExitStack) -> None:
        ours, theirs = zip(*(socket.socketpair() for _ in range(2)), strict=True)
        self._channel, line = (stack.enter_context(end) for end in ours)
        self._lifeline = lifeline.Lifeline(line)
        self._output, output_end = os.pipe()
        stack.callback(os.close, self._output)
        os.set_blocking(self._output, False)
        self._channel.settimeout(STARVED_SECONDS)
        self._stack = os.memfd_create("stack")  # Where the worker dumps it, on a crash or request.
        stack.callback(os.close, self._stack)
        with theirs[0], theirs[1], os.fdopen(output_end, "wb"):
            descriptors = [theirs[0].fileno(), output_end, self._stack, theirs[1].fileno()]
            self._pool.request(self._runtime, "job", descriptors)
        self._selector = stack.enter_context(selectors.DefaultSelector())
        self._selector.register(self._channel, selectors.EVENT_READ)
        self._selector.register(self._output, selectors.EVENT_READ)
        stack.callback(self._lifeline.stop)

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
            raise self._lifeline.ending().error(self._on_gpu, self._where())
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
        self._lifeline.ask_for_stack()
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

    def _where(self) -> list[str]:
        """The learner's lines in the stack that the worker dumped when it crashed or was asked."""
        dump = os.pread(self._stack, 2**16, 0).decode(errors="replace")
        places = [(path, int(line)) for path, line in re.findall(r'File "(.*)", line (\d+)', dump)]
        labels = {path: source.label for path, source in self._sources.items()}
        return tracebacks.point_at(reversed(places), labels, self._read_line)

    def _read_line(self, path: str, line: int) -> str:
        return "".join(self._sources[path].text.split("\n")[line - 1 : line])
