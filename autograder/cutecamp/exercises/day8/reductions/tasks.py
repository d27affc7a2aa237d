"""Calling a NumPy answer."""

from typing import Any

import numpy as np

from cutecamp.worker import job


def call_on_arrays(function: str, arguments: tuple[Any, ...]) -> Any:
    """Lists go in as arrays, and results come back to six decimals, as `examples` has them."""
    arrays = [np.array(x) if isinstance(x, list) else x for x in arguments]
    with np.errstate(all="ignore"):
        result = getattr(job.answer, function)(*arrays)
    return _rounded(result)


def _rounded(result: Any) -> Any:
    if isinstance(result, tuple | list):
        return list(map(_rounded, result))
    return np.round(result, 6).tolist() if isinstance(result, np.ndarray | float) else result
