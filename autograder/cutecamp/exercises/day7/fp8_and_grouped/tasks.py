"""Lab 7.2's array functions and baselines."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from cutecamp.exercises.day7.fp8_and_grouped.experts import TIMED_SIZES
from cutecamp.worker import job


def call_on_arrays(function: str, arguments: tuple[Any, ...]) -> Any:
    """Lists go in as FP64 arrays, and arrays come out as lists."""
    arrays = (np.array(x, np.float64) if isinstance(x, list) else x for x in arguments)
    result = getattr(job.answer, function)(*arrays)
    if isinstance(result, tuple):
        return tuple(np.asarray(x).tolist() for x in result)
    return np.asarray(result).tolist()


def scaled_mm(
    a: torch.Tensor,
    b: torch.Tensor,
    scale_a: torch.Tensor,
    scale_b: torch.Tensor,
    d: torch.Tensor,
    fast: bool = False,
) -> None:
    """Unless `fast`, cuBLAS promotes its accumulator."""
    torch._scaled_mm(a, b.T, scale_a, scale_b, out_dtype=d.dtype, use_fast_accum=fast, out=d)


def addmm_loop(
    a: torch.Tensor,
    b: torch.Tensor,
    c: torch.Tensor,
    d: torch.Tensor,
    sizes: torch.Tensor,
    alpha: float,
    beta: float,
    known_sizes: Sequence[int] = TIMED_SIZES,
) -> None:
    """The loop at its best: the host knows the sizes, and D is updated in place, with no copy."""
    split = list(known_sizes)
    for rows, weights, out in zip(a.split(split), b, d.split(split), strict=True):
        if len(rows):
            out.addmm_(rows, weights.T, alpha=alpha, beta=beta)
