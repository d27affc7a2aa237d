"""Calling a plain Python answer."""

from typing import Any

import numpy as np

from cutecamp.worker import job


def call(function: str, arguments: tuple[Any, ...]) -> Any:
    return without_numpy(getattr(job.answer, function)(*arguments))


def without_numpy(value: Any) -> Any:
    """A result with lists for its arrays, and Python's numbers for NumPy's."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: without_numpy(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        items = map(without_numpy, value)
        return tuple(items) if isinstance(value, tuple) else list(items)
    return value
