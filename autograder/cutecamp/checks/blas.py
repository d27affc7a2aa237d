"""Keeping NumPy's matrix products on one thread.

OpenBLAS's threads spin while they wait for each other. On a busy machine, a reference made of
hundreds of small products then takes many times as long as it does on one thread.
"""

import ctypes
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

_NAMES = ("scipy_openblas_{}_num_threads64_", "openblas_{}_num_threads")
"""In NumPy's wheels, and in a distribution's OpenBLAS."""

_lock = threading.Lock()
_users = 0
_before = 1


def threads() -> int:
    """1 if NumPy's BLAS is not OpenBLAS."""
    return int(_call("get") or 1)


@contextmanager
def one_thread() -> Iterator[None]:
    """The setting is the whole process's, so the last thread to leave puts it back."""
    global _users, _before
    with _lock:
        if not _users:
            _before = threads()
            _call("set", 1)
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _call("set", _before)


def _call(verb: str, *arguments: int) -> Any:
    library = ctypes.CDLL(np.linalg._umath_linalg.__file__)
    for name in _NAMES:
        if function := getattr(library, name.format(verb), None):
            return function(*arguments)
    return None
