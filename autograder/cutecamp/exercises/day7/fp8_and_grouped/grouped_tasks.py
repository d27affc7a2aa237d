"""Watching how a grouped GEMM is launched, and running its programs backwards."""

import math
from typing import Any
from unittest import mock

import torch
from triton.runtime.jit import KernelInterface

from cutecamp.errors import Failure
from cutecamp.worker import job
from cutecamp.worker.tasks import kernels
from cutecamp_tools.compilers.triton_programs import in_order


def launches(total: int, experts: int) -> list[int | None]:
    """The sizes of the grids that `grouped_gemm` launches for one tile across N.

    Its tensors have no values, and nothing runs.
    """
    shapes = ((total, 64), (experts, 8, 64), (total, 8), (total, 8))
    matrices = [torch.empty(shape, dtype=torch.half, device="meta") for shape in shapes]
    sizes = torch.empty(experts, dtype=torch.int32, device="meta")
    launch = mock.Mock()
    try:
        with mock.patch.object(KernelInterface, "__getitem__", launch):
            job.answer.grouped_gemm(*matrices, sizes, 1.0, 1.0)
    except RuntimeError as error:
        if "meta tensor" not in str(error):
            raise
        raise Failure(
            "The launcher reads a tensor's values, as `sizes.tolist()` and `.item()` do. That "
            "waits for the GPU, and can't be in a CUDA graph. Size the grid from T and E alone."
        ) from None
    grids = [call.args[0] for call in launch.call_args_list]
    return [None if callable(grid) else math.prod(grid) for grid in grids]


def interpret_backwards(entry: str, sent: list[Any]) -> dict[str, Any]:
    with in_order(lambda count: range(count)[::-1]):
        return kernels.interpret(entry, sent)
