"""Calling lab 8.3's answers."""

from types import ModuleType
from typing import Any

import numpy as np

from cutecamp.worker.tasks import functions


def call_on_arrays(function: str, arguments: tuple[Any, ...]) -> Any:
    """An answer may work in place, and may let a hidden score overflow."""
    with np.errstate(all="ignore"):
        own = (np.array(x) if isinstance(x, np.ndarray) else x for x in arguments)
        return functions.call(function, tuple(own))


def causal_backward(answer: ModuleType, *arguments: Any) -> None:
    answer.backward(*arguments, causal=True)
