"""Lesson 0.1: what the card is, and its two ceilings."""

from functools import partial
from typing import Any

import torch

from answers.day0.triton_copy import copy
from cutecamp.worker.tasks import baselines
from cutecamp.worker.tasks.timer import median_seconds


def device() -> dict[str, Any]:
    properties = torch.cuda.get_device_properties(0)
    names = (
        "name major minor multi_processor_count warp_size max_threads_per_multi_processor "
        "regs_per_multiprocessor shared_memory_per_block shared_memory_per_block_optin "
        "shared_memory_per_multiprocessor L2_cache_size total_memory"
    )
    return {name: getattr(properties, name) for name in names.split()}


def coalescing() -> list[dict[str, float]]:
    """Useful bytes a second, read and written, of an FP32 copy whose source is strided."""

    def make(n: int, stride: int) -> tuple[torch.Tensor, torch.Tensor]:
        return torch.randn(n * stride, device="cuda")[::stride], torch.empty(n, device="cuda")

    rows = []
    for stride in (1, 2, 4, 8, 16, 32):
        n = 2**26 // stride
        seconds = median_seconds({"copy": copy}, partial(make, n, stride))["copy"]
        rows.append({"stride": stride, "gb_per_second": 8 * n / seconds / 1e9})
    return rows


def precisions() -> list[dict[str, Any]]:
    """cuBLAS at 4096³ in each input type, and its error against FP64."""
    rows = []
    a, b, _ = matrices(4096, 4096, 4096, torch.float32)
    exact = a[:256].double() @ b.double()
    types = {
        "FP32": torch.float32,
        "TF32": torch.float32,
        "FP16": torch.float16,
        "BF16": torch.bfloat16,
    }
    for name, dtype in types.items():
        torch.backends.cuda.matmul.allow_tf32 = name == "TF32"
        error = (a[:256].to(dtype) @ b.to(dtype) - exact).norm() / exact.norm()
        tflops = cublas_tflops(4096, 4096, 4096, dtype)
        rows.append({"type": name, "tflops": tflops, "relative_error": error.item()})
    return rows


def intensity() -> list[dict[str, float]]:
    """cuBLAS in FP16 with N = K = 8192, as M grows from one row."""
    sizes = (1, 4, 16, 64, 128, 256, 1024, 4096)
    return [{"m": m, "n": 8192, "k": 8192, "tflops": cublas_tflops(m, 8192, 8192)} for m in sizes]


def matrices(
    m: int, n: int, k: int, dtype: torch.dtype = torch.float16
) -> tuple[torch.Tensor, ...]:
    return tuple(
        torch.randn(shape, dtype=dtype, device="cuda") for shape in ((m, k), (k, n), (m, n))
    )


def cublas_tflops(m: int, n: int, k: int, dtype: torch.dtype = torch.float16) -> float:
    seconds = median_seconds({"cuBLAS": baselines.matmul}, partial(matrices, m, n, k, dtype))
    return 2 * m * n * k / seconds["cuBLAS"] / 1e12
