"""Watching how a grouped GEMM is launched, and running its programs backwards."""

from typing import Any
from unittest import mock

import torch
from triton.runtime.jit import KernelInterface

from cutecamp.errors import Failure
from cutecamp.worker import job
from cutecamp.worker.tasks import kernels
from cutecamp_tools.triton_programs import in_order


def launches() -> int:
    """How many kernels `grouped_gemm` launches. Its tensors have no values, and nothing runs."""
    shapes = ((300, 64), (5, 128, 64), (300, 128), (300, 128))
    matrices = [torch.empty(shape, dtype=torch.half, device="meta") for shape in shapes]
    sizes = torch.empty(5, dtype=torch.int32, device="meta")
    launch = mock.Mock()
    try:
        with mock.patch.object(KernelInterface, "__getitem__", lambda *_: launch):
            job.answer.grouped_gemm(*matrices, sizes, 1.0, 1.0)
    except RuntimeError as error:
        if "meta tensor" not in str(error):
            raise
        raise Failure(
            "The launcher reads a tensor's values, as `sizes.tolist()` and `.item()` do. That "
            "waits for the GPU, and can't be in a CUDA graph. Size the grid from T and E alone."
        ) from None
    return launch.call_count


def interpret_backwards(entry: str, sent: list[Any]) -> dict[str, Any]:
    with in_order(lambda count: range(count)[::-1]):
        return kernels.interpret(entry, sent)
