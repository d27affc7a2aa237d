"""What crosses a link: marked lines of JSON, among whatever else login scripts print.

Nothing that comes back is trusted. `read_as` gives it an expected type or refuses it.
"""

import base64
import dataclasses
import json
import math
import os
import queue
import select
import struct
import types
import typing
from collections.abc import Callable
from contextlib import suppress
from typing import Any

Message = dict[str, Any]

TO_HOST, TO_LAPTOP = "cutecamp>>", "cutecamp<<"
BEAT_SECONDS = 1.0
"""An end with nothing to say sends an empty message this often, so that silence means a fault."""
LINE_LIMIT = 2**25
TEXT_LIMIT = 2**16
PNG_BYTES = 2**22
PNG_PIXELS = 2**25
_PNG_START = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"


def line(mark: str, message: Message) -> str:
    """Dataclasses become dictionaries, and bytes become `{"png": base64}`."""
    return f"\n{mark}{json.dumps(message, default=_plain)}\n"


class Outbox:
    """Writes from a thread of its own, which runs `deliver`, so a stalled link blocks nobody."""

    def __init__(self, mark: str) -> None:
        self._mark = mark
        self._lines = queue.SimpleQueue[str | None]()

    def put(self, message: Message) -> None:
        self._lines.put(line(self._mark, message))

    def close(self) -> None:
        self._lines.put(None)

    def deliver(self, file: typing.IO[bytes]) -> None:
        with suppress(OSError, ValueError), file:
            while True:
                try:
                    text = self._lines.get(timeout=BEAT_SECONDS)
                except queue.Empty:
                    text = line(self._mark, {})
                if text is None:
                    return
                file.write(text.encode())
                file.flush()


class Inbox:
    """Hands each line that is no message to `overhear`."""

    def __init__(
        self, descriptor: int, mark: str, overhear: Callable[[bytes], None] = lambda _: None
    ) -> None:
        self._descriptor, self._mark, self._overhear = descriptor, mark.encode(), overhear
        self._buffer = bytearray()
        self._poll = select.poll()
        self._poll.register(descriptor, select.POLLIN)

    def get(self, silence: float) -> Message:
        """Raises `EOFError`, `TimeoutError` after `silence` quiet seconds, or `ValueError`."""
        while True:
            chatter, marked, text = self._next_line(silence).partition(self._mark)
            if marked:
                with suppress(RecursionError):
                    if isinstance(message := json.loads(text), dict):
                        return message
                raise ValueError("not a message")
            self._overhear(bytes(chatter))

    def _next_line(self, silence: float) -> bytearray:
        searched = 0
        while (end := self._buffer.find(b"\n", searched)) < 0:
            if (searched := len(self._buffer)) > LINE_LIMIT:
                raise ValueError(f"a message of over {LINE_LIMIT // 2**20} MiB")
            if not self._poll.poll(1000 * silence):
                raise TimeoutError
            if not (data := os.read(self._descriptor, 2**16)):
                raise EOFError
            self._buffer += data
        found = self._buffer[:end]
        del self._buffer[: end + 1]
        return found


def printable(text: str) -> str:
    """`text` without the control characters with which it could drive a terminal."""
    return "".join(c for c in text[:TEXT_LIMIT] if c.isprintable() or c in "\n\t\xa0\u2009\u202f")


def read_as(kind: Any, value: Any) -> Any:
    """A value of the type `kind` from its JSON form, or else `ValueError`.

    Text is made printable, floats are finite, and bytes are a PNG image of bounded size. `Any`
    stands for plain lists and dictionaries, and a dictionary of types for one with those keys.
    """
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        for option in parts:
            with suppress(ValueError):
                return read_as(option, value)
    elif origin is typing.Literal and value in parts:
        return value
    elif isinstance(value, str) and kind in (str, Any):
        return printable(value)
    elif isinstance(value, list) and origin is tuple:
        return tuple(read_as(part, item) for part, item in zip(parts, value, strict=True))
    elif isinstance(value, list) and (origin is list or kind is Any):
        return [read_as(parts[0] if parts else Any, item) for item in value]
    elif isinstance(value, dict) and (origin is dict or kind is Any):
        return {printable(k): read_as(parts[1] if parts else Any, v) for k, v in value.items()}
    elif isinstance(value, dict) and kind is bytes:
        if isinstance(text := value.get("png"), str) and is_png(data := base64.b64decode(text)):
            return data
    elif isinstance(value, dict) and isinstance(kind, dict):
        return {name: read_as(field, value.get(name)) for name, field in kind.items()}
    elif isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return kind(**read_as(typing.get_type_hints(kind), value))
    elif kind is float and type(value) in (int, float):
        with suppress(OverflowError):
            if math.isfinite(value):
                return float(value)
    elif kind in (type(value), Any):
        return value
    raise ValueError(f"an unexpected `{type(value).__name__}`")


def is_png(data: bytes) -> bool:
    """Whether this begins as a PNG image does, and is of a size that a page can bear."""
    if not (data.startswith(_PNG_START) and len(_PNG_START) + 8 <= len(data) <= PNG_BYTES):
        return False
    return bool(math.prod(struct.unpack_from(">II", data, len(_PNG_START))) <= PNG_PIXELS)


def _plain(value: Any) -> Any:
    if isinstance(value, bytes):
        return {"png": base64.b64encode(value).decode()}
    if dataclasses.is_dataclass(value):
        return vars(value)
    return value.tolist()  # A NumPy number or array.
