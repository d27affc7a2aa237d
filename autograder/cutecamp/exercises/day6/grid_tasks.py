"""How many programs a Triton launcher starts."""

import math
from contextlib import suppress
from typing import Any, NoReturn

import torch

from cutecamp.errors import Failure
from cutecamp.worker import job
from cutecamp_kernels.triton_mainloop import tiling
from cutecamp_tools.compilers import triton_internals


class _Launching(Exception):
    """Stops a launch once its grid is known."""


def programs(shape: tuple[int, int, int], device: str) -> tuple[int, int]:
    """The programs that `gemm` would launch, and the most that the device calls for."""
    m, n, k = shape
    a, b, d = (torch.empty(s, dtype=torch.half, device=device) for s in ((m, k), (n, k), (m, n)))
    grids: list[Any] = []

    def stop(arguments: Any) -> NoReturn:
        grids.append(arguments[1]["grid"])
        raise _Launching

    with suppress(_Launching), triton_internals.around_launches(stop):
        job.answer.gemm(a, b, d)
    if not grids or callable(grids[0]):
        raise Failure("`gemm` must launch its kernel with a tuple for a grid: `(programs,)`.")
    return math.prod(grids[0]), tiling(d).programs
