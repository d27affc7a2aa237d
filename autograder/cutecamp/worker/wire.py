"""Messages between the grader and a worker: JSON and raw arrays, never pickles."""

import json
import math
import struct
from typing import Any

import numpy as np

HEADER = struct.Struct("<QQ")
"""The sizes of the JSON and of the array bytes that follow it."""
_SEQUENCES: dict[str, type] = {"list": list, "tuple": tuple, "set": set}


def encode(message: Any) -> bytes:
    """Raises `TypeError` for anything but numbers, strings, containers and NumPy arrays."""
    blobs: list[memoryview] = []

    def plain(value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            blobs.append(value.ravel().view(np.uint8).data)
            return ["array", value.dtype.str, value.shape, sum(map(len, blobs[:-1]))]
        if isinstance(value, dict):
            return ["dict", *([plain(k), plain(v)] for k, v in value.items())]
        for name, kind in _SEQUENCES.items():
            if isinstance(value, kind):
                return [name, *map(plain, value)]  # type: ignore[call-overload]
        raise TypeError(
            f"a result holds a `{type(value).__name__}`; return plain numbers, strings, tuples, "
            "lists or dictionaries"
        )

    text = json.dumps(plain(message)).encode()
    return b"".join([HEADER.pack(len(text), sum(map(len, blobs))), text, *blobs])


def frame_size(start: bytes | bytearray) -> int:
    """The size of the whole message that begins with these `HEADER.size` bytes or more."""
    return HEADER.size + int(sum(HEADER.unpack_from(start)))


def decode(frame: bytes | bytearray) -> Any:
    """Raises `ValueError` for a frame that `encode` did not make."""
    arrays_at = HEADER.size + HEADER.unpack_from(frame)[0]

    def rich(value: Any) -> Any:
        if not isinstance(value, list):
            return value
        tag, *items = value
        if tag == "array":
            dtype, shape, offset = items
            return np.frombuffer(frame, dtype, math.prod(shape), arrays_at + offset).reshape(shape)
        if tag == "dict":
            return {rich(key): rich(item) for key, item in items}
        return _SEQUENCES[tag](map(rich, items))

    try:
        return rich(json.loads(frame[HEADER.size : arrays_at]))
    except (TypeError, KeyError, RecursionError) as error:
        raise ValueError("malformed message") from error
