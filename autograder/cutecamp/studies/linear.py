"""`cutecamp_kernels.linear` beside cuBLAS, on nine shapes and in both types."""

import math
from functools import partial
from typing import Any

import torch

from cutecamp.errors import Failure
from cutecamp.worker.tasks.timer import median_seconds
from cutecamp_kernels import linear

SHAPES = (
    (2048, 2048, 2048),
    (4096, 4096, 4096),
    (8192, 8192, 8192),
    (4096, 14336, 4096),
    (8192, 8192, 512),
    (3000, 5000, 2056),
    (1536, 3072, 16384),
    (128, 8192, 8192),
    (256, 1024, 32768),
)


def suite() -> list[dict[str, Any]]:
    return [_row(shape, dtype) for dtype in ("float16", "bfloat16") for shape in SHAPES]


def _row(shape: tuple[int, int, int], dtype: str) -> dict[str, Any]:
    make = partial(_operands, *shape, getattr(torch, dtype))
    x, weight = make()
    exact = x.float() @ weight.float().T
    error = ((linear(x, weight) - exact).norm() / exact.norm()).item()
    if not error < torch.finfo(x.dtype).eps / 2:
        raise Failure(f"linear is wrong at {shape} in {dtype}: the relative error is {error:.1e}.")
    seconds = median_seconds({"ours": linear, "cuBLAS": torch.nn.functional.linear}, make)
    ours, theirs = (2 * math.prod(shape) / seconds[name] / 1e12 for name in ("ours", "cuBLAS"))
    return {"shape": shape, "dtype": dtype, "tflops": ours, "cublas_tflops": theirs}


def _operands(m: int, n: int, k: int, dtype: torch.dtype) -> tuple[torch.Tensor, ...]:
    return tuple(torch.randn(rows, k, dtype=dtype, device="cuda") for rows in (m, n))
